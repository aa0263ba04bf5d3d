"""Panels, legends, color bars and labels, as every plot makes them."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from pandas.api.types import is_list_like

from .._inputs.names import as_names
from .._inputs.options import check_integer

AxesLike: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None

_MOST_PANELS = 200
_LEGEND_ROWS = 16


def literal(text: object, width: int | None = None) -> str:
    """Make a user's text safe for a title, label or tick, wrapped at ``width`` characters. A ``$`` stays a ``$``."""
    return (textwrap.fill(str(text), width) if width else str(text)).replace("$", r"\$")


def name_list(value: Any) -> list[str]:
    """Read an argument that is one name or several. Repeats are dropped."""
    return list(dict.fromkeys(as_names(value if is_list_like(value) else [value])))


def panel_grid(
    n_panels: int, ax: AxesLike = None, *, ncols: int = 4, size: tuple[float, float] = (3.4, 3.2)
) -> list[Axes]:
    """Return ``n_panels`` axes: the user's ``ax``, or those of a new figure with panels of ``size`` inches."""
    if ax is not None:
        axes = list(np.ravel(np.asarray(ax, dtype=object)))
        if not all(isinstance(item, Axes) for item in axes):
            raise TypeError(f"ax must be matplotlib axes, or a sequence of them, not {type(ax).__name__}.")
        if len(axes) != n_panels:
            raise ValueError(f"This plot has {n_panels} panels, but ax holds {len(axes)} axes. Pass one per panel.")
        return axes
    if not 0 < n_panels <= _MOST_PANELS:
        raise ValueError(
            f"This plot would have {n_panels} panels, and 1 to {_MOST_PANELS} can be drawn. "
            "Choose which genes, cell types or slides (library_id) to show."
        )
    ncols = min(check_integer("ncols", ncols, 1), n_panels)
    nrows = -(-n_panels // ncols)
    figure = plt.figure(figsize=(ncols * size[0], nrows * size[1]), layout="constrained")
    grid = figure.add_gridspec(nrows, ncols)
    return [figure.add_subplot(grid[i]) for i in range(n_panels)]


def first_panel(ax: AxesLike) -> Axes:
    """Return one axes for a note, however many the user passed for the plot that it stands for."""
    return panel_grid(1 if ax is None else np.size(np.asarray(ax, dtype=object)) or 1, ax)[0]


def returned(axes: list[Axes]) -> Axes | list[Axes]:
    """Give what a public plot returns: the axes of its only panel, or a list of them."""
    return axes[0] if len(axes) == 1 else axes


def legend(ax: Axes, colors: Mapping[str, Any], title: str | None = None, *, widen: bool = False) -> None:
    """Name colors to the right of ``ax``. With ``widen``, for a figure of our own, the figure grows to hold them."""
    handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors.values()]
    box = ax.legend(
        handles,
        [""] * len(handles),
        title=literal(title, 24) if title else None,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=max(1, -(-len(handles) // _LEGEND_ROWS)),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        labelspacing=0.25,
        handletextpad=0.1,
        columnspacing=0.6,
    )
    # Set afterwards, because matplotlib 3.9 drops an entry whose label starts with an underscore.
    for text, name in zip(box.get_texts(), colors, strict=True):
        text.set_text(literal(name, 45))
    if widen:
        figure: Any = ax.figure
        figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / figure.dpi)


def colorbar(ax: Axes, mappable: ScalarMappable, label: str | None = None, *, clipped: bool = False) -> None:
    """Put a color bar to the right of ``ax``, without taking space from it."""
    bar = ax.figure.colorbar(
        mappable, cax=ax.inset_axes((1.03, 0.15, 0.04, 0.7)), extend="max" if clipped else "neither"
    )
    bar.ax.tick_params(labelsize="small")
    bar.set_label(literal(label or "", 34), fontsize="small")
