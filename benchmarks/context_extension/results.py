"""A folder of results: settings.json, and loss.csv with a row for each bin of each finished run."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from study import Run, Settings

from benchmarks.support.folder import ResultsFolder


class Bin(NamedTuple):
    """The mean loss, in nats, of predicting the next token at the positions from `first` up to `end`."""

    run: str
    first: int
    end: int
    loss: float


class Results:
    def __init__(self, folder: Path, settings: Settings) -> None:
        """Reads the runs that the folder already has, and writes nothing."""
        self.settings = settings
        self._folder = ResultsFolder(folder, asdict(settings))
        self.bins = self._folder.read_csv(
            "loss.csv", lambda run, first, end, loss: Bin(run, int(first), int(end), float(loss))
        )

    def has(self, run: Run) -> bool:
        covered = sum(b.end - b.first for b in self.bins if b.run == run.name and run.first <= b.first < run.end)
        return covered == run.end - run.first

    def add(self, run: Run, losses: Sequence[float]) -> None:
        """Stores a whole run at once, so that an interruption leaves no part of one."""
        size = self.settings.bin
        self.bins = [b for b in self.bins if b.run != run.name or not run.first <= b.first < run.end]
        for at in range(0, len(losses), size):
            self.bins.append(
                Bin(run.name, run.first + at, run.first + at + size, round(fmean(losses[at : at + size]), 5))
            )
        self._folder.write_csv("loss.csv", Bin._fields, sorted(self.bins))

    def curve(self, name: str) -> list[Bin]:
        """A run's bins by position. Dynamic NTK takes those within the trained length from no scaling."""
        shared = [b for b in self.curve("none") if b.end <= self.settings.trained_length] if name == "dynamic" else []
        return shared + sorted(b for b in self.bins if b.run == name)

    def mean(self, name: str, first: int, end: int) -> float:
        return fmean(b.loss for b in self.curve(name) if first <= b.first < end)
