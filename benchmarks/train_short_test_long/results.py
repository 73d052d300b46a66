"""A folder of results: settings.json, and loss.csv with a row for each bin of each model and seed."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from study import BINS, REACH, Run, Settings, Variant

from benchmarks.support.folder import ResultsFolder

COLUMNS = (*Variant._fields, "seed", "first", "end", "loss")


class Results:
    def __init__(self, folder: Path, settings: Settings) -> None:
        """Reads the runs that the folder already has, and writes nothing."""
        self.settings = settings
        self._bin = settings.trained_length // BINS
        self.bin_starts = range(0, REACH * settings.trained_length, self._bin)
        self._losses: dict[tuple[Variant, int, int], float] = {}
        self._folder = ResultsFolder(folder, asdict(settings))
        self._folder.read_csv("loss.csv", self._read_row)

    def _read_row(self, *cells: str) -> None:
        encoding, trained_length, scaling, tuning_steps, seed, first, _, loss = cells
        variant = Variant(encoding, int(trained_length), scaling, int(tuning_steps))
        self._losses[variant, int(seed), int(first)] = float(loss)

    def has(self, run: Run) -> bool:
        return all((variant, run.seed, first) in self._losses for variant in run.variants for first in self.bin_starts)

    def add(self, run: Run, losses: Mapping[Variant, Sequence[float]]) -> None:
        """Stores a whole run at once, from its loss at each position, so that an interruption leaves no part of one."""
        for variant in run.variants:
            for first in self.bin_starts:
                self._losses[variant, run.seed, first] = round(fmean(losses[variant][first : first + self._bin]), 4)
        rows = [
            (*variant, seed, first, first + self._bin, loss)
            for (variant, seed, first), loss in sorted(self._losses.items())
        ]
        self._folder.write_csv("loss.csv", COLUMNS, rows)

    def curve(self, variant: Variant, seed: int) -> list[float]:
        return [self._losses[variant, seed, first] for first in self.bin_starts]

    def mean(self, variant: Variant, seed: int, first: int, end: int) -> float:
        return fmean(self._losses[variant, seed, start] for start in range(first, end, self._bin))
