"""A random input for each kind of model, and the positions of its tokens as docs/grids.md gives them."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import Any

import torch
from family_list import RECOGNISERS
from torch import Tensor
from weightless import Json

TOKENS, DECODED = 9, 7  # they differ, so that a cross-attention is not square
ROWS, COLUMNS = 2, 4


def text(tokens: int = TOKENS) -> Tensor:
    return torch.randint(10, 25, (1, tokens))


def unpadded() -> Json:
    """Without it, some decoders make no causal mask."""
    return {"attention_mask": torch.ones(1, TOKENS).long()}


def episode(config: Any) -> Json:
    sizes = {"states": config.state_dim, "actions": config.act_dim, "returns_to_go": 1}
    return {name: torch.randn(1, 3, size) for name, size in sizes.items()} | {"timesteps": torch.arange(3)[None]}


def sides(size: Any) -> list[int]:
    return list(size) if isinstance(size, list | tuple) else [size, size]


def image(config: Any, *frames: int) -> Tensor:
    return torch.randn(1, *frames, getattr(config, "num_channels", 3), *sides(getattr(config, "image_size", 6)))


def embeddings(config: Any) -> Json:
    return {"inputs_embeds": torch.randn(1, TOKENS, config.hidden_size)} | unpadded()


def after_an_encoder(config: Any) -> Json:
    return {"input_ids": text(), "encoder_hidden_states": torch.randn(1, DECODED, 24)}


def boxes(config: Any) -> Tensor:
    return torch.zeros(1, TOKENS, 4, dtype=torch.float if config.model_type == "bros" else torch.long)


def series(config: Any) -> Json:
    values = torch.randn(1, TOKENS * config.patch_length)
    return {"past_values": values, "past_values_padding": torch.zeros_like(values).long(), "freq": torch.tensor([[0]])}


def grid(rows: int, columns: int) -> Tensor:
    return torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).T.float()


def merged_grid(_: Any) -> Tensor:
    """Patches come in blocks of 2 x 2."""
    return grid(ROWS, COLUMNS).reshape(2, ROWS // 2, 2, COLUMNS // 2, 2).transpose(2, 3).reshape(2, -1)


def packed_patches(config: Any) -> Json:
    pixels = torch.randn(ROWS * COLUMNS, 3 * getattr(config, "temporal_patch_size", 1) * config.patch_size**2)
    return {"hidden_states": pixels, "grid_thw": torch.tensor([[1, ROWS, COLUMNS]])}


def centred_grid(config: Any) -> Tensor:
    """The class token and the registers, and then the patches from -1 to 1."""
    side = config.image_size // config.patch_size
    return torch.cat([torch.zeros(2, 1 + config.num_register_tokens), (2 * grid(side, side) + 1) / side - 1], 1)


THREE_AXES = torch.tensor([[0, 1, 2, 2, 2, 2, 2, 2, 5], [0, 1, 2, 2, 2, 3, 3, 3, 5], [0, 1, 2, 3, 4, 2, 3, 4, 5]])
M_ROPE = """
    cohere_compass_text cosmos3_edge_text glm4v_text glm_image_text paddleocr_vl_text qwen2_5_omni_text
    qwen2_vl_text qwen3_5_text qwen3_omni_moe_text qwen3_vl_text qwen4_exp_text
""".split()  # noqa: SIM905
PACKED = """
    ernie4_5_vl_moe_vision glm4v_moe_vision glm4v_vision glm_ocr_vision qwen2_5_vl_vision qwen2_vl_vision
    qwen3_5_moe_vision qwen3_5_vision qwen3_vl_moe_vision qwen3_vl_vision
