"""Times the rows of a table, and prints them as Markdown."""

import statistics
from collections.abc import Mapping, Sequence

import attention_race
import rope_race
import training_race
from layer import AttentionWork, Layer
from peers import PEERS
from race import Race
from rotation import RopeWork
from timing import Call, Rounds, Timing, interleave
from works import SMALL, Row, Work

ENCODINGS = {"RoPE": "rope", "ALiBi": "alibi", "T5": "t5", "a user's bias": "user"}


def print_row(*cells: str) -> None:
    widths = (40, *[12] * 5, 6, 12, 19, 10)[: len(cells)]
    print("| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |", flush=True)


def print_head(title: str, threads: int, *cells: str) -> None:
    print(f"\n{title}, {threads} thread{'s' * (threads > 1)}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def race_of(work: Work, threads: int) -> Race:
    if isinstance(work, RopeWork):
        return rope_race.race(work, threads)
    if isinstance(work, AttentionWork):
        return attention_race.race(work, threads)
    return training_race.race(work, threads)


def fastest(times: Mapping[str, Timing], owner: str) -> Timing | None:
    forms = [timing for name, timing in times.items() if name.startswith(f"{owner}:")]
    return min(forms, key=lambda timing: timing.median, default=None)


def verdict(target: str, met: bool) -> str:
    return f"{target} {'met' if met else 'missed'}"


def time_race(race: Race, threads: int, rounds: Rounds) -> dict[str, Timing]:
    contenders = {"posenc": race.ours, **race.peers}
    if race.in_float:
        contenders["posenc in float"] = race.in_float
    loops = [{f"{limit.unit}: {i}": loop for i, loop in enumerate(limit.loops)} for limit in race.limits]
    for group in loops:
        contenders |= group
    return interleave(contenders, rounds, threads, rivals=[race.peers, *loops])


def print_race(row: Row, race: Race, times: Mapping[str, Timing]) -> None:
    ours, peers = times["posenc"].median, [fastest(times, library) for library in PEERS]
    ratio = min(timing.median for timing in peers if timing) / ours
    rates = [(limit, limit.per_loop / loop.median) for limit in race.limits if (loop := fastest(times, limit.unit))]
    share, rate, unit = max((limit.needed / rate / ours, rate, limit.unit) for limit, rate in rates)
    share_verdict = verdict(f"{row.share:.0%}", share >= row.share) if row.share else ""
    if race.in_float:
        relative = ours / times["posenc in float"].median
        share_verdict = verdict(f"{relative:.2f} of float's time:", relative <= 1)
    print_row(
        row.name,
        *(str(timing or "") for timing in (times["posenc"], *peers)),
        f"{ratio:.2f}x",
        verdict(f"{row.ratio}x", ratio >= row.ratio) if row.ratio else "",
        f"{share:.0%} of {rate / 1e9:.{0 if rate > 1e11 else 1}f} {unit}",
        share_verdict,
    )


def compare_with_peers(title: str, rows: Sequence[Row], threads: int, rounds: Rounds, *, forms: bool) -> None:
    print_head(title, threads, "work", "posenc, ms", *PEERS, "ratio", "target", "of the limit", "target")
    for row in rows:
        race = race_of(row.work, threads)
        times = time_race(race, threads, rounds)
        print_race(row, race, times)
        for name in race.peers if forms else ():
            print_row(f"- {name}", "", *(str(times[name]) * name.startswith(peer) for peer in PEERS), *[""] * 4)
        del race  # or its tensors would stay while the next row's are made


def compare_with_nope(threads: int, rounds: Rounds) -> None:
    """These differences are small, so each is the median of its ratios within a round, over more rounds."""
    layer = Layer(SMALL)
    contenders: dict[str, Call] = {}
    for encoding in ("none", *ENCODINGS.values()):
        forms = {
            encoding: attention_race.posenc(layer, encoding, threads),
            f"any {encoding}": attention_race.posenc(layer, encoding, threads, erase=True),
        }
        contenders |= attention_race.checked(layer, encoding, forms)
    times = interleave(contenders, Rounds(3 * rounds.most), threads)

    def cost(name: str) -> str:
        pairs = zip(times[name].samples, times["none"].samples, strict=True)
        return f"{statistics.median(own / base for own, base in pairs) - 1:+.1%}"

    print_head("position", threads, "causal, 8 x 64, 2,048 tokens", "ms", "over NoPE", "AnyEncoding")
    for name, encoding in {"NoPE": "none", **ENCODINGS}.items():
        print_row(name, str(times[encoding]), cost(encoding), cost(f"any {encoding}"))
