"""RoPE in place on a slice of a NumPy array, through ctypes, compared with the formula in NumPy."""

import ctypes
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_double, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from examples.support.output import checked_output

TYPES = {np.dtype(np.float32): 1, np.dtype(np.float64): 2, np.dtype(np.float16): 3}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int64),
        ("rank", c_int64),
        ("extents", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class Positions(ctypes.Structure):
    _fields_ = (("first", c_double), ("ids", POINTER(Tensor)))


class RopeOptions(ctypes.Structure):
    """Only the first fields of PosencRopeOptions. Its struct_size says so, and the rest take their defaults."""

    _fields_ = (("struct_size", c_size_t), ("scalar", c_int64), ("head_dim", c_int64), ("theta", c_double))


def tensor(array: NDArray[Any]) -> Tensor:
    """Describes the array's own memory. NumPy's strides count bytes, and posenc's count elements."""
    numbers = c_int64 * array.ndim
    strides = (stride // array.itemsize for stride in array.strides)
    return Tensor(array.ctypes.data, TYPES[array.dtype], array.ndim, numbers(*array.shape), numbers(*strides))


def turned(keys: NDArray[Any], first: int, theta: float) -> NDArray[Any]:
    """The formula, in double: channels i and i + head_dim / 2 are one complex number."""
    real, imaginary = np.split(keys.astype(np.float64), 2, axis=-1)
    tokens, pairs = real.shape[-2:]
    angles = np.outer(first + np.arange(tokens), theta ** (-np.arange(pairs) / pairs))
    result = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([result.real, result.imag], axis=-1)


def main() -> None:
    posenc = ctypes.CDLL(os.environ["POSENC_PROGRAM"])  # once it is installed, "libposenc.so.0"
    posenc.posenc_last_error.restype = c_char_p
    posenc.posenc_encoding_destroy.restype = None

    def check(status: int) -> None:
        if status != 0:
            raise ValueError(posenc.posenc_last_error().decode())

    tokens, heads, head_dim, theta, first = 5, 2, 64, 5e5, 100_000
    rope = c_void_p()
    options = RopeOptions(struct_size=ctypes.sizeof(RopeOptions), head_dim=head_dim, theta=theta)
    check(posenc.posenc_rope_create(byref(options), byref(rope)))

    print(f"The keys of a fused QKV array, turned where they lie, from position {first}:")
    for dtype in (np.float32, np.float16):
        qkv = np.random.default_rng(0).uniform(-1, 1, (1, tokens, 3, heads, head_dim)).astype(dtype)
        keys = qkv[:, :, 1].swapaxes(1, 2)  # a view, as [batch, heads, tokens, head_dim]
        expected = turned(keys, first, theta)
        check(posenc.posenc_encode_keys(rope, byref(tensor(keys)), byref(Positions(first)), None))
        error = np.abs(keys - expected).max()
        print(f"  {keys.dtype}: within {error:.1e} of the formula")
        if not error <= 2e-6 + np.finfo(dtype).eps:  # 1e-6 for each of cos and sin, and one rounding
            sys.exit("That is too far.")
    posenc.posenc_encoding_destroy(rope)


if __name__ == "__main__":
    with checked_output("c_interface_python"):
        main()
