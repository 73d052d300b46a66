"""OpenVINO's forms. Its fused kernels have no public operation: it finds them by the patterns that are built here."""

import functools

import torch
from layer import AttentionWork, Layer
from openvino_model import Compiled, Node, element_of, parameter_like, shared
from race import Form
from rotation import Rotation
from torch import Tensor
from without_telemetry import openvino

ops = openvino.opset13


def version() -> str:
    return openvino.get_version().split("-")[0]


def arithmetics(element: torch.dtype) -> dict[str, torch.dtype]:
    """Where a CPU only emulates bfloat16, float can be the faster way to work on it."""
    return {"float": torch.float32} | ({"bfloat16": element} if element == torch.bfloat16 else {})


def attend(q: Node, k: Node, v: Node, bias: Node | None, causal: bool) -> Node:
    return ops.scaled_dot_product_attention(q, k, v, bias, causal=causal)


def dense_bias(layer: Layer) -> Tensor | None:
    """It takes a bias or is causal, but not both."""
    bias = layer.peers_bias()
    return None if bias is None else bias + layer.causal_mask(torch.float32)


def stateless(layer: Layer, bias: Tensor | None, threads: int, arithmetic: torch.dtype) -> Form:
    """One node of scaled dot-product attention, as in an encoder."""
    work, k, v = layer.work, layer.k.contiguous(), layer.v.contiguous()
    if work.decoded or not work.causal:
        q, causal = layer.grouped_q(), False
        bias = layer.causal_mask(work.element).repeat(work.group, 1) if work.masked else None
    else:
        q, causal = layer.q.contiguous(), bias is None
        if work.group > 1:  # each group is a batch, in which one KV head is broadcast
            q, k, v = (x.view(work.kv_heads, -1, *x.shape[2:]) for x in (q, k, v))
    inputs = [q, k, v] if bias is None else [q, k, v, bias]
    parameters = [parameter_like(tensor) for tensor in inputs]
    out = attend(parameters[0], parameters[1], parameters[2], None if bias is None else parameters[3], causal)
    answer = torch.empty_like(q)
    _, run = Compiled(openvino.Model([out], parameters), threads, arithmetic).bind(inputs, answer, answer)
    return Form(run, layer.peers_bias_rounding())


@functools.lru_cache(maxsize=2)
def decoder_layer(work: AttentionWork, threads: int, arithmetic: torch.dtype) -> Compiled:
    """Takes q, k, v, the beam's index and any bias. It appends k and v to caches of its own, and attends over those."""
    element = element_of(arithmetic)
    q, k, v = (ops.parameter([-1, n, -1, work.head_dim], element) for n in (work.heads, work.kv_heads, work.kv_heads))
    beam = ops.parameter([-1], openvino.Type.i32)
    bias = None if work.encoding == "none" else ops.parameter([-1, work.heads, -1, -1], element)
    appends, caches = [], []
    for name, new in (("k", k), ("v", v)):
        info = openvino.op.util.VariableInfo()
        info.data_shape, info.data_type, info.variable_id = new.get_partial_shape(), element, name
        variable = openvino.op.util.Variable(info)
        empty = ops.broadcast(ops.constant(0, element), [1, work.kv_heads, 0, work.head_dim])
        cache = ops.concat([ops.gather(ops.read_value(empty, variable), beam, 0), new], 2)
        appends.append(ops.assign(cache, variable))
        if work.group > 1:
            repeated = ops.broadcast(ops.unsqueeze(cache, 2), [1, 1, work.group, 1, 1], broadcast_spec="BIDIRECTIONAL")
            cache = ops.reshape(repeated, [0, work.heads, -1, work.head_dim], True)
        caches.append(cache)
    out = attend(q, caches[0], caches[1], bias, causal=work.masked and bias is None)
    model = openvino.Model([ops.result(out)], appends, [q, k, v, beam, *([] if bias is None else [bias])])
    compiled = Compiled(model, threads, arithmetic, KV_CACHE_PRECISION=element_of(work.element))
    if "Concatenation" in compiled.operations():
        raise SystemExit("OpenVINO did not fuse its attention with its cache")
    return compiled


