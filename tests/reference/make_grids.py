"""Stores what image, video and audio models of transformers and diffusers do with position.

README.md beside this file describes the result.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import torch
import transformers
from diffusers.models.embeddings import CogVideoXPatchEmbed
from safetensors.torch import save_file
from torch import Tensor
from transformers.models.detr.modeling_detr import DetrSinePositionEmbedding
from transformers.models.m2m_100.modeling_m2m_100 import M2M100SinusoidalPositionalEmbedding
from transformers.models.rt_detr.modeling_rt_detr import RTDetrSinePositionEmbedding
from transformers.models.vit_mae.modeling_vit_mae import ViTMAEEmbeddings, build_2d_sinusoidal_position_embedding
from transformers.models.whisper.modeling_whisper import sinusoids

Tensors = dict[str, Tensor]
Grid = tuple[int, int, int]  # frames, rows and columns of patches

ROWS, COLUMNS = 4, 6
CPU = torch.device("cpu")


def one_layer(width: int) -> dict[str, int]:
    return {"hidden_size": width, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}


def image_tables() -> Tensors:
    # Inside a model that has no checkpoint, this module skips its table and leaves zeros.
    mae = ViTMAEEmbeddings(transformers.ViTMAEConfig(**one_layer(40), image_size=5, patch_size=1))
    mae.initialize_weights()
    mask = torch.zeros(3, ROWS, COLUMNS, dtype=torch.bool)
    for image, (rows, columns) in enumerate([(ROWS, COLUMNS), (3, 4), (1, 5)]):
        mask[image, :rows, :columns] = True
    detr = DetrSinePositionEmbedding(20, normalize=True)(torch.Size([3, 40, ROWS, COLUMNS]), CPU, torch.float32, mask)
    rt_detr = RTDetrSinePositionEmbedding(40)(width=COLUMNS, height=ROWS, device=CPU, dtype=torch.float32)
    # ViTMAE builds its table for squares alone, by swapping the halves of this one. A transposed grid does the same.
    transposed = build_2d_sinusoidal_position_embedding(COLUMNS, ROWS, 40).view(COLUMNS, ROWS, 40)
    return {
        "mae": mae.position_embeddings.data,
        "mae_oblong": transposed.transpose(0, 1).flatten(0, 1)[None],
        "detr": detr.flatten(2).transpose(1, 2),
        "rt_detr": rt_detr,
    }


def video_table(spatial_scale: float) -> Tensor:
    """Of 3 frames of 2 x 5 patches."""
    embedding = CogVideoXPatchEmbed(
        patch_size=1,
        embed_dim=48,
        sample_height=2,
        sample_width=5,
        sample_frames=3,
        temporal_compression_ratio=1,
        max_text_seq_length=0,
        spatial_interpolation_scale=spatial_scale,
    )
    return embedding.pos_embedding.float()


def tables() -> Tensors:
    """Each is [batch, tokens, width]."""
    return image_tables() | {
        "cogvideox": video_table(1),
        "cogvideox_scaled": video_table(1.875),
        "whisper": sinusoids(1500, 384)[None, [0, 1, 31, 32, 750, 1499]],
        "whisper_odd_half": sinusoids(37, 10, max_timescale=50)[None],
        "whisper_narrowest": sinusoids(37, 4)[None],
        "m2m_100_odd": M2M100SinusoidalPositionalEmbedding.get_embedding(37, 11)[None],
    }


def spy(model: Any, function: str, *arguments: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """Runs a model of one head. Gives the queries, [tokens, head_dim], before and after a function of its module."""
    module = sys.modules[type(model).__module__]
    original: Callable[..., Any] = getattr(module, function)
    seen = []

    def record(q: Tensor, *rest: Any, **named: Any) -> Any:
        result = original(q, *rest, **named)
        seen.append((q.squeeze().clone(), (result[0] if isinstance(result, tuple) else result).squeeze().clone()))
        return result

    # The usual weights are so small that some queries would be near zero.
    for weight in model.parameters():
        weight.normal_(std=0.3)
    with mock.patch.object(module, function, record):
        model.eval()(*arguments, **options)
    return seen[0]


def tiny(model_type: str, **settings: Any) -> Any:
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type, **settings))


def spy_on_qwen2_vl() -> tuple[Tensor, Tensor]:
    source = transformers.models.qwen2_vl
    config = source.configuration_qwen2_vl.Qwen2VLVisionConfig(
        depth=1, embed_dim=80, num_heads=1, hidden_size=4, patch_size=1, temporal_patch_size=1
    )
    model = source.modeling_qwen2_vl.Qwen2VisionTransformerPretrainedModel(config)
    patches = torch.randn(2 * ROWS * COLUMNS, 3)
    return spy(model, "apply_rotary_pos_emb_vision", patches, torch.tensor([[2, ROWS, COLUMNS]]))


def spy_on_gemma4() -> tuple[Tensor, Tensor]:
    config = transformers.Gemma4VisionConfig(**one_layer(64), num_key_value_heads=1, head_dim=64)
    model = transformers.models.gemma4.modeling_gemma4.Gemma4VisionEncoder(config)
    # Its image processor gives the column before the row.
    ids = torch.cartesian_prod(torch.arange(ROWS), torch.arange(COLUMNS)).flip(1)[None]
    return spy(model, "apply_multidimensional_rope", torch.randn(1, ROWS * COLUMNS, 64), torch.ones(ids.shape[:2]), ids)


def spy_on_flux() -> tuple[Tensor, Tensor]:
    model = diffusers.FluxTransformer2DModel(
        in_channels=4, num_layers=1, num_single_layers=0, num_attention_heads=1, joint_attention_dim=4
    )
    return spy(
        model,
        "apply_rotary_emb",
        hidden_states=torch.randn(1, ROWS * COLUMNS, 4),
        encoder_hidden_states=torch.randn(1, 3, 4),
        pooled_projections=torch.randn(1, model.config.pooled_projection_dim),
        timestep=torch.ones(1),
        img_ids=diffusers.FluxPipeline._prepare_latent_image_ids(1, ROWS, COLUMNS, CPU, torch.float32),
        txt_ids=torch.zeros(3, 3),
    )


def spy_on_hunyuan_vl(sections: list[int], extents: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": sections}
    config = transformers.HunYuanVLTextConfig(
        **one_layer(32), num_key_value_heads=1, head_dim=32, vocab_size=8, rope_parameters=rope
    )
    ids = torch.cartesian_prod(*map(torch.arange, extents)).T[:, None]
    model = transformers.HunYuanVLTextModel(config)
    return spy(model, "apply_rotary_pos_emb", inputs_embeds=torch.randn(1, ids.shape[2], 32), position_ids=ids)


def rotations() -> Tensors:
    """Each is [2, tokens, head_dim], before and after. All keep their config's default theta."""
    pixels = torch.randn(1, 3, ROWS, COLUMNS)
    pixtral = tiny("pixtral", **one_layer(64), head_dim=64, patch_size=1)
    dinov3 = tiny("dinov3_vit", **one_layer(64), patch_size=1, num_register_tokens=4)
    adapter = {"intermediate_size": 352, "projector_input_dim": 4, "projector_output_dim": 4}
    llama4 = transformers.Llama4VisionModel(
        transformers.Llama4VisionConfig(**one_layer(88) | adapter, image_size=4, patch_size=1)
    )
    seen = {
        "qwen2_vl": spy_on_qwen2_vl(),
        "pixtral": spy(pixtral, "apply_rotary_pos_emb", pixels),
        "llama4": spy(llama4, "vision_apply_rotary_emb", pixels[..., :4]),  # its tiles are square
        "dinov3": spy(dinov3, "apply_rotary_pos_emb", pixels),
        "flux": spy_on_flux(),
        "gemma4": spy_on_gemma4(),
        "hunyuan_vl_halves": spy_on_hunyuan_vl([8, 8], (ROWS, COLUMNS)),
        "hunyuan_vl_thirds": spy_on_hunyuan_vl([3, 7, 6], (2, 3, 4)),
    }
    return {name: torch.stack(pair) for name, pair in seen.items()}


