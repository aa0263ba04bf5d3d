from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._figure import literal
from ._heatmap import heatmap


def region_enrichment(
    data: Data,
    cell_type: str | None = None,
    *,
    ax: Axes | None = None,
    key: str = "stged",
    table_key: str | None = None,
) -> Axes:
    """Plot the enrichment of subpopulations, or of types, in regions as a heatmap. A star marks ``padj < 0.05``.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.region_enrichment`.
    cell_type
        As in that call.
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
    >>> st.pl.region_enrichment(adata, "Tumor cells")
    """
    result = read_result(read_fit(read_table(data, table_key), key), "region_enrichment", cell_type)
    table = result.tables["enrichment"]
    groups = pd.Index(table.iloc[:, 0].unique(), name="Cell type" if cell_type is None else "Subpopulation")
    regions = pd.Index(table["region"].unique(), name=str(result.params["region_key"]))
    values, padj = (table[name].to_numpy().reshape(len(groups), len(regions)) for name in ("log2_enrichment", "padj"))
    marks = np.where(padj < 0.05, "*", "")
    reach = max(np.abs(values).max(), 1)  # so that a slight enrichment does not look like a strong one
    table = pd.DataFrame(values, groups, regions)
    ax = heatmap(table, label="log2 enrichment", ax=ax, centered=True, limits=(-reach, reach), marks=marks)
    ax.set_title("" if cell_type is None else literal(cell_type, 32), fontsize="medium")
    return ax
