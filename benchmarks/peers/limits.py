"""The least time that this machine needs for some arithmetic, or for a pass over some memory."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import bridge
from timing import Call
from torch import Tensor

STREAMS = (2, 8, 16)  # how many it takes to fill the bus depends on the CPU


@dataclass(frozen=True)
class Limit:
    """The machine's rate is that of the fastest of `loops`."""

    unit: str  # of a rate, in billions a second
    loops: list[Call]
    per_loop: float  # operations or bytes
    needed: float  # by the work


def arithmetic(operations: float, threads: int) -> Limit:
    loop = functools.partial(bridge.module().multiply_add_loop, threads)
    return Limit("GFLOP/s", [loop], loop(), operations)


def memory(next_tensor: Callable[[], Tensor], threads: int, *, write: bool) -> Limit:
    """Each loop passes over the next tensor. They are all of one size."""

    def sweep(streams: int) -> float:
        tensor = next_tensor()
        return bridge.module().sweep(tensor.data_ptr(), tensor.nbytes // 4, write, streams, threads)

    loops = [functools.partial(sweep, streams) for streams in STREAMS]
    return Limit("GB/s", list(loops), min(loop() for loop in loops), next_tensor().nbytes)
