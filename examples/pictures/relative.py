"""The pictures of docs/relative-encodings.md."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from panels import COLOURS, DISTANCE, PAIRS, PATCHES, Picture, Rows, distances, draw_cells


def draw_indices(axes: Any, cells: Rows, last: float) -> None:
    """Writes in each cell its row of a table, whose rows run from 0 to `last`."""
    indices: Rows = [[round(cell) for cell in row] for row in cells]
    draw_cells(axes, indices, cmap="viridis", vmin=0, vmax=last, aspect="auto")
    for y, row in enumerate(indices):
        for x, index in enumerate(row):
            colour = "white" if index < 0.6 * last else "black"
            axes.text(x, y, index, ha="center", va="center", color=colour, in_layout=False)


def largest(cells: Rows) -> float:
    return max(map(max, cells))


def draw_keys(axes: Any, pairs: Rows, query: int, columns: int) -> None:
    """One query's keys where they lie in the grid, with a frame around its own patch."""
    keys = pairs[query]
    draw_indices(axes, [keys[first : first + columns] for first in range(0, len(keys), columns)], largest(pairs))
    row, column = divmod(query, columns)
    frame = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=COLOURS[5], linewidth=3, clip_on=False)
    axes.add_patch(frame).set_zorder(3)
    axes.set(**PATCHES)


def grid_bias(figure: Figure, picture: Picture) -> None:
    figure.set_figheight(2.6)
    [[columns]], pairs = picture["columns"], picture["rows"]
    for axes, query in zip(figure.subplots(1, 3), (0, len(pairs) // 2 - 1, len(pairs) - 1), strict=True):
        draw_keys(axes, pairs, query, int(columns))
        axes.set(title=f"the query at {divmod(query, int(columns))}")


def relative_keys(figure: Figure, tables: Picture) -> None:
    for axes, (title, pairs) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        draw_indices(axes, pairs, max(map(largest, tables.values())))
        axes.set(title=f"the row of the table, with {title}", **PAIRS)


def transformer_xl(figure: Figure, terms: Picture) -> None:
    left, *others = figure.subplots(1, 3)
    pairs = terms.pop("rows")
    draw_indices(left, pairs, largest(pairs))
    left.set(title="the row of R", **PAIRS)
    for axes, (title, cells) in zip(others, terms.items(), strict=True):
        image = draw_cells(axes, cells, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
        axes.set(title=title, **PAIRS)
    figure.colorbar(image)


def deberta(figure: Figure, picture: Picture) -> None:
    left, right = figure.subplots(1, 2)
    (small, pairs), (default, [rows]) = picture.items()
    draw_indices(left, pairs, largest(pairs))
    left.set(title=f"the row of K and Q, with {small}", **PAIRS)
    right.step(distances(rows), rows, where="mid")
    right.set(title=default, xlabel=DISTANCE, ylabel="row", xmargin=0)


def sam(figure: Figure, tables: Picture) -> None:
    figure.set_figheight(2.8)
    [[columns]] = tables.pop("columns")
    for axes, (name, pairs) in zip(figure.subplots(1, 2), tables.items(), strict=True):
        draw_keys(axes, pairs, int(columns) + 2, int(columns))
        axes.set(title=f"the row of {name}, for the query at (1, 2)")


def fire(figure: Figure, queries: Picture) -> None:
    left, right = figure.subplots(1, 2)
    for label, (shares, biases) in queries.items():
        left.plot(shares[::-1], label=label)
        right.plot(biases[::-1])
    left.set(title="the net's input ends at 1, however long the text", ylabel="share")
    right.set(title="so a peak at 1/2 moves out with the query", ylabel="bias")
    for axes in (left, right):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set(xlabel="tokens from the key to the query", xmargin=0)
    left.legend()
