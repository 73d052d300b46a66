"""Builds one part of a small model, runs it, and describes its stacks. README.md gives the format."""

from __future__ import annotations

import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any
from unittest.mock import patch

import torch
import transformers
from family_inputs import ORIGINS, WITHOUT_CLASS_TOKEN, inputs_for, positions_for
from family_list import CLASSES, LAST_MODULES, OUTSIDE, Part
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from transformers import AutoModel, PreTrainedConfig
from watch_scores import Scores, Seen, scores_of, seeded
from weightless import Json

FILLED_ROWS = 4096
NOTHING = "(?!)"  # as a pattern

# These are in the names of weights. Those that posenc cannot express are zeroed, to compare the rest of the scores.
POSITIONAL = re.compile(r"(^|[._])(pos(?!t)|wpe|rel_|relative_|distance_emb|time_emb|embed_timestep)")
BIAS_TABLE = re.compile(r"(relative_attention_bias|distance_embedding)\.weight$|relative_position_bias_table$")
UNEXPRESSED = re.compile(r"rel_pos_[hw]$|rel_pos_(._)?bias|rel_embeddings")

Store = Callable[[Tensor], str]  # keeps a tensor, and gives its name


def model_class(config: PreTrainedConfig) -> Any:
    module = type(config).__module__.replace(".configuration_", ".modeling_")
    if not importlib.util.find_spec(module):  # it runs on the code of another type
        return transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]
    code = importlib.import_module(module)
    stem = type(config).__name__.removesuffix("Config")
    if config.model_type in CLASSES:
        return getattr(code, CLASSES[config.model_type])
    if hasattr(code, stem + "Model"):
        return getattr(code, stem + "Model")
    own = [c for name, c in vars(code).items() if name.startswith(stem + "For") and hasattr(c, "_from_config")]
    return own[0] if own else transformers.MODEL_MAPPING[type(config)]


def seed_weights(part: nn.Module) -> None:
    """A frozen table that the model computed stays. Weights go by their shape and the first letter of their owner."""
    for module in part.modules():
        if re.search("Sinusoidal", type(module).__name__):
            for weight in module.parameters(recurse=False):
                weight.requires_grad_(False)
    for path, weight in part.named_parameters():
        owner, _, name = f".{path}".rpartition(".")
        if is_computed(weight):
            continue
        if weight.ndim == 1:
            weight.copy_(0 if "bias" in name else 1 + seeded(weight.shape) / 4)  # so a norm after RoPE would show
        else:
            rows = weight[:FILLED_ROWS]
            seed = path if POSITIONAL.search(path) else owner.rpartition(".")[2][:1]
            rows.copy_(seeded(rows.shape, seed) / weight.shape[-1] ** 0.5)
        if UNEXPRESSED.search(path):
            weight.zero_()


def is_computed(weight: Tensor) -> bool:
    return not weight.requires_grad and bool(weight.abs().max() > 0.9) and bool(weight.abs().max() <= 1)


