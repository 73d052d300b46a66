"""Times contenders in turn, round after round. The machine's speed drifts, and this way it drifts for all alike."""

import math
import statistics
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

Call = Callable[[], object]

SAMPLE_SECONDS = 0.02
# After this many rounds, a contender whose best time is this many times that of its best rival is not timed further.
# One sample alone can be twice too slow, where two threads woke on one core.
HOPELESS = {1: 3.0, 2: 2.0, 3: 1.4}


@dataclass(frozen=True)
class Rounds:
    most: int
    seconds: float = math.inf  # once they have taken this long, an odd number from 3 on is enough

    def __str__(self) -> str:
        return f"{self.most} rounds" if math.isinf(self.seconds) else f"3 to {self.most} rounds"


@dataclass(frozen=True)
class Timing:
    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        """In milliseconds, with half the distance between the quartiles if there are several samples."""
        digits = 3 if self.median < 1e-3 else 2 if self.median < 0.1 else 0
        text = f"{self.median * 1e3:.{digits}f}"
        if len(self.samples) == 1:
            return text
        low, _, high = statistics.quantiles(self.samples, n=4, method="inclusive")
        return f"{text} ±{(high - low) / 2 / self.median:.0%}"


def seconds_per_call(call: Call) -> float:
    calls, elapsed, start = 0, 0.0, time.perf_counter()
    while elapsed < SAMPLE_SECONDS:
        call()
        calls, elapsed = calls + 1, time.perf_counter() - start
    return elapsed / calls


def sample(call: Call) -> float:
    """A short call is first repeated until the cache is steady, and the scheduler has spread the woken threads."""
    first = seconds_per_call(call)
    return first if first >= SAMPLE_SECONDS else seconds_per_call(call)


def wait_until_idle() -> None:
    """Thread pools spin for a while after their work, on the cores that the next contender needs."""
    nap = 0.01
    for _ in range(200):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def interleave(
    contenders: Mapping[str, Call], rounds: Rounds, threads: int, rivals: Collection[Collection[str]] = ()
) -> dict[str, Timing]:
    """Of each group of `rivals` only the fastest matters. Every contender must have been called before."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    running, start = list(contenders), time.perf_counter()
    for finished in range(1, rounds.most + 1):
        for name in running:
            if threads > 1:
                wait_until_idle()
            samples[name].append(sample(contenders[name]))
        if finished >= 3 and finished % 2 and time.perf_counter() - start > rounds.seconds:
            break
        for group in rivals if finished in HOPELESS else ():
            bar = HOPELESS[finished] * min(min(samples[name]) for name in group)
            running = [name for name in running if name not in group or min(samples[name]) < bar]
        running.append(running.pop(0))
    return {name: Timing(values) for name, values in samples.items()}
