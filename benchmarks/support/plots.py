"""What the studies' pictures have in common."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Style(NamedTuple):
    label: str
    colour: str


ENCODING_STYLES = {
    "none": Style("NoPE", "#000000"),
    "sinusoidal": Style("sinusoidal", "#E69F00"),
    "learnable": Style("learnable", "#56B4E9"),
    "rope": Style("RoPE", "#D55E00"),
    "alibi": Style("ALiBi", "#009E73"),
    "t5": Style("T5", "#CC79A7"),
}
SCALING_COLOURS = {"none": "#000000", "pi": "#E69F00", "ntk": "#0072B2", "dynamic": "#CC79A7", "yarn": "#009E73"}


def draw_seeds(axes: Axes, style: Style, x: Sequence[float], curves: Sequence[Sequence[float]], **line: Any) -> None:
    """The mean of the seeds' curves, in a band from the least to the greatest."""
    points = list(zip(*curves, strict=True))
    axes.plot(x, [fmean(each) for each in points], color=style.colour, label=style.label, linewidth=1.4, **line)
    axes.fill_between(x, list(map(min, points)), list(map(max, points)), color=style.colour, alpha=0.13, linewidth=0)


def save_with_legend(figure: Figure, path: Path, note: str | None = None) -> None:
    """The legend is that of the first axes."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False, title=note)
    figure.savefig(path, dpi=100)
