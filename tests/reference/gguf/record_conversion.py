"""record_conversion.py FOLDER GGUF: writes conversion/ from a Llama checkpoint and its conversion to F32.

For one head of some layers it stores q and k as the weights of each file produce them from the same hidden states,
and the attention weights of transformers. It needs the packages of ../requirements.txt too."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from gguf.gguf_reader import GGUFReader
from gguf.gguf_writer import GGUFWriter
from transformers import AutoModelForCausalLM, AutoTokenizer

OUT = Path(__file__).resolve().parent / "conversion"
TEXT = "Every key is turned by its position"
FIRST, STEP = 3, 250  # positions far apart, so that the slow pairs count too
HEADS = {0: 0, 14: 4, 29: 8}  # by layer
SETTINGS = "model_type hidden_size num_hidden_layers num_attention_heads num_key_value_heads max_position_embeddings"
SETTINGS += " rope_theta rope_scaling rope_interleaved"


def write_keys(reader: Any) -> None:
    writer = GGUFWriter(OUT / "keys.gguf", "llama")
    for name, field in reader.fields.items():
        if name.startswith("llama."):
            writer.add_key_value(name, field.contents(), field.types[0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def line_of(values: Any) -> str:
    return " ".join(f"{value:.7g}" for value in values.flatten().tolist())


def main(folder: Path, converted: Path) -> None:
    reader = GGUFReader(converted)
    write_keys(reader)
    config = json.loads((folder / "config.json").read_text())
    (OUT / "config.json").write_text(json.dumps({key: config[key] for key in SETTINGS.split()}, indent=2) + "\n")

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64, attn_implementation="eager")
    tokens = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt").input_ids
    count = tokens.shape[1]
    positions = FIRST + STEP * torch.arange(count)
    # With a mask, transformers does not take a jump in the positions for the start of another sequence.
    seen = model(tokens, torch.ones_like(tokens), positions[None], output_attentions=True, output_hidden_states=True)
    stored = {tensor.name: tensor.data for tensor in reader.tensors}
    lines = [str(count), line_of(positions)]
    for index, head in HEADS.items():
        layer = model.model.layers[index]
        states, own = layer.input_layernorm(seen.hidden_states[index][0]), layer.self_attn
        matrices = [own.q_proj.weight, own.k_proj.weight]
        matrices += [torch.tensor(stored[f"blk.{index}.attn_{part}.weight"]).double() for part in "qk"]
        lines += [str(index), line_of(seen.attentions[index][0, head])]
        for matrix, which in zip(matrices, [head, head // own.num_key_value_groups] * 2, strict=True):
            lines.append(line_of((states @ matrix.T).view(count, -1, own.head_dim)[:, which]))
    (OUT / "heads.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
