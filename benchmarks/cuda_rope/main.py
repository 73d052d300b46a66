"""RoPE on a GPU, beside PyTorch and a device-to-device copy of the same bytes."""

import argparse
import statistics

import torch
from contenders import Contenders, Form, Work
from torch import Tensor

from benchmarks.support.console import positive, print_markdown
from examples.support.output import checked_output

WORKS = {
    "32 x 128, 4,096 tokens, float": Work(32, 4096, element=torch.float32),
    "the same, half": Work(32, 4096, element=torch.float16),
    "the same, bfloat16": Work(32, 4096),
    "heads outermost": Work(32, 4096, heads_outermost=True),
    "interleaved": Work(32, 4096, interleaved=True),
    "32/8 x 128, ids": Work(40, 4096, kv_heads=8, shuffled=True),
    "32/8 x 128, 64 tokens, ids": Work(40, 64, kv_heads=8, shuffled=True),
    "16 x 72, which is not aligned": Work(16, 4096, head_dim=72),
}
CYCLE_BYTES = 2**29  # of inputs: ten times an H100's cache, so that each comes from memory


class Cycle:
    """A CUDA graph that calls one form on each input in turn. Its results are kept, so each has memory of its own."""

    def __init__(self, form: Form, inputs: list[Tensor]) -> None:
        form(inputs[0])
        self.graph, self.samples = torch.cuda.CUDAGraph(), list[float]()
        with torch.cuda.graph(self.graph):
            self.results = [form(x) for x in inputs]

    def sample(self) -> None:
        """In microseconds a call. The first replay keeps the GPU busy while the second is launched."""
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.graph.replay()
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        self.samples.append(start.elapsed_time(end) * 1e3 / len(self.results))

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def race(work: Work, rounds: int) -> list[str]:
    contenders = Contenders(work)
    contenders.check()
    size = work.random().nbytes
    inputs = [work.random() for _ in range(CYCLE_BYTES // size)]
    forms = contenders.rotations | contenders.limits
    cycles = {name: [Cycle(form, inputs) for form in own] for name, own in forms.items()}
    for _ in range(rounds):
        for own in cycles.values():
            for cycle in own:
                cycle.sample()
    best = {name: min(cycle.median for cycle in own) for name, own in cycles.items()}
    ours, samples = best["posenc"], cycles["posenc"][0].samples
    return [
        f"{ours:.1f} ±{(max(samples) - min(samples)) / 2 / ours:.0%}",
        f"{2 * size / ours / 1e3:.0f}",
        *(f"{best[name] / ours:.0%}" for name in contenders.limits),
        *(f"{best[name] / ours:.2f}x" for name in ("PyTorch", "torch.compile")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run cuda_rope", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=15)
    rounds = parser.parse_args().rounds
    if not torch.cuda.is_available():
        raise SystemExit("cuda_rope: PyTorch finds no GPU")

    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}; medians of {rounds} rounds")
    header = ["work", "posenc, µs", "GB/s", "of a copy's", "of negating in place", "PyTorch", "torch.compile"]
    print_markdown([header, *([name, *race(work, rounds)] for name, work in WORKS.items())])


if __name__ == "__main__":
    with checked_output("cuda_rope"):
        main()
