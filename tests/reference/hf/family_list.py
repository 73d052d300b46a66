"""The types that make_families.py runs, and what some need to run small. Nothing in here is an expected value."""

from __future__ import annotations

from typing import NamedTuple

from weightless import Json


class Part(NamedTuple):
    """`section` is the path of its config, and `tower` the option with which posenc reads it."""

    section: str = ""
    tower: str = ""

    @property
    def is_text(self) -> bool:
        return self.section.endswith("text_config")


def each(names: str, *parts: Part) -> dict[str, list[Part]]:
    return {name: list(parts) for name in names.split()}


TEXT, VISION, AUDIO = Part("text_config"), Part("vision_config", "vision"), Part("audio_config", "audio")

PARTS = {
    **each(
        """
        audio-spectrogram-transformer beit bros chameleon cohere_asr convbert csm data2vec-audio data2vec-vision
        deberta deberta-v2 decision_transformer deit dia dinov2 dinov2_with_registers dinov3_vit donut-swin dpr dpt
        encoder-decoder eomt eomt_dinov3 esm esmc evolla flaubert fsmt higgs_audio_v2 hrm_text hubert ibert idefics
        ijepa imagegpt jina_embeddings_v3 kyutai_speech_to_text layoutlm layoutlmv3 led longformer longt5 luke lxmert
        markuplm mgp-str mimi mlcd_vision_model mobilebert moonshine_streaming mpnet nystromformer
        openai_privacy_filter patchtst pixio pixtral pop2piano pp_ocrv5_mobile_rec pp_ocrv5_server_rec
        pp_ocrv6_small_rec radio roformer sapiens2 sew speech-encoder-decoder speech_to_text splinter squeezebert swin
        tapas timesfm timesformer unispeech unispeech-sat videomae videomt vilt vision-encoder-decoder visual_bert vit
        vit_mae vit_msn vitdet vitpose_backbone vivit wav2vec2 wav2vec2-bert yolos
        """,
        Part(),
    ),
    **each(
        """
        align bridgetower clap cohere_compass cosmos3_edge deepseek_ocr2 exaone4_5 fast_vlm flava florence2
        fun_asr_nano glm5_next glm_image granite_speech granite_speech_plus groupvit kimi_k25 kosmos-2.5 minicpmv4_6
        omdet-turbo ovis2 paddleocr_vl pe_audio perception_lm pix2struct pp_chart2table pp_formulanet qwen3_asr
        qwen4_exp sam3 vibevoice vibevoice_asr video_llama_3 videoprism voxtral_realtime xclip
        """,
        TEXT,
    ),
    **each(
        """
        aimv2 altclip aya_vision blip blip-2 chinese_clip clip clipseg cosmos3_omni deepseek_vl deepseek_vl_hybrid
        glmga idefics2 instructblip instructblipvideo janus kosmos-2 lighton_ocr llava_next_video metaclip_2
        modernvbert owlv2 owlvit qianfan_ocr shieldgemma2 siglip siglip2 tipsv2 video_llava vipllava
        """,
        TEXT,
        VISION,
    ),
    **each("audioflamingo3 glmasr musicflamingo qwen2_audio voxtral", TEXT, AUDIO),
    **each("colmodernvbert colpali colqwen2", Part("vlm_config.text_config")),
    **each("musicgen musicgen_melody", Part("decoder")),
    **each("sam sam_hq", Part("vision_config")),
    "xcodec": [Part("semantic_model_config")],
    "lasr_ctc": [Part("encoder_config")],
    "sam3_video": [Part("detector_config.text_config")],
    **each("qwen2_5_omni qwen3_omni_moe", Part("thinker_config.text_config")),
    **each("chmv2 depth_anything prompt_depth_anything tipsv2_dpt vitmatte vitpose zoedepth", Part("backbone_config")),
    # model_types.json has the language models of these.
    **each(
        """
        aria cohere2_vision ernie4_5_vl_moe gemma3 git glm46v glm4v glm4v_moe glm_ocr idefics3 internvl lfm2_vl llama4
        llava llava_next llava_onevision mistral3 paligemma qwen2_5_vl qwen2_vl qwen3_5 qwen3_5_moe qwen3_vl
        qwen3_vl_moe smolvlm
        """,
        VISION,
    ),
}


def sections(*pairs: int) -> Json:
    return {"rope_parameters": {"mrope_section": list(pairs)}}


# What a type needs to have a config at all.
AROUND_A_DECODER = {"text_encoder": {"model_type": "t5"}, "audio_encoder": {"model_type": "encodec"}, "decoder": {}}
ENCODER = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
DECODER = {"d_model": 24, "decoder_layers": 3, "decoder_attention_heads": 3, "decoder_ffn_dim": 8, "vocab_size": 32}
NEEDED: dict[str, Json] = {
    **dict.fromkeys(("musicgen", "musicgen_melody"), AROUND_A_DECODER),
    "encoder-decoder": {
        "encoder": ENCODER | {"model_type": "roberta"},
        "decoder": ENCODER | {"model_type": "bert", "is_decoder": True, "add_cross_attention": True},
    },
    "speech-encoder-decoder": {
        "encoder": ENCODER | {"model_type": "wav2vec2", "num_conv_pos_embedding_groups": 2},
        "decoder": DECODER | {"model_type": "mbart", "is_decoder": True, "encoder_attention_heads": 2},
    },
    "vision-encoder-decoder": {
        "encoder": ENCODER | {"model_type": "vit", "image_size": 6, "patch_size": 2},
        "decoder": DECODER | {"model_type": "trocr", "is_decoder": True},
    },
}

