"""One work on the GPU, and the ways to do it: posenc through bridge.cu, PyTorch, and a copy of the same bytes."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmarks.peers.bridge import describe
from benchmarks.peers.rotation import RopeWork, angles, halves, turn

# It takes [1, heads, tokens, head_dim], with the keys' heads last, and gives its result, which may be the same tensor.
Form = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Work(RopeWork):
    element: torch.dtype = torch.bfloat16
    kv_heads: int = 0  # of the heads

    def random(self) -> Tensor:
        shape = (self.heads, self.tokens) if self.heads_outermost else (self.tokens, self.heads)
        memory = torch.randn(1, *shape, self.head_dim, device="cuda").to(self.element)
        return memory if self.heads_outermost else memory.transpose(1, 2)


class Ours:
    def __init__(self, work: Work, ids: Tensor) -> None:
        self.module, self.query_heads = ctypes.CDLL(os.environ["POSENC_PROGRAM"]), work.heads - work.kv_heads
        self.module.open_rope.restype, self.module.run_rope.restype = ctypes.c_void_p, ctypes.c_bool
        self.ids = ctypes.c_void_p(ids.data_ptr() if work.shuffled else None)
        self.rope = ctypes.c_void_p(self.module.open_rope(work.head_dim, work.interleaved))
        if not self.rope:
            raise SystemExit(1)

    def __del__(self) -> None:
        self.module.close_rope(self.rope)

    def __call__(self, x: Tensor) -> Tensor:
        q, k = describe(x[:, : self.query_heads]), describe(x[:, self.query_heads :])
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if not self.module.run_rope(self.rope, q, k, self.ids, stream):
            raise SystemExit(1)
        return x


def rotate_half(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """As models write it, with a cos and a sin for each channel."""
    first, second = halves(x, interleaved)
    swapped = torch.stack((-second, first), -1).flatten(-2) if interleaved else torch.cat((-second, first), -1)
    return x * cos + swapped * sin


def turn_and_store(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """In place, for the compiler, with a cos and a sin for each pair."""
    first, second = halves(x, interleaved)
    turned = first * cos - second * sin, first * sin + second * cos
    first.copy_(turned[0])
    second.copy_(turned[1])
    return x


class Contenders:
    """PyTorch's tables are made beforehand, in the order of the tokens."""

    def __init__(self, work: Work) -> None:
        self.work = work
        ids = torch.randint(2**20, (work.tokens,)) if work.shuffled else torch.arange(work.tokens)
        self.ids, self.angles = ids.cuda(), angles(ids.double(), work.head_dim).cuda()
        paired = [table.to(work.element) for table in (self.angles.cos(), self.angles.sin())]
        wide = [table.repeat_interleave(2, -1) if work.interleaved else table.repeat(1, 2) for table in paired]
        torch.compiler.reset()
        compiled = [torch.compile(form, dynamic=False, fullgraph=True) for form in (rotate_half, turn_and_store)]
        self.rotations: dict[str, list[Form]] = {
            "posenc": [Ours(work, self.ids)],
            "PyTorch": [
                lambda x: rotate_half(x, wide[0], wide[1], work.interleaved),
                lambda x: turn(x, paired[0], paired[1], work.interleaved),
            ],
            "torch.compile": [
                lambda x: compiled[0](x, wide[0], wide[1], work.interleaved),
                lambda x: compiled[1](x, paired[0], paired[1], work.interleaved),
            ],
        }
        # A copy is made by cudaMemcpyAsync, or by a kernel.
        self.limits: dict[str, list[Form]] = {"copy": [torch.clone, torch.neg], "in place": [torch.neg_]}

    def check(self) -> None:
        """PyTorch rounds its tables, two products and their sum. posenc rounds once, and its angles are within 1e-6."""
        x = self.work.random()
        expected = turn(x.double(), self.angles.cos(), self.angles.sin(), self.work.interleaved)
        size, epsilon = float(x.abs().max()), torch.finfo(x.dtype).eps
        for name, forms in self.rotations.items():
            tolerance = size * (epsilon + 2e-6 if name == "posenc" else 3 * epsilon)
            for form in forms:
                error = float((form(x.clone()) - expected).abs().max())
                if not error <= tolerance:
                    raise SystemExit(f"{name} is off by {error:.2g}, and may be by {tolerance:.2g}, for {self.work}")
