"""Attention, from a whole prompt to one query against a cache."""

import itertools
from collections.abc import Mapping

import bridge
import limits
import torch
from layer import AttentionWork, Layer
from peers import PEERS
from race import Form, Race, require_agreement
from timing import Call

BEYOND_CACHE_BYTES = 256 << 20
CHECKED_QUERIES = 64


def posenc(layer: Layer, encoding: str, threads: int, *, erase: bool = False) -> Form:
    work = layer.work
    setting = bridge.Setting(
        encoding,
        work.heads,
        work.head_dim,
        erase=erase,
        causal=work.causal,
        t5_weights=layer.t5_weights,
        positions=layer.positions if work.spacing else None,
    )
    q = layer.q.float() if work.element == torch.float16 else layer.q
    return Form(setting.call("attention", q, layer.k, layer.v, torch.empty_like(q), threads=threads))


def checked(layer: Layer, encoding: str, forms: Mapping[str, Form]) -> dict[str, Call]:
    """An answer is [1, heads, queries, head_dim], or is that once it is reshaped."""
    work = layer.work
    rows = torch.linspace(0, work.queries - 1, min(work.queries, CHECKED_QUERIES)).long()
    expected = layer.expected(encoding, rows)
    largest = expected.abs().max().item()
    for name, form in forms.items():
        answer = form.call().reshape(layer.q.shape)
        # Scores carry a rounding for each channel.
        error = work.head_dim * torch.finfo(torch.float32).eps + 2 * torch.finfo(answer.dtype).eps
        require_agreement(name, answer[:, :, rows], expected, error * max(1, largest) + form.rounding * largest)
    return {name: form.call for name, form in forms.items()}


def contenders(layer: Layer, threads: int) -> dict[str, Call]:
    forms = {"posenc": posenc(layer, layer.work.encoding, threads)}
    for library, peer in PEERS.items():
        forms |= {f"{library}: {name}": form for name, form in peer.attention(layer, threads).items()}
    return checked(layer, layer.work.encoding, forms)


def race(work: AttentionWork, threads: int) -> Race:
    layers = [Layer(work)]
    while work.decoded and len(layers) * layers[0].memory.nbytes < BEYOND_CACHE_BYTES:
        layers.append(Layer(work))
    calls = [contenders(layer, threads) for layer in layers]
    turns = itertools.cycle(range(len(layers)))  # shared, so that nobody meets a layer that was just read

    def in_turn(name: str) -> Call:
        return lambda: calls[next(turns)][name]()

    bounds = [limits.arithmetic(work.operations, threads)]
    if work.decoded:
        bounds.append(limits.memory(lambda: layers[next(turns)].memory, threads, write=False))
    return Race(in_turn("posenc"), {name: in_turn(name) for name in calls[0] if name != "posenc"}, bounds)
