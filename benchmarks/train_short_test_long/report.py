"""The results as plots and as Markdown tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from results import Results
from study import EXTENSION, REACH, SCALINGS, Variant, extensions

from benchmarks.support.console import print_markdown
from benchmarks.support.plots import ENCODING_STYLES, SCALING_COLOURS, Style, draw_seeds, save_with_legend


@dataclass(frozen=True)
class Report:
    results: Results
    seeds: Sequence[int]
    folder: Path

    def encodings(self, names: Sequence[str], byte_pair_loss: float) -> None:
        trained = self.results.settings.trained_length
        labels = {Variant(name, trained): ENCODING_STYLES[name].label for name in names}
        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.subplots()
        for variant in labels:
            self._draw(axes, variant, ENCODING_STYLES[variant.encoding])
        axes.axhline(byte_pair_loss, label="byte pairs", color="grey", linestyle="--", linewidth=1)
        self._frame(axes, f"Trained at {trained:,} bytes", [trained])
        self._save(figure, "encodings.png")
        self._print_table(labels)
        print(f"\nCounts of byte pairs, which see only the current byte, reach {byte_pair_loss:.2f}.")

    def extension(self) -> None:
        s = self.results.settings
        long, long_label = Variant("rope", s.extended_length), f"trained at {s.extended_length:,} from the start"
        figure = Figure(figsize=(11, 5), layout="constrained")
        stages = {0: "no fine-tuning", s.tuning_steps: f"{s.tuning_steps:,} steps of fine-tuning"}
        labels = {}
        for axes, (steps, stage) in zip(figure.subplots(1, 2, sharey=True), stages.items(), strict=True):
            for variant in extensions(s, steps):
                self._draw(axes, variant, Style(SCALINGS[variant.scaling], SCALING_COLOURS[variant.scaling]))
                labels[variant] = SCALINGS[variant.scaling] + (", fine-tuned" if steps else "")
            self._draw(axes, long, Style(long_label, "#CC79A7"))
            self._frame(axes, f"RoPE extended {EXTENSION} times, {stage}", [s.trained_length, s.extended_length])
        self._save(figure, "extension.png")
        self._print_table({**labels, long: long_label})

    def _draw(self, axes: Axes, variant: Variant, style: Style) -> None:
        middles = [first + self.results.bin_starts.step / 2 for first in self.results.bin_starts]
        draw_seeds(axes, style, middles, [self.results.curve(variant, seed) for seed in self.seeds])

    def _frame(self, axes: Axes, title: str, marks: Sequence[int]) -> None:
        s = self.results.settings
        for position in marks:
            axes.axvline(position, color="grey", linestyle=":")
        axes.set(title=title, xlabel="position", ylabel="held-out loss, nats per byte", xlim=(0, s.tested_length))
        axes.set_xticks(range(0, s.tested_length + 1, s.trained_length))
        axes.grid(alpha=0.25)
        axes.label_outer()

    def _save(self, figure: Figure, name: str) -> None:
        note = f"mean and range of {len(self.seeds)} seeds" if len(self.seeds) > 1 else None
        save_with_legend(figure, self.folder / name, note)

    def _print_table(self, labels: Mapping[Variant, str]) -> None:
        spans = list(pairwise(times * self.results.settings.trained_length for times in (0, 1, 2, EXTENSION, REACH)))
        rows = [["loss at positions", *(f"{first:,} to {end:,}" for first, end in spans)]]
        for variant, label in labels.items():
            rows.append([label, *(self._cell(variant, first, end) for first, end in spans)])
        print_markdown(rows)

    def _cell(self, variant: Variant, first: int, end: int) -> str:
        losses = [self.results.mean(variant, seed, first, end) for seed in self.seeds]
        return f"{fmean(losses):.2f}" + (f" ± {stdev(losses):.2f}" if len(losses) > 1 else "")
