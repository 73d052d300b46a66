"""Trains a small decoder from scratch with each encoding, and tests it up to twice the trained length.

Writes accuracy.csv, scratchpad.csv and plots. Run the same command again to go on after an interruption.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from attention import analyse_all
from plots import plot_accuracy, plot_distance, plot_similarity
from ranking import by_task, grouped, trained_runs
from results import Curve, Results
from study import (
    FORMATS,
    PARTS,
    PLAIN,
    TASKS,
    WITH_SCRATCHPAD,
    Run,
    format_name,
    paper_scratchpad_runs,
    parts_of,
    plain_runs,
    scratchpad_runs,
    settings,
)
from tables import print_accuracy, print_attention, print_ranking

from benchmarks.support.console import ENCODINGS, positive, run_study, seed_list, some_of
from benchmarks.support.jobs import Job, run_jobs

PROGRAM = Path(os.environ["POSENC_PROGRAM"])


def format_list(text: str) -> list[str]:
    try:
        return list(dict.fromkeys(format_name(parts_of(name)) for name in text.split(",")))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/run length_generalization", description=__doc__)
    add = parser.add_argument
    for flag, names in (("--tasks", list(TASKS)), ("--encodings", list(ENCODINGS))):
        add(flag, type=some_of(names), default=names, metavar="A,B", help=f"of {', '.join(names)}; default: all")
    add("--seeds", type=seed_list, metavar="1,2", help="default: 1")
    add(
        "--scratchpads",
        type=format_list,
        metavar="A,B",
        help=f"formats to train {', '.join(WITH_SCRATCHPAD)} with as well: {', '.join(FORMATS)}, "
        f"or any of the parts {', '.join(PARTS)} joined by +; default: none",
    )
    add("--full", action="store_true", help="seeds 1,2,3, and the paper's scratchpads")
    add("--out", type=Path, default=PROGRAM.with_name("length_generalization_results"), help="default: %(default)s")
    add("--steps", type=positive, metavar="N", help="for every run; default: each task's own")
    add("--jobs", type=positive, default=os.cpu_count() or 1, metavar="N", help="runs at once; default: one per core")
    arguments = parser.parse_args()
    if set(arguments.scratchpads or ()) - {PLAIN} and not set(arguments.tasks) & set(WITH_SCRATCHPAD):
        parser.error(
            f"--scratchpads needs one of {', '.join(WITH_SCRATCHPAD)} in --tasks, got {','.join(arguments.tasks)}"
        )
    return arguments


def plan(arguments: argparse.Namespace) -> list[Run]:
    plain = plain_runs(arguments.tasks, arguments.encodings, arguments.seeds or ([1, 2, 3] if arguments.full else [1]))
    if arguments.full and arguments.scratchpads is None:
        return plain + paper_scratchpad_runs(plain)
    return plain + scratchpad_runs(plain, arguments.scratchpads or ())


def measure(run: Run, job: Job, steps: int, results: Results) -> Curve:
    command = [str(PROGRAM), "train", *run.flags(steps)]
    if run.format == PLAIN:
        command.append(f"--attention={results.attention_file(run)}")
    curve: Curve = {}
    for kind, index, value in map(str.split, job.lines(command)):
        if kind == "accuracy":
            curve[int(index)] = float(value)
        else:
            job.advance(int(index) / steps)
    return curve


def report(results: Results, runs: Sequence[Run]) -> None:
    folder = results.folder.path
    plain = [run for run in runs if run.format == PLAIN]
    print_accuracy(results, by_task(plain))
    plot_accuracy(folder / "accuracy.png", results, by_task(plain))

    # Each format stands beside the plain runs of the same task and seeds.
    if compared := {(run.task, run.seed) for run in runs if run.format != PLAIN}:
        chosen = [run for own in by_task(runs).values() for run in own if (run.task, run.seed) in compared]
        formats = grouped(chosen, lambda run: f"{run.task}, {'no scratchpad' if run.format == PLAIN else run.format}")
        print_accuracy(results, formats)
        plot_accuracy(folder / "scratchpad.png", results, formats)

    attention = analyse_all(PROGRAM, results, trained_runs(results, plain) or plain)
    print_attention(attention)
    plot_distance(folder / "distance.png", attention)
    plot_similarity(folder / "similarity.png", attention)
    print_ranking(results, plain)


def main() -> None:
    arguments = parse_arguments()
    results, runs = Results(arguments.out, settings(arguments.steps)), plan(arguments)
    steps = {run: arguments.steps or run.schedule.steps for run in runs if not results.has(run)}
    print(f"{len(steps)} of {len(runs)} runs to do; results go to {arguments.out}", file=sys.stderr)
    work = {run: count * run.step_cost for run, count in steps.items()}
    run_jobs(work, lambda run, job: measure(run, job, steps[run], results), results.add, arguments.jobs)
    report(results, runs)


if __name__ == "__main__":
    run_study("length_generalization", main)