RECOGNISERS = {
    "pp_ocrv5_mobile_rec": "PPOCRV5MobileRec",
    "pp_ocrv5_server_rec": "PPOCRV5ServerRec",
    "pp_ocrv6_small_rec": "PPOCRV6SmallRec",
}

# The model to build, where its name does not follow from the config's.
CLASSES = {
    **{name: stem + "ForTextRecognition" for name, stem in RECOGNISERS.items()},
    "cohere_asr": "CohereAsrDecoder",
    "csm": "CsmBackboneModel",
    "llama4": "Llama4ForConditionalGeneration",
    "moonshine_streaming": "MoonshineStreamingDecoder",
    "musicgen": "MusicgenForConditionalGeneration",
    "musicgen_melody": "MusicgenMelodyForConditionalGeneration",
    "videoprism": "VideoPrismClipModel",
    "vitpose_backbone": "VitPoseBackbone",
}

# A pattern for the paths of a part's modules that belong to no stack.
OUTSIDE = {
    "decision_transformer": "wpe",
    "idefics": "vision_model|gated_cross",
    "lxmert": "r_layers|x_layers|visn_fc",
    "mimi": "decoder",
    "moonshine_streaming": "pos_emb",
    "patchtst": "cls_token",
    "wav2vec2-bert": "adapter",
}

# Where a run ends, as what follows does not fit so small a model.
LAST_MODULES = {"eomt": "layernorm", "eomt_dinov3": "layernorm", "llama4_vision_model": "layernorm_post"}

# What the rest of a config needs once a part is small.
AROUND: dict[str, Json] = {
    **{name: {"text_config": {"pad_token_id": 0}} for name in ("idefics3", "smolvlm")},
    "aya_vision": {"vision_config": {"num_attention_heads": 16}},
    "deepseek_ocr2": {"text_config": {"mlp_layer_types": ["dense"] * 2}},
    "fun_asr_nano": {"adaptor_config": {"hidden_size": 24, "intermediate_size": 6}},
    "omdet-turbo": {"backbone_config": {"model_type": "swin"}},
    "perception_lm": {"vision_config": {"model_args": {"embed_dim": 8}}},
    "qwen3_omni_moe": {"enable_audio_output": False},
    "tipsv2": {"text_config": {"hidden_size": 24}, "vision_config": {"hidden_size": 24, "num_attention_heads": 2}},
    "vibevoice": {"diffusion_head_config": {"hidden_size": 24}},
}

TINY_CODEC = {"num_filters": 2, "codebook_size": 4, "num_quantizers": 2}
COMPASS_ROPE = {"rope_type": "default", "rope_theta": 50.0, "mrope_section": [3, 3, 2]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2}
SWIN = {"embed_dim": 24, "depths": [2, 1], "num_heads": [2, 3], "window_size": 3, "image_size": 24}
INDEXER = {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 16, "indexer_compress_ratio": 2}

