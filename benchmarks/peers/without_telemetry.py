"""ONNX Runtime and OpenVINO, imported so that they report nothing to their makers. Take them only from here."""

import importlib
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# OpenVINO's model converter sends an event as it is imported. A None makes an import fail, which OpenVINO allows.
sys.modules["openvino.tools.ovc"] = sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

onnxruntime = importlib.import_module("onnxruntime")
openvino = importlib.import_module("openvino")