class Undrawn(TorchFunctionMode):
    """Leaves zeros where an initialiser would draw, which is much quicker."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Json | None = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "").endswith(("normal_", "uniform_")):
            return (args[0] if args else kwargs["tensor"]).data.zero_()
        return func(*args, **kwargs)


@contextmanager
def without_extras(model: Any) -> Iterator[None]:
    """Some towers need timm and some losses SciPy. Neither is run."""
    from_config = AutoModel.from_config

    def unless_timm(config: PreTrainedConfig, **options: object) -> nn.Module:
        return nn.Identity() if config.model_type == "timm_wrapper" else from_config(config, **options)

    code = vars(sys.modules[model.__module__])
    with patch.object(AutoModel, "from_config", unless_timm), patch.dict(code, requires_backends=lambda *_: None):
        yield


def build(config: PreTrainedConfig, section: str) -> tuple[nn.Module, nn.Module]:
    """The whole model and the part that `section` configures. Only that part has weights."""
    model = model_class(config)
    with torch.device("meta" if section else "cpu"), Undrawn(), without_extras(model):
        whole = model._from_config(config, attn_implementation="eager", dtype=torch.float32)
    part = whole
    if section:
        kind = type(reduce(getattr, section.split("."), whole.config))
        path, empty = next((p, m) for p, m in whole.named_modules() if type(getattr(m, "config", None)) is kind)
        with Undrawn():
            part = type(empty)(empty.config).float()
        whole.set_submodule(path, part)
    seed_weights(part)
    return whole.eval(), part.eval()


def stop(*_: object) -> None:
    raise Seen


def watch_part(whole: nn.Module, part: nn.Module, name: str, is_text: bool) -> tuple[list[Scores], bool]:
    """A language model runs inside its wrapper, which may make its masks, unless the wrapper needs more than text."""

    def run(model: nn.Module) -> list[Scores]:
        torch.manual_seed(0)
        takes = inspect.signature(model.forward).parameters
        return scores_of(part, lambda: model(**inputs_for(name, part.config, takes)), ORIGINS.get(name, 0))

    if name in LAST_MODULES:
        part.get_submodule(LAST_MODULES[name]).register_forward_hook(stop)
    if is_text and whole is not part:
        with part.register_forward_hook(stop):
            try:
                if scores := run(whole):
                    return scores, False
            except (TypeError, ValueError, AttributeError, RuntimeError):
                pass
    return run(part), whole is not part


def describe_table(added: Tensor, part: nn.Module, store: Store) -> tuple[Json, str]:
    """Also gives the name of the weight whose rows these are, if there is one."""
    table: Json = {"width": added.shape[1]}
    for name, weight in part.named_parameters():
        if not POSITIONAL.search(name) or weight.ndim < 2 or weight.shape[-1] != added.shape[1]:
            continue
        rows = weight.reshape(-1, added.shape[1])
        for offset in range(min(len(rows) - len(added) + 1, 8)):
            if torch.allclose(rows[offset : offset + len(added)], added, atol=1e-6):
                values = {"values": store(added)} if is_computed(weight) else {}
                return table | values | {"rows": len(rows), "offset": offset}, name
    return table | {"values": store(added)}, ""


def describe_stack(calls: list[Scores], part: nn.Module, outside: str, store: Store) -> tuple[Json, set[str]]:
    """Also gives the names of the weights that the description accounts for."""
    weights = dict(part.named_parameters())
    tables = [describe_table(added, part, store) for call in calls for added in call.addends]
    tables = [(table, name) for table, name in tables if not re.search(outside, name)]
    used = {name for _, name in tables}
    layers: list[Json] = []
    for call in calls:
        layer = {name: store(tensor) for name, tensor in call.tensors.items()} | {"value_dim": call.value_dim}
        # A layer without a bias table of its own uses the nearest, which is the first layer's or the stack's.
        if near := [name for name in weights if BIAS_TABLE.search(name)]:
            used.add(name := max(near, key=lambda name: shared_steps(name, call.path)))
            layer["bias"] = store(weights[name])
        if (sinks := weights.get(call.path + ".sinks")) is not None:
            layer["sink_logits"] = store(sinks)
        layers.append({"irregular": call.irregular} if call.irregular else layer)
    return {"layers": layers} | ({"tables": [table for table, _ in tables]} if tables else {}), used


def shared_steps(one: str, other: str) -> int:
    steps = zip(one.split("."), other.split("."), strict=False)
    return next((i for i, (a, b) in enumerate(steps) if a != b), len(other))


def without_first_token(call: Scores) -> Scores:
    q, k, weights = (call.tensors[name][:, 1:] for name in ("q", "k", "weights"))
    return replace(call, tensors={"q": q, "k": k, "weights": weights[..., 1:] / weights[..., 1:].sum(-1, keepdim=True)})


def measure(config: PreTrainedConfig, where: Part, name: str, store: Store) -> Json:
    whole, part = build(config, where.section)
    calls, alone = watch_part(whole, part, name, where.is_text)
    outside = OUTSIDE.get(name, NOTHING)
    calls = [call for call in calls if not re.search(outside, call.path)]
    if name in WITHOUT_CLASS_TOKEN:
        calls = [without_first_token(call) for call in calls]
    if not calls:
        raise ValueError("no self-attention was seen")
    decoding = [call for call in calls if "decoder" in call.path]
    encoding = [call for call in calls if "decoder" not in call.path]
    stacks = {"encoder": encoding, "decoder": decoding} if encoding and decoding else {"layers": calls}
    described = {stack: describe_stack(layers, part, outside, store) for stack, layers in stacks.items()}
    used = {name for _, names in described.values() for name in names}
    record: Json = {"stacks": {stack: description for stack, (description, _) in described.items()}}
    learned = [path for path, weight in part.named_parameters() if POSITIONAL.search(path) and not is_computed(weight)]
    for path in learned:
        if path not in used and not re.search(outside, path):
            stack = "layers" if "layers" in stacks else "decoder" if "decoder" in path else "encoder"
            record["stacks"][stack].setdefault("other_weights", [path])
    if (positions := positions_for(name, part.config)) is not None:
        record["positions"] = store(positions)
    return record | ({"alone": True} if alone and where.is_text else {})
