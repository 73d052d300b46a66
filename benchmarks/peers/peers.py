"""The libraries that posenc is raced against. Each module offers the forms that may be its fastest, by name."""

from typing import Protocol

import peer_ggml
import peer_onnx
import peer_openvino
import peer_pytorch
from layer import Layer
from race import Form
from rotation import Rotation


class Peer(Protocol):
    def version(self) -> str: ...
    def attention(self, layer: Layer, threads: int) -> dict[str, Form]: ...
    def rope(self, rotation: Rotation, threads: int) -> dict[str, Form]: ...


PEERS: dict[str, Peer] = {
    "PyTorch": peer_pytorch,
    "ONNX Runtime": peer_onnx,
    "ggml": peer_ggml,
    "OpenVINO": peer_openvino,
}
