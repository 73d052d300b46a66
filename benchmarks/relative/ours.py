"""Calls bridge.cpp, which benchmarks/run has built and named in POSENC_PROGRAM."""

import ctypes
import os
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmarks.peers.bridge import describe


@dataclass(frozen=True)
class Inputs:
    """Each is [1, tokens, heads x head_dim], as a projection leaves it. So is every contender's result."""

    q: Tensor
    k: Tensor
    v: Tensor
    heads: int

    @staticmethod
    def random(tokens: int, heads: int, head_dim: int) -> "Inputs":
        q, k, v = torch.randn(3, 1, tokens, heads * head_dim)
        return Inputs(q, k, v, heads)

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def split(self) -> list[Tensor]:
        return [self.by_head(x) for x in (self.q, self.k, self.v)]


class Ours:
    """Attention with one of the bridge's methods. Like PyTorch, it allocates its result."""

    def __init__(self, inputs: Inputs, method: str, weights: Iterable[Tensor], *sizes: int) -> None:
        self.inputs, self.module = inputs, ctypes.CDLL(os.environ["POSENC_PROGRAM"])
        self.qkv = [describe(x) for x in inputs.split()]
        self.module.run_method.restype = ctypes.c_bool
        open_method = getattr(self.module, f"open_{method}")
        open_method.restype = ctypes.c_void_p
        joined = torch.cat([torch.empty(0), *(part.flatten() for part in weights)])
        self.method = ctypes.c_void_p(open_method(ctypes.c_void_p(joined.data_ptr()), *sizes))
        if not self.method:
            raise SystemExit(1)

    def __del__(self) -> None:
        self.module.close_method(self.method)

    def __call__(self) -> Tensor:
        out = torch.empty_like(self.inputs.v)
        if not self.module.run_method(self.method, *self.qkv, describe(self.inputs.by_head(out))):
            raise SystemExit(1)
        return out
