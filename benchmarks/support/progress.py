"""One line of progress on stderr, with the time left."""

import sys
import threading
import time
from collections.abc import Hashable, Mapping
from typing import Any


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class Progress:
    """Runs may report from several threads. A terminal has its line rewritten each second, and a log every 15."""

    def __init__(self, work: Mapping[Any, float]) -> None:
        """`work` has the cost of each run, in any unit."""
        self._work = work
        self._shares: dict[Hashable, float] = {}
        self._start = self._shown = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, run: Hashable, share: float) -> None:
        with self._lock:
            self._shares[run] = share
            if time.monotonic() - self._shown >= (1 if sys.stderr.isatty() else 15):
                self._show("")

    def finish(self, run: Hashable, label: str) -> None:
        with self._lock:
            self._shares[run] = 1
            self._show(f"; finished {label}")

    def _show(self, news: str) -> None:
        self._shown, terminal = time.monotonic(), sys.stderr.isatty()
        share = sum(self._work[run] * done for run, done in self._shares.items()) / sum(self._work.values())
        spent = self._shown - self._start
        line = f"{share:4.0%}, {clock(spent)} spent"
        line += f", about {clock(spent / share - spent)} left{news}" if share else ""
        end = "\n" if news or not terminal else ""
        print(f"\r{line}\033[K" if terminal else line, end=end, file=sys.stderr, flush=True)
