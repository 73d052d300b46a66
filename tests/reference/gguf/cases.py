"""The tiny models. Each architecture has a plain one, and a busy one that sets every key that llama.cpp reads for
any architecture, which shows the keys that this one ignores. The rest are named for what they add."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Keys = dict[str, Any]


@dataclass
class Case:
    name: str
    keys: Keys
    factors: dict[str, float] = field(default_factory=dict)  # a tensor's name, and the growth from pair to pair
    first: int = 24  # the position of the first token
    length: int = 256  # of llama.cpp's context

    @property
    def architecture(self) -> str:
        return self.name.split(".")[0]


def under(prefix: str, **keys: Any) -> Keys:
    return {f"{prefix}.{name}": value for name, value in keys.items()}


def attention(**keys: Any) -> Keys:
    return under("attention", **keys)


def rope(**keys: Any) -> Keys:
    return under("rope", **keys)


def scaling(**keys: Any) -> Keys:
    return under("rope.scaling", **keys)


def blocks(count: int) -> Keys:
    return {"block_count": count}


BASE = {"vocab_size": 8, "context_length": 512, "embedding_length": 96, "block_count": 4, "feed_forward_length": 32}
BASE |= attention(head_count=6, layer_norm_epsilon=1e-12, layer_norm_rms_epsilon=1e-12)
GROUPED = attention(head_count_kv=2)
WIDE = attention(key_length=24, value_length=24)
PARTIAL = rope(dimension_count=8)
WINDOW = attention(sliding_window=5)
BOTH_WAYS = attention(causal=False)
ENCODER = BOTH_WAYS | {"pooling_type": 0}
SHORT = {"context_length": 40}  # keeps a learned table small
NEXT = {"nextn_predict_layers": 1}
EXPERTS = {"expert_count": 2, "expert_used_count": 1, "expert_shared_count": 1, "expert_gating_func": 2}
EXPERTS |= {"expert_feed_forward_length": 32}
EXPERTS |= {"expert_shared_feed_forward_length": 32, "leading_dense_block_count": 1, "interleave_moe_layer_step": 1}
SSM = under("ssm", conv_kernel=4, inner_size=192, state_size=16, time_step_rank=12, group_count=2)
HYBRID = attention(head_count_kv=[0, 2, 0, 2])
LATENT = attention(q_lora_rank=32, kv_lora_rank=32, key_length=24, value_length=12) | PARTIAL
ABSORBED = LATENT | attention(head_count_kv=1, key_length=40, value_length=32, key_length_mla=24, value_length_mla=12)
SECTIONS = rope(dimension_sections=[2, 3, 3, 0])
ALTERNATING = rope(dimension_sections=[3, 3, 2, 0])
LOGITS = {"logit_scale": 1.0}
LISTED = attention(sliding_window_pattern=[True, False, True, False])
RWKV = {"wkv.head_size": 16, "time_mix_extra_dim": 8, "time_decay_extra_dim": 8}
RWKV |= attention(head_count=0, decay_lora_rank=8, iclr_lora_rank=8, value_residual_mix_lora_rank=8, gate_lora_rank=8)
YARN = scaling(type="yarn", factor=4.0, original_context_length=32)

ARCHITECTURES: dict[str, Keys] = {
    "arcee chatglm deci ernie4_5 exaone exaone4 internlm2 llama minicpm mistral3 qwen2 smollm3 starcoder2": GROUPED,
    "bitnet codeshell falcon olmo olmo2 phi3 refact xverse": GROUPED,
    "bloom jais jais2 orion qwen": {},
    "gpt2 mpt starcoder": SHORT,
    "bert": ENCODER | SHORT,
    "gemma hunyuan-dense qwen3 seed_oss": GROUPED | WIDE,
    "nemotron phi2 stablelm": GROUPED | PARTIAL,
    "arctic bailingmoe deepseek ernie4_5-moe hunyuan-moe llama4 phimoe qwen2moe qwen3moe": GROUPED | EXPERTS,
    "dots1 olmoe": EXPERTS,
    "bailingmoe2 glm4moe": GROUPED | EXPERTS | PARTIAL | NEXT,
    "minimax-m2": GROUPED | EXPERTS | PARTIAL,
    "glm4": GROUPED | PARTIAL,
    "dbrx": GROUPED | EXPERTS | attention(clamp_kqv=8.0),
    "gptneox": PARTIAL | {"use_parallel_residual": True},
    "apertus": GROUPED | {f"xielu.{name}": 1.0 for name in ("alpha_n", "alpha_p", "beta", "eps")},
    "baichuan": blocks(32),
    "openelm": attention(head_count=[4, 6, 6, 8], head_count_kv=[1, 2, 3, 2], key_length=16, value_length=16),
    "command-r granite": GROUPED | LOGITS,
    "granitemoe": GROUPED | LOGITS | EXPERTS,
    "cohere2": GROUPED | LOGITS | WINDOW,
    "afmoe exaone-moe gpt-oss": GROUPED | EXPERTS | WINDOW,
    "gemma2": GROUPED | WIDE,
    "gemma3": GROUPED | WIDE | WINDOW | blocks(7),
    "gemma-embedding": GROUPED | WIDE | WINDOW | ENCODER | blocks(7),
    "gemma3n": GROUPED | WINDOW | blocks(25),
    "gemma4": attention(head_count_kv=[2, 1, 2, 1], key_length=32, value_length=32, shared_kv_layers=2)
    | attention(key_length_swa=16, value_length_swa=16)
    | rope(dimension_count=32, dimension_count_swa=16)
    | {"embedding_length_per_layer_input": 8}
    | WINDOW
    | LISTED,
    "mimo2": attention(head_count_kv=[2, 1, 2, 1], key_length=24, value_length=16)
    | PARTIAL
    | WINDOW
    | LISTED
    | EXPERTS,
    "modern-bert": ENCODER | attention(sliding_window=6),
    "eurobert jina-bert-v2 jina-bert-v3 neo-bert nomic-bert": ENCODER,
    "nomic-bert-moe": ENCODER | EXPERTS | {"moe_every_n_layers": 2},
    "dream llada": BOTH_WAYS,
    "llada-moe": BOTH_WAYS | EXPERTS,
    "t5 t5encoder": WIDE | attention(relative_buckets_count=8),
    "deepseek2 mistral4": ABSORBED | EXPERTS,
    "glm-dsa": ABSORBED | EXPERTS | NEXT | under("attention.indexer", head_count=1, key_length=16, top_k=8),
    "minicpm3 plm": LATENT,
    "kimi-linear": ABSORBED
    | EXPERTS
    | attention(head_count_kv=[0, 1, 0, 1], kv_lora_rank=16, key_length=24, value_length=16)
    | {"kda.head_dim": 16, "ssm.conv_kernel": 4},
    "paddleocr qwen2vl": GROUPED | SECTIONS,
    "qwen3vl": GROUPED | ALTERNATING,
    "qwen3vlmoe": GROUPED | ALTERNATING | EXPERTS,
    "qwen35": GROUPED | WIDE | rope(dimension_count=16) | ALTERNATING | SSM,
    "qwen35moe": GROUPED | ALTERNATING | SSM | EXPERTS | {"full_attention_interval": 2},
    "qwen3next": GROUPED | PARTIAL | SSM | EXPERTS,
    "falcon-h1": GROUPED | SSM,
    "granitehybrid jamba": HYBRID | SSM,
    "nemotron_h": HYBRID | SSM | {"feed_forward_length": [0, 0, 32, 0]},
    "nemotron_h_moe": HYBRID | SSM | EXPERTS | {"feed_forward_length": [0, 0, 32, 0]},
    "lfm2": HYBRID | {"shortconv.l_cache": 3},
    "lfm2moe": HYBRID | EXPERTS | {"shortconv.l_cache": 3},
    "mamba": SSM | attention(head_count=0),
    "mamba2": SSM | attention(head_count=12),
    "rwkv6 rwkv7": RWKV,
}
PLAIN = {name: BASE | keys for names, keys in ARCHITECTURES.items() for name in names.split()}

BUSY = YARN | scaling(attn_factor=1.1, yarn_log_multiplier=0.07, yarn_attn_factor=0.8, yarn_ext_factor=0.5)
BUSY |= scaling(yarn_beta_fast=2.0, yarn_beta_slow=0.25) | rope(freq_base=300.0, freq_base_swa=50.0) | SECTIONS
BUSY |= attention(sliding_window=7, sliding_window_pattern=3, scale=0.4, max_alibi_bias=6.0, shared_kv_layers=1)
BUSY |= attention(temperature_scale=0.3, temperature_length=10) | {"attn_logit_softcapping": 2.0}
# llama.cpp needs these to agree with the rest of a model, so a busy one keeps those of the plain one.
KEPT = ("rope.dimension_sections", "attention.sliding_window_pattern", "attention.shared_kv_layers")

WITH_FACTORS = (
    "apertus arcee deci exaone exaone-moe exaone4 granite granitehybrid granitemoe llama llama4 minicpm mistral3"
)
FIXED = {"rope_freqs.weight": 0.5}
LONG = {"rope_factors_short.weight": 0.1, "rope_factors_long.weight": 0.9}
LONG_KEYS = scaling(type="longrope", original_context_length=256, attn_factor=1.2)


def variant(name: str, keys: Keys, factors: dict[str, float] | None = None, **rest: int) -> Case:
    architecture = name.split(".")[0]
    rest.setdefault("first", 8180 if architecture == "llama4" else 24)
    needed = FIXED if architecture == "gemma4" else {}
    return Case(name, PLAIN[architecture] | keys, factors or needed, **rest)


def cases() -> Iterator[Case]:
    for name, keys in PLAIN.items():
        yield variant(name, {})
        if keys["attention.head_count"]:
            busy = BUSY | {key: keys[key] for key in KEPT if key in keys}
            if name.startswith("glm4"):
                busy |= rope(dimension_sections=[2, 1, 1, 0])
            if "attention.causal" in keys:
                busy |= attention(causal=True)
            if name == "gemma3n":
                busy |= attention(sliding_window_pattern=5)
            if name.startswith(("llama4", "hunyuan")):  # its norm would undo an attention factor
                busy |= scaling(type="linear", attn_factor=1.0)
            yield variant(f"{name}.busy", busy)
    for name in WITH_FACTORS.split():
        yield variant(f"{name}.factors", {}, FIXED)
    for name in ("llama", "minicpm", "minicpm3", "phi3", "phimoe"):
        yield variant(f"{name}.short", LONG_KEYS, LONG)
        yield variant(f"{name}.long", LONG_KEYS, LONG, length=512)
    for name in ("llama", "gemma2", "gemma3", "gpt-oss", "olmo2", "deepseek2"):
        yield variant(f"{name}.linear", WINDOW | scaling(type="linear", factor=8.0))
    for name in ("qwen2", "mistral3", "deepseek2", "gpt-oss"):
        yield variant(f"{name}.yarn", YARN)
    yield variant("glm4.next", NEXT)
    yield variant("llama.old-linear", rope(scale_linear=2.0))
    yield variant("llama.unscaled", scaling(type="none", factor=2.0))
    yield variant("llama.yarn-factors", YARN, FIXED)
    yield variant("llama.both-ways", BOTH_WAYS)
    yield variant("deci.gaps", attention(head_count=[6, 0, 6, 6], head_count_kv=[2, 0, 0, 3]))
    for name in ("granite", "granitehybrid", "granitemoe"):
        yield variant(f"{name}.nope", scaling(finetuned=False))
    yield variant("baichuan.13b", blocks(40))
    yield variant("gemma2.27b", blocks(46) | WINDOW | rope(freq_base_swa=50.0))
    yield variant("gemma3.27b", blocks(62) | rope(freq_base=300.0))
    yield variant("gemma3.global", attention(sliding_window=0))
    yield variant("exaone4.32b", blocks(64) | WINDOW, FIXED)
    yield variant("olmo2.olmo3", WINDOW | YARN | attention(sliding_window_pattern=[True, True, True, False]))
    yield variant("deepseek2.unabsorbed", attention(head_count_kv=6, key_length_mla=0, value_length_mla=0) | LATENT)
    yield variant("deepseek2.v3", YARN | scaling(yarn_log_multiplier=0.1))
    yield variant("qwen3vl.left-over", rope(dimension_sections=[4, 2, 2, 0]))
    yield variant("mpt.alibi", attention(max_alibi_bias=8.0))
    yield variant("t5.shallow", {"decoder_block_count": 2})
