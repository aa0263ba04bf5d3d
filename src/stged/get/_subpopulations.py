from __future__ import annotations

from typing import Literal

import pandas as pd

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._spots import by_spot


def subpopulations(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["markers", "spots"] = "markers",
    key: str = "stged",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return the markers of a type's subpopulations, or each spot's subpopulation.

    The clusters were found on the same data, so the p-values only rank genes.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.subpopulations`.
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
    ``"markers"``
        A row per ``subpopulation`` and ``gene`` with a ``log2_fold_change`` over 0.25 and a ``padj`` under 0.05 against
        the type's other spots, best first. ``score`` and ``pval`` are Wilcoxon's. ``fraction`` and ``fraction_rest``
        are the shares of spots with counts. ``count_share`` is the share of the gene's counts that the type accounts
        for in its spots. One subpopulation alone has no markers.
    ``"spots"``
        ``spot`` and ``subpopulation``.

    Examples
    --------
    >>> st.get.subpopulations(adata, "Tumor cells").query("subpopulation == '0'")
    """
    check_choice("kind", kind, ("markers", "spots"))
    result = read_result(read_fit(read_table(data, table_key), key), "subpopulations", str(cell_type))
    return result.tables["markers"] if kind == "markers" else by_spot(result.obs)
