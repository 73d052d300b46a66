"""Trains a byte-level model with each encoding, and measures its loss by position to 8 times the trained length.

With rope among the encodings it also extends that model 4 times under each scaling, before and after fine-tuning, and
trains one at that length from the start. Writes loss.csv, settings.json and plots, and prints the loss in nats per byte
as the mean and standard deviation over seeds. Run the same command again to go on after an interruption.
"""

import argparse
import hashlib
import os
import sys
from dataclasses import fields
from pathlib import Path

from report import Report
from results import Results
from study import Run, Settings, Variant, byte_pair_loss, plan

from benchmarks.support.console import ENCODINGS, positive, run_study, seed_list, some_of
from benchmarks.support.jobs import Job, run_jobs

PROGRAM = Path(os.environ["POSENC_PROGRAM"])
OPTICKS = Path(__file__).parents[1] / "support/opticks.txt"


def rate(text: str) -> float:
    if not 1e-9 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 1e-9 to 1, got {text}")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run train_short_test_long", description=__doc__)
    add = parser.add_argument
    add("--encodings", type=some_of(ENCODINGS), default=",".join(ENCODINGS), metavar="A,B", help="default: %(default)s")
    add("--seeds", type=seed_list, default="1,2,3", metavar="1,2", help="default: %(default)s")
    add("--text", type=Path, default=OPTICKS, metavar="FILE", help="default: Newton's Opticks")
    out = PROGRAM.with_name("train_short_test_long_results")
    add("--out", type=Path, default=out, metavar="DIR", help="default: %(default)s")
    for flag, kind, default, meaning in (
        ("--trained-length", positive, 256, "in bytes"),
        ("--layers", positive, 3, "of the model"),
        ("--d-model", positive, 48, "its width"),
        ("--heads", positive, 3, "in each layer"),
        ("--d-ff", positive, 96, "the width of its feed-forward layers"),
        ("--batch", positive, 4, "sequences of the trained length in a step; a step of longer ones has as many bytes"),
        ("--steps", positive, 1500, "of training"),
        ("--growth", float, 0.4, "the share of them in which sequences grow from a sixteenth of the trained length"),
        ("--rate", rate, 0.01, "the peak learning rate"),
        ("--tuning-steps", positive, 100, "of fine-tuning"),
        ("--tuning-rate", rate, 0.002, "its peak learning rate"),
        ("--windows", positive, 64, "held-out sequences; the text's last N trained lengths are held out"),
        ("--jobs", positive, os.cpu_count() or 1, "runs at once, each on one thread"),
    ):
        add(flag, type=kind, default=default, metavar="N", help=f"{meaning}; default: {default}")
    return parser.parse_args()


def read_settings(arguments: argparse.Namespace, text: bytes) -> Settings:
    given = {**vars(arguments), "text_sha256": hashlib.sha256(text).hexdigest()}
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    if len(text) < (least := settings.held_out + settings.extended_length + 1):
        raise ValueError(f"{arguments.text} must have at least {least:,} bytes, got {len(text):,}")
    return settings


def measure(run: Run, job: Job, text: Path) -> dict[Variant, list[float]]:
    losses, done = {}, 0.0
    for line in job.lines([str(PROGRAM), f"--text={text}", *run.flags]):
        match line.split():
            case ["step", length, _]:
                done += run.settings.step_work(int(length))
            case ["window"]:
                done += run.settings.window_work
            case ["losses", scaling, tuning_steps, *values]:
                losses[Variant(run.encoding, run.length, scaling, int(tuning_steps))] = list(map(float, values))
        job.advance(done / run.work)
    return losses


def main() -> None:
    arguments = parse_arguments()
    if not arguments.text.is_file():
        raise ValueError(f"--text must be a file, got {arguments.text}")
    text = arguments.text.read_bytes()
    settings = read_settings(arguments, text)
    results = Results(arguments.out, settings)
    runs = plan(settings, arguments.encodings, arguments.seeds)
    work = {run: run.work for run in runs if not results.has(run)}
    print(f"{len(work)} of {len(runs)} runs to do; results go to {arguments.out}", file=sys.stderr)
    run_jobs(work, lambda run, job: measure(run, job, arguments.text), results.add, arguments.jobs)

    report = Report(results, arguments.seeds, arguments.out)
    report.encodings(arguments.encodings, byte_pair_loss(text, settings.held_out))
    if "rope" in arguments.encodings:
        report.extension()


if __name__ == "__main__":
    run_study("train_short_test_long", main)
