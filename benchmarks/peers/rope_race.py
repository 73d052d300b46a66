"""RoPE in place. Most peers read tables of cos and sin that were made beforehand, and posenc computes its own."""

from collections.abc import Mapping
from dataclasses import replace

import bridge
import limits
import torch
from peers import PEERS
from race import Form, Race, require_agreement
from rotation import RopeWork, Rotation
from timing import Call


def posenc(rotation: Rotation, threads: int) -> Form:
    work = rotation.work
    positions = rotation.ids.double() if work.shuffled else None
    name = "interleaved" if work.interleaved else "rope"
    setting = bridge.Setting(name, work.heads, work.head_dim, positions=positions)
    return Form(setting.call("encode_keys", rotation.x, threads=threads))


def checked(rotation: Rotation, forms: Mapping[str, Form]) -> dict[str, Call]:
    original, expected = rotation.x.clone(), rotation.expected()
    largest = expected.abs().max().item()
    for name, form in forms.items():
        rotation.x.copy_(original)
        error = 4 * torch.finfo(rotation.work.element).eps + form.rounding
        require_agreement(name, form.call(), expected, error * largest)
    return {name: form.call for name, form in forms.items()}


def race(work: RopeWork, threads: int) -> Race:
    rotation = Rotation(work)
    forms = {"posenc": posenc(rotation, threads)}
    for library, peer in PEERS.items():
        forms |= {f"{library}: {name}": form for name, form in peer.rope(rotation, threads).items()}
    calls = checked(rotation, forms)
    in_float = None
    if work.element != torch.float32:
        wide = Rotation(replace(work, element=torch.float32))
        in_float = checked(wide, {"posenc": posenc(wide, threads)})["posenc"]
    return Race(calls.pop("posenc"), calls, [limits.memory(lambda: rotation.memory, threads, write=True)], in_float)
