"""A study's command line: the types of its flags, its tables, and how it ends."""

import argparse
import sys
from collections.abc import Callable, Collection, Sequence

from examples.support.output import checked_output

ENCODINGS = ("none", "sinusoidal", "learnable", "rope", "alibi", "t5")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    """For a flag such as `--encodings rope,t5`. The names come back once each, in the order of `choices`."""

    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"each must be one of {', '.join(choices)}, got '{name}'")
        return [name for name in choices if name in text.split(",")]

    return parse


def seed_list(text: str) -> list[int]:
    """For a flag such as `--seeds 1,2`."""
    for seed in text.split(","):
        if not seed.isdecimal() or int(seed) >= 2**32:
            raise argparse.ArgumentTypeError(f"each must be a whole number from 0 to {2**32 - 1}, got '{seed}'")
    return sorted({int(seed) for seed in text.split(",")})


def print_markdown(rows: Sequence[Sequence[str]]) -> None:
    """A table under a blank line. The first row is its header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")


def run_study(name: str, main: Callable[[], None]) -> None:
    """Calls `main`, and ends bad input, lost output or an interruption with a message in place of a traceback."""
    try:
        with checked_output(name):
            main()
    except ValueError as error:
        sys.exit(f"{name}: {error}")
    except KeyboardInterrupt:
        print("\ninterrupted; finished runs are kept, and the same command goes on from them", file=sys.stderr)
        sys.exit(130)
