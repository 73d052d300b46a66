#!/usr/bin/env python3
"""Run a small model of each type of family_list.py, and record its scores. README.md gives the format."""

from __future__ import annotations

import argparse
import hashlib
import inspect
import json
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch
from family_configs import as_saved, changes, nested, patch_between, patched, section_of, small_patch
from family_list import AROUND, NEEDED, PARTS, Part
from family_models import measure
from safetensors.torch import load_file, save_file
from transformers import CONFIG_MAPPING
from variants import CAUSAL_TYPES, OTHER_TYPES, UNMEASURED
from weightless import Json, load_config, prepare

MEASURED_ELSEWHERE = set(CAUSAL_TYPES + OTHER_TYPES) - set(UNMEASURED)
RESIZED = {"hidden_size": 4, "num_attention_heads": 2}  # shows which defaults follow from these


class Families:
    """The two files, as they stand in a folder."""

    def __init__(self, folder: Path) -> None:
        self.text, self.binary = folder / "families.jsonl", folder / "families.safetensors"
        lines = self.text.read_text().splitlines() if self.text.exists() else []
        self.records = {record["type"]: record for record in map(json.loads, lines) if record["type"] in PARTS}
        self.tensors = {name: x.clone() for name, x in load_file(self.binary).items()} if lines else {}

    def store(self, tensor: torch.Tensor) -> str:
        """A tensor is named by its contents, so equal ones are kept once."""
        tensor = tensor.detach().float().clone(memory_format=torch.contiguous_format)
        name = "#" + hashlib.sha256(str(tensor.shape).encode() + tensor.numpy().tobytes()).hexdigest()[:7]
        self.tensors[name] = tensor
        return name

    def save(self) -> None:
        text = "".join(json.dumps(self.records[name], separators=(",", ":")) + "\n" for name in sorted(self.records))
        self.text.write_text(text)
        save_file({name: self.tensors[name] for name in re.findall(r'"(#\w{7})"', text)}, self.binary)


def part_name(model_type: str, default: Json, part: Part) -> str:
    return section_of(default, part.section).get("model_type") or f"{model_type}.{part.section}"


def sparse_configs(model_type: str, default: Json, part: Part) -> Iterator[Json]:
    """Configs that leave the part to the defaults, each with what transformers fills in."""
    section = section_of(default, part.section)
    resized = {key: section[key] * times for key, times in RESIZED.items() if isinstance(section.get(key), int)}
    configs = [{}, resized]
    if part.section:
        configs += [nested(part.section, keys) for keys in ({"initializer_range": 0.5}, resized)]
    if "_config_dict" in inspect.getsource(CONFIG_MAPPING[model_type]):  # an older name, in CLIP and its kin
        configs.append(nested(part.section, {"num_hidden_layers": 1}) | nested(part.section + "_dict", resized))
    for keys in configs:
        given = {"model_type": model_type} | keys
        try:
            yield {"given": given, "means": patch_between(default, as_saved(given))}
        except Exception:  # transformers raises every kind on a config that it rejects
            continue


def record_part(model_type: str, default: Json, part: Part, families: Families, varied: set[str]) -> Json:
    name, section = part_name(model_type, default, part), section_of(default, part.section)
    keys = small_patch(section, name)
    small = patched(AROUND.get(model_type, {}), nested(part.section, keys))

    def run(change: Json) -> Json:
        config = patched(patched(default, small), nested(part.section, change))
        return measure(load_config(config), part, name, families.store)

    record: Json = {"type": name, "section": part.section, "tower": part.tower, "small": small, "run": run({})}
    record |= {"sparse": list(sparse_configs(model_type, default, part)), "changes": []}
    for change in [] if name in varied else changes(patched(section, keys), name):
        try:
            result = run(change)
        except Exception:  # transformers does not run it, so there is nothing to compare
            continue
        record["changes"].append({"keys": change} | ({} if result == record["run"] else {"run": result}))
    varied.add(name)
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, metavar="FOLDER")
    parser.add_argument("types", nargs="*", help="only these; the rest are kept")
    args = parser.parse_args()
    prepare()
    families, varied, failed = Families(args.out), set(MEASURED_ELSEWHERE), False
    for model_type in args.types or PARTS:
        try:
            default = as_saved({"model_type": model_type} | NEEDED.get(model_type, {}))
            parts = [record_part(model_type, default, part, families, varied) for part in PARTS[model_type]]
            families.records[model_type] = {"type": model_type, "default": default, "parts": parts}
        except Exception as error:  # the other types are still worth having
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"{model_type}: {error!r:.200} at {Path(place.filename).name}:{place.lineno}", flush=True)
            failed = True
    families.save()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
