"""The results as plots and as Markdown tables."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure
from results import Results
from study import SCALINGS, stream_name

from benchmarks.support.console import print_markdown
from benchmarks.support.plots import SCALING_COLOURS


def stream_labels(results: Results) -> dict[str, str]:
    capacity = results.settings.capacity
    labels = {stream_name(n): f"{n} sinks + {capacity - n:,} recent" for n in (0, results.settings.sinks)}
    return {"none": "every token kept, no scaling", **labels}


def plot(results: Results, path: Path, labels: Mapping[str, str], marks: Mapping[str, int], end: int) -> None:
    """Above, the loss. Below, the same less that of each bin's best run, since most of its wiggle is the text's own."""
    curves = {name: [b for b in results.curve(name) if b.end <= end] for name in labels}
    best = [min(b.loss for b in bins) for bins in zip(*curves.values(), strict=True)]
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    whole, close = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    for name, bins in curves.items():
        colour = SCALING_COLOURS.get(name, "#D55E00" if name == stream_name(0) else "#0072B2")
        style = {"color": colour, "linestyle": "--" if name == "dynamic" else "-", "linewidth": 1.4}
        middles = [(b.first + b.end) / 2 for b in bins]
        whole.plot(middles, [b.loss for b in bins], label=labels[name], **style)
        close.plot(middles, [b.loss - least for b, least in zip(bins, best, strict=True)], **style)
    for text, position in marks.items():
        if position < end:
            whole.annotate(f" {text}", (position, 0.02), xycoords=("data", "axes fraction"), color="grey")
            for axes in (whole, close):
                axes.axvline(position, color="grey", linestyle=":")
    whole.set(title=f"{results.settings.model}, means of {results.settings.bin} tokens", ylabel="loss, nats")
    whole.set(xlim=(0, end), ylim=(0, None))
    close.set(xlabel="position", ylabel="above the best, nats", ylim=(-0.02, 1))
    figure.legend(loc="outside lower center", ncols=len(labels), frameon=False)
    for axes in (whole, close):
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=110)


def print_table(results: Results, labels: Mapping[str, str], edges: Sequence[int]) -> None:
    spans = list(pairwise(edges))
    rows = [["perplexity at positions", *(f"{first:,} to {end:,}" for first, end in spans)]]
    for name, label in labels.items():
        rows.append([label, *(f"{math.exp(results.mean(name, *span)):,.1f}" for span in spans)])
    print_markdown(rows)


def report(results: Results, folder: Path) -> None:
    settings = results.settings
    trained = {"trained length": settings.trained_length}
    plot(results, folder / "scalings.png", SCALINGS, trained, settings.length)
    print_table(results, SCALINGS, [0, *settings.dynamic_edges])

    labels, end = stream_labels(results), settings.stream_length
    plot(results, folder / "streaming.png", labels, {"cache full": settings.capacity, **trained}, end)
    print_table(results, labels, sorted({0, settings.capacity, min(settings.trained_length, end), end}))
