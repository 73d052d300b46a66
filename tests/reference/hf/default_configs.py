#!/usr/bin/env python3
"""Print a line of JSON for each model type of transformers that is not just a part of another in its folder."""

from __future__ import annotations

import json
from typing import Any

from transformers import CONFIG_MAPPING
from weightless import Json, prepare


def family_of(config_class: Any) -> str:
    return config_class.__module__.split(".")[2]


def default_of(config_class: Any) -> Json | None:
    try:
        return json.loads(config_class().to_json_string())
    except Exception:  # it must be given its parts, or needs timm or the hub
        return None


def types_inside(config: Json) -> set[str]:
    parts = [value for value in config.values() if isinstance(value, dict)]
    return {name for part in parts for name in {part.get("model_type", "")} | types_inside(part)}


def main() -> None:
    prepare()
    classes = {name: CONFIG_MAPPING[name] for name in sorted(CONFIG_MAPPING.keys())}
    defaults = {name: default_of(config_class) for name, config_class in classes.items()}
    parts: set[tuple[str, str]] = set()
    for name, whole in classes.items():
        inside = types_inside(defaults[name] or {}) | {getattr(c, "model_type", "") for c in whole.sub_configs.values()}
        parts |= {(family_of(whole), part) for part in inside - {name}}
    for name, config_class in classes.items():
        if (family_of(config_class), name) not in parts:
            print(json.dumps({"family": family_of(config_class), "type": name, "config": defaults[name]}))


if __name__ == "__main__":
    main()
