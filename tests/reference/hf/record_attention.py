#!/usr/bin/env python3
"""Record every self-attention of tiny random models: the committed fixtures, or all model types for the sweep."""

from __future__ import annotations

import argparse
import json
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from family_list import PARTS
from recorder import Attended, Recorder
from safetensors.torch import save_file
from scenes import SPECIAL_SCENES, Scene, at_once, usual_scene
from tiny_configs import YARN, tiny, tiny_variants
from tiny_models import tiny_model
from variants import CAUSAL_TYPES, OTHER_TYPES, UNMEASURED
from weightless import Json, prepare

Job = tuple[Callable[[], Json], Scene]


def few_layers(model_type: str, layers: int = 2, **keys: object) -> Job:
    return partial(tiny, model_type, num_hidden_layers=layers, **keys), at_once


def special(model_type: str, name: str) -> Job:
    config, scene = SPECIAL_SCENES[model_type][name]
    return config.copy, scene


FIXTURES: dict[str, Job] = {
    "bloom": (partial(tiny, "bloom", n_layer=1), at_once),
    "deepseek_v3": few_layers("deepseek_v3", 1, rope_scaling=YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}),
    "deepseek_v32": few_layers("deepseek_v32", 1),
    "deepseek_v4": few_layers("deepseek_v4", compress_ratios=[0, 4]),
    "gemma2": few_layers("gemma2"),
    "gemma3": special("gemma3", "image"),
    "gemma3n_text": few_layers("gemma3n_text", 6),
    "gemma4": special("gemma4", "image"),
    "gpt_oss": few_layers("gpt_oss"),
    "llama4_text": few_layers("llama4_text"),
    "mimo_v2_flash": few_layers("mimo_v2_flash"),
    "modernbert": few_layers("modernbert"),
    "qwen2_5_vl": special("qwen2_5_vl", "image"),
    "t5": (partial(tiny, "t5", num_layers=1, num_decoder_layers=1), at_once),
}


def jobs_of(model_type: str) -> dict[str, Job]:
    jobs = {name: (make, usual_scene(model_type)) for name, make in tiny_variants(model_type).items()}
    return jobs | {name: special(model_type, name) for name in SPECIAL_SCENES.get(model_type, {})}


def joined_steps(calls: list[Attended], steps: int) -> list[Attended]:
    """Each step calls every layer once. The first step's calls receive the tokens of the others."""
    layers = calls[: len(calls) // steps]
    for index, layer in enumerate(layers):
        for name in layer.tensors.keys() & {"q", "k", "v", "out"}:
            layer.tensors[name] = torch.cat([call.tensors[name] for call in calls[index :: len(layers)]], dim=2)
    return layers


def record(config: Json, scene: Scene) -> tuple[dict[str, torch.Tensor], Json]:
    """README.md gives the meaning of the tensors and of the description."""
    model = tiny_model(config)
    steps: list[None] = []
    model.register_forward_hook(lambda *_: steps.append(None))
    recorder = Recorder(model)
    tensors = scene(model)
    stacks: dict[str, list[Json]] = {name: [] for name in recorder.stacks}
    calls = joined_steps(recorder.calls, len(steps))
    for call in calls:
        layers = stacks[call.stack]
        tensors |= {f"{call.stack}.{len(layers)}.{name}": tensor for name, tensor in call.tensors.items()}
        if call.irregular:
            layers.append({"irregular": call.irregular})
        elif "k" not in call.tensors:
            layers.append({"keys_from": next(i for i, other in enumerate(calls) if other.values is call.values)})
        else:
            layers.append({})
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("a recorded value is not finite")
    return tensors, {"stacks": stacks}


def write(path: Path, description: Json, tensors: dict[str, torch.Tensor]) -> None:
    description |= {"source": f"transformers {transformers.__version__}, torch {torch.__version__}"}
    copies = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    save_file(copies, path, {"record": json.dumps(description, separators=(",", ":"))})


def sweep(model_type: str, folder: Path) -> None:
    """A run that fails is written down too, so that the comparison reports it."""
    head: Json = {"type": model_type, "is_causal_type": model_type in CAUSAL_TYPES}
    head |= {"config": {"model_type": model_type}, "stacks": {}}
    if model_type in UNMEASURED and model_type.removesuffix("_text") in PARTS:  # make_families.py runs it
        return None
    if model_type in UNMEASURED:
        failure = {"failure": "the recorder does not know its attention"}
        return write(folder / f"{model_type}.tiny.safetensors", head | failure, {})
    for name, (make, scene) in jobs_of(model_type).items():
        description = head.copy()
        tensors: dict[str, torch.Tensor] = {}
        try:
            description["config"] = make()
            tensors, found = record(description["config"], scene)
            description |= found
        except Exception as error:  # transformers raises every kind on a config that it cannot run
            place = traceback.extract_tb(error.__traceback__)[-1]
            description["failure"] = " ".join(f"{error!r} at {Path(place.filename).name}:{place.lineno}".split())
            print(f"{model_type}.{name}: {description['failure']}", flush=True)
        write(folder / f"{model_type}.{name}.safetensors", description, tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", type=Path, metavar="FOLDER", help="record all types there, and not the fixtures")
    parser.add_argument("types", nargs="*", help="only these")
    args = parser.parse_args()
    prepare()
    if args.sweep:
        args.sweep.mkdir(parents=True, exist_ok=True)
        for model_type in args.types or CAUSAL_TYPES + OTHER_TYPES:
            sweep(model_type, args.sweep)
        return
    for name in args.types or FIXTURES:
        make, scene = FIXTURES[name]
        tensors, description = record(make(), scene)
        write(Path(__file__).with_name("attention") / f"{name}.safetensors", {"config": make()} | description, tensors)


if __name__ == "__main__":
    main()