def stateful(layer: Layer, bias: Tensor | None, threads: int, arithmetic: torch.dtype) -> Form:
    """As in a language model. In decoding, its cache grows with each call."""
    work, past = layer.work, layer.work.keys - layer.work.queries
    q, k, v = (x.to(arithmetic).contiguous() for x in (layer.q, layer.k[:, :, past:], layer.v[:, :, past:]))
    inputs = [q, k, v, torch.zeros(1, dtype=torch.int32), *([] if bias is None else [bias])]
    answer = torch.empty_like(q)
    request, run = decoder_layer(work, threads, arithmetic).bind(inputs, answer, answer)

    def from_empty() -> Tensor:
        request.reset_state()
        return run()

    for state in request.query_state() if past else ():
        kept = {"k": layer.k, "v": layer.v}[state.name][:, :, :past].to(arithmetic).contiguous()
        state.state = shared(kept)
    return Form(run if past else from_empty, layer.peers_bias_rounding())


def attention(layer: Layer, threads: int) -> dict[str, Form]:
    forms, bias = {}, dense_bias(layer)
    for name, arithmetic in arithmetics(layer.work.element).items():
        forms[f"stateless, {name}"] = stateless(layer, bias, threads, arithmetic)
        if layer.work.causal:
            forms[f"stateful, {name}"] = stateful(layer, bias, threads, arithmetic)
    return forms


def quarter_turn(x: Node, interleaved: bool) -> Node:
    """Each pair (a, b) becomes (-b, a)."""
    shape, minus_one = list(x.shape), ops.constant(-1, x.get_element_type())
    half = shape[-1] // 2
    if interleaved:
        a, b = ops.split(ops.reshape(x, [*shape[:-1], half, 2], False), -1, 2).outputs()
        return ops.reshape(ops.concat([ops.multiply(b, minus_one), a], -1), shape, False)
    a, b = ops.variadic_split(x, 3, [half, half]).outputs()
    return ops.concat([ops.multiply(b, minus_one), a], -1)


def fused_rope(rotation: Rotation, threads: int, arithmetic: torch.dtype, *, in_place: bool) -> Form:
    """Its kernel wants heads outermost. It gets tokens outermost as a batch, with a row of the tables for each."""
    work, x = rotation.work, rotation.memory
    tables = [
        t.repeat_interleave(2, -1) if work.interleaved else t.repeat(1, 2) for t in rotation.tables(torch.float32)
    ]
    if work.heads_outermost or work.heads == 1:
        x, tables = rotation.x.view(1, work.heads, work.tokens, -1), [table[None, None] for table in tables]
    else:
        x, tables = x.view(work.tokens, work.heads, 1, -1), [table[:, None, None] for table in tables]
    parameters = [parameter_like(tensor) for tensor in (x, *tables)]
    wide, cos, sin = ops.convert(parameters[0], openvino.Type.f32), parameters[1], parameters[2]
    turned = ops.add(ops.multiply(wide, cos), ops.multiply(quarter_turn(wide, work.interleaved), sin))
    compiled = Compiled(openvino.Model([ops.convert(turned, element_of(x.dtype))], parameters), threads, arithmetic)
    if "RoPE" not in compiled.operations():
        raise SystemExit("OpenVINO did not fuse its RoPE")
    out = x if in_place else torch.empty_like(x)
    answer = out.as_strided(rotation.x.shape, rotation.x.stride())
    return Form(compiled.bind([x, *tables], out, answer)[1])


def rope(rotation: Rotation, threads: int) -> dict[str, Form]:
    return {
        f"{name}": fused_rope(rotation, threads, arithmetic, in_place=True)
        for name, arithmetic in arithmetics(rotation.work.element).items()
    }
