"""A graph of ggml over PyTorch's memory, planned once and run on threads that stay."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

import ggml
import torch
from torch import Tensor

Node = Any  # a pointer to a ggml_tensor

CONTEXT_BYTES = 1 << 20  # for the nodes and the graph, and none of their elements


@functools.cache
def pool_of(threads: int) -> object:
    return ggml.ggml_threadpool_new(ctypes.byref(ggml.ggml_threadpool_params_default(threads)))


class Graph:
    def __init__(self) -> None:
        self.context = ggml.ggml_init(ggml.ggml_init_params(CONTEXT_BYTES, None, True))
        self.held: list[Tensor] = []  # ggml has only their addresses
        weakref.finalize(self, ggml.ggml_free, self.context)

    def input(self, tensor: Tensor) -> Node:
        """With the same strides. ggml counts axes from the innermost."""
        elements = {
            torch.float32: ggml.GGML_TYPE_F32,
            torch.float16: ggml.GGML_TYPE_F16,
            torch.bfloat16: ggml.GGML_TYPE_BF16,
            torch.int32: ggml.GGML_TYPE_I32,
        }
        tensor = tensor[(None,) * (4 - tensor.ndim)]
        node = ggml.ggml_new_tensor_4d(self.context, elements[tensor.dtype], *reversed(tensor.shape))
        if not tensor.is_contiguous():
            node.contents.nb[:] = [stride * tensor.itemsize for stride in reversed(tensor.stride())]
        node.contents.data = tensor.data_ptr()
        self.held.append(tensor)
        return node

    def allocate(self, node: Node) -> Tensor:
        """Gives memory to the result of an operation that is not in place."""
        tensor = torch.empty(*reversed(node.contents.ne[:]))
        node.contents.data = tensor.data_ptr()
        self.held.append(tensor)
        return tensor

    def plan(self, last: Node, answer: Tensor, threads: int) -> Callable[[], Tensor]:
        """The call computes `last`, and returns `answer`, which is a view of it."""
        graph = ggml.ggml_new_graph(self.context)
        ggml.ggml_build_forward_expand(graph, last)
        plan = ggml.ggml_graph_plan(graph, threads, pool_of(threads))
        self.held.append(torch.empty(plan.work_size, dtype=torch.uint8))
        plan.work_data = ctypes.cast(self.held[-1].data_ptr(), ctypes.POINTER(ctypes.c_uint8))
        reference = ctypes.byref(plan)

        def run(_held: object = self) -> Tensor:
            ggml.ggml_graph_compute(graph, reference)
            return answer

        return run
