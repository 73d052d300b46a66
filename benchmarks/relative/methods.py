"""Each method in posenc and in PyTorch.

PyTorch's first form is the model's own attention module from transformers, with its projections taken out. Where a user
could do better with the same dense bias, a second form does so.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
import transformers
from ours import Inputs, Ours
from torch import Tensor, nn
from transformers.models.sam import modeling_sam
from transformers.models.swin import modeling_swin
from transformers.models.wav2vec2_bert import modeling_wav2vec2_bert
from transformers.models.wav2vec2_conformer import modeling_wav2vec2_conformer

# The module marks its helpers with torch.jit.script, which PyTorch 2.16 lacks. They run as plain Python.
with mock.patch.object(torch.jit, "script", lambda function: function, create=True):
    from transformers.models.deberta_v2 import modeling_deberta_v2


@dataclass(frozen=True)
class Sizes:
    rows: int
    columns: int
    heads: int
    head_dim: int

    @property
    def tokens(self) -> int:
        return self.rows * self.columns

    @property
    def width(self) -> int:
        return self.heads * self.head_dim

    def config(self) -> dict[str, Any]:
        return {"hidden_size": self.width, "num_attention_heads": self.heads, "attn_implementation": "sdpa"}


@dataclass(frozen=True)
class Form:
    run: Callable[[], Tensor]
    kept_bytes: int = 0  # of a dense tensor that is made beforehand, and not timed


Contenders = tuple[Ours, dict[str, Form]]


class Given(nn.Module):
    """Stands in for a projection, at no cost."""

    def __init__(self, result: Tensor) -> None:
        super().__init__()
        self.result = result

    def forward(self, _: Tensor) -> Tensor:
        return self.result


def without_projections(module: Any, x: Inputs, names: str) -> Any:
    """`names` are those of q, k and v, and of the output if the module has one."""
    for name, stand_in in zip(names.split(), [Given(x.q), Given(x.k), Given(x.v), nn.Identity()], strict=False):
        setattr(module, name, stand_in)
    return module.eval().requires_grad_(False)


def table(*shape: int, deviation: float = 1) -> Tensor:
    return nn.Parameter(deviation * torch.randn(*shape), requires_grad=False)


def attend(x: Inputs, bias: Tensor | None, scale: float | None = None) -> Tensor:
    out = nn.functional.scaled_dot_product_attention(*x.split(), attn_mask=bias, scale=scale)
    return out.transpose(1, 2).flatten(2)


def with_kept(x: Inputs, bias: Tensor) -> Form:
    return Form(lambda: attend(x, bias), bias.nbytes)


def grid_bias(s: Sizes, x: Inputs) -> Contenders:
    module = modeling_swin.SwinAttention(transformers.SwinConfig(attn_implementation="sdpa"), s.width, s.heads, 1)
    bias = module.relative_position_bias = modeling_swin.SwinRelativePositionBias(s.heads, (s.rows, s.columns))
    weights = bias.relative_position_bias_table = table(*bias.relative_position_bias_table.shape)
    without_projections(module, x, "q_proj k_proj v_proj o_proj")
    forms = {
        "SwinAttention": Form(lambda: module(x.q)[0], bias.relative_position_index.nbytes),
        "the bias made beforehand": with_kept(x, bias()),
    }
    return Ours(x, "grid_bias", [weights], s.heads, s.rows, s.columns), forms


def relative_keys(s: Sizes, x: Inputs) -> Contenders:
    config = transformers.Wav2Vec2BertConfig(**s.config(), position_embeddings_type="relative_key")
    left, right = config.left_max_position_embeddings, config.right_max_position_embeddings
    module = modeling_wav2vec2_bert.Wav2Vec2BertSelfAttention(config)
    weights = module.distance_embedding.weight = table(left + right + 1, s.head_dim)
    without_projections(module, x, "linear_q linear_k linear_v linear_out")
    at = torch.arange(s.tokens)
    rows = (at - at[:, None]).clamp(-left, right) + left

    def gathered() -> Tensor:
        products = x.by_head(x.q) @ (weights.T * s.head_dim**-0.5)
        return attend(x, products.gather(-1, rows.expand(1, s.heads, -1, -1)))

    forms = {
        "Wav2Vec2BertSelfAttention": Form(lambda: module(x.q)[0]),
        "products, then a gather": Form(gathered, rows.nbytes),
    }
    return Ours(x, "relative_keys", [weights], s.head_dim, left, right), forms


def transformer_xl(s: Sizes, x: Inputs) -> Contenders:
    config = transformers.Wav2Vec2ConformerConfig(**s.config(), position_embeddings_type="relative")
    module, rows = modeling_wav2vec2_conformer.Wav2Vec2ConformerSelfAttention(config), table(2 * s.tokens - 1, s.width)
    module.linear_pos = Given(rows[None])
    u = module.pos_bias_u = table(s.heads, s.head_dim)
    v = module.pos_bias_v = table(s.heads, s.head_dim)
    without_projections(module, x, "linear_q linear_k linear_v linear_out")
    form = Form(lambda: module(x.q, relative_position_embeddings=rows[None])[0])
    return Ours(x, "transformer_xl", [rows, u, v], s.heads, s.head_dim, s.tokens), {type(module).__name__: form}


def deberta(s: Sizes, x: Inputs) -> Contenders:
    buckets, max_distance, scale = 256, 512, (3 * s.head_dim) ** -0.5
    config = transformers.DebertaV2Config(
        **s.config(),
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        position_buckets=buckets,
        max_relative_positions=max_distance,
    )
    module = modeling_deberta_v2.DisentangledSelfAttention(config)
    keys, queries = table(2 * buckets, s.width), table(2 * buckets, s.width)
    module.pos_key_proj, module.pos_query_proj = Given(keys[None]), Given(queries[None])
    without_projections(module, x, "query_proj key_proj value_proj")
    mask = torch.ones(1, 1, 1, s.tokens, dtype=torch.bool)
    distances = modeling_deberta_v2.build_relative_position(x.q, x.k, buckets, max_distance)
    rows = (distances[0] + buckets).clamp(0, 2 * buckets - 1)

    def gathered() -> Tensor:
        q, k, _ = x.split()
        index = rows.expand(1, s.heads, -1, -1)
        bias = (q @ x.by_head(scale * keys[None]).mT).gather(-1, index)
        bias += (x.by_head(scale * queries[None]) @ k.mT).gather(-2, index)
        return attend(x, bias, scale)

    forms = {
        "DisentangledSelfAttention": Form(
            lambda: module(x.q, mask, relative_pos=distances, rel_embeddings=keys)[0], distances.nbytes
        ),
        "gathers, then flash attention": Form(gathered, rows.nbytes),
    }
    return Ours(x, "deberta", [keys, queries], s.heads, s.head_dim), forms


def sam(s: Sizes, x: Inputs) -> Contenders:
    module = modeling_sam.SamVisionSdpaAttention(transformers.SamVisionConfig(**s.config()), 1).eval()
    down = module.rel_pos_h = table(2 * s.rows - 1, s.head_dim, deviation=s.head_dim**-0.5)
    across = module.rel_pos_w = table(2 * s.columns - 1, s.head_dim, deviation=s.head_dim**-0.5)
    module.qkv, module.proj = Given(torch.cat([x.q, x.k, x.v], dim=-1)), nn.Identity()
    form = Form(lambda: module(x.q.unflatten(1, (s.rows, s.columns)))[0].flatten(1, 2))
    return Ours(x, "sam", [down, across], s.head_dim, s.rows, s.columns), {type(module).__name__: form}


def fire(s: Sizes, x: Inputs) -> Contenders:
    """Causal. transformers has no FIRE, so the first form is the paper's formula."""
    hidden, c, threshold = 32, 0.1, 512  # the last two are Fire's defaults
    layers = [nn.Linear(1, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, s.heads)]
    net = nn.Sequential(layers[0], nn.ReLU(inplace=True), layers[1], nn.ReLU(inplace=True), layers[2])
    net.requires_grad_(False)

    def bias() -> Tensor:
        query = torch.arange(s.tokens, dtype=torch.float)[:, None]
        distance = query - query.T
        share = torch.log1p(c * distance.clamp(min=0)) / torch.log1p(c * query.clamp(min=threshold))
        return net(share[None, ..., None]).permute(0, 3, 1, 2).contiguous().masked_fill_(distance < 0, -torch.inf)

    forms = {"the net on every pair": Form(lambda: attend(x, bias())), "the bias made beforehand": with_kept(x, bias())}
    return Ours(x, "fire", net.parameters(), s.heads, hidden, s.tokens), forms


METHODS = {
    "GridBias": grid_bias,
    "RelativeKeys": relative_keys,
    "Transformer-XL": transformer_xl,
    "DeBERTa": deberta,
    "SAM": sam,
    "FIRE": fire,
}
