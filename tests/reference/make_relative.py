"""Stores what transformers' attention modules with relative encodings give for seeded inputs, and their gradients.

The modules run in double. Hooks put the seeded q, k and v in place of the projections' results, and take `out` from the
input of the output projection. README.md beside this file describes the result.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers.models.beit import modeling_beit
from transformers.models.sam import modeling_sam
from transformers.models.swin import modeling_swin
from transformers.models.wav2vec2_bert import modeling_wav2vec2_bert
from transformers.models.wav2vec2_conformer import modeling_wav2vec2_conformer

# The module marks its helpers with torch.jit.script, which PyTorch 2.16 lacks. They run as plain Python.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    from transformers.models.deberta_v2 import modeling_deberta_v2

HEADS, HEAD_DIM = 2, 8
WIDTH = HEADS * HEAD_DIM
SIZES = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "attn_implementation": "sdpa"}


@dataclass
class Case:
    source: str
    qkv: list[Tensor]  # [batch, tokens, WIDTH] each
    out: Tensor  # likewise
    learned: dict[str, Tensor]  # stored with their gradients
    given: dict[str, Tensor] = field(default_factory=dict)  # stored without
    settings: dict[str, float] = field(default_factory=dict)


def seeded(*shape: int) -> Tensor:
    """Of deviation 1, so that a wrong encoding fails, and exact in bfloat16, which halves the files."""
    return nn.Parameter(torch.randn(*shape).bfloat16().double())


def seeded_qkv(tokens: int, batch: int = 1) -> list[Tensor]:
    return [seeded(batch, tokens, WIDTH) for _ in range(3)]


def replace_result(projection: Any, result: Tensor) -> None:
    projection.register_forward_hook(lambda *_: result)


def seed_projections(tokens: int, *projections: Any, batch: int = 1) -> list[Tensor]:
    qkv = seeded_qkv(tokens, batch)
    for projection, result in zip(projections, qkv, strict=True):
        replace_result(projection, result)
    return qkv


def input_of(projection: Any, run: Callable[[], object]) -> Tensor:
    seen: list[Tensor] = []
    projection.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    run()
    return seen[0]


def blank(*shape: int) -> Tensor:
    """Hidden states that only give a module its sizes."""
    return torch.zeros(*shape, WIDTH, dtype=torch.double)


def seed_grid_table(bias: Any) -> dict[str, Tensor]:
    bias.relative_position_bias_table = seeded(*bias.relative_position_bias_table.shape)
    return {"table": bias.relative_position_bias_table}


def swin() -> Case:
    rows, columns = 7, 10
    module = modeling_swin.SwinAttention(transformers.SwinConfig(attn_implementation="sdpa"), WIDTH, HEADS, 1).double()
    # The attention asks for square windows only, but its bias takes any.
    module.relative_position_bias = modeling_swin.SwinRelativePositionBias(HEADS, (rows, columns))
    learned = seed_grid_table(module.relative_position_bias)
    qkv = seed_projections(rows * columns, module.q_proj, module.k_proj, module.v_proj)
    out = input_of(module.o_proj, lambda: module(blank(1, rows * columns)))
    return Case("SwinAttention", qkv, out, learned, settings={"rows": rows, "columns": columns})


def swin_shifted() -> Case:
    rows, columns, window = 8, 12, 4
    config = transformers.SwinConfig(window_size=window, attn_implementation="sdpa")
    layer = modeling_swin.SwinLayer(config, WIDTH, (rows, columns), HEADS, shift_size=window // 2).double()
    module, mask = layer.attention, layer.get_attn_mask(rows, columns, torch.double, "cpu")
    learned = seed_grid_table(module.relative_position_bias)
    qkv = seed_projections(window**2, module.q_proj, module.k_proj, module.v_proj, batch=len(mask))
    out = input_of(module.o_proj, lambda: layer(blank(1, rows * columns), (rows, columns)))
    return Case("SwinLayer", qkv, out, learned, {"bias": mask[:, None]}, {"rows": window, "columns": window})


def beit() -> Case:
    side = 5  # square, as transformers reads any other table with its sides exchanged
    config = transformers.BeitConfig(**SIZES, image_size=side, patch_size=1, use_relative_position_bias=True)
    layer = modeling_beit.BeitLayer(config).double()
    module, given = layer.attention, seed_grid_table(layer.relative_position_bias)
    qkv = seed_projections(1 + side**2, module.q_proj, module.k_proj, module.v_proj)
    out = input_of(module.o_proj, lambda: layer(blank(1, 1 + side**2), resolution=(side, side)))
    return Case("BeitLayer", qkv, out, {}, given, {"rows": side, "columns": side})


def wav2vec2_bert() -> Case:
    tokens, left, right = 270, 20, 5
    config = transformers.Wav2Vec2BertConfig(
        **SIZES,
        position_embeddings_type="relative_key",
        left_max_position_embeddings=left,
        right_max_position_embeddings=right,
    )
    module = modeling_wav2vec2_bert.Wav2Vec2BertSelfAttention(config).double().eval()
    table = module.distance_embedding.weight = seeded(left + right + 1, HEAD_DIM)
    qkv = seed_projections(tokens, module.linear_q, module.linear_k, module.linear_v)
    out = input_of(module.linear_out, lambda: module(blank(1, tokens)))
    return Case("Wav2Vec2BertSelfAttention", qkv, out, {"table": table}, settings={"left": left, "right": right})


def conformer() -> Case:
    tokens = 75
    config = transformers.Wav2Vec2ConformerConfig(**SIZES, position_embeddings_type="relative")
    module = modeling_wav2vec2_conformer.Wav2Vec2ConformerSelfAttention(config).double().eval()
    module.pos_bias_u, module.pos_bias_v = seeded(HEADS, HEAD_DIM), seeded(HEADS, HEAD_DIM)
    module.linear_pos.weight = nn.Parameter(seeded(WIDTH, WIDTH) / 4)
    sinusoids = modeling_wav2vec2_conformer.Wav2Vec2ConformerRelPositionalEmbedding(config)(blank(1, tokens))
    table = nn.Parameter(module.linear_pos(sinusoids)[0].float().double())
    replace_result(module.linear_pos, table[None])
    qkv = seed_projections(tokens, module.linear_q, module.linear_k, module.linear_v)
    out = input_of(module.linear_out, lambda: module(blank(1, tokens), relative_position_embeddings=sinusoids))
    learned = {"table": table, "pos_bias_u": module.pos_bias_u, "pos_bias_v": module.pos_bias_v}
    return Case("Wav2Vec2ConformerSelfAttention", qkv, out, learned, {"linear_pos": module.linear_pos.weight})


def deberta() -> Case:
    tokens, buckets, max_distance = 130, 16, 50
    config = transformers.DebertaV2Config(
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        position_buckets=buckets,
        max_relative_positions=max_distance,
    )
    module = modeling_deberta_v2.DisentangledSelfAttention(config).double().eval()
    learned = {"position_keys": seeded(2 * buckets, WIDTH), "position_queries": seeded(2 * buckets, WIDTH)}
    replace_result(module.pos_key_proj, learned["position_keys"][None])
    replace_result(module.pos_query_proj, learned["position_queries"][None])
    qkv = seed_projections(tokens, module.query_proj, module.key_proj, module.value_proj)
    out, _ = module(blank(1, tokens), torch.ones(1, 1, tokens, tokens), rel_embeddings=blank(2 * buckets))
    # The released models' buckets, for query - key from -600 to 600.
    given = {"released_buckets": modeling_deberta_v2.make_log_bucket_position(torch.arange(-600, 601), 256, 512)}
    settings = {"buckets": buckets, "max_distance": max_distance, "scale": (3 * HEAD_DIM) ** -0.5}
    return Case("DisentangledSelfAttention", qkv, out, learned, given, settings)


def sam() -> Case:
    rows, columns = 7, 11
    module = modeling_sam.SamVisionSdpaAttention(transformers.SamVisionConfig(**SIZES), 1).double().eval()
    module.rel_pos_h, module.rel_pos_w = seeded(2 * rows - 1, HEAD_DIM), seeded(2 * columns - 1, HEAD_DIM)
    qkv = seeded_qkv(rows * columns)
    replace_result(module.qkv, torch.cat(qkv, dim=-1))
    out = input_of(module.proj, lambda: module(blank(1, rows, columns))).flatten(1, 2)
    learned = {"rel_pos_h": module.rel_pos_h, "rel_pos_w": module.rel_pos_w}
    return Case("SamVisionSdpaAttention", qkv, out, learned, settings={"rows": rows, "columns": columns})


def fire() -> Case:
    """transformers has no FIRE, so this is the formula of arXiv 2310.04418 in plain PyTorch."""
    tokens, c, threshold, hidden = 130, 0.5, 40.5, 16
    net = nn.Sequential(nn.Linear(1, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, HEADS))
    for layer in net[::2]:
        layer.weight = nn.Parameter(seeded(*layer.weight.shape) * (4 if layer.in_features == 1 else 0.5))
        layer.bias = seeded(layer.out_features)
    query = torch.arange(tokens, dtype=torch.double)[:, None]
    distance = query - query.T
    share = torch.log1p(c * distance.clamp(min=0)) / torch.log1p(c * query.clamp(min=threshold))
    bias = net(share[..., None]).permute(2, 0, 1).masked_fill(distance < 0, -torch.inf)
    qkv = seeded_qkv(tokens)
    out = nn.functional.scaled_dot_product_attention(*map(by_head, qkv), attn_mask=bias).transpose(1, 2).flatten(2)
    settings = {"c": c, "threshold": threshold, "causal": 1}
    return Case("the paper's formula in PyTorch", qkv, out, {}, dict(net.state_dict()), settings)


def by_head(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, HEAD_DIM)).transpose(1, 2)


def narrowed(x: Tensor) -> Tensor:
    """As bfloat16 if that is exact, and otherwise as float."""
    x = x.detach().contiguous()
    return x.bfloat16() if torch.equal(x.bfloat16().to(x.dtype), x) else x.float()


def save(case: Case, path: Path) -> None:
    d_out = seeded(*case.out.shape)
    case.out.backward(d_out)
    tensors = case.given | {"out": by_head(case.out), "d_out": by_head(d_out)}
    for name, x in zip("qkv", case.qkv, strict=True):
        tensors |= {name: by_head(x), f"d_{name}": by_head(x.grad)}
    for name, x in case.learned.items():
        tensors |= {name: x, f"d_{name}": x.grad}
    settings = {"scale": HEAD_DIM**-0.5, "causal": 0} | case.settings
    versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
    metadata = {"source": case.source} | versions | {key: repr(value) for key, value in settings.items()}
    save_file({name: narrowed(x) for name, x in tensors.items()}, path, metadata)
    print(f"{path}: {path.stat().st_size} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "relative", metavar="FOLDER")
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    for make in (swin, swin_shifted, beit, wav2vec2_bert, conformer, deberta, sam, fire):
        torch.manual_seed(0)
        save(make(), folder / f"{make.__name__}.safetensors")


if __name__ == "__main__":
    main()
