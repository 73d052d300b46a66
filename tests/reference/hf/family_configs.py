"""Makes a default config small, and varies it one key at a time. Nothing in here is an expected value."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from family_list import ADJUSTED, SETTINGS
from weightless import Json, load_config

# Each replaces a key of that name. Sizes that could be mistaken for each other differ.
SMALL: Json = {
    **dict.fromkeys(("hidden_size", "d_model", "n_embd", "emb_dim", "embed_dim"), 24),
    **dict.fromkeys(("num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"), 2),
    **dict.fromkeys(("num_hidden_layers", "n_layer", "n_layers", "num_layers", "depth", "layers"), 2),
    **dict.fromkeys(("encoder_layers", "l_layers", "x_layers", "r_layers", "num_conv_pos_embedding_groups"), 2),
    **dict.fromkeys(("max_position_embeddings", "n_positions", "max_target_positions"), 20),
    **dict.fromkeys(("decoder_attention_heads", "decoder_layers", "num_decoder_layers"), 3),
    **dict.fromkeys(("head_dim", "d_kv", "embedding_size", "q_lora_rank", "kv_lora_rank"), 16),
    **dict.fromkeys(("qk_rope_head_dim", "qk_nope_head_dim", "relative_attention_num_buckets"), 8),
    **dict.fromkeys(("sliding_window", "local_attention", "v_head_dim"), 4),
    **dict.fromkeys(("max_source_positions", "relative_attention_max_distance"), 9),
    **dict.fromkeys(("encoder_attention_heads", "num_frames", "num_detection_tokens", "num_queries"), 2),
    "num_key_value_heads": 1,
    "attn_logit_softcapping": 2.0,
    **dict.fromkeys(("image_size", "pretrain_image_size", "max_img_size"), 6),
    "patch_size": 2,
}
LAYERS = ("num_hidden_layers", "num_layers", "depth")
FEED_FORWARD = re.compile(r"intermediate_size|ffn_dim$|ffn_hidden_size|^d_ff$")
NOT_VARIED = re.compile(
    "^use_cache|^tie_|^output_|^return_|^is_encoder_decoder|(?<!position_)bias$|loss|freeze|^index_"
)
POSITIONAL = re.compile(
    "theta|scal|window|rot|rope|pos|pad_token_id|padding_idx|cap|multiplier|offset|register|_tokens"
)
UNSAVED = {"is_causal": False, "is_decoder": True, "head_dim": 20, "num_key_value_heads": 1}  # some code looks for them
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 5}


def as_saved(config: Json) -> Json:
    """Without the temporary folder that it was loaded from."""
    text = load_config(config).to_json_string()
    return json.loads(text, object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k != "_name_or_path"})


def section_of(config: Json, path: str) -> Json:
    return reduce(lambda outer, key: outer[key], path.split("."), config) if path else config


def nested(path: str, keys: Json) -> Json:
    return reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), keys) if path else keys


def patched(config: Json, patch: Json) -> Json:
    def both_objects(key: str) -> bool:
        return isinstance(config.get(key), dict) and isinstance(patch[key], dict)

    return config | {key: patched(config[key], value) if both_objects(key) else value for key, value in patch.items()}


def patch_between(old: Json, new: Json) -> Json:
    def change(key: str) -> Any:
        both_objects = isinstance(old.get(key), dict) and isinstance(new.get(key), dict)
        return patch_between(old[key], new[key]) if both_objects else new.get(key)

    return {key: change(key) for key in old | new if old.get(key) != new.get(key)}


def small_patch(section: Json, name: str) -> Json:
    """A list with a value for each layer keeps its first and the first that differs."""
    patch: Json = {key: 8 for key, value in section.items() if FEED_FORWARD.search(key) and isinstance(value, int)}
    layers = next((section[key] for key in LAYERS if key in section), None)
    for key, value in section.items():
        if key in SMALL and value and not isinstance(value, dict):
            patch[key] = [SMALL[key]] * len(value) if isinstance(value, list) else SMALL[key]
        elif isinstance(value, list) and len(value) == layers:
            patch[key] = [value[0], next((other for other in value if other != value[0]), value[0])]
    if "qk_rope_head_dim" in section:
        patch |= {"num_key_value_heads": 2, "head_dim": 8, "qk_head_dim": 16}
    if "stage_names" in section:
        patch |= {"out_features": None, "out_indices": None}
    return patched(patch, ADJUSTED.get(name, {}))


def changes(section: Json, name: str) -> Iterator[Json]:
    """Every switch the other way, every number that sounds positional changed, and the type's own settings."""
    for key, value in section.items():
        if isinstance(value, bool):
            if not NOT_VARIED.search(key):
                yield {key: not value}
        elif isinstance(value, int | float) and POSITIONAL.search(key):
            yield {key: value + 1 if isinstance(value, int) else value / 2}
    if "rope_theta" in (section.get("rope_parameters") or {}):
        yield {"rope_parameters": {"rope_theta": 50.0}}
        yield {"rope_parameters": YARN}
    yield from ({key: value} for key, value in UNSAVED.items() if key not in section)
    yield from SETTINGS.get(name, [])
