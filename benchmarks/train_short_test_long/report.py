"""The results as plots and as Markdown tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from results import Results
from study import ENCODINGS, EXTENSION, REACH, SCALINGS, Variant, extensions

from benchmarks.support.console import print_markdown

ENCODING_COLOURS = dict(zip(ENCODINGS, ("#000000", "#E69F00", "#56B4E9", "#D55E00", "#009E73", "#CC79A7"), strict=True))
SCALING_COLOURS = dict(zip(SCALINGS, ("#000000", "#E69F00", "#0072B2", "#009E73"), strict=True))


@dataclass(frozen=True)
class Report:
    results: Results
    seeds: Sequence[int]
    folder: Path

    def encodings(self, names: Sequence[str], byte_pair_loss: float) -> None:
        trained = self.results.settings.trained_length
        labels = {Variant(name, trained): ENCODINGS[name] for name in names}
        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.subplots()
        for variant, label in labels.items():
            self._draw(axes, variant, label, ENCODING_COLOURS[variant.encoding])
        axes.axhline(byte_pair_loss, label="byte pairs", color="grey", linestyle="--", linewidth=1)
        self._frame(axes, f"Trained at {trained:,} bytes", [trained])
        self._save(figure, "encodings.png")
        self._print_table(labels)
        print(f"\nCounts of byte pairs, which use no context, reach {byte_pair_loss:.2f}.")

    def extension(self) -> None:
        s = self.results.settings
        long, long_label = Variant("rope", s.extended_length), f"trained at {s.extended_length:,} from the start"
        figure = Figure(figsize=(11, 5), layout="constrained")
        stages = {0: "no fine-tuning", s.tuning_steps: f"{s.tuning_steps:,} steps of fine-tuning"}
        labels = {}
        for axes, (steps, stage) in zip(figure.subplots(1, 2, sharey=True), stages.items(), strict=True):
            for variant in extensions(s, steps):
                self._draw(axes, variant, SCALINGS[variant.scaling], SCALING_COLOURS[variant.scaling])
                labels[variant] = SCALINGS[variant.scaling] + (", fine-tuned" if steps else "")
            self._draw(axes, long, long_label, "#CC79A7")
            self._frame(axes, f"RoPE extended {EXTENSION} times, {stage}", [s.trained_length, s.extended_length])
        self._save(figure, "extension.png")
        self._print_table({**labels, long: long_label})

    def _draw(self, axes: Axes, variant: Variant, label: str, colour: str) -> None:
        bins = list(zip(*(self.results.curve(variant, seed) for seed in self.seeds), strict=True))
        middles = [first + self.results.bin_starts.step / 2 for first in self.results.bin_starts]
        axes.plot(middles, list(map(fmean, bins)), label=label, color=colour, linewidth=1.4)
        axes.fill_between(middles, list(map(min, bins)), list(map(max, bins)), color=colour, alpha=0.15, linewidth=0)

    def _frame(self, axes: Axes, title: str, marks: Sequence[int]) -> None:
        s = self.results.settings
        for position in marks:
            axes.axvline(position, color="grey", linestyle=":")
        axes.set(title=title, xlabel="position", ylabel="held-out loss, nats per byte", xlim=(0, s.tested_length))
        axes.set_xticks(range(0, s.tested_length + 1, s.trained_length))
        axes.grid(alpha=0.25)
        axes.label_outer()

    def _save(self, figure: Figure, name: str) -> None:
        lines, labels = figure.axes[0].get_legend_handles_labels()
        note = f"mean and range of {len(self.seeds)} seeds" if len(self.seeds) > 1 else None
        figure.legend(lines, labels, loc="outside lower center", ncols=len(labels), frameon=False, title=note)
        figure.savefig(self.folder / name, dpi=110)

    def _print_table(self, labels: Mapping[Variant, str]) -> None:
        spans = list(pairwise(times * self.results.settings.trained_length for times in (0, 1, 2, EXTENSION, REACH)))
        rows = [["loss at positions", *(f"{first:,} to {end:,}" for first, end in spans)]]
        for variant, label in labels.items():
            rows.append([label, *(self._cell(variant, first, end) for first, end in spans)])
        print_markdown(rows)

    def _cell(self, variant: Variant, first: int, end: int) -> str:
        losses = [self.results.mean(variant, seed, first, end) for seed in self.seeds]
        return f"{fmean(losses):.2f}" + (f" ± {stdev(losses):.2f}" if len(losses) > 1 else "")
