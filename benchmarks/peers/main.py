"""posenc beside PyTorch, ONNX Runtime, ggml and OpenVINO: the same answers, timed in turn in one process."""

import argparse

import bridge
import torch
from cpu import cpu_name
from peers import PEERS
from report import compare_with_nope, compare_with_peers
from timing import Rounds
from works import TABLES

from benchmarks.support.memory import keep_freed_memory
from examples.support.output import checked_output


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run peers", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "position"], default=["targets", "position"])
    parser.add_argument("--only", default="", metavar="TEXT", help="keep the rows whose name holds this")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, help="by default 9, and fewer for a slow row")
    parser.add_argument("--pool", choices=["openmp", "eigen"], default="openmp", help="where posenc gets its threads")
    parser.add_argument("--forms", action="store_true", help="also show each form of each peer")
    arguments = parser.parse_args()
    rounds = Rounds(9, seconds=6) if arguments.rounds is None else Rounds(arguments.rounds)
    if rounds.most < 3 or min(arguments.threads) < 1:
        parser.error("--rounds must be at least 3, and --threads at least 1")
    chosen = {name: [row for row in TABLES.get(name, []) if arguments.only in row.name] for name in arguments.tables}
    if arguments.only and not any(chosen.values()):
        parser.error(f"no row of these tables has '{arguments.only}' in its name")

    keep_freed_memory()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if arguments.pool == "eigen":
        bridge.module().use_eigen_pool()
    pool = "an Eigen::ThreadPool" if arguments.pool == "eigen" else "openmp_threads"
    print(f"{cpu_name()}; posenc with {bridge.instruction_set()} and {pool}; medians of {rounds}")
    print(", ".join(f"{library} {peer.version()}" for library, peer in PEERS.items()))
    for table, rows in chosen.items():
        for threads in arguments.threads:
            torch.set_num_threads(threads)
            if rows:
                compare_with_peers(table, rows, threads, rounds, forms=arguments.forms)
            elif not arguments.only:
                compare_with_nope(threads, rounds)


if __name__ == "__main__":
    with checked_output("peers"):
        main()
