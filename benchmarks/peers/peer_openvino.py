"""OpenVINO's forms. Its fused kernels have no public operation: it finds them by the patterns that are built here."""

import functools

import torch
from layer import AttentionWork, Layer
from openvino_model import Compiled, Node, element_of, has_bfloat16, parameter_like, shared
from race import Form
from rotation import RopeWork, Rotation
from torch import Tensor
from without_telemetry import openvino

ops = openvino.opset13


def version() -> str:
    return openvino.get_version().split("-")[0]


def arithmetics(element: torch.dtype) -> dict[str, torch.dtype]:
    """Where a CPU only emulates bfloat16, float can be the faster way to work on it."""
    return {"float": torch.float32} | ({"bfloat16": element} if element == torch.bfloat16 else {})


def dense_bias(layer: Layer) -> Tensor | None:
    """With the causal mask in it."""
    bias = layer.peers_bias()
    return None if bias is None else bias + layer.causal_mask(torch.float32)


def stateless(layer: Layer, bias: Tensor | None, threads: int, arithmetic: torch.dtype, *, products: bool) -> Form:
    """As in an encoder: one node of attention, or else products and a softmax, which it fuses with less copying."""
    work, q, k, v = layer.work, layer.q.contiguous(), layer.k.contiguous(), layer.v.contiguous()
    if work.masked and products and bias is None:
        bias = layer.causal_mask(work.element).repeat(work.group if work.decoded else 1, 1)[None, None]
    if work.decoded:
        q = layer.grouped_q()
    elif work.group > 1:  # each group is a batch, in which one KV head is broadcast
        q, k, v = (x.view(work.kv_heads, -1, *x.shape[2:]) for x in (q, k, v))
    inputs = [q, k, v] if bias is None else [q, k, v, bias]
    parameters = [parameter_like(tensor) for tensor in inputs]
    nodes = [ops.convert(parameter, element_of(arithmetic)) for parameter in parameters]
    if products:
        scaled = ops.multiply(nodes[0], ops.constant(work.head_dim**-0.5, element_of(arithmetic)))
        scores = ops.matmul(scaled, nodes[1], False, True)
        out = ops.matmul(ops.softmax(scores if bias is None else ops.add(scores, nodes[3]), 3), nodes[2], False, False)
    else:
        out = ops.scaled_dot_product_attention(*nodes, causal=work.masked and bias is None)
    answer = torch.empty_like(q)
    model = openvino.Model([ops.convert(out, element_of(work.element))], parameters)
    _, run = Compiled(model, threads, arithmetic).bind(inputs, answer, answer)
    return Form(run, layer.peers_bias_rounding())


@functools.lru_cache(maxsize=2)
def decoder_layer(work: AttentionWork, threads: int, arithmetic: torch.dtype) -> Compiled:
    """Takes q, k, v and the beam's index. It appends k and v to caches of its own, and attends over those."""
    element = element_of(arithmetic)
    q, k, v = (ops.parameter([-1, n, -1, work.head_dim], element) for n in (work.heads, work.kv_heads, work.kv_heads))
    beam = ops.parameter([-1], openvino.Type.i32)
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
    out = ops.scaled_dot_product_attention(q, *caches, causal=work.masked)
    model = openvino.Model([ops.result(out)], appends, [q, k, v, beam])
    compiled = Compiled(model, threads, arithmetic, KV_CACHE_PRECISION=element_of(work.element))
    if "Concatenation" in compiled.operations():
        raise SystemExit("OpenVINO did not fuse its attention with its cache")
    return compiled


def stateful(layer: Layer, threads: int, arithmetic: torch.dtype) -> Form:
    """As in a language model. In decoding, its cache grows with each call."""
    work, past = layer.work, layer.work.keys - layer.work.queries
    q, k, v = (x.to(arithmetic).contiguous() for x in (layer.q, layer.k[:, :, past:], layer.v[:, :, past:]))
    inputs = [q, k, v, torch.zeros(1, dtype=torch.int32)]
    answer = torch.empty_like(q)
    request, run = decoder_layer(work, threads, arithmetic).bind(inputs, answer, answer)

    def from_empty() -> Tensor:
        request.reset_state()
        return run()

    for state in request.query_state() if past else ():
        kept = {"k": layer.k, "v": layer.v}[state.name][:, :, :past].to(arithmetic).contiguous()
        state.state = shared(kept)
    return Form(run if past else from_empty)


def attention(layer: Layer, threads: int) -> dict[str, Form]:
    work, forms, bias = layer.work, {}, dense_bias(layer)
    for name, arithmetic in arithmetics(work.element).items():
        practical = arithmetic == torch.float32 or has_bfloat16()  # emulated, these products are tens of times slower
        if practical and work.decoded != 1:
            forms[f"products, {name}"] = stateless(layer, bias, threads, arithmetic, products=True)
        if practical and not work.decoded and bias is None:
            forms[f"one node, {name}"] = stateless(layer, bias, threads, arithmetic, products=False)
        if work.causal and bias is None:
            forms[f"stateful, {name}"] = stateful(layer, threads, arithmetic)
    return forms


def quarter_turn(x: Node, work: RopeWork) -> Node:
    """Each pair (a, b) becomes (-b, a)."""
    half, minus_one = work.head_dim // 2, ops.constant(-1, openvino.Type.f32)
    if work.interleaved:
        a, b = ops.split(ops.reshape(x, [0, 0, 0, half, 2], True), -1, 2).outputs()
        return ops.reshape(ops.concat([ops.multiply(b, minus_one), a], -1), [0, 0, 0, work.head_dim], True)
    a, b = ops.variadic_split(x, 3, [half, half]).outputs()
    return ops.concat([ops.multiply(b, minus_one), a], -1)


def fused_rope(rotation: Rotation, threads: int, arithmetic: torch.dtype) -> Form:
    """In place, its half-split kernel has input and output copied. After a transposition, as in a model, it has not."""
    work, x, tables = rotation.work, rotation.memory, rotation.tables(torch.float32)
    cos, sin = ((t.repeat_interleave(2, -1) if work.interleaved else t.repeat(1, 2))[None, None] for t in tables)
    answer, transposes = rotation.x, False
    if work.heads == 1 or work.heads_outermost:
        x = out = x.view(answer.shape)
    elif work.interleaved:  # this kernel takes no transposition, so tokens become a batch
        x = out = x.view(work.tokens, work.heads, 1, -1)
        cos, sin = cos.transpose(0, 2), sin.transpose(0, 2)
    else:
        out = answer = torch.empty(answer.shape, dtype=work.element)
        transposes = True
    nodes = [parameter_like(tensor) for tensor in (x, cos, sin)]
    wide = ops.convert(nodes[0], openvino.Type.f32)
    wide = ops.transpose(wide, [0, 2, 1, 3]) if transposes else wide
    turned = ops.add(ops.multiply(wide, nodes[1]), ops.multiply(quarter_turn(wide, work), nodes[2]))
    compiled = Compiled(openvino.Model([ops.convert(turned, element_of(work.element))], nodes), threads, arithmetic)
    if "RoPE" not in compiled.operations():
        raise SystemExit("OpenVINO did not fuse its RoPE")
    return Form(compiled.bind([x, cos, sin], out, answer)[1])


def rope(rotation: Rotation, threads: int) -> dict[str, Form]:
    ways = arithmetics(rotation.work.element)
    return {f"fused, {name}": fused_rope(rotation, threads, arithmetic) for name, arithmetic in ways.items()}
