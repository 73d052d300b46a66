"""The examples' decoder beside transformers: float32, the same threads and the same tokens, timed in turn."""

import argparse
import ctypes
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from benchmarks.peers.timing import wait_until_idle
from examples.support.models import model_folder
from examples.support.output import checked_output
from examples.support.tokenizer import load_tokenizer

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
TEXT = (
    "The keeper climbed the tower at dusk, trimmed the wick and wound the clockwork that turned the lens. Then he sat "
    "down by the window with the log, and wrote what the wind had done that day and which ships had passed. "
)


@dataclass(frozen=True)
class Run:
    tokens: list[int]
    seconds: tuple[float, float]  # to the first token, and for the rest


class Posenc:
    def __init__(self, folder: Path) -> None:
        self.module = ctypes.CDLL(os.environ["POSENC_PROGRAM"])
        self.module.open_model.restype = ctypes.c_void_p
        self.module.generate.restype = ctypes.c_bool
        self.model = ctypes.c_void_p(self.module.open_model(bytes(folder)))
        if not self.model:
            raise SystemExit(1)

    def close(self) -> None:
        self.module.close_model(self.model)

    def generate(self, prompt: list[int], tokens: int, threads: int) -> Run:
        index = ctypes.c_ssize_t
        text, seconds = (index * (len(prompt) + tokens))(*prompt), (ctypes.c_double * 2)()
        if not self.module.generate(self.model, threads, text, index(len(prompt)), index(len(text)), seconds):
            raise SystemExit(1)
        return Run(text[len(prompt) :], (seconds[0], seconds[1]))


class Transformers:
    """A bare loop over the model and its cache, which spares it the bookkeeping of its own generate()."""

    def __init__(self, folder: Path) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def generate(self, prompt: list[int], tokens: int, threads: int) -> Run:
        torch.set_num_threads(threads)
        ids, cache, written, times = torch.tensor([prompt]), None, [], [time.perf_counter()]
        with torch.inference_mode():
            for _ in range(tokens):
                output = self.model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
                ids, cache = output.logits.argmax(-1), output.past_key_values
                written.append(int(ids))
                times.append(time.perf_counter())
        return Run(written, (times[1] - times[0], times[-1] - times[1]))


def race(
    contenders: tuple[Posenc, Transformers], prompt: list[int], tokens: int, threads: int, rounds: int
) -> tuple[list[Run], list[Run]]:
    """A first round warms both up, and is checked but not kept."""
    runs: tuple[list[Run], list[Run]] = ([], [])
    for round_ in range(rounds + 1):
        for which in (0, 1) if round_ % 2 else (1, 0):
            wait_until_idle()
            runs[which].append(contenders[which].generate(prompt, tokens, threads))
        if runs[0][-1].tokens != runs[1][-1].tokens:
            raise SystemExit(f"posenc wrote\n{runs[0][-1].tokens}\nbut transformers wrote\n{runs[1][-1].tokens}")
    return runs[0][1:], runs[1][1:]


def with_spread(rates: list[float]) -> str:
    """The median, with half the distance between the quartiles."""
    low, median, high = statistics.quantiles(rates, n=4, method="inclusive")
    return f"{median:.1f} ±{(high - low) / 2 / median:.0%}"


def print_row(*cells: object) -> None:
    widths = (35, 7, 20, 16, 13, 6)
    print("| " + " | ".join(f"{cell:<{width}}" for cell, width in zip(cells, widths, strict=True)) + " |", flush=True)


def compare(name: str, arguments: argparse.Namespace) -> None:
    folder = model_folder(name)
    prompt = load_tokenizer(folder).encode(TEXT * arguments.prompt_tokens).ids[: arguments.prompt_tokens]
    contenders = Posenc(folder), Transformers(folder)
    for threads in arguments.threads:
        runs = race(contenders, prompt, arguments.tokens + 1, threads, arguments.rounds)
        for phase, (title, count) in enumerate([("prompt", len(prompt)), ("decoding", arguments.tokens)]):
            ours, theirs = ([count / run.seconds[phase] for run in own] for own in runs)
            ratio = statistics.median(ours) / statistics.median(theirs)
            print_row(
                name, threads, f"{title}, {count} tokens", with_spread(ours), with_spread(theirs), f"{ratio:.2f}x"
            )
    contenders[0].close()


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run decoding", description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, metavar="NAME_OR_FOLDER")
    parser.add_argument("--prompt-tokens", type=int, default=256, metavar="N")
    parser.add_argument("--tokens", type=int, default=32, metavar="N", help="steps of decoding")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.rounds < 2 or min(arguments.prompt_tokens, arguments.tokens, *arguments.threads) < 1:
        parser.error("--rounds must be at least 2, and the other numbers at least 1")

    transformers.logging.disable_progress_bar()
    print(
        f"transformers {transformers.__version__}, PyTorch {torch.__version__}; medians of {arguments.rounds} rounds\n"
    )
    print_row("model", "threads", "work", "posenc, tokens/s", "transformers", "ratio")
    print_row(*["---"] * 6)
    for name in arguments.models:
        compare(name, arguments)


if __name__ == "__main__":
    with checked_output("decoding"):
        main()
