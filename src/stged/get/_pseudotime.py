from __future__ import annotations

from typing import Literal

import pandas as pd

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._spots import by_spot


def pseudotime(
    data: Data,
    cell_type: str,
    *,
    kind: Literal["spots", "trends"] = "spots",
    key: str = "stged",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return a type's pseudotime, or how its genes follow it.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.pseudotime`.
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
    ``"spots"``
        ``spot`` and ``pseudotime``.
    ``"trends"``
        ``gene``, its ``correlation`` with the rank of pseudotime, strongest first, and ``count_share``: the share of
        its counts that the type accounts for in its spots. There are no p-values, since these genes made the order.

    In both, ``attrs["root"]`` names the root spot, and ``attrs["root_kind"]`` says how it was given: ``"spot"``,
    ``"subpopulation"``, ``"region"``, ``"position"``, ``"genes"``, or ``"arbitrary"``.

    Examples
    --------
    >>> st.get.pseudotime(adata, "Fibroblasts", kind="trends").head(20)
    """
    check_choice("kind", kind, ("spots", "trends"))
    result = read_result(read_fit(read_table(data, table_key), key), "pseudotime", str(cell_type))
    table = by_spot(result.obs) if kind == "spots" else result.tables["trends"]
    table.attrs = {name: str(result.params[name]) for name in ("root", "root_kind")}
    return table
