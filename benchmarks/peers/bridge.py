"""Calls bridge.cpp and limits.cpp, which benchmarks/run has built and named in POSENC_PROGRAM."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_double, c_int, c_ssize_t, c_void_p

import torch
from torch import Tensor

ELEMENTS = (torch.float32, torch.float16, torch.bfloat16)


class CTensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("element", c_int), ("extents", c_ssize_t * 4), ("strides", c_ssize_t * 4))


@functools.cache
def module() -> ctypes.CDLL:
    loaded = ctypes.CDLL(os.environ["POSENC_PROGRAM"])
    loaded.make_setting.argtypes = (c_char_p, c_bool, c_bool, c_ssize_t, c_ssize_t, c_void_p, c_void_p, c_ssize_t)
    loaded.make_setting.restype = c_void_p
    loaded.instruction_set.restype = c_char_p
    loaded.multiply_add_loop.restype = c_double
    loaded.sweep.argtypes = (c_void_p, c_ssize_t, c_bool, c_int, c_int)
    loaded.sweep.restype = c_double
    return loaded


def instruction_set() -> str:
    name = module().instruction_set()
    if name is None:
        raise SystemExit(1)
    return name.decode()


def describe(tensor: Tensor) -> object:
    four = c_ssize_t * 4
    described = CTensor(tensor.data_ptr(), ELEMENTS.index(tensor.dtype), four(*tensor.shape), four(*tensor.stride()))
    return ctypes.byref(described)


class Setting:
    """A posenc encoding, with the positions of its keys. Calls are prepared first, so that timing them costs little."""

    def __init__(
        self,
        name: str,
        heads: int,
        head_dim: int,
        *,
        erase: bool = False,
        causal: bool = True,
        t5_weights: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> None:
        weights = None if t5_weights is None else t5_weights.data_ptr()
        ids = (None, 0) if positions is None else (positions.data_ptr(), len(positions))
        self.handle = c_void_p(module().make_setting(name.encode(), erase, causal, heads, head_dim, weights, *ids))

    def __del__(self) -> None:
        module().free_setting(self.handle)

    def call(self, function: str, *tensors: Tensor, threads: int) -> Callable[[], Tensor]:
        """The call returns its last tensor, which is the one that it writes."""
        arguments = [describe(tensor) for tensor in tensors]
        entry = getattr(module(), function)

        def run() -> Tensor:
            entry(self.handle, *arguments, threads)
            return tensors[-1]

        return run
