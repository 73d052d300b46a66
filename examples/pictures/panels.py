"""What the pictures have in common."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator

Rows = list[list[float]]
Picture = dict[str, Rows]  # by label
COLOURS = ["#000000", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00"]
DISTANCE = "distance, key - query"
PATCHES = {"xlabel": "column", "ylabel": "row"}
PAIRS = {"xlabel": "key", "ylabel": "query"}


def distances(values: Sequence[float]) -> range:
    """Those of a row whose middle is the query's own token."""
    return range(-(len(values) // 2), len(values) // 2 + 1)


def draw_cells(axes: Any, cells: Rows, **style: Any) -> Any:
    axes.grid(visible=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(nbins=6, integer=True, steps=[1, 2, 5]))
    return axes.imshow(cells, interpolation="nearest", **style)
