from __future__ import annotations

import pandas as pd

from .._inputs.table import Data, read_table
from .._store import read_fit, read_result


def region_enrichment(
    data: Data, cell_type: str | None = None, *, key: str = "stged", table_key: str | None = None
) -> pd.DataFrame:
    """Return the enrichment of a type's subpopulations, or of the types, in regions.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.region_enrichment`.
    cell_type
        As in that call.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per ``subpopulation``, or ``cell_type``, and ``region``:

    ``observed``, ``expected``
        The subpopulation's spots in the region, or the type's summed proportions, and their mean when shuffled.
    ``log2_enrichment``
        log2 of (observed + 1) / (expected + 1).
    ``score``
        The excess, in standard deviations of the permutations.
    ``pval``, ``padj``
        For more than expected, and adjusted over all rows by Benjamini and Hochberg's method.

    Examples
    --------
    >>> st.get.region_enrichment(adata, "Tumor cells").query("padj < 0.05")
    """
    return read_result(read_fit(read_table(data, table_key), key), "region_enrichment", cell_type).tables["enrichment"]
