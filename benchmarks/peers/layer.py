"""The shape and the tensors of one call of attention, and its answer by the formula."""

import math
from dataclasses import dataclass

import torch
from rotation import angles, turn
from torch import Tensor


def t5_buckets(distance: Tensor) -> Tensor:
    """Of query - key, for a decoder with 32 buckets and a max_distance of 128."""
    far = 16 + (torch.log2(distance.clamp(min=16).double() / 16) / 3 * 16).long()
    return torch.where(distance < 16, distance.clamp(min=0), far.clamp(max=31))


@dataclass(frozen=True)
class AttentionWork:
    heads: int
    kv_heads: int
    head_dim: int
    keys: int
    decoded: int = 0  # queries against a cache that is read from memory; 0 for as many queries as keys
    causal: bool = True
    encoding: str = "none"
    element: torch.dtype = torch.float32  # of every tensor; but beside half, a library may keep its queries in float
    tokens_outermost: bool = False
    spacing: float = 0  # explicit positions this far apart

    @property
    def queries(self) -> int:
        return self.decoded or self.keys

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads

    @property
    def masked(self) -> bool:
        """Whether any query must not see some key."""
        return self.causal and self.queries > 1

    @property
    def operations(self) -> float:
        """Of the two products, over the visible keys."""
        hidden = self.queries * (self.queries - 1) / 2 if self.causal else 0
        return 4 * self.heads * self.head_dim * (self.queries * self.keys - hidden)


class Layer:
    """q, k and v are [1, heads, tokens, head_dim]."""

    def __init__(self, work: AttentionWork) -> None:
        self.work = work

        def draw(count: int, heads: int, tokens: int) -> Tensor:
            if work.tokens_outermost:
                return torch.randn(count, tokens, heads, work.head_dim).transpose(1, 2)
            return torch.randn(count, heads, tokens, work.head_dim)

        self.q = draw(1, work.heads, work.queries).to(work.element)
        self.memory = draw(2, work.kv_heads, work.keys).to(work.element)
        self.k, self.v = self.memory.split(1)
        self.positions = torch.arange(work.keys, dtype=torch.float64) * (work.spacing or 1)
        self.slopes = 2 ** (-8 * torch.arange(1, work.heads + 1, dtype=torch.float64) / work.heads)
        self.t5_weights = torch.randn(32, work.heads)

    def grouped_q(self) -> Tensor:
        """A group's heads as the queries of one head, so that each KV head is read once."""
        return self.q.reshape(1, self.work.kv_heads, -1, self.work.head_dim).contiguous()

    def causal_mask(self, element: torch.dtype) -> Tensor:
        """[queries, keys], to be added to the scores."""
        work = self.work
        return torch.full((work.queries, work.keys), -math.inf, dtype=element).triu_(work.keys - work.queries + 1)

    def bias(self, encoding: str, queries: Tensor) -> Tensor:
        """[heads, queries, keys], for the queries at these key indices."""
        distance = self.positions[queries, None] - self.positions
        if encoding == "alibi":
            return -self.slopes[:, None, None] * distance
        if encoding == "t5":
            return self.t5_weights.T[:, t5_buckets(distance.long())]
        return -distance.abs().log1p()[None] if encoding == "user" else torch.zeros(1, 1, 1)

    def peers_bias(self) -> Tensor | None:
        """Made beforehand, and not timed. Under a causal mask ALiBi needs only a row for each head."""
        if self.work.encoding == "alibi":
            return (self.slopes[:, None] * self.positions).float()[None, :, None]
        if self.work.encoding == "t5":
            return self.bias("t5", torch.arange(self.work.keys))[None].contiguous()
        return None

    def peers_bias_rounding(self) -> float:
        """That row for ALiBi adds up to slope x keys to the scores, which are then rounded."""
        largest = self.slopes[0].item() * self.positions[-1].item() if self.work.encoding == "alibi" else 0
        return largest * torch.finfo(torch.float32).eps

    def expected(self, encoding: str, rows: Tensor) -> Tensor:
        """Some rows of the answer, in double."""
        work = self.work
        indices = rows + work.keys - work.queries
        q, k = self.q[:, :, rows].double(), self.k.double()
        if encoding == "rope":
            table = angles(self.positions, work.head_dim)
            turn(q, table[indices].cos(), table[indices].sin(), False)
            turn(k, table.cos(), table.sin(), False)
        grouped = (1, work.kv_heads, -1)
        scores = (q.reshape(*grouped, work.head_dim) @ k.mT).view(1, work.heads, len(rows), -1)
        scores = scores / math.sqrt(work.head_dim) + self.bias(encoding, indices)
        if work.causal:
            scores = scores.masked_fill(torch.arange(work.keys) > indices[:, None], -math.inf)
        return (scores.softmax(-1).view(*grouped, work.keys) @ self.v.double()).view(q.shape)
