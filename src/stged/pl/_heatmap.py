"""A table as a labelled heatmap."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from ._colors import ABSENT
from ._figure import AxesLike, literal, panel_grid

_CELL = 0.26  # inches
_MOST_LABELS = 80


def heatmap(
    table: pd.DataFrame,
    *,
    label: str,
    ax: AxesLike = None,
    cmap: str | None = None,
    centered: bool = False,
    limits: tuple[float | None, float | None] = (None, None),
    marks: pd.DataFrame | np.ndarray | None = None,
) -> Axes:
    """Draw a table with its first row on top, and missing values gray. The values are in ``ax.images[0]``.

    The names of the index and the columns label the axes. Past 80 rows or columns, theirs are not labelled singly.

    Parameters
    ----------
    table
        Numbers.
    label
        What the numbers are, for the color bar.
    ax
        Where to draw. By default a new figure, sized to the table and its labels.
    cmap
        By default ``"viridis"``, or ``"RdBu_r"`` if ``centered``.
    centered
        Put zero in the middle of the scale.
    limits
        The ends of the scale, by default those of the values.
    marks
        Text to write into the cells, such as ``"*"`` or ``""``, in the table's shape.
    """
    if table.empty:
        raise ValueError(f"There is nothing to draw: the table has {len(table)} rows and {table.shape[1]} columns.")
    values = np.ma.masked_invalid(table.to_numpy(float))
    rows, columns = ([literal(name) for name in names] if len(names) <= _MOST_LABELS else [] for names in table.axes)
    if ax is None:
        height, width = (
            np.clip(_CELL * n, 1.6, _CELL * _MOST_LABELS if names else 6)
            for n, names in zip(table.shape, (rows, columns), strict=True)
        )
        left, below = (0.075 * max(map(len, names), default=0) for names in (rows, columns))
        (ax,) = panel_grid(1, size=(width + left + 1.6, height + below + 0.9))
    else:
        (ax,) = panel_grid(1, ax)
    if centered and limits == (None, None):
        largest = float(np.abs(values.filled(0)).max()) or 1.0
        limits = (-largest, largest)
    colors = colormaps.get_cmap(cmap or ("RdBu_r" if centered else "viridis")).with_extremes(bad=ABSENT)
    image = ax.imshow(values, cmap=colors, vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="nearest")
    ax.set_yticks(range(len(rows)), rows, fontsize="small")
    ax.set_xticks(range(len(columns)), columns, fontsize="small", rotation=90)
    ax.set(ylabel=literal(table.index.name or ""), xlabel=literal(table.columns.name or ""))
    ax.grid(False)
    if marks is not None:
        is_dark = image.to_rgba(values)[..., :3] @ [0.3, 0.6, 0.1] < 0.5
        for (row, column), text in np.ndenumerate(np.asarray(marks)):
            if text:
                color = "white" if is_dark[row, column] else "black"
                ax.text(column, row, literal(text), ha="center", va="center", color=color, fontsize="small")
    ax.figure.colorbar(image, ax=ax, fraction=0.08, pad=0.03).set_label(literal(label, 34), fontsize="small")
    return ax
