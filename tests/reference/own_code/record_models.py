"""Records the attention of tiny models that bring their own code. README.md says what FOLDER holds."""

import argparse
import hashlib
import json
from pathlib import Path

import torch
from runners import RUNNERS
from safetensors.torch import save_file
from taps import Heads, Json

PLAIN, GROUPED, SIX = Heads(2, 2, 8), Heads(4, 2, 8), Heads(6, 6, 4)


def sized(model_type: str, heads: Heads, **keys: object) -> Json:
    sizes = {"hidden_size": heads.queries * heads.width, "num_attention_heads": heads.queries, "num_hidden_layers": 1}
    grouping = {"num_key_value_heads": heads.keys} if heads.keys < heads.queries else {}
    return {"model_type": model_type, **sizes, **grouping, **keys}


# Its code scales each layer's scores by the layer's number and back, so it has two.
GLM = {"model_type": "chatglm", "hidden_size": 32, "num_attention_heads": 4, "kv_channels": 8, "num_layers": 2}
GLM |= {"seq_length": 64, "multi_query_attention": True, "multi_query_group_num": 2}
NOMIC = {"model_type": "nomic_bert", "n_embd": 16, "n_head": 2, "n_layer": 1, "rotary_emb_base": 300}
NOMIC |= {"n_positions": 64, "max_trained_positions": 8}
MPT = {"model_type": "mpt", "d_model": 24, "n_heads": 6, "n_layers": 1}
DYNAMIC = {"rope_theta": 300, "max_position_embeddings": 8, "rope_scaling": {"type": "dynamic", "factor": 2.0}}
LINEAR = {"rope_theta": 300, "rope_scaling": {"type": "linear", "factor": 2.0}}
FACTORS = {"short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [2.0, 3.0, 5.0, 7.0]}
LONG_ROPE = FACTORS | {"rope_type": "longrope", "original_max_position_embeddings": 8}
QWEN = {"kv_channels": 8, "rotary_emb_base": 300}
GTE = {"position_embedding_type": "rope", "rope_theta": 300, "max_position_embeddings": 32}
JINA = {"position_embedding_type": "rotary", "rotary_emb_base": 300}


def phi(scaling: str, original: int) -> Json:
    lengths = {"max_position_embeddings": 128, "original_max_position_embeddings": original}
    return sized("phi3_v", GROUPED, **lengths, rope_scaling=FACTORS | {"type": scaling})


# name: the folder of its code, its heads, its config
CASES: dict[str, tuple[str, Heads, Json]] = {
    "baichuan_7b": ("baichuan_7b", PLAIN, sized("baichuan", PLAIN, max_position_embeddings=64)),
    "baichuan_13b": ("baichuan_13b", SIX, sized("baichuan", SIX, model_max_length=64)),
    "chatglm2_ratio": ("chatglm2", GROUPED, GLM | {"rope_ratio": 16, "_name_or_path": "THUDM/chatglm2-6b-32k"}),
    "chatglm3": ("chatglm3", Heads(4, 4, 8), GLM | {"multi_query_attention": False}),
    "glm4_ratio": ("glm4", GROUPED, GLM | {"rope_ratio": 500}),
    "gte": ("gte", PLAIN, sized("new", PLAIN, **GTE, rope_scaling=None)),
    "gte_ntk": ("gte", PLAIN, sized("new", PLAIN, **GTE, rope_scaling={"type": "ntk", "factor": 8.0})),
    "internlm2_dynamic": ("internlm2", GROUPED, sized("internlm2", GROUPED, **DYNAMIC)),
    "internlm2_linear": ("internlm2", GROUPED, sized("internlm2", GROUPED, **LINEAR)),
    "jina_v2": ("jina_v2", SIX, sized("bert", SIX, position_embedding_type="alibi")),
    "jina_v3": ("jina_v3", PLAIN, sized("xlm-roberta", PLAIN, **JINA)),
    "jina_v3_half": (
        "jina_v3",
        PLAIN,
        sized("xlm-roberta", PLAIN, **JINA, rotary_emb_dim=4, rotary_emb_interleaved=True),
    ),
    "minicpm_dynamic": ("minicpm", GROUPED, sized("minicpm", GROUPED, **DYNAMIC, scale_emb=12, scale_depth=1.4)),
    "minicpm4": ("minicpm4", GROUPED, sized("minicpm", GROUPED, max_position_embeddings=32, rope_scaling=LONG_ROPE)),
    "mosaic_bert": ("mosaic_bert", SIX, sized("bert", SIX, alibi_starting_size=8, position_embedding_type="absolute")),
    "mpt_window": (
        "mpt",
        Heads(6, 1, 4),
        MPT | {"attn_config": {"attn_type": "multiquery_attention", "sliding_window_size": 5}},
    ),
    "mpt_softcap": (
        "mpt",
        Heads(6, 2, 4),
        MPT | {"attn_config": {"attn_type": "grouped_query_attention", "kv_n_heads": 2, "attn_logit_softcapping": 2}},
    ),
    "nomic_half": ("nomic", PLAIN, NOMIC | {"rotary_emb_fraction": 0.5, "rotary_emb_interleaved": True}),
    "nomic_dynamic": (
        "nomic",
        PLAIN,
        NOMIC | {"rotary_emb_fraction": 1.0, "rotary_scaling_factor": 2},
    ),
    "phi3_v_short": ("phi3_v", GROUPED, phi("su", 32)),
    "phi3_v_long": ("phi3_v", GROUPED, phi("su", 8) | {"sliding_window": 6}),
    "phi3_v_yarn": ("phi3_v", GROUPED, phi("yarn", 8)),
    "qwen_short": ("qwen", PLAIN, sized("qwen", PLAIN, **QWEN, seq_length=20)),
    "qwen_long": ("qwen", PLAIN, sized("qwen", PLAIN, **QWEN, seq_length=8)),
    "qwen_plain": (
        "qwen",
        PLAIN,
        sized("qwen", PLAIN, **QWEN, seq_length=8, rotary_pct=0.5, use_dynamic_ntk=False, use_logn_attn=False),
    ),
}


def record(name: str, code: Path, out: Path) -> None:
    source, heads, config = CASES[name]
    folder = code / source
    torch.manual_seed(0)
    with torch.no_grad():
        layers = RUNNERS[source](folder, json.loads(json.dumps(config)), heads)
    description = {
        "source": (folder / "source.txt").read_text().strip(),
        "sha256": {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(folder.glob("*.py"))},
        "config": config,
        "stacks": {"layers": [{} for _ in layers]},
    }
    tensors = {
        f"layers.{i}.{key}": t.contiguous().clone() for i, layer in enumerate(layers) for key, t in layer.items()
    }
    save_file(tensors, out / f"{name}.safetensors", {"record": json.dumps(description, separators=(",", ":"))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "attention")
    arguments = parser.parse_args()
    arguments.out.mkdir(exist_ok=True)
    for name in arguments.cases:
        record(name, arguments.folder, arguments.out)
        print(name)


if __name__ == "__main__":
    main()
