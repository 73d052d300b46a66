"""Causal attention and then its backward pass. Of the peers, only PyTorch has its gradients."""

import math
from dataclasses import dataclass

import bridge
import limits
import torch
from race import Race, require_agreement
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Gradients = tuple[Tensor, ...]  # of q, k and v


def by_the_formula(q: Tensor, k: Tensor, v: Tensor, d_out: Tensor) -> Gradients:
    """In double, for the query heads of one KV head."""
    with torch.enable_grad():
        q, k, v = (x.double().requires_grad_() for x in (q, k, v))
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        return torch.autograd.grad(scores.masked_fill(later, -math.inf).softmax(-1) @ v, (q, k, v), d_out.double())


@dataclass(frozen=True)
class TrainingWork:
    heads: int
    kv_heads: int
    head_dim: int
    tokens: int


def race(work: TrainingWork, threads: int) -> Race:
    q, d_out = (torch.randn(1, work.heads, work.tokens, work.head_dim) for _ in range(2))
    k, v = (torch.randn(1, work.kv_heads, work.tokens, work.head_dim) for _ in range(2))
    out, d_q, d_k, d_v = (torch.empty_like(x) for x in (q, q, k, v))
    setting = bridge.Setting("none", work.heads, work.head_dim)
    step = setting.call("attention_and_backward", q, k, v, out, d_out, d_q, d_k, d_v, threads=threads)
    leaves = [x.clone().requires_grad_() for x in (q, k, v)]

    def ours() -> Gradients:
        step()
        return d_q, d_k, d_v

    def pytorch() -> Gradients:
        with torch.enable_grad():
            result = scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], is_causal=True, enable_gqa=True)
            return torch.autograd.grad(result, leaves, d_out)

    group = work.heads // work.kv_heads
    expected = by_the_formula(q[:, -group:], k[:, -1:], v[:, -1:], d_out[:, -group:])
    for name, call in {"posenc": ours, "PyTorch": pytorch}.items():
        for answer, exact in zip(call(), expected, strict=True):
            # Scores carry a rounding for each channel.
            tolerance = work.head_dim * torch.finfo(torch.float32).eps * exact.abs().max().item()
            require_agreement(name, answer[:, -exact.shape[1] :], exact, tolerance)

    products = 7  # two forward and five backward
    operations = 2 * products * work.heads * work.head_dim * work.tokens * (work.tokens + 1) / 2
    return Race(ours, {"PyTorch: autograd": pytorch}, [limits.arithmetic(operations, threads)])
