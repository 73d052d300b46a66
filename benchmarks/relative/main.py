"""Relative encodings beside PyTorch's dense forms, in time and in memory, and GridBias beside no encoding."""

import argparse
import math
import statistics

import torch
import transformers
from methods import METHODS, Contenders, Form, Sizes, attend, grid_bias
from ours import Inputs, Ours
from torch import Tensor

from benchmarks.peers.cpu import cpu_name
from benchmarks.peers.timing import Rounds, Timing, interleave
from benchmarks.support.console import positive, print_markdown, some_of
from benchmarks.support.memory import keep_freed_memory, peak_bytes
from examples.support.output import checked_output

LONG = Sizes(rows=30, columns=50, heads=8, head_dim=64)
WINDOWS = [Sizes(rows=24, columns=24, heads=8, head_dim=head_dim) for head_dim in (32, 64)]


def check(name: str, x: Inputs, ours: Tensor, theirs: Tensor) -> None:
    """A score has up to four products like q . k, each rounded as the root of head_dim and scaled by its inverse."""
    q, k, v = x.split()
    score_error = 4 * float(q.norm(dim=-1).max() * k.norm(dim=-1).max())
    tolerance = (score_error + math.sqrt(k.shape[2])) * torch.finfo(torch.float).eps * float(v.abs().max())
    difference = float((ours - theirs).abs().max())
    if not difference <= tolerance:
        raise SystemExit(f"{name}: posenc and PyTorch differ by {difference:.2g}, and may by {tolerance:.2g}")


def checked(name: str, x: Inputs, contenders: Contenders) -> dict[str, Form]:
    ours, forms = contenders
    for form_name, form in forms.items():
        check(f"{name}, {form_name}", x, ours(), form.run())
    return {"posenc": Form(ours)} | forms


def megabytes(form: Form) -> str:
    peak = peak_bytes(form.run)
    return "unknown" if peak is None else f"{(peak + form.kept_bytes) / 1e6:.1f}"


def times(forms: dict[str, Form], rounds: Rounds) -> dict[str, Timing]:
    for form in forms.values():
        form.run()
    return interleave({name: form.run for name, form in forms.items()}, rounds, threads=1)


def ratio(slower: Timing, faster: Timing) -> str:
    """The median of the ratios within a round."""
    return f"{statistics.median(a / b for a, b in zip(slower.samples, faster.samples, strict=True)):.2f}x"


def compare_with_pytorch(names: list[str], rounds: Rounds) -> None:
    x = Inputs.random(LONG.tokens, LONG.heads, LONG.head_dim)
    methods = {name: checked(name, x, METHODS[name](LONG, x)) for name in names}
    memory = {name: {form: megabytes(methods[name][form]) for form in methods[name]} for name in names}
    keep_freed_memory()
    rows = [["method", "posenc, ms", "posenc, MB", "PyTorch's form", "ms", "MB", "ratio of times"]]
    for name, forms in methods.items():
        timings, peaks = times(forms, rounds), memory[name]
        ours = timings.pop("posenc")
        for form, theirs in timings.items():
            rows.append([name, str(ours), peaks["posenc"], form, str(theirs), peaks[form], ratio(theirs, ours)])
    print(f"\n{LONG.heads} x {LONG.head_dim}, {LONG.tokens} tokens; grids are {LONG.rows} x {LONG.columns}.")
    print(f"Memory is the peak, with the result's {x.v.nbytes / 1e6:.1f} MB and any dense tensor made beforehand.")
    print_markdown(rows)


def compare_with_nope(rounds: Rounds) -> None:
    rows = [["work", "GridBias, ms", "NoPE, ms", "times as long", "target"]]
    for s in WINDOWS:
        x = Inputs.random(s.tokens, s.heads, s.head_dim)
        nope = Ours(x, "nope", [])
        check("NoPE", x, nope(), attend(x, None))
        timings = times({"grid": checked("GridBias", x, grid_bias(s, x))["posenc"], "nope": Form(nope)}, rounds)
        work = f"{s.heads} x {s.head_dim}, {s.rows} x {s.columns} tokens"
        rows.append([work, *map(str, timings.values()), ratio(timings["grid"], timings["nope"]), "1.25x"])
    print_markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run relative", description=__doc__)
    parser.add_argument("--methods", type=some_of(METHODS), default=list(METHODS), help=f"of {','.join(METHODS)}")
    parser.add_argument("--rounds", type=positive, default=7, help="beside NoPE, five times as many")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    print(f"{cpu_name()}; one thread; medians of {arguments.rounds} rounds")
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}")
    compare_with_pytorch(arguments.methods, Rounds(arguments.rounds))
    if "GridBias" in arguments.methods:
        compare_with_nope(Rounds(5 * arguments.rounds))


if __name__ == "__main__":
    with checked_output("relative"):
        main()
