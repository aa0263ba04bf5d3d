"""The dot plot of enriched gene sets."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._inputs.options import check_integer, check_number
from ._dot_keys import dot_keys
from ._empty import nothing_found
from ._figure import literal, panel_grid

_LARGEST_DOT = 170  # square points


def enrichment(
    table: pd.DataFrame, *, n_terms: int = 15, alpha: float = 0.05, cmap: str = "viridis", ax: Axes | None = None
) -> Axes:
    """Draw the most significant gene sets as dots: position is the gene ratio, and area the number of genes.

    Parameters
    ----------
    table
        From :func:`stged.tl.enrichment`, or some of its rows.
    n_terms
        The most terms to show.
    alpha
        Show only terms whose ``padj`` is at most this. If there are none, the plot says so.
    cmap
        The colors of the adjusted p-values.
    ax
        Where to draw. By default a new figure.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> st.pl.enrichment(st.tl.enrichment(["COL1A1", "COL1A2", "COL3A1", "LOX", "LUM"]))
    """
    if not isinstance(table, pd.DataFrame) or not {"term", "overlap", "gene_ratio", "padj"} <= set(table.columns):
        raise TypeError("table must be the DataFrame that st.tl.enrichment returns.")
    check_integer("n_terms", n_terms, 1)
    check_number("alpha", alpha, 0, 1)
    shown = table[table["padj"] <= alpha].nsmallest(n_terms, "padj").sort_values("gene_ratio", kind="stable")
    labels = [literal(term, 50) for term in shown["term"]]
    row_height = 0.1 + 0.16 * max((label.count("\n") + 1 for label in labels), default=1)
    (ax,) = panel_grid(1, ax, size=(7.5, max(row_height * len(shown) + 0.8, 3.4)))
    if shown.empty:
        return nothing_found(ax, f"No term has an adjusted p-value of {alpha:g} or less")
    area = _LARGEST_DOT / shown["overlap"].max()
    significance = -np.log10(np.maximum(shown["padj"], np.finfo(float).tiny))
    dots = ax.scatter(
        shown["gene_ratio"], range(len(shown)), area * shown["overlap"], significance, cmap=cmap, zorder=2
    )
    ax.set_yticks(range(len(shown)), labels, fontsize="small")
    ax.set(
        xlabel="Share of the list's genes", xlim=(0, 1.12 * shown["gene_ratio"].max()), ylim=(-0.7, len(shown) - 0.3)
    )
    ax.grid(True, color="0.92")
    counts = np.quantile(shown["overlap"], [0, 0.5, 1], method="nearest")
    dot_keys(ax, dots, r"$-\log_{10}$ adjusted p", "Genes", {str(count): area * count for count in counts})
    return ax
