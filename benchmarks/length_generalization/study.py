"""What is measured: the settings, and the runs that follow from them.

They were chosen on accuracy within the trained lengths alone. Keep it so: none may be tuned on the longer lengths.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MODEL = {
    "layers": 3,
    "d-model": 32,
    "heads": 4,
    "d-ff": 64,
    "embedding-deviation": 0.3,
    "rate": 3e-3,
    "score-table-rate": 10,
}
TRAINED = 0.9  # a task has trained if its median encoding reaches this within the trained lengths


class Schedule(NamedTuple):
    trained_length: int
    steps: int
    tokens: int  # in a mean example, for the time left
    batch: int = 16
    curriculum: float = 0  # the share of the steps in which the longest example grows from 1 to the trained length
    test_examples: int = 200  # at each length


TASKS = {
    "copy": Schedule(10, steps=2500, tokens=13),
    "repeat": Schedule(10, steps=1200, tokens=13),
    "reverse": Schedule(10, steps=4000, tokens=13),
    "addition": Schedule(8, steps=1500, tokens=16, curriculum=0.5),
    "polynomial": Schedule(8, steps=1500, tokens=13, curriculum=0.5),
    "sort": Schedule(8, steps=3000, tokens=12),
    "summation": Schedule(8, steps=16000, tokens=8),
    "parity": Schedule(8, steps=2000, tokens=8),
    "lego": Schedule(8, steps=1500, tokens=15, curriculum=0.5),
}
WITH_SCRATCHPAD = {
    "addition": Schedule(8, steps=5000, tokens=90, batch=4, curriculum=0.4, test_examples=40),
    "summation": Schedule(8, steps=3500, tokens=55, batch=8, curriculum=0.4, test_examples=40),
    "parity": Schedule(8, steps=2000, tokens=60, batch=4, curriculum=0.4, test_examples=40),
}

PARTS = ("input", "computation", "output", "update", "remaining")
PLAIN = "none"
FORMATS = {
    PLAIN: (),
    "full": PARTS,
    **{f"no-{dropped}": tuple(part for part in PARTS if part != dropped) for dropped in PARTS},
    "minimal": ("computation", "output"),
}


def parts_of(name: str) -> tuple[str, ...]:
    """A format is one of the paper's, or parts joined by +."""
    if name in FORMATS:
        return FORMATS[name]
    if not set(name.split("+")) <= set(PARTS):
        raise ValueError(
            f"each must be one of {', '.join(FORMATS)}, or some of {', '.join(PARTS)} joined by +, got '{name}'"
        )
    return tuple(part for part in PARTS if part in name.split("+"))


def format_name(parts: tuple[str, ...]) -> str:
    return next((name for name, known in FORMATS.items() if known == parts), "+".join(parts))


@dataclass(frozen=True)
class Run:
    """One model, trained from scratch and tested up to twice the trained length."""

    task: str
    encoding: str
    seed: int
    format: str = PLAIN

    @property
    def label(self) -> str:
        scratchpad = "" if self.format == PLAIN else f" with the scratchpad {self.format}"
        return f"{self.task}{scratchpad}, {self.encoding}, seed {self.seed}"

    @property
    def schedule(self) -> Schedule:
        return (TASKS if self.format == PLAIN else WITH_SCRATCHPAD)[self.task]

    @property
    def lengths(self) -> range:
        return range(1, 2 * self.schedule.trained_length + 1)

    @property
    def step_cost(self) -> float:
        """In tokens, roughly, for the time left."""
        return self.schedule.batch * self.schedule.tokens

    def flags(self, steps: int) -> list[str]:
        values = {
            **MODEL,
            "task": self.task,
            "encoding": self.encoding,
            "steps": steps,
            "batch": self.schedule.batch,
            "curriculum": self.schedule.curriculum,
            "trained-length": self.schedule.trained_length,
            "tested-length": self.lengths[-1],
            "test-examples": self.schedule.test_examples,
            "data-seed": self.seed,
            # Models that started from the same weights would attend alike for that reason alone.
            "weights-seed": zlib.crc32(f"{self.encoding} {self.seed}".encode()),
        }
        scratchpad = [f"--scratchpad={part}" for part in parts_of(self.format)]
        return [f"--{name}={value}" for name, value in values.items()] + scratchpad


def settings(steps: int | None) -> dict[str, object]:
    """All that decides a run's results."""
    schedules = {**TASKS, **{f"{task} with a scratchpad": each for task, each in WITH_SCRATCHPAD.items()}}
    described = {
        name: f"length {each.trained_length}, {each.steps} steps of {each.batch}, "
        f"curriculum {each.curriculum}, {each.test_examples} tests"
        for name, each in schedules.items()
    }
    return {"--steps": steps or "unset", **MODEL, **described}


def plain_runs(tasks: Sequence[str], encodings: Sequence[str], seeds: Sequence[int]) -> list[Run]:
    return [Run(task, encoding, seed) for seed in seeds for task in tasks for encoding in encodings]


def scratchpad_runs(plain: Sequence[Run], formats: Sequence[str]) -> list[Run]:
    """Each format, beside each plain run of a task that has a scratchpad."""
    return [
        Run(run.task, run.encoding, run.seed, name)
        for name in formats
        for run in plain
        if name != PLAIN and run.task in WITH_SCRATCHPAD
    ]


def paper_scratchpad_runs(plain: Sequence[Run]) -> list[Run]:
    """Every format on addition and the full one on the others."""
    return [run for run in scratchpad_runs(plain, list(FORMATS)) if run.task == "addition" or run.format == "full"]
