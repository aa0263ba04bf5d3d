"""Methods' scores side by side."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._logging import listed
from ._colors import category_colors
from ._figure import AxesLike, legend, literal, name_list, panel_grid, returned

_TITLES = {
    "pcc": "PCC\n(higher is better)",
    "cosine": "Cosine\n(higher is better)",
    "rmse": "RMSE\n(lower is better)",
    "jsd": "JSD\n(lower is better)",
    "variation": "Variation\n(higher is better)",
    "leakage": "Leakage\n(1 is right)",
    "false_rows": "False rows\n(lower is better)",
    "misassigned": "Misassigned\n(lower is better)",
}


def comparison(
    scores: pd.DataFrame, *, metrics: str | Iterable[str] | None = None, ncols: int = 4, ax: AxesLike = None
) -> Axes | list[Axes]:
    """Draw methods' scores as bars, a panel per metric.

    Parameters
    ----------
    scores
        A row per method and a column per metric, as :func:`stged.evaluate.compare` returns them. If the index has two
        levels, the second names the method and the first, such as the source of the proportions, colors the bars.
    metrics
        The columns to draw. By default all that have a value.
    ncols
        Panels in a row.
    ax
        Axes to draw on, one per metric.

    Returns
    -------
    The axes, in a list if there are several.

    Examples
    --------
    >>> st.pl.comparison(st.evaluate.benchmark(cells, cell_type_key="cell_type", bin_size=50))
    """
    if not isinstance(scores, pd.DataFrame) or scores.index.nlevels > 2 or not scores.index.is_unique:
        raise TypeError("scores must be a DataFrame with one row per method, as st.evaluate.compare returns it.")
    scores = scores.select_dtypes("number").rename(columns=str)
    names = name_list(scores.dropna(axis=1, how="all") if metrics is None else metrics)
    if not names or not set(names) <= set(scores):
        raise KeyError(f"metrics={metrics!r} must name numeric columns of scores that have values: {listed(scores)}.")
    row, methods = pd.factorize(scores.index.get_level_values(-1))
    series, labels = pd.factorize(scores.index.get_level_values(0) if scores.index.nlevels == 2 else np.zeros(len(row)))
    colors = category_colors(labels)
    axes = panel_grid(len(names), ax, ncols=ncols, size=(2.7, 1.1 + len(methods) * (0.1 + 0.14 * len(labels))))
    height = 0.8 / len(labels)
    for i, (axis, name) in enumerate(zip(axes, names, strict=True)):
        values = scores[name].to_numpy(float)
        values = np.where(np.abs(values) < 1e-6, 0, values) if name == "variation" else values  # a fixed profile's
        known = np.isfinite(values)
        y, fill = row + (series + 0.5) * height - 0.4, np.array(list(colors.values()))[series]
        bars = axis.barh(y[known], values[known], height, color=fill[known])
        axis.bar_label(bars, fmt="{:.2g}" if name == "rmse" else "{:.3f}", padding=2, fontsize="x-small")
        labelled = ax is not None or i % ncols == 0
        axis.set_yticks(range(len(methods)), [literal(method, 30) if labelled else "" for method in methods])
        axis.set(ylim=(len(methods) - 0.5, -0.5), xmargin=0.25)
        if not (values < 0).any():
            axis.set_xlim(left=0)
        axis.locator_params("x", nbins=3)
        axis.set_title(_TITLES.get(name, literal(name)), fontsize="medium")
        axis.spines[["top", "right"]].set_visible(False)
        if name == "leakage":
            axis.axvline(1, color="black", linewidth=0.8, linestyle=":")
    if scores.index.nlevels == 2:
        last = axes[min(ncols, len(axes)) - 1 if ax is None else -1]
        legend(last, colors, scores.index.names[0] and str(scores.index.names[0]), widen=ax is None)
    return returned(axes)
