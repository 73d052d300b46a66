"""Runs a study's C++ program once for each of its runs, several at a time."""

import subprocess
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Protocol, TypeVar

from .progress import Progress


class Labelled(Hashable, Protocol):
    @property
    def label(self) -> str: ...


Run = TypeVar("Run", bound=Labelled)
Result = TypeVar("Result")


class Job:
    """One run's handle on its program and on the progress line."""

    def __init__(self, run: Labelled, progress: Progress, cancelled: threading.Event) -> None:
        self._run, self._progress, self._cancelled = run, progress, cancelled

    def advance(self, share: float) -> None:
        """Says that this share of the run is done, from 0 to 1."""
        self._progress.advance(self._run, share)

    def lines(self, command: Sequence[str], stdin: str = "") -> Iterator[str]:
        """The program's output as it comes. It can be stopped only when it prints, so it should do so often."""
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
            assert program.stdin and program.stdout
            # If the program gives up before it reads, its own message and its status say why.
            with suppress(BrokenPipeError), program.stdin:
                program.stdin.write(stdin)
            for line in program.stdout:
                if self._cancelled.is_set():
                    program.terminate()
                    break
                yield line
        if program.returncode != 0 or self._cancelled.is_set():
            raise ValueError(f"the run '{self._run.label}' failed with status {program.returncode}")


def run_jobs(
    work: Mapping[Run, float], measure: Callable[[Run, Job], Result], store: Callable[[Run, Result], None], jobs: int
) -> None:
    """Measures the runs in order, `jobs` at once, and stores each result on the caller's thread as soon as it is there.

    `work` has each run's cost, in any unit, for the time left. A failure or an interruption stops all the others.
    """
    progress, cancelled, pool = Progress(work), threading.Event(), ThreadPoolExecutor(jobs)
    try:
        started = {pool.submit(measure, run, Job(run, progress, cancelled)): run for run in work}
        for finished in as_completed(started):
            run = started[finished]
            store(run, finished.result())
            progress.finish(run, run.label)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
