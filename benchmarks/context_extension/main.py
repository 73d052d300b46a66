"""A RoPE model's loss by position: beyond its trained length under each scaling, and streaming with and without sinks.

Writes loss.csv, settings.json and two plots. Run the same command again to go on after an interruption.
"""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from report import report
from results import Results
from study import Run, Settings, plan

from benchmarks.support.console import positive, run_study
from benchmarks.support.jobs import Job, run_jobs
from examples.support.models import model_folder
from examples.support.tokenizer import load_tokenizer

PROGRAM = Path(os.environ["POSENC_PROGRAM"])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run context_extension", description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", metavar="NAME_OR_FOLDER", help="default: %(default)s")
    add(
        "--text",
        type=Path,
        default=Path(__file__).parents[1] / "support/opticks.txt",
        help="in UTF-8; default: Newton's Opticks",
    )
    add("--out", type=Path, default=PROGRAM.with_name("context_extension_results"), help="default: %(default)s")
    for flag, default, meaning in (
        ("--trained-length", None, "default: the model's; a smaller one gives a quick trial"),
        ("--length", None, "default: twice the trained length; their ratio is each scaling's factor"),
        ("--bin", 256, "tokens in each mean"),
        ("--stream-length", None, "default: --length"),
        ("--capacity", 1024, "of the streaming cache, sinks included"),
        ("--sinks", 4, "to compare with none"),
        ("--stream-chunk", 64, "tokens fed at once when streaming"),
        ("--jobs", 2, "runs at once, each with its own copy of the model"),
        ("--threads", max((os.cpu_count() or 1) // 2, 1), "for each run"),
    ):
        add(
            flag,
            type=positive,
            default=default,
            metavar="N",
            help=meaning + (f"; default: {default}" if default else ""),
        )
    return parser.parse_args()


def trained_length(folder: Path) -> int:
    path = folder / "config.json"
    try:
        return int(json.loads(path.read_text())["max_position_embeddings"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} must be a RoPE model's, with its max_position_embeddings") from error


def read_tokens(path: Path, folder: Path, count: int) -> list[int]:
    try:
        tokens = load_tokenizer(folder).encode(path.read_text(encoding="utf-8")).ids
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} must be text in UTF-8: {error}") from error
    if len(tokens) < count:
        raise ValueError(f"{path} must have at least {count:,} tokens, got {len(tokens):,}")
    return tokens[:count]


def measure(run: Run, job: Job, command: Sequence[str], tokens: Sequence[int]) -> list[float]:
    losses: list[float] = []
    for line in job.lines([*command, *run.flags, f"--first={run.first}"], " ".join(map(str, tokens[: run.end + 1]))):
        position, *loss = line.split()
        losses += map(float, loss)
        job.advance(run.work(int(position) + 1) / run.work(run.end))
    return losses


def main() -> None:
    arguments = parse_arguments()
    folder = model_folder(arguments.model)
    trained = arguments.trained_length or trained_length(folder)
    length = arguments.length or 2 * trained
    tokens = read_tokens(arguments.text, folder, length + 1)
    settings = Settings(
        model=arguments.model,
        tokens_sha256=hashlib.sha256(json.dumps(tokens).encode()).hexdigest(),
        trained_length=trained,
        length=length,
        bin=arguments.bin,
        stream_length=arguments.stream_length or length,
        capacity=arguments.capacity,
        sinks=arguments.sinks,
        stream_chunk=arguments.stream_chunk,
    )
    results = Results(arguments.out, settings)
    runs = [run for run in plan(settings) if not results.has(run)]
    print(f"{len(runs)} of {len(plan(settings))} runs to do; results go to {arguments.out}", file=sys.stderr)

    command = [str(PROGRAM), f"--model={folder}", f"--threads={arguments.threads}"]
    work = {run: run.work(run.end) for run in runs}
    run_jobs(work, lambda run, job: measure(run, job, command, tokens), results.add, arguments.jobs)
    report(results, arguments.out)


if __name__ == "__main__":
    run_study("context_extension", main)
