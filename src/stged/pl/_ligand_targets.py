"""Ligand activities and ligand-target links."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._inputs.options import check_choice, check_integer
from .._inputs.table import Data
from ..get._ligand_targets import ligand_targets as read_ligand_targets
from ._colors import ABSENT
from ._empty import nothing_found
from ._figure import legend, literal, panel_grid
from ._heatmap import heatmap

_ALPHA = 0.05
_MOST_TARGETS = 60
_COLORS = {f"adjusted p < {_ALPHA}": "#d95f02", "not significant": ABSENT}


def ligand_targets(
    data: Data,
    sender: str | None = None,
    receiver: str | None = None,
    *,
    kind: Literal["activities", "links"] = "activities",
    n_ligands: int = 20,
    ax: Axes | None = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes:
    """Draw the best ligands of :func:`stged.tl.ligand_targets`.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    sender, receiver
        The types. They may be left out if only one pair of them has a result.
    kind
        ``"activities"`` draws a bar per ligand, gray unless its prediction is significant. ``"links"`` draws a
        heatmap of the ligands' potential to regulate the 60 most strongly linked genes, gray where there is no link.
    n_ligands
        The most ligands to show.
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
    >>> st.pl.ligand_targets(adata, "Tumor cells", "T cells", kind="links")
    """
    check_choice("kind", kind, ("activities", "links"))
    check_integer("n_ligands", n_ligands, 1, 80)
    table = read_ligand_targets(data, sender, receiver, kind=kind, key=key, table_key=table_key)
    if table.empty:
        return nothing_found(panel_grid(1, ax)[0], f"No ligand {kind} were found")
    runs = table[["sender", "receiver"]].drop_duplicates()
    if len(runs) > 1:
        raise ValueError(f"{len(runs)} pairs of types have a result. Name one sender and one receiver.")
    table = table[table["ligand"].isin(table["ligand"].unique()[:n_ligands])]
    ax = _bars(table, ax) if kind == "activities" else _links(table, ax)
    ax.set_title(literal(" → ".join(runs.iloc[0]), 45), fontsize="medium")
    return ax


def _bars(table: pd.DataFrame, ax: Axes | None) -> Axes:
    (ax,) = panel_grid(1, ax, size=(5.8, max(0.22 * len(table) + 1.2, 2)))
    colors = np.where(table["padj"] < _ALPHA, *_COLORS.values())
    ax.barh(range(len(table)), table["aupr_corrected"], color=colors)
    ax.set_yticks(range(len(table)), map(literal, table["ligand"]), fontsize="small")
    ax.set(xlabel="Ligand activity (AUPR above chance)", ylim=(len(table) - 0.4, -0.6))
    ax.locator_params(axis="x", nbins=5)
    ax.grid(False)
    legend(ax, _COLORS)
    return ax


def _links(table: pd.DataFrame, ax: Axes | None) -> Axes:
    weights = table.pivot(index="ligand", columns="target", values="weight")
    shown = weights.loc[table["ligand"].unique(), weights.sum().nlargest(_MOST_TARGETS).index]
    return heatmap(shown, label="Regulatory potential", ax=ax, limits=(0, None))