def rope_index(model: Any, parts: list[int | Grid], videos: list[Grid], **options: Any) -> Tensor:
    """[3, tokens + 1], whose last column is the first decoded token's. A part is some text or a grid's tokens."""
    config, images = model.config, [(1, 4, 6), (1, 8, 2)]
    kinds: list[int] = []
    for part in parts:
        if isinstance(part, int):
            kinds += [0] * part
        else:
            kinds += [1 if part in images else 2] * (part[0] * part[1] * part[2] // 4)
    types = torch.tensor([kinds])
    ids = torch.tensor([0, config.image_token_id, config.video_token_id])[types]
    ids[(types == 0) & (types.roll(-1) != 0)] = config.vision_start_token_id
    if "omni" not in config.model_type:
        options["mm_token_type_ids"] = types
    positions, delta = model.get_rope_index(
        ids, image_grid_thw=torch.tensor(images), video_grid_thw=torch.tensor(videos), **options
    )
    return torch.cat([positions[:, 0], (len(kinds) + delta).expand(3, 1)], dim=1).long()


def prompts() -> Tensors:
    """The video is longer than it is high and wide, which is where the models differ."""
    video, frame = (5, 4, 6), (1, 6, 4)
    parts: list[int | Grid] = [3, (1, 4, 6), 2, video, 2, (1, 8, 2), 1]
    with torch.device("meta"):
        qwen2, qwen2_5, qwen3 = map(tiny, ["qwen2_vl", "qwen2_5_vl", "qwen3_vl"])
        omni = transformers.Qwen2_5OmniThinkerForConditionalGeneration(transformers.Qwen2_5OmniThinkerConfig())
    qwen2_5.config.vision_config.tokens_per_second = 2
    omni.config.vision_start_token_id = 1
    return {
        "qwen2_vl": rope_index(qwen2, parts, [video]),
        "qwen2_5_vl": rope_index(qwen2_5, parts, [video], second_per_grid_ts=torch.tensor([2.0])),
        "qwen2_5_omni": rope_index(omni, parts, [video], second_per_grids=torch.tensor([0.25])),
        "qwen3_vl": rope_index(qwen3, [3, (1, 4, 6), 7, frame, 7, frame, 2], [(2, 6, 4)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "grids", metavar="FOLDER")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    versions = {package.__name__: str(package.__version__) for package in (torch, transformers, diffusers)}
    for make in (tables, rotations, prompts):
        torch.manual_seed(0)
        tensors = {name: tensor.contiguous() for name, tensor in make().items()}
        save_file(tensors, out / f"{make.__name__}.safetensors", versions)


if __name__ == "__main__":
    main()
