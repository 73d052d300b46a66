"""posenc beside PyTorch and ONNX Runtime: the same answers, timed in turn in one process. Prints Markdown tables."""

import argparse
import ctypes
import platform
import statistics
from collections.abc import Sequence

import onnxruntime
import torch
from attention_race import Layer
from timing import Call, interleave
from works import SMALL, TABLES, Row

from examples.support.output import checked_output

PEERS = ("PyTorch", "ONNX Runtime")
ENCODINGS = {"RoPE": "rope", "ALiBi": "alibi", "T5": "t5", "a user's bias": "user"}


def keep_freed_memory() -> None:
    """Otherwise glibc gives large temporaries back at once, and PyTorch's time is mostly page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def print_row(*cells: str) -> None:
    widths = (36, *[13] * (len(cells) - 1))
    print("| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |", flush=True)


def print_head(title: str, threads: int, *cells: str) -> None:
    print(f"\n{title}, {threads} thread{'s' * (threads > 1)}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def compare_with_peers(title: str, rows: Sequence[Row], threads: int, rounds: int) -> None:
    print_head(title, threads, "work", "posenc, ms", *PEERS, "ratio", "target", "of the limit")
    for name, work, target in rows:
        race = work.race(threads)
        contenders = {"posenc": race.ours, "limit": race.limit, **race.peers}
        times = interleave(contenders, rounds, threads, droppable=frozenset(race.peers))
        forms = [[times[form] for form in race.peers if form.startswith(peer)] for peer in PEERS]
        best = [min(timings, key=lambda timing: timing.median, default=None) for timings in forms]
        ours = times["posenc"].median
        ratio = min(timing.median for timing in best if timing) / ours
        verdict = "" if target is None else f"{target}x {'met' if ratio >= target else 'missed'}"
        share = times["limit"].median * race.limit_scale / ours
        print_row(name, str(times["posenc"]), *(str(t or "") for t in best), f"{ratio:.2f}x", verdict, f"{share:.0%}")


def compare_with_nope(threads: int, rounds: int) -> None:
    """These differences are small, so each is the median of its ratios within a round, over more rounds."""
    layer = Layer(SMALL, threads)
    contenders: dict[str, Call] = {}
    for encoding in ("none", *ENCODINGS.values()):
        forms = {encoding: layer.posenc(encoding), f"any {encoding}": layer.posenc(encoding, erase=True)}
        contenders |= layer.checked(forms, encoding)
    times = interleave(contenders, 3 * rounds, threads)

    def cost(name: str) -> str:
        pairs = zip(times[name].samples, times["none"].samples, strict=True)
        return f"{statistics.median(own / base for own, base in pairs) - 1:+.1%}"

    print_head("position", threads, "causal, 8 x 64, 2,048 tokens", "ms", "over NoPE", "AnyEncoding")
    for name, encoding in {"NoPE": "none", **ENCODINGS}.items():
        print_row(name, str(times[encoding]), cost(encoding), cost(f"any {encoding}"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run peers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "position"], default=["targets", "position"])
    parser.add_argument("--only", default="", metavar="TEXT", help="keep the rows whose name holds this")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.rounds < 3 or min(arguments.threads) < 1:
        parser.error("--rounds must be at least 3, and --threads at least 1")
    chosen = {name: [row for row in TABLES.get(name, []) if arguments.only in row[0]] for name in arguments.tables}
    if arguments.only and not any(chosen.values()):
        parser.error(f"no row of these tables has '{arguments.only}' in its name")

    keep_freed_memory()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    print(f"PyTorch {torch.__version__}, ONNX Runtime {onnxruntime.__version__}; medians of {arguments.rounds} rounds")
    for table, rows in chosen.items():
        for threads in arguments.threads:
            torch.set_num_threads(threads)
            if rows:
                compare_with_peers(table, rows, threads, arguments.rounds)
            elif not arguments.only:
                compare_with_nope(threads, arguments.rounds)


if __name__ == "__main__":
    with checked_output("peers"):
        main()
