"""The shape and the tensors of one call of RoPE, and its answer by the formula."""

from dataclasses import dataclass

import torch
from torch import Tensor

BASE = 1e4


def angles(positions: Tensor, head_dim: int) -> Tensor:
    return positions[:, None] * BASE ** (-torch.arange(0, head_dim, 2, dtype=torch.float64) / head_dim)


def halves(x: Tensor, interleaved: bool) -> tuple[Tensor, Tensor]:
    half = x.shape[-1] // 2
    return (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])


def turn(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """In place, with one temporary: faster than the usual rotate_half."""
    first, second = halves(x, interleaved)
    kept = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(kept, second, cos, out=second)
    return x


@dataclass(frozen=True)
class RopeWork:
    heads: int
    tokens: int
    head_dim: int = 128
    interleaved: bool = False
    heads_outermost: bool = False
    element: torch.dtype = torch.float32
    shuffled: bool = False  # explicit positions, in no order


class Rotation:
    def __init__(self, work: RopeWork) -> None:
        self.work = work
        shape = (work.heads, work.tokens) if work.heads_outermost else (work.tokens, work.heads)
        self.memory = torch.randn(1, *shape, work.head_dim).to(work.element)
        self.x = self.memory if work.heads_outermost else self.memory.transpose(1, 2)  # [1, heads, tokens, head_dim]
        self.ids = torch.randperm(work.tokens) if work.shuffled else torch.arange(work.tokens)
        self.angles = angles(torch.arange(work.tokens, dtype=torch.float64), work.head_dim)

    def tables(self, element: torch.dtype) -> tuple[Tensor, Tensor]:
        """cos and sin, as [tokens, head_dim / 2] in the order of the tokens."""
        own = self.angles[self.ids]
        return own.cos().to(element), own.sin().to(element)

    def expected(self) -> Tensor:
        return turn(self.x.double(), *self.tables(torch.float64), self.work.interleaved)
