"""The little of llama.cpp's C interface that the recording needs. The layouts are those of build 9222."""

import ctypes as c
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

BUILD = 9222


def fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Tensor(c.Structure):
    _fields_ = fields(
        (c.c_int, "type"),
        (c.c_void_p, "buffer"),
        (c.c_int64 * 4, "shape"),
        (c.c_size_t * 4, "strides"),
        (c.c_int, "op"),
        (c.c_int32 * 16, "parameters"),
        (c.c_int32, "flags"),
        (c.c_void_p * 10, "sources"),
        (c.c_void_p, "viewed"),
        (c.c_size_t, "view_offset"),
        (c.c_void_p, "data"),
        (c.c_char * 64, "label"),
    )

    @property
    def name(self) -> str:
        return self.label.decode()

    def source(self, index: int) -> "Tensor":
        return Tensor.from_address(self.sources[index])

    def array(self, kind: Any = np.float32) -> Any:
        """Its own memory, with the slowest axis first."""
        size = 4 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        memory = (c.c_char * size).from_address(self.data)
        return np.ndarray(self.shape[::-1], kind, memoryview(memory), strides=self.strides[::-1])


class ModelOptions(c.Structure):
    _fields_ = fields(
        (c.c_void_p, "devices overrides"),
        (c.c_int32, "gpu_layers split_mode main_gpu"),
        (c.c_void_p, "tensor_split progress progress_data key_overrides"),
        (c.c_bool, "vocab_only mmap direct_io mlock check_tensors extra_buffers no_host no_alloc"),
    )


Watcher = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_bool, c.c_void_p)
Filler = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p)


class ContextOptions(c.Structure):
    _fields_ = fields(
        (c.c_uint32, "length batch micro_batch sequences snapshots"),
        (c.c_int32, "threads batch_threads kind scaling pooling attention flash"),
        (c.c_float, "theta frequency_scale extension attention_factor beta_fast beta_slow"),
        (c.c_uint32, "original_length"),
        (c.c_float, "defragment"),
        (Watcher, "watcher"),
        (c.c_void_p, "watcher_data"),
        (c.c_int, "key_type value_type"),
        (c.c_void_p, "abort abort_data"),
        (c.c_bool, "embeddings offload no_perf offload_ops full_window unified"),
        (c.c_void_p, "samplers"),
        (c.c_size_t, "sampler_count"),
    )


class Batch(c.Structure):
    _fields_ = fields((c.c_int32, "count"), (c.c_void_p, "tokens embeddings positions id_counts ids outputs"))


class FileOptions(c.Structure):
    _fields_ = fields((c.c_bool, "no_alloc"), (c.c_void_p, "context"))


class Llama:
    def __init__(self, prefix: Path) -> None:
        if not list(prefix.glob(f"conda-meta/llama.cpp-{BUILD}-*")):
            raise SystemExit(f"{prefix} must be a conda environment with llama.cpp {BUILD}")
        self.library = c.CDLL(str(prefix / "lib/libllama.so"))
        self.call(None, "llama_backend_init")
        self.model_options = self.call(ModelOptions, "llama_model_default_params")
        self.model_options.gpu_layers = 0
        self.model_options.extra_buffers = False

    def call(self, result: Any, name: str, *arguments: Any) -> Any:
        function = getattr(self.library, name)
        function.restype = result
        return function(*arguments)

    def create(self, name: str, *arguments: Any) -> c.c_void_p:
        address = self.call(c.c_void_p, name, *arguments)
        if not address:
            raise RuntimeError(f"{name} failed")
        return c.c_void_p(address)

    def operation(self, tensor: Tensor) -> str:
        return self.call(c.c_char_p, "ggml_op_name", tensor.op).decode()

    def tensors_for(self, path: Path) -> dict[str, list[int]]:
        """The shape of every tensor that llama.cpp can use with the keys of this file."""
        shapes = {}

        def note(address: int, _: int) -> None:
            tensor = Tensor.from_address(address)
            shapes[tensor.name] = list(tensor.shape)[: self.call(c.c_int, "ggml_n_dims", c.byref(tensor))][::-1]

        keys = self.create("gguf_init_from_file", bytes(path), FileOptions(True, None))
        self.create("llama_model_init_from_user", keys, Filler(note), None, self.model_options)
        return shapes

    def start(self, path: Path, length: int, watch: Callable[[Tensor, bool], None]) -> None:
        """`watch` is called for each node of a graph: with True before it is computed, and with False after."""

        def watcher(address: int, before: bool, _: int) -> bool:
            watch(Tensor.from_address(address), before)
            return True

        self.model = self.create("llama_model_load_from_file", bytes(path), self.model_options)
        self.options = options = self.call(ContextOptions, "llama_context_default_params")
        options.length = length
        options.batch = options.micro_batch = 32
        options.threads = options.batch_threads = 1
        options.flash = options.key_type = options.value_type = 0  # a plain softmax, and a cache of floats
        options.watcher = Watcher(watcher)
        self.context = self.create("llama_init_from_model", self.model, options)

    def has(self, stack: str) -> bool:
        return self.call(c.c_bool, f"llama_model_has_{stack}", self.model)

    def run(self, step: str, positions: Any) -> None:
        ids = np.asarray(positions, np.int32)
        tokens, outputs = np.ones_like(ids), np.ones(len(ids), np.int8)
        batch = Batch(len(ids), tokens.ctypes.data, None, ids.ctypes.data, None, None, outputs.ctypes.data)
        if self.call(c.c_int, f"llama_{step}", self.context, batch) != 0:
            raise RuntimeError(f"llama_{step} failed")
