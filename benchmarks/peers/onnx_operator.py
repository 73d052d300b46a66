"""One ONNX Runtime operator, bound to PyTorch's memory so that it copies and allocates no input or output."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnx import TensorProto, helper
from torch import Tensor
from without_telemetry import onnxruntime

ELEMENTS = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
}


@functools.lru_cache(maxsize=4)
def session_of(model: bytes, threads: int) -> Any:
    """Equal operators share a session, or the idle threads of each would spin against the others."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Operator:
    def __init__(self, name: str, **attributes: int) -> None:
        """`name` may start with a domain."""
        self.domain, _, self.kind = name.rpartition(".")
        self.attributes = attributes

    def bind(
        self, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], answer: Tensor, threads: int
    ) -> Callable[[], Tensor]:
        """None leaves an optional input out. The call returns `answer`, which is a view of an output."""
        input_names = ["" if tensor is None else f"in{i}" for i, tensor in enumerate(inputs)]
        given = {key: tensor for key, tensor in zip(input_names, inputs, strict=True) if tensor is not None}
        wanted = {f"out{i}": tensor for i, tensor in enumerate(outputs)}
        declared = [
            [helper.make_tensor_value_info(key, ELEMENTS[tensor.dtype], tensor.shape) for key, tensor in side.items()]
            for side in (given, wanted)
        ]
        node = helper.make_node(self.kind, input_names, list(wanted), domain=self.domain, **self.attributes)
        versions = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(
            helper.make_graph([node], self.kind, *declared), opset_imports=versions, ir_version=11
        )

        session = session_of(model.SerializeToString(), threads)
        binding = session.io_binding()
        for bind, side in ((binding.bind_input, given), (binding.bind_output, wanted)):
            for key, tensor in side.items():
                if not tensor.is_contiguous():
                    raise ValueError(f"{self.kind} needs dense memory for {key}")
                bind(key, "cpu", 0, ELEMENTS[tensor.dtype], tensor.shape, tensor.data_ptr())

        def run(_held: object = (given, wanted)) -> Tensor:  # the binding holds addresses, not tensors
            session.run_with_iobinding(binding)
            return answer

        return run
