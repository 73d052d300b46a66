"""ONNX Runtime's forms. Its CPU operators lack bfloat16."""

import torch
from layer import Layer
from onnx_operator import Operator
from race import Form
from rotation import Rotation
from torch import Tensor
from without_telemetry import onnxruntime


def version() -> str:
    return onnxruntime.__version__


def by_token(x: Tensor) -> Tensor:
    """Dense [batch, tokens, heads x width]."""
    return x.transpose(1, 2).flatten(2).contiguous()


def by_head(x: Tensor, heads: int) -> Tensor:
    """The view that undoes by_token."""
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def grouped_query(layer: Layer, threads: int) -> Form:
    work, past = layer.work, layer.work.keys - layer.work.queries
    q, k, v = by_token(layer.q), layer.k.contiguous(), layer.v.contiguous()
    new_k, new_v, out = by_token(k[:, :, past:]), by_token(v[:, :, past:]), torch.empty_like(q)
    lengths = [torch.tensor([count], dtype=torch.int32) for count in (work.keys - 1, work.keys)]
    bias = layer.peers_bias()
    extras = [] if bias is None else [None, None, None, bias.expand(-1, -1, work.keys, -1).contiguous()]
    inputs = [q, new_k, new_v, k, v, *lengths, *extras]  # the cache is both input and output, so it is not copied
    operator = Operator("com.microsoft.GroupQueryAttention", num_heads=work.heads, kv_num_heads=work.kv_heads)
    return Form(operator.bind(inputs, [out, k, v], by_head(out, work.heads), threads), layer.peers_bias_rounding())


def multi_head(layer: Layer, threads: int) -> Form:
    """With no mask this is its flash attention."""
    heads, q = layer.work.kv_heads, by_token(layer.grouped_q())
    out = torch.empty_like(q)
    operator = Operator("com.microsoft.MultiHeadAttention", num_heads=heads)
    return Form(operator.bind([q, layer.k.contiguous(), layer.v.contiguous()], [out], by_head(out, heads), threads))


def standard(layer: Layer, threads: int) -> Form:
    q = layer.q.contiguous() if layer.work.masked else layer.grouped_q()
    out = torch.empty_like(q)
    operator = Operator("Attention", is_causal=int(layer.work.masked))
    return Form(operator.bind([q, layer.k.contiguous(), layer.v.contiguous()], [out], out, threads))


def attention(layer: Layer, threads: int) -> dict[str, Form]:
    work, forms = layer.work, {}
    if work.element == torch.bfloat16:
        return {}
    if work.causal:
        forms["grouped"] = grouped_query(layer, threads)
    if not work.masked and work.element == torch.float32:
        forms["multi-head"] = multi_head(layer, threads)
    if work.encoding == "none" and work.decoded <= 1:
        forms["standard"] = standard(layer, threads)
    return forms


def rope(rotation: Rotation, threads: int) -> dict[str, Form]:
    work = rotation.work
    if work.element == torch.bfloat16:
        return {}
    flat = rotation.memory if work.heads_outermost else rotation.memory.flatten(2)
    tables = [rotation.angles.cos().to(work.element), rotation.angles.sin().to(work.element)]
    operator = Operator("com.microsoft.RotaryEmbedding", interleaved=int(work.interleaved))
    return {"in place": Form(operator.bind([flat, rotation.ids[None], *tables], [flat], rotation.x, threads))}
