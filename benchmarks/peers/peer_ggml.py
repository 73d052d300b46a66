"""ggml's forms. Its queries and its answers are always float."""

import math

import ggml
import torch
from ggml_graph import Graph
from layer import Layer
from race import Form
from rotation import BASE, Rotation
from torch import Tensor

HALF_EPSILON = 2.0**-10
ALIBI_MAX_BIAS = 8.0


def version() -> str:
    return ggml.ggml_version().decode()


def half_mask(layer: Layer) -> tuple[Tensor | None, float]:
    """Flash attention takes its bias only in half. Also returns how far that rounding may move a weight."""
    work = layer.work
    mask = layer.causal_mask(torch.float16) if work.masked else None
    if work.encoding == "alibi":  # it multiplies by the slopes itself; a key whose bias passes log(keys) hardly counts
        positions = layer.positions.float()
        return (positions - positions[:, None]).half().add_(mask), HALF_EPSILON * math.log(work.keys)
    bias = layer.peers_bias()
    return (mask, 0) if bias is None else (bias.half().add_(mask), HALF_EPSILON * bias.abs().max().item())


def flash(layer: Layer, threads: int) -> Form:
    work, graph = layer.work, Graph()
    mask, rounding = half_mask(layer)
    if work.element == torch.float16:  # it sums the values in half, with a rounding for each key
        rounding += HALF_EPSILON * math.sqrt(work.keys)
    q, k, v = (graph.input(x) for x in (layer.q.float(), layer.k, layer.v))
    scale, max_bias = work.head_dim**-0.5, ALIBI_MAX_BIAS if work.encoding == "alibi" else 0
    out = ggml.ggml_flash_attn_ext(
        graph.context, q, k, v, mask if mask is None else graph.input(mask), scale, max_bias, 0
    )
    return Form(graph.plan(out, graph.allocate(out).transpose(1, 2), threads), rounding)


def products(layer: Layer, threads: int) -> Form:
    """As llama.cpp runs without flash attention, over values that were transposed beforehand."""
    work, graph = layer.work, Graph()
    q, k, v = (graph.input(x) for x in (layer.grouped_q().float(), layer.k, layer.v.mT.contiguous()))
    mask = graph.input(layer.causal_mask(torch.float32).repeat(work.group, 1)) if work.masked else None
    scores = ggml.ggml_mul_mat(graph.context, k, q)
    graph.allocate(scores)
    weights = ggml.ggml_soft_max_ext_inplace(graph.context, scores, mask, work.head_dim**-0.5, 0)
    out = ggml.ggml_mul_mat(graph.context, v, weights)
    rounding = 0 if work.element == torch.float32 else 2 * torch.finfo(work.element).eps  # of the weights
    return Form(graph.plan(out, graph.allocate(out), threads), rounding)


def attention(layer: Layer, threads: int) -> dict[str, Form]:
    forms = {"flash": flash(layer, threads)}
    if layer.work.decoded or not layer.work.causal:
        forms["products"] = products(layer, threads)
    return forms


def rope(rotation: Rotation, threads: int) -> dict[str, Form]:
    work, graph = rotation.work, Graph()
    if work.element == torch.bfloat16:
        return {}
    x, ids = graph.input(rotation.x.transpose(1, 2)), graph.input(rotation.ids.int())
    mode = ggml.GGML_ROPE_TYPE_NORMAL if work.interleaved else ggml.GGML_ROPE_TYPE_NEOX
    unscaled = (1, 0, 1, 0, 0)  # freq_scale, ext_factor, attn_factor, beta_fast, beta_slow
    out = ggml.ggml_rope_ext_inplace(graph.context, x, ids, None, work.head_dim, mode, 0, BASE, *unscaled)
    # It makes its own angles, in float, each from the one before. They reach `tokens` radians.
    rounding = 4 * work.tokens * torch.finfo(torch.float32).eps
    return {"in place": Form(graph.plan(out, rotation.x, threads), rounding)}
