"""Watches llama.cpp compute a graph. It puts a known q and k into each attention, just before the first step that
knows position, and notes the weights that come out of the softmax. tests/gguf/recorded.hpp has the same formulas."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from libllama import Llama, Tensor

TOKENS = 16
KEEPS_THE_PROBE = {"VIEW", "RESHAPE", "PERMUTE", "CONT", "SCALE", "MUL", "RMS_NORM", "REPEAT", "CONCAT"}
HAS_SECTIONS = 8  # a bit of ggml's RoPE mode


def probe(width: int) -> Any:
    """[tokens, width] of 1 and -1, which a norm leaves as they are."""
    token, channel = np.ogrid[:TOKENS, :width]
    return np.where((7 * token * token + 13 * channel * channel + 5 * token * channel + channel) % 17 < 8, 1, -1)


def positions_on(axis: int, first: int) -> Any:
    return first + np.arange(TOKENS) * (1 + 2 * axis) % TOKENS


@dataclass
class Attention:
    facts: dict[str, int]
    weights: list[float] = field(default_factory=list)


class Watch:
    def __init__(self, llama: Llama, first: int) -> None:
        self.llama, self.first = llama, first
        self.layers: dict[int, Attention] = {}
        self.table = 0
        self.open: Attention | None = None

    def __call__(self, node: Tensor, before: bool) -> None:
        operation = self.llama.operation(node)
        if before:
            self.plant(node, operation)
        elif self.open and node.name.startswith("kq_soft_max-"):
            weights = node.array()[0, :, :, :TOKENS]
            self.open.weights = [*weights[0, TOKENS // 2], *weights[-1, -1]]
            self.open.facts["sinks"] = int(bool(node.sources[2]))
        elif self.open and node.name.startswith(("kqv-", "kqv_mla-")):
            self.open.facts["value_dim"] = node.shape[0]
            if node.name.startswith("kqv_mla"):  # one compressed key stands for those of all heads
                self.open.facts["kv_heads"] = self.open.facts["heads"]

    def lineage(self, node: Tensor) -> Iterator[Tensor]:
        yield node
        operation = self.llama.operation(node)
        if operation in KEEPS_THE_PROBE:
            for index in range(2 if operation == "CONCAT" else 1):
                yield from self.lineage(node.source(index))

    def rope_in(self, node: Tensor) -> Tensor | None:
        return next((step for step in self.lineage(node) if self.llama.operation(step) == "ROPE"), None)

    def is_temperature(self, node: Tensor) -> bool:
        return self.llama.operation(node) == "MUL" and node.source(1).name == "attn_scale"

    def plant(self, node: Tensor, operation: str) -> None:
        if operation == "ROPE" or (self.is_temperature(node) and not self.rope_in(node)):
            node.source(0).array()[:] = probe(node.shape[0])[:, None]
        if operation == "ROPE" and node.parameters[2] & HAS_SECTIONS:
            # The fourth axis is given the time, as pairs that fall to it follow time in the model's own code.
            node.source(1).array(np.int32)[:] = np.concatenate([positions_on(a, self.first) for a in (0, 1, 2, 0)])
        elif operation == "CONCAT" and self.rope_in(node):  # latent attention: only the turned channels count
            node.source(1 if self.rope_in(node.source(0)) else 0).array()[:] = 0
        elif operation == "GET_ROWS" and node.source(0).name == "position_embd.weight":
            assert node.source(1).array(np.int32).flat[0] == self.first
            self.table = node.source(0).shape[1]
        elif operation == "MUL_MAT" and node.name.startswith("kq-"):
            index = int(node.name[3:])
            # The second in a layer is cross-attention.
            self.open = None if index in self.layers else Attention(self.plant_scores(node, index))
            if self.open:
                self.layers[index] = self.open

    def plant_scores(self, node: Tensor, index: int) -> dict[str, int]:
        k, q = node.source(0), node.source(1)
        steps = list(self.lineage(q))
        facts = {"heads": q.shape[2], "kv_heads": k.shape[2], "head_dim": q.shape[0], "table": self.table}
        if rope := self.rope_in(q):
            turned = rope.source(0)
            facts["head_dim"] = turned.strides[1] // 4
            facts["offset"] = turned.view_offset // 4 if turned.shape[0] < facts["head_dim"] else 0
            facts["axes"] = 3 if rope.parameters[2] & HAS_SECTIONS else 1
            facts["norm_weights"] = int(any(self.is_norm_weight(step) for step in steps))
        else:
            k.array()[:, :, :TOKENS] = probe(k.shape[0])
            assert not any(self.llama.operation(step) == "SCALE" for step in steps)
            if not any(map(self.is_temperature, steps)):
                q.array()[:] = probe(q.shape[0])
        cache = Tensor.from_address(k.viewed).name if k.viewed else ""
        if cache.startswith("cache_k_l"):
            facts["keys_back"] = index - int(cache.removeprefix("cache_k_l"))
        return facts

    def is_norm_weight(self, node: Tensor) -> bool:
        return self.llama.operation(node) == "MUL" and node.source(1).name.endswith("norm.weight")
