"""The folder of results: accuracy.csv and scratchpad.csv with a row for each length of each finished run, and
attention/ with a file for each run that has no scratchpad.
"""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from study import PLAIN, Run

from benchmarks.support.folder import ResultsFolder

COLUMNS = ("task", "encoding", "seed", "trained_length", "length", "accuracy")
Curve = dict[int, float]  # accuracy by length


def parse_row(
    task: str, encoding: str, seed: str, _trained_length: str, length: str, accuracy: str, format: str = PLAIN
) -> tuple[Run, int, float]:
    run = Run(task, encoding, int(seed), format)
    if int(length) not in run.lengths or not 0 <= float(accuracy) <= 1:
        raise ValueError(f"'{run.label}' cannot have an accuracy of {accuracy} at length {length}")
    return run, int(length), float(accuracy)


class Results:
    def __init__(self, path: Path, settings: Mapping[str, object]) -> None:
        """Reads the runs that the folder already has, and writes nothing."""
        self.folder = ResultsFolder(path, settings)
        self.curves: dict[Run, Curve] = {}
        for name in ("accuracy.csv", "scratchpad.csv"):
            for run, length, accuracy in self.folder.read_csv(name, parse_row):
                self.curves.setdefault(run, {})[length] = accuracy

    def attention_file(self, run: Run) -> Path:
        return self.folder.path / "attention" / f"{run.task}-{run.encoding}-{run.seed}.bin"

    def has(self, run: Run) -> bool:
        measured = set(self.curves.get(run, {})) == set(run.lengths)
        return measured and (run.format != PLAIN or self.attention_file(run).exists())

    def add(self, run: Run, curve: Curve) -> None:
        self.curves[run] = curve
        plain = run.format == PLAIN
        runs = [each for each in self.curves if (each.format == PLAIN) == plain]
        rows = [
            (each.task, each.encoding, each.seed, each.schedule.trained_length, length, accuracy, each.format)
            for each in sorted(runs, key=lambda each: (each.task, each.format, each.encoding, each.seed))
            for length, accuracy in self.curves[each].items()
        ]
        if plain:
            self.folder.write_csv("accuracy.csv", COLUMNS, (row[:-1] for row in rows))
        else:
            self.folder.write_csv("scratchpad.csv", (*COLUMNS, "format"), rows)

    def within(self, run: Run) -> float:
        """The mean accuracy over the trained lengths."""
        return fmean(self.curves[run][n] for n in run.lengths if n <= run.schedule.trained_length)

    def beyond(self, run: Run) -> float:
        """The mean accuracy over the longer ones."""
        return fmean(self.curves[run][n] for n in run.lengths if n > run.schedule.trained_length)
