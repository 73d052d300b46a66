"""How each model's code is built and called. A runner takes its folder and a config, and gives each layer's tensors."""

from collections.abc import Callable
from pathlib import Path

import torch
from taps import TOKENS, VOCABULARY, Heads, Json, Tensors, load, tap, token_ids

Runner = Callable[[Path, Json, Heads], list[Tensors]]


def whole_model(stem: str, config_class: str, model_class: str, inputs: str, output: str, **keys: object) -> Runner:
    """For modeling_STEM.py and configuration_STEM.py. `keys` complete the config with what posenc has no use for."""

    def run(folder: Path, config: Json, heads: Heads) -> list[Tensors]:
        own = getattr(load(folder, f"configuration_{stem}"), config_class)(vocab_size=VOCABULARY, **keys, **config)
        own._attn_implementation = "eager"
        own.use_cache = False
        model = getattr(load(folder, f"modeling_{stem}"), model_class)(own)
        ids = token_ids()
        call = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        grouped = stem == "internlm2" or (stem == "chatglm" and not own.multi_query_attention)
        return tap(model, lambda: model(**call), heads, inputs, output, grouped)

    return run


def mosaic_bert(folder: Path, config: Json, heads: Heads) -> list[Tensors]:
    own = load(folder, "configuration_bert").BertConfig(vocab_size=VOCABULARY, intermediate_size=8, **config)
    model = load(folder, "bert_layers").BertModel(own)
    return tap(model, lambda: model(token_ids()), heads, "Wqkv", "attention.output.dense")


def gte(folder: Path, config: Json, heads: Heads) -> list[Tensors]:
    own = load(folder, "configuration").NewConfig(vocab_size=VOCABULARY, intermediate_size=8, **config)
    model = load(folder, "modeling").NewModel(own)
    return tap(model, lambda: model(token_ids()), heads, "qkv_proj", "o_proj")


def jina_v3(folder: Path, config: Json, heads: Heads) -> list[Tensors]:
    """The encoder alone, as the whole model loads a tokenizer. With `rotary`, its embeddings have no positions."""
    own = load(folder, "configuration_xlm_roberta").XLMRobertaFlashConfig(intermediate_size=8, **config)
    model = load(folder, "modeling_xlm_roberta").XLMRobertaEncoder(own)
    return tap(model, lambda: model(torch.randn(1, TOKENS, own.hidden_size)), heads, "Wqkv", "out_proj")


def mpt(folder: Path, config: Json, heads: Heads) -> list[Tensors]:
    """Its attention and its bias are plain functions."""
    code, keys = load(folder, "attention"), config["attn_config"]
    q, k, v = (torch.randn(1, TOKENS, count * heads.width) for count in (heads.queries, heads.keys, heads.keys))
    out, _, _ = code.scaled_multihead_dot_product_attention(
        *(q, k, v, heads.queries, heads.keys),
        attn_bias=code.build_alibi_bias(heads.queries, TOKENS),
        is_causal=True,
        attn_logit_softcapping=keys.get("attn_logit_softcapping"),
        sliding_window_size=keys.get("sliding_window_size", -1),
    )
    return [{"q": heads.apart(q), "k": heads.apart(k), "v": heads.apart(v), "out": heads.apart(out)}]


def chatglm(**keys: object) -> Runner:
    keys |= {"padded_vocab_size": VOCABULARY, "ffn_hidden_size": 8, "torch_dtype": torch.float32, "original_rope": True}
    return whole_model("chatglm", "ChatGLMConfig", "ChatGLMModel", "query_key_value", "self_attention.dense", **keys)


def llama_like(stem: str, prefix: str, inputs: str, output: str = "o_proj", **keys: object) -> Runner:
    return whole_model(stem, f"{prefix}Config", f"{prefix}Model", inputs, output, intermediate_size=8, **keys)


# By the name of the folder that holds the code.
RUNNERS: dict[str, Runner] = {
    "baichuan_7b": whole_model("baichuan", "BaiChuanConfig", "Model", "W_pack", "o_proj", intermediate_size=8),
    "baichuan_13b": llama_like("baichuan", "Baichuan", "W_pack"),
    "chatglm2": chatglm(),
    "chatglm3": chatglm(),
    "glm4": chatglm(),
    "gte": gte,
    "internlm2": llama_like("internlm2", "InternLM2", "wqkv", "attention.wo"),
    "jina_v2": llama_like("bert", "JinaBert", "query key value", "attention.output.dense", feed_forward_type="geglu"),
    "jina_v3": jina_v3,
    "minicpm": llama_like("minicpm", "MiniCPM", "q_proj k_proj v_proj"),
    "minicpm4": llama_like("minicpm", "MiniCPM", "q_proj k_proj v_proj"),
    "mosaic_bert": mosaic_bert,
    "mpt": mpt,
    "nomic": whole_model("hf_nomic_bert", "NomicBertConfig", "NomicBertModel", "Wqkv", "out_proj", attn_pdrop=0),
    "phi3_v": llama_like("phi3_v", "Phi3V", "qkv_proj", pad_token_id=0),
    "qwen": llama_like("qwen", "QWen", "c_attn", "attn.c_proj", fp32=True, use_flash_attn=False),
}
