from __future__ import annotations

from typing import Literal

import numpy as np
import pandas as pd

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._spots import numbered_columns


def gene_programs(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["genes", "spots", "correlation"] = "genes",
    key: str = "stged",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return the genes of a type's programs, their scores in each spot, or the genes' correlations.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.gene_programs`.
    cell_type
        The type.
    kind
        Which table.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A table that is empty if the type has no programs.

    ``"genes"``
        ``program`` and ``gene``, best first. ``explained`` is the share of the gene's variance that follows the type's
        own components, and ``pval`` and ``padj`` test it. ``count_share`` is the share of the gene's counts that the
        type accounts for in its spots.
    ``"spots"``
        ``spot``, ``program`` and ``score``.
    ``"correlation"``
        Genes x genes: the spatially weighted correlation, in the dendrogram's order.

    Examples
    --------
    >>> genes = st.get.gene_programs(adata, "Macrophages")
    >>> st.tl.enrichment(genes.query("program == '0'")["gene"])
    """
    check_choice("kind", kind, ("genes", "spots", "correlation"))
    result = read_result(read_fit(read_table(data, table_key), key), "gene_programs", str(cell_type))
    genes = result.tables["genes"]
    if kind == "spots":
        return numbered_columns(result.obs, "program", "score")
    if kind == "correlation":
        names = genes["gene"].to_numpy()
        return pd.DataFrame(result.tables["correlation"].to_numpy().reshape(len(names), len(names)), names, names)
    order = np.lexsort([-genes["explained"].to_numpy(), genes["program"].to_numpy(int)])
    return genes.iloc[order][["program", *genes.columns.drop("program")]].reset_index(drop=True)