# What a part needs for the small geometry to be valid, by its type.
ADJUSTED: dict[str, Json] = {
    **{name: sections(1, 2, 3) for name in ("glm4v_text", "glm_image_text", "qwen2_5_omni_text", "qwen2_vl_text")},
    **{name: sections(4, 2, 2) for name in ("cosmos3_edge_text", "qwen3_vl_text")},
    **dict.fromkeys(("swin", "donut-swin"), SWIN),
    **{key: {"num_blocks": 0, "num_upscale_blocks": 1} for key in ("eomt", "eomt_dinov3", "videomt")},
    **{key: {"global_attn_indexes": [0, 1], "mlp_dim": 8} for key in ("sam_vision_model", "sam_hq_vision_model")},
    "audio-spectrogram-transformer": {"max_length": 8, "num_mel_bins": 6, "time_stride": 2, "frequency_stride": 3},
    "bros": {"dim_bbox_sinusoid_emb_1d": 2, "dim_bbox_sinusoid_emb_2d": 16, "dim_bbox_projection": 12},
    "chameleon": {"vocabulary_map": {"<image>": 5}, "vq_config": {"base_channels": 32, "channel_multiplier": [1]}},
    "cohere_asr": {"encoder_config": {"hidden_size": 24}},
    "cohere_compass_text": {"layer_types": ["sliding_attention", "full_attention"]}
    | {"rope_parameters": {"sliding_attention": COMPASS_ROPE, "full_attention": None}},
    "convbert": {"num_attention_heads": 4},
    "decision_transformer": {"max_ep_len": 20},
    "dia": {
        "encoder_config": {"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 8}
        | {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16},
        "decoder_config": {"hidden_size": 24, "num_hidden_layers": 3, "intermediate_size": 8, "cross_hidden_size": 24}
        | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8},
    },
    "esm": {"vocab_size": 33, "pad_token_id": 1, "mask_token_id": 32},
    "esmc": {"num_key_value_heads": 2, "head_dim": 12},
    "evolla": {"aligner_num_add_layers": 1, "resampler_depth": 1}
    | {"protein_encoder_config": {"hidden_size": 40, "num_hidden_layers": 1, "intermediate_size": 8}},
    "glm5_next_text": {
        "qk_rope_head_dim": 0,
        "head_dim": 0,
        "qk_head_dim": 8,
        "linear_num_heads": 2,
        "index_kpool": 2,
        "n_routed_experts": 8,
    },
    "hrm_text": {"num_layers_per_stack": 1, "num_hidden_layers": 8},
    "idefics": {"vision_config": {"embed_dim": 24, "num_hidden_layers": 1, "num_attention_heads": 2}},
    "imagegpt": {"n_embd": 32},  # transformers rounds the root of head_dim down
    "layoutlmv3": {"coordinate_size": 4, "shape_size": 4, "visual_embed": False},
    "led": {"attention_window": [4, 6], "max_encoder_position_embeddings": 30, "max_decoder_position_embeddings": 20},
    "longformer": {"attention_window": [4, 6]},
    "longt5": {"local_radius": 3},
    "mimi": TINY_CODEC | {"upsample_groups": 24},
    "mobilebert": {"intra_bottleneck_size": 16, "true_hidden_size": 16},
    "moonshine_streaming": {"num_key_value_heads": 2, "head_dim": 12, "rope_parameters": {"partial_rotary_factor": 0.5}}
    | {"encoder_config": {"hidden_size": 24}},
    "mpnet": {"relative_attention_num_buckets": 32},
    "openai_privacy_filter": {"num_local_experts": 4},
    "paddleocr_vl_text": sections(1, 3, 4),
    "patchtst": {"context_length": 20, "patch_length": 4, "patch_stride": 2},
    "pix2struct_text_model": {"d_kv": 12},
    "pixtral": {"head_dim": 12},
    "qwen2_5_vl_vision": {"fullatt_block_indexes": [1]},
    "qwen3_5_text": {"rope_parameters": {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}}
    | {"partial_rotary_factor": 0.5},
    "qwen3_omni_moe_text": sections(2, 2, 2) | EXPERTS,
    "qwen4_exp_text": sections(4, 2, 2) | EXPERTS | INDEXER | {"indexer_budget": 16, "hc_lowrank": 4},
    "sapiens2": {"num_key_value_heads_per_layer": [2, 1], "num_register_tokens": 1},
    "siglip2_vision_model": {"num_patches": 9},
    "squeezebert": {"embedding_size": 24},
    "videomae": {"num_frames": 4, "image_size": 4},
    "vit_mae": {"mask_ratio": 0.0},
    "vitpose_backbone": {"image_size": [32, 48], "patch_size": [16, 16]},
    "vivit": {"tubelet_size": [2, 2, 3], "num_frames": 4},
    "wav2vec2-bert": {"left_max_position_embeddings": 4, "right_max_position_embeddings": 2},
}

ONE_FULL_LAYER = {"num_first_full_attention_layers": 1, "num_last_full_attention_layers": 0}
RELATIVE = {"relative_attention": True, "position_biased_input": False, "pos_att_type": ["c2p", "p2c"]}

# Other settings that change what a type does with position.
SETTINGS: dict[str, list[Json]] = {
    **{name: [RELATIVE, {"pos_att_type": ["c2p"]}, {"embedding_size": 16}] for name in ("deberta", "deberta-v2")},
    "convbert": [{"head_ratio": 8}],
    "esm": [{"position_embedding_type": "rotary"}, {"position_embedding_type": "rotary", "rope_theta": 50.0}],
    "longformer": [{"attention_window": 4}],
    "moonshine_streaming": [{"pad_head_dim_to_multiple_of": 8}, {"head_dim": 8}],
    "nystromformer": [{"num_landmarks": 3, "segment_means_seq_len": 9}],
    "patchtst": [{"positional_encoding_type": "random"}],
    "pixtral": [{"head_dim": 8}],
    "qwen2_5_omni_text": [
        {
            "use_sliding_window": True,
            "sliding_window": 4,
            "max_window_layers": 1,
            "layer_types": None,
        }
    ],
    "qwen3_omni_moe_text": [{"sliding_window": 4}],
    "sam_vision_model": [{"global_attn_indexes": [1], "window_size": 2}],
    "sapiens2": [{"num_key_value_heads_per_layer": None, "num_key_value_attention_heads": 1} | ONE_FULL_LAYER],
    "timesformer": [{"attention_type": "space_only"}, {"attention_type": "joint_space_time"}],
    "vitdet": [{"window_block_indices": [0], "window_size": 2}],
    "wav2vec2-bert": [{"position_embeddings_type": kind} for kind in ("relative", "rotary")],
}
