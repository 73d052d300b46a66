"""record.py LLAMA_PREFIX [CASE...]: runs each tiny model in llama.cpp, and rewrites recorded.txt and models/.
Given cases, it only prints their records. README.md beside this file says how."""

import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, cases
from gguf.constants import GGUFEndian, GGUFValueType
from gguf.gguf_writer import GGUFWriter
from libllama import BUILD, Llama
from watch import Watch, positions_on

HERE = Path(__file__).resolve().parent
POSITIONAL = re.compile(r"rope_|position_embd|attn_sinks")


def write_model(path: Path, case: Case, tensors: dict[str, Any], **options: Any) -> None:
    writer = GGUFWriter(path, case.architecture, **options)
    writer.add_tokenizer_model("no_vocab")
    writer.add_token_type_count(1)
    for key, value in case.keys.items():
        name = key if key.startswith("xielu.") else f"{case.architecture}.{key}"
        kind = GGUFValueType.UINT32 if type(value) is int else GGUFValueType.get_type(value)
        writer.add_key_value(name, value, kind)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def is_wanted(case: Case, name: str) -> bool:
    if name.startswith("rope_"):
        return name in case.factors
    if name == "position_embd.weight" and case.architecture == "mpt":
        return "attention.max_alibi_bias" not in case.keys
    if "attn_sinks" in name and case.architecture == "mimo2":
        return case.keys["attention.sliding_window_pattern"][int(name.split(".")[1])]
    return not name.endswith((".scale", ".input_scale"))


def values_of(case: Case, name: str, shape: list[int]) -> Any:
    if name in case.factors:
        return 1 + case.factors[name] * np.arange(shape[0])
    if "attn_sinks" in name:
        return np.arange(shape[0]) / 2
    if "attn_rel_b" in name:
        return np.arange(np.prod(shape)).reshape(shape) * 7 % 11 / 4
    if name.endswith("norm.weight"):
        return np.ones(shape)
    return np.zeros(shape) if name.startswith("position") else np.random.default_rng(0).normal(0, 0.02, shape)


def lines_of(stack: str, count: int, watch: Watch) -> Iterator[str]:
    alike: dict[str, list[int]] = {}
    for index, layer in sorted(watch.layers.items()):
        facts = " ".join(f"{name}={value}" for name, value in layer.facts.items() if value)
        alike.setdefault(f"{facts}\n  " + " ".join(f"{weight:.6g}" for weight in layer.weights), []).append(index)
    yield f"stack {stack} {count}"
    for text, indices in alike.items():
        yield f"layers {','.join(map(str, indices))} {text}"


def shapes_of(llama: Llama, case: Case, path: Path) -> dict[str, list[int]]:
    """llama.cpp says which tensors it needs, but for those that it skips, of a block that predicts further tokens."""
    write_model(path, replace(case, keys=case.keys | {"nextn_predict_layers": 0}), {})
    shapes = {name: shape for name, shape in llama.tensors_for(path).items() if is_wanted(case, name)}
    if "nextn_predict_layers" in case.keys:
        width, block = case.keys["embedding_length"], f"blk.{case.keys['block_count'] - 1}.nextn"
        shapes |= {f"{block}.{name}.weight": [width] for name in ("enorm", "hnorm")}
        shapes[f"{block}.eh_proj.weight"] = [width, 2 * width]
        if case.architecture == "bailingmoe2":
            shapes[block.replace("nextn", "layer_output_norm.weight")] = [width]
    return shapes


def record(prefix: Path, case: Case, work: Path) -> None:
    llama, path = Llama(prefix), work / "model.gguf"
    shapes = shapes_of(llama, case, path)
    tensors = {name: values_of(case, name, shape).astype(np.float32) for name, shape in shapes.items()}
    write_model(path, case, tensors)
    write_model(work / "kept.gguf", case, {name: values for name, values in tensors.items() if POSITIONAL.search(name)})

    def guarded(*arguments: Any) -> None:
        try:
            watch(*arguments)
        except Exception:  # ctypes would print it and go on
            traceback.print_exc()
            os._exit(1)

    llama.start(path, case.length, guarded)
    lines = [f"case {case.name} {case.first} {case.length}"]
    for stack, step in (("encoder", "encode"), ("decoder", "decode")):
        if llama.has(stack):
            watch = Watch(llama, case.first)
            llama.run(step, positions_on(0, case.first))
            count = case.keys["block_count"] - case.keys.get("nextn_predict_layers", 0)
            lines += lines_of(stack, case.keys.get(f"{stack}_block_count", count), watch)
    (work / "record.txt").write_text("\n".join(lines) + "\n")


def write_containers() -> None:
    """One model in the other forms that the gguf package writes."""
    case = next(case for case in cases() if case.name == "phi3.long")
    tensors = {name: values_of(case, name, [8]).astype(np.float32) for name in case.factors}
    write_model(HERE / "containers/split.gguf", case, tensors, split_max_tensors=1, small_first_shard=True)
    write_model(HERE / "containers/big-endian.gguf", case, tensors, endianess=GGUFEndian.BIG)


def record_quietly(prefix: Path, case: Case, work: Path) -> None:
    with (work / "log.txt").open("w") as log:
        os.dup2(log.fileno(), 2)
    os.environ["GGML_NO_BACKTRACE"] = "1"
    record(prefix, case, work)


def main(prefix: Path, chosen: list[str]) -> None:
    records, failed = [f"llama.cpp {BUILD}\n"], []
    for case in cases():
        if chosen and case.name not in chosen:
            continue
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            # llama.cpp aborts on a model that it cannot run.
            process = multiprocessing.get_context("fork").Process(target=record_quietly, args=(prefix, case, work))
            process.start()
            process.join()
            if process.exitcode != 0:
                log = (work / "log.txt").read_text().splitlines()
                failed.append(f"{case.name}: {[line for line in log if 'error' in line.lower()][:1] or log[-1:]}")
                continue
            records.append((work / "record.txt").read_text())
            if not chosen:
                shutil.copy(work / "kept.gguf", HERE / "models" / f"{case.name}.gguf")
    if chosen:
        print(*records, sep="")
    else:
        (HERE / "recorded.txt").write_text("".join(records))
        write_containers()
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
