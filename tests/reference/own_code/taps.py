"""Runs a model's own code on seeded weights, and takes q, k and v from its projections and the result from the next."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import torch

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]
TOKENS = 20
VOCABULARY = 32

# Their files import these for GPUs, serving and loading, none of which runs here.
UNUSED_MODULES = """accelerate xformers llmfoundry llmfoundry.layers_registry
llmfoundry.models.layers.layer_builders llmfoundry.models.utils.config_defaults"""

# ChatGLM decorates a function with it, and this PyTorch has no TorchScript.
torch.jit.script = lambda function: function


def load(folder: Path, name: str) -> ModuleType:
    """Imports folder/name.py as part of a package, as its relative imports need."""
    importlib.import_module("transformers.modeling_utils")  # before it can take a stand-in for the real package
    for unused in UNUSED_MODULES.split():
        sys.modules.setdefault(unused, MagicMock())
    sys.path.insert(0, str(folder))  # some import their neighbours by their bare names
    package = ModuleType(f"own_{folder.name}")
    package.__path__ = [str(folder)]
    sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(f"{package.__name__}.{name}")


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    width: int

    def apart(self, flat: torch.Tensor) -> torch.Tensor:
        """[1, heads, tokens, width], from a batch of one whose channels come last."""
        return flat.reshape(1, TOKENS, -1, self.width).transpose(1, 2)

    def side_by_side(self, fused: torch.Tensor) -> list[torch.Tensor]:
        return list(self.apart(fused).split([self.queries, self.keys, self.keys], dim=1))

    def by_group(self, fused: torch.Tensor) -> list[torch.Tensor]:
        """Each KV head follows its own queries."""
        groups = self.apart(fused).unflatten(1, (self.keys, -1))
        return [groups[:, :, :-2].flatten(1, 2), groups[:, :, -2], groups[:, :, -1]]


def token_ids() -> torch.Tensor:
    return torch.randperm(VOCABULARY - 4)[None, :TOKENS] + 4


def seeded(model: torch.nn.Module) -> torch.nn.Module:
    """Weights that give scores of about 1, so that a wrong position shows."""
    for name, weight in model.named_parameters():
        if weight.dim() == 2:
            weight.data.normal_(std=weight.shape[1] ** -0.5)
        else:
            weight.data.fill_(0 if name.endswith("bias") else 1)
    return model.float().eval()


def projected(result: torch.Tensor | tuple[torch.Tensor, ...]) -> torch.Tensor:
    """Jina 3's projection also returns its input."""
    return (result[0] if isinstance(result, tuple) else result).clone()


def tap(
    model: torch.nn.Module, run: Callable[[], object], heads: Heads, inputs: str, output: str, grouped: bool = False
) -> list[Tensors]:
    """`inputs` names the fused projection or the three separate ones, and `output` the one after attention."""
    before: list[torch.Tensor] = []
    after: list[torch.Tensor] = []
    for name, module in seeded(model).named_modules():
        if name.endswith(tuple(inputs.split())):
            module.register_forward_hook(lambda _module, _arguments, result: before.append(projected(result)))
        elif name.endswith(output):
            module.register_forward_pre_hook(lambda _module, arguments: after.append(arguments[0].clone()))
    run()
    split = heads.by_group if grouped else heads.side_by_side
    each = len(inputs.split())
    layers = []
    for index, out in enumerate(after):
        q, k, v = split(torch.cat(before[index * each : (index + 1) * each], dim=-1))
        layers.append({"q": q, "k": k, "v": v, "out": heads.apart(out)})
    return layers
