"""Signals between cell types, as bubbles, a network or a heatmap of pathways."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch

from .._inputs.options import check_choice, check_integer
from .._inputs.table import Data, read_table
from .._logging import listed
from .._store import read_fit, read_result
from ..get._communication import communication as read_communication
from ._colors import type_colors
from ._dot_keys import dot_keys
from ._empty import nothing_found
from ._figure import literal, name_list, panel_grid
from ._heatmap import heatmap

_MOST_COLUMNS = 30
_MOST_ARROWS = 2500
_SMALLEST_PVAL = 1e-6  # the bubbles stop growing here
_WIDEST_EDGE = 6  # points


def communication(
    data: Data,
    *,
    kind: Literal["bubble", "network", "heatmap"] = "bubble",
    sources: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    pathways: str | Sequence[str] | None = None,
    n_top: int | None = None,
    ax: Axes | None = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes:
    """Draw the significant signals of :func:`stged.tl.communication`.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    kind
        - ``"bubble"``: interactions against the 30 pairs of types where they are strongest. Color is the score, and
          size the significance.
        - ``"network"``: an arrow from source to target, in the source's color and as wide as their summed scores.
        - ``"heatmap"``: pathways' summed scores against the same pairs of types; gray where none is significant.
    sources, targets, pathways
        Show only the signals from these types, to these types, or of these pathways.
    n_top
        How many of the strongest interactions, arrows or pathways to show. By default 25 rows, and all arrows.
    ax
        Where to draw. By default a new figure.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> st.pl.communication(adata, sources="Fibroblasts")
    >>> st.pl.communication(adata, kind="network", pathways="COLLAGEN")
    """
    check_choice("kind", kind, ("bubble", "network", "heatmap"))
    default, most = (_MOST_ARROWS, _MOST_ARROWS) if kind == "network" else (25, 80)
    n_top = check_integer("n_top", default if n_top is None else n_top, 1, most)
    fit = read_fit(read_table(data, table_key), key)
    result = read_result(fit, "communication")
    table = read_communication(fit.adata, sources=sources, targets=targets, key=key)
    if pathways is not None:
        wanted, tested = name_list(pathways), result.tables["signals"]["pathway"]
        if not wanted:
            raise ValueError(f"pathways is empty. Leave it out, or name any of {listed(tested.unique(), 20)}.")
        if unknown := set(wanted) - set(tested):
            raise KeyError(f"These pathways were not tested: {listed(unknown)}. Tested: {listed(tested.unique(), 20)}.")
        table = table[table["pathway"].isin(wanted)]
    if not table["significant"].any():
        return nothing_found(panel_grid(1, ax)[0], f"No signal {'is significant' if len(table) else 'was tested'}")
    table = table[table["significant"]]
    if kind == "network":
        colors = type_colors(fit.adata, fit.cell_types)
        return _network(table, {name: colors[name] for name in result.params["cell_types"]}, n_top, ax)
    if kind == "bubble":
        return _bubbles(*_grids(table, "interaction", n_top), ax)
    return heatmap(
        _grids(table, "pathway", n_top)[0], label="Summed communication probability", ax=ax, limits=(0, None)
    )


def _grids(table: pd.DataFrame, rows: str, n_top: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Lay out scores and adjusted p-values as the strongest ``rows`` x pairs of types."""
    strongest = table.groupby([rows, "source", "target"])["prob"].sum().groupby(rows).max().nlargest(n_top).index
    grouped = table[table[rows].isin(strongest)].groupby([rows, "source", "target"])
    prob, padj = (part.unstack(["source", "target"]) for part in (grouped["prob"].sum(), grouped["padj"].min()))
    columns = prob.sum().nlargest(_MOST_COLUMNS).index.sort_values()
    shown = prob.loc[strongest, columns].dropna(how="all").index
    labels = [f"{source} → {target}" for source, target in columns]
    return prob.loc[shown, columns].set_axis(labels, axis=1), padj.loc[shown, columns].set_axis(labels, axis=1)


def _bubbles(prob: pd.DataFrame, padj: pd.DataFrame, ax: Axes | None) -> Axes:
    left, below = (0.075 * max(map(len, names)) for names in prob.axes)
    size = max(0.24 * prob.shape[1], 1.5) + left + 1.9, max(0.22 * len(prob), 2.8) + below + 0.5
    (ax,) = panel_grid(1, ax, size=size)
    row, column = np.nonzero(prob.notna().to_numpy())

    def area(pvals: np.ndarray) -> np.ndarray:
        return 16 * -np.log10(np.clip(pvals, _SMALLEST_PVAL, 0.5))

    dots = ax.scatter(column, row, area(padj.to_numpy()[row, column]), prob.to_numpy()[row, column], vmin=0, zorder=2)
    ax.set_xticks(range(prob.shape[1]), map(literal, prob.columns), fontsize="small", rotation=90)
    ax.set_yticks(range(len(prob)), map(literal, prob.index), fontsize="small")
    ax.set(xlim=(-0.7, prob.shape[1] - 0.3), ylim=(len(prob) - 0.3, -0.7))
    ax.grid(True, color="0.92")
    sizes = dict(zip(["0.05", "0.001", "≤ 1e-6"], area(np.array([0.05, 1e-3, _SMALLEST_PVAL])), strict=True))
    dot_keys(ax, dots, "Probability", "Adjusted p", sizes)
    return ax


def _network(table: pd.DataFrame, colors: dict[str, str], n_top: int, ax: Axes | None) -> Axes:
    margin = 0.07 * min(max(map(len, colors)), 28)
    (ax,) = panel_grid(1, ax, size=(4.5 + 2 * margin, 4.5 + 2 * margin))
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(colors)) + 0.5) / len(colors)
    places = dict(zip(colors, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
    strengths = table.groupby(["source", "target"])["prob"].sum().nlargest(n_top)
    for (source, target), strength in strengths[::-1].items():
        style = {"color": colors[source], "linewidth": _WIDEST_EDGE * strength / strengths.max(), "alpha": 0.75}
        if source == target:
            ax.add_patch(Circle(tuple(1.1 * places[source]), 0.09, fill=False, **style))
        else:
            head = 3 + 2.5 * style["linewidth"]
            shape: dict[str, Any] = {
                "arrowstyle": "-|>",
                "connectionstyle": "arc3,rad=0.15",
                "shrinkA": 8,
                "shrinkB": 9,
            }
            ax.add_patch(FancyArrowPatch(places[source], places[target], mutation_scale=head, **shape, **style))
    ax.scatter(np.cos(angles), np.sin(angles), 170, list(colors.values()), edgecolors="white", zorder=3)
    for (name, (x, y)), angle in zip(places.items(), np.degrees(angles), strict=True):
        rotation, side = (angle, "left") if x > 0 else (angle + 180, "right")
        label = ax.text(1.25 * x, 1.25 * y, literal(name, 28), ha=side, va="center", fontsize="small")
        label.set(rotation=rotation, rotation_mode="anchor")
    reach = 1.25 * (1 + margin / 2.25)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    return ax
