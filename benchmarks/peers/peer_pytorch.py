"""PyTorch's forms. Its number of threads is set for the whole process."""

import math

import torch
from layer import Layer
from race import Form
from rotation import Rotation, turn
from torch.nn.functional import scaled_dot_product_attention


def version() -> str:
    return torch.__version__


def attention(layer: Layer, threads: int) -> dict[str, Form]:
    work, q, k, v = layer.work, layer.q, layer.k, layer.v
    if work.decoded:
        q = layer.grouped_q()
        mask = layer.causal_mask(work.element).repeat(work.group, 1) if work.masked else None
        forms = {"flash": Form(lambda: scaled_dot_product_attention(q, k, v, mask))}
    else:
        bias = layer.peers_bias()
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu  # takes a bias and is_causal together
        rounding = layer.peers_bias_rounding()
        forms = {"flash": Form(lambda: kernel(q, k, v, is_causal=work.causal, attn_mask=bias)[0], rounding)}
    if not work.masked and work.element == torch.float32:
        scaled = layer.grouped_q() / math.sqrt(work.head_dim)
        forms["products"] = Form(lambda: (scaled @ k.mT).softmax(-1) @ v)
    return forms


def rope(rotation: Rotation, threads: int) -> dict[str, Form]:
    work, x = rotation.work, rotation.x
    cos, sin = rotation.tables(work.element)
    forms = {"real": Form(lambda: turn(x, cos, sin, work.interleaved))}
    if work.interleaved and work.element == torch.float32:
        pairs, phasors = torch.view_as_complex(x.unflatten(-1, (-1, 2))), torch.complex(cos, sin)

        def multiply() -> torch.Tensor:
            pairs.mul_(phasors)
            return x

        forms["complex"] = Form(multiply)
    return forms
