"""A compiled model of OpenVINO, whose inputs and output are PyTorch's memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from without_telemetry import openvino

Node = Any


@functools.cache
def core() -> Any:
    return openvino.Core()


def has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def element_of(element: torch.dtype) -> Any:
    names = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16", torch.int32: "i32"}
    return getattr(openvino.Type, names[element])


def shared(tensor: Tensor) -> Any:
    """The same memory. It goes by way of integers, as NumPy has no bfloat16."""
    if not tensor.is_contiguous():
        raise ValueError("OpenVINO needs dense memory")
    array = tensor.view(torch.int16 if tensor.itemsize == 2 else torch.int32).numpy()
    return openvino.Tensor(array, openvino.Shape(tensor.shape), element_of(tensor.dtype))


def parameter_like(tensor: Tensor) -> Node:
    return openvino.opset13.parameter(list(tensor.shape), element_of(tensor.dtype))


class Compiled:
    def __init__(self, model: Any, threads: int, arithmetic: torch.dtype, **settings: object) -> None:
        """Without a hint for the arithmetic it would drop to bfloat16 where the CPU has that."""
        settings |= {
            "INFERENCE_PRECISION_HINT": element_of(arithmetic),
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,  # or it would take fewer threads than asked where they share a core
        }
        self.model = core().compile_model(model, "CPU", settings)

    def operations(self) -> set[str]:
        """What it runs, after its fusions."""
        return {node.get_rt_info()["layerType"].astype(str) for node in self.model.get_runtime_model().get_ops()}

    def bind(self, inputs: Sequence[Tensor], output: Tensor, answer: Tensor) -> tuple[Any, Callable[[], Tensor]]:
        """A request, and a call that runs it and returns `answer`, which is a view of the output."""
        request = self.model.create_infer_request()
        for index, tensor in enumerate(inputs):
            request.set_input_tensor(index, shared(tensor))
        request.set_output_tensor(shared(output))
        infer = openvino.InferRequest.__base__.infer  # spares it the Python that sorts out new inputs

        def run(_held: object = (inputs, output)) -> Tensor:
            infer(request, {}, share_outputs=True, decode_strings=False)
            return answer

        return request, run