""".split()  # noqa: SIM905
WHISPERS = ("audioflamingo3_encoder", "qwen2_audio_encoder", "voxtral_encoder", "glmasr_encoder")

# posenc describes the scores among their patches, and names what the class token gets in `unhandled`.
WITHOUT_CLASS_TOKEN = ("beit", "data2vec-vision", "mlcd_vision_model")

INPUTS: dict[str, Callable[[Any], Json]] = {
    **dict.fromkeys(M_ROPE, lambda _: {"input_ids": text(), "position_ids": THREE_AXES[:, None]} | unpadded()),
    **dict.fromkeys(PACKED, packed_patches),
    **dict.fromkeys(WHISPERS, lambda c: {"input_features": torch.randn(1, c.num_mel_bins, 2 * TOKENS)}),
    **dict.fromkeys(("timesformer", "videomae", "vivit"), lambda c: {"pixel_values": image(c, c.num_frames)}),
    **dict.fromkeys(("cohere_asr", "moonshine_streaming"), after_an_encoder),
    **dict.fromkeys(("musicgen_decoder", "musicgen_melody_decoder"), lambda _: {"input_ids": text().repeat(4, 1)}),
    **dict.fromkeys(("chameleon", "csm", "kyutai_speech_to_text", "higgs_audio_v2"), embeddings),
    **dict.fromkeys(("bros", "layoutlmv3"), lambda c: {"input_ids": text(), "bbox": boxes(c)}),
    **dict.fromkeys(RECOGNISERS, lambda _: {"pixel_values": torch.randn(1, 3, 48, 72)}),
    **dict.fromkeys(("led", "longformer"), lambda _: {"input_ids": text(12)}),  # whole windows
    "audio-spectrogram-transformer": lambda c: {"input_values": torch.randn(1, c.max_length, c.num_mel_bins)},
    "decision_transformer": episode,
    "dia": lambda c: {"input_ids": text(), "decoder_input_ids": text(DECODED)[..., None].repeat(1, 1, 9)},
    "idefics": lambda c: (
        {"input_ids": text(), "image_encoder_embeddings": torch.randn(1, 1, 3, 24)}
        | {"image_attention_mask": torch.ones(1, TOKENS, 1)}
    ),
    "lasr_encoder": lambda c: {"input_features": torch.randn(1, 48, c.num_mel_bins)},
    "lxmert": lambda c: {
        "input_ids": text(),
        "visual_feats": torch.randn(1, 3, 2048),
        "visual_pos": torch.rand(1, 3, 4),
    },
    "mimi": lambda _: {"input_values": torch.randn(1, 1, 960 * 10)},
    "mpnet": lambda _: {"input_ids": text(18)},
    "patchtst": lambda c: {"past_values": torch.randn(1, c.context_length, 1)},
    "pp_ocrv5_mobile_rec": lambda _: {"pixel_values": torch.randn(1, 3, 96, 576)},
    "siglip2_vision_model": lambda c: (
        {"pixel_values": torch.randn(1, 9, 3 * c.patch_size**2)}
        | {"pixel_attention_mask": torch.ones(1, 9).long(), "spatial_shapes": torch.tensor([[3, 3]])}
    ),
    "speech_to_text": lambda _: {"input_features": torch.randn(1, 4 * TOKENS, 80)},
    "timesfm": series,
    "videomt": lambda c: {"pixel_values_videos": image(c, 1)},
    "vilt": lambda c: {"input_ids": text(), "image_embeds": torch.randn(1, 3, 24), "pixel_mask": torch.ones(1, 3)},
    "voxtral_realtime_text": lambda c: {"input_ids": text(), "t_cond": torch.randn(1, c.hidden_size)},
    "wav2vec2-bert": lambda c: {"input_features": torch.randn(1, TOKENS, c.feature_projection_input_dim)},
}

POSITIONS: dict[str, Callable[[Any], Tensor]] = {
    **dict.fromkeys(M_ROPE, lambda _: THREE_AXES.float()),
    **dict.fromkeys(PACKED, merged_grid),
    **dict.fromkeys(("dinov3_vit", "eomt_dinov3", "sapiens2"), centred_grid),
    **dict.fromkeys(("pixtral", *WITHOUT_CLASS_TOKEN), lambda _: grid(3, 3)),
    **dict.fromkeys(("swin", "donut-swin"), lambda c: grid(c.window_size, c.window_size)),
    "llama4_vision_model": lambda _: torch.cat([grid(3, 3) + 1, torch.zeros(2, 1)], 1),
}

ORIGINS = {"llama4_vision_model": -1, "mlcd_vision_model": 1}  # the token that is not turned, where it is not the first


def inputs_for(name: str, config: Any, takes: Container[str]) -> Json:
    if name in INPUTS:
        inputs = INPUTS[name](config)
    elif "input_ids" in takes:
        inputs = {"input_ids": text()} | (unpadded() if "attention_mask" in takes else {})
    elif "input_values" in takes:
        inputs = {"input_values": torch.randn(1, 3000)}
    else:
        inputs = {"pixel_values": image(config)}
    optional = {
        "decoder_input_ids": text(DECODED),
        "input_features_mask": torch.ones(1, 2 * TOKENS),
        "use_cache": False,
    }
    return {key: value for key, value in optional.items() if key in takes} | inputs


def positions_for(name: str, config: Any) -> Tensor | None:
    """[axes, tokens], or None where they count from 0."""
    return POSITIONS[name](config) if name in POSITIONS else None
