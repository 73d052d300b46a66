"""Sees what any running model does with position, by watching torch's functions. It knows no model's layout.

A self-attention is a module that takes a softmax over a square product. It gets seeded hidden states, with the model's
own mask and positions, and its weights of the values are kept. Its raw q and k come from further runs, one for each
token, in which that token stands everywhere and is read at the origin, where nothing is turned.

A table of positions is whatever is added before the first attention, differs among tokens and ignores the input.
"""

from __future__ import annotations

import re
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import Cache
from weightless import Json

ATTENTION = re.compile("Attention|Attn")  # in a class's name
BANDED = ("LongformerSelfAttention", "LEDEncoderSelfAttention", "LongT5LocalAttention")
PRODUCTS = {"matmul", "__matmul__", "bmm", "baddbmm"}
SUMS = {"add", "add_", "__add__", "__iadd__", "__radd__"}
SCALINGS = {"mul", "mul_", "__mul__", "__imul__", "__rmul__", "div", "div_", "__truediv__", "__itruediv__"}
MASKED = -1e30  # an addend with less is a mask


class Seen(Exception):
    """Ends a run that has shown what it was made for."""


def seeded(shape: torch.Size, name: str = "") -> Tensor:
    """The same for the same arguments, so that models which compute alike leave the same record."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))


class Call(NamedTuple):
    attention: nn.Module
    args: Any
    kwargs: Json
    addends: list[Tensor]


@dataclass
class Scores:
    """One call of a self-attention, for the first sequence of its batch. Tensors are [heads, tokens, ...]."""

    path: str
    tensors: dict[str, Tensor] = field(default_factory=dict)  # q, k and weights
    value_dim: int = 0
    irregular: str = ""  # why it is not one softmax over its own tokens
    addends: list[Tensor] = field(default_factory=list)  # of all sums since the attention before


def is_constant(factor: object) -> bool:
    return isinstance(factor, float) or (isinstance(factor, Tensor) and factor.ndim == 0)


def is_cosines_and_sines(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], Tensor)


class Softmaxes(TorchFunctionMode):
    """Collects q, k, the weights and v of each. With `raw` it skips constant factors, and ends at the first q and k."""

    def __init__(self, raw: bool = False) -> None:
        super().__init__()
        self.raw = raw
        self.found: list[list[Tensor]] = []
        self.operands: list[Tensor] = []
        self.weighs = self.paused = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Json | None = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if self.paused:
            return func(*args, **kwargs)
        if self.raw and name in SCALINGS and is_constant(args[-1]) and args[0].is_floating_point():
            return args[0]
        if name == "scaled_dot_product_attention":
            q, k, v = args[:3]
            self.multiply(q, k.mT)
            identity = torch.eye(v.shape[-2]).expand(*v.shape[:-1], -1)
            self.found.append([q, k, func(q, k, identity, *args[3:], **kwargs), v])
        elif name == "softmax":
            self.weighs = bool(self.operands)
        elif name in PRODUCTS:
            self.multiply(*(*args, *(kwargs[key] for key in ("batch1", "batch2") if key in kwargs))[-2:])
        return func(*args, **kwargs)

    def multiply(self, left: Tensor, right: Tensor) -> None:
        if self.weighs:
            self.found.append([*self.operands, left, right])
            self.operands, self.weighs = [], False
        elif not self.operands and min(left.ndim, right.ndim) > 2 and min(left.shape[-1], right.shape[-1]) > 1:
            self.operands = [left, right.mT]
            if self.raw:
                raise Seen


class Sums(TorchFunctionMode):
    """Collects both sides of each sum, but for those that are sums themselves."""

    def __init__(self) -> None:
        super().__init__()
        self.addends: list[Tensor] = []
        self.results: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Json | None = None) -> Any:
        if getattr(func, "__name__", "") not in SUMS:
            return func(*args, **(kwargs or {}))
        if all(isinstance(side, Tensor) and side.is_floating_point() for side in args):
            self.addends += [x.clone() for x in args if x.ndim > 1 and all(x is not y for y in self.results)]
            self.results.append(func(*args, **(kwargs or {})))
            return self.results[-1]
        return func(*args, **(kwargs or {}))


def first_sequence(x: Tensor, batch: int) -> Tensor:
    return x.reshape(batch, -1, *x.shape[-2:])[0]


def distinct_heads(k: Tensor) -> Tensor:
    """Eager attention has repeated each head of keys for its group."""
    return k[:: sum(torch.equal(head, k[0]) for head in k)]


def watch(call: Call, path: str, origin: int) -> Scores | None:
    """None for a cross-attention."""
    attention, args, kwargs, _ = call
    if type(attention).__name__ in BANDED:
        return watch_banded(call, path)
    given = next(x for x in (*args, *kwargs.values()) if isinstance(x, Tensor))

    def run(x: Tensor, mode: Softmaxes) -> Softmaxes:
        def swapped(value: Any) -> Any:
            if mode.raw and is_cosines_and_sines(value):  # they hold YaRN's factor even at the origin
                return torch.ones_like(value[0]), torch.zeros_like(value[1])
            return x.reshape(given.shape) if value is given else None if isinstance(value, Cache) else value

        with ExitStack() as hooks, suppress(Seen), mode:
            if indexer := getattr(attention, "indexer", None):  # it has scores of its own
                hooks.enter_context(indexer.register_forward_pre_hook(lambda *_: setattr(mode, "paused", True)))
                hooks.enter_context(indexer.register_forward_hook(lambda *_: setattr(mode, "paused", False)))
            type(attention).forward(attention, *map(swapped, args), **{k: swapped(v) for k, v in kwargs.items()})
        return mode

    x = seeded(given.shape)
    found = run(x, Softmaxes()).found
    if len(found) != 1:
        return Scores(path, irregular=f"takes {len(found)} softmaxes") if found else None
    _, _, weights, v = found[0]
    tokens = weights.shape[-2]
    if weights.shape[-1] != tokens:
        return None
    axis = 2 if given.ndim == 3 and given.shape[2] == tokens else 1  # SqueezeBERT has the channels first
    x = x if axis == 2 else x.reshape(-1, tokens, given.shape[-1])
    # DeepSeek's rotation also reorders the channels.
    with patch.dict(vars(sys.modules[type(attention).__module__]), apply_rotary_pos_emb_interleave=lambda *a: a[:2]):
        raw = [run(token.expand_as(x).contiguous(), Softmaxes(raw=True)).operands for token in x.split(1, axis)]
    q, k = (torch.stack([first_sequence(pair[side], len(x))[:, origin] for pair in raw], 1) for side in (0, 1))
    return Scores(path, {"q": q, "k": distinct_heads(k), "weights": first_sequence(weights, len(x))}, v.shape[-1])


def watch_banded(call: Call, path: str) -> Scores:
    """For code that never forms the square. Each key gets a value of its own channel, so the output is the weights."""
    attention, args, kwargs, _ = call
    given = args[0] if args else kwargs["hidden_states"]
    x = seeded(given.shape)
    tokens, heads = x.shape[1], getattr(attention, "num_heads", None) or attention.n_heads
    q, k, v = (getattr(attention, name, None) or getattr(attention, name[0]) for name in ("query", "key", "value"))

    def split(joined: Tensor) -> Tensor:
        return joined.reshape(tokens, heads, -1).transpose(0, 1)

    values = torch.eye(tokens, v.out_features // heads).repeat(1, heads)
    with ExitStack() as hooks:
        hooks.enter_context(v.register_forward_hook(lambda _, __, out: values.reshape(out.shape)))
        if hasattr(attention, "o"):
            hooks.enter_context(attention.o.register_forward_hook(lambda _, given, __: given[0]))
        weights = split(attention.forward(x, *args[1:], **{k: v for k, v in kwargs.items() if v is not given})[0])
    return Scores(path, {"q": split(q(x)), "k": split(k(x)), "weights": weights[..., :tokens]}, weights.shape[-1])


def attentions_of(part: nn.Module) -> dict[str, nn.Module]:
    """The innermost modules that are called so."""
    named = {path: module for path, module in part.named_modules() if ATTENTION.search(type(module).__name__)}
    named = {path: module for path, module in named.items() if any(module.children())}
    return {path: module for path, module in named.items() if not any(other.startswith(path + ".") for other in named)}


def calls_in(run: Callable[[], object], attentions: Iterable[nn.Module]) -> list[Call]:
    calls: list[Call] = []
    sums = Sums()

    def forget(*_: object) -> None:
        sums.addends, sums.results = [], []

    def note(module: nn.Module, args: Any, kwargs: Json) -> None:
        calls.append(Call(module, args, kwargs, sums.addends))
        forget()

    with ExitStack() as hooks, suppress(Seen), sums:
        for module in attentions:
            hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(forget))
        run()
    return calls


def scores_of(part: nn.Module, run: Callable[[], object], origin: int = 0) -> list[Scores]:
    """`run` gives the model another random input each time. Only the addends that two inputs share are kept."""
    paths = {module: path for path, module in attentions_of(part).items()}
    result = []
    for call, again in zip(calls_in(run, paths), calls_in(run, paths), strict=True):
        if scores := watch(call, paths[call.attention], origin):
            fixed = [x.flatten(0, -2) for x in call.addends if any(torch.equal(x, y) for y in again.addends)]
            scores.addends = [x for x in fixed if not torch.equal(x, x[:1].expand_as(x)) and x.min() > MASKED]
            result.append(scores)
    return result
