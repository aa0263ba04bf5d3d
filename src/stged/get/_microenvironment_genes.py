from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from .._inputs.table import Data, read_table
from .._store import read_fit, read_result, results_of

_TOOL = "microenvironment_genes"


def microenvironment_genes(
    data: Data, cell_type: str | Iterable[str] | None = None, *, key: str = "stged", table_key: str | None = None
) -> pd.DataFrame:
    """Return how each tested gene of a type changes with each neighbor.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.microenvironment_genes`.
    cell_type
        A type, or several. By default all that have a result.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per tested ``cell_type``, ``neighbor`` and ``gene``; within a type, the calls first and then by p-value.
    From the test on counts:

    ``effect``
        The log2 fold change in the type, from its spots with little of the neighbor to those with much.
    ``score``, ``pval``, ``padj``
        The z-value, its two-sided p-value, and that adjusted over all types by Benjamini and Hochberg's method.
    ``significant``
        Whether ``padj`` is under ``fdr`` and the gene was not given to another type.
    ``n_spots``
        The type's spots that hold the neighbor.

    From the elastic net:

    ``effect``, ``lambda_1se``, ``significant``
        The coefficient of the neighbor's proportion, the gene's penalty, and whether the coefficient is not zero.
    ``pearson``, ``distance_correlation``
        Between the expression and the neighbor's proportion.
    ``pval``, ``padj``
        Of Pearson's correlation, adjusted within the type. They do not decide the calls.

    Examples
    --------
    >>> table = st.get.microenvironment_genes(adata, "T cells")
    >>> table.query("significant and neighbor == 'Tumor cells'")["gene"]
    """
    fit = read_fit(read_table(data, table_key), key)
    names = fit.select(cell_type)
    if cell_type is None:
        names = [name for name in names if _TOOL in results_of(fit, name)]
        if not names:
            raise KeyError(f"No result of {_TOOL} is stored. Run st.tl.{_TOOL}(data) first.")
    tables = [read_result(fit, _TOOL, name).tables["genes"] for name in names]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
