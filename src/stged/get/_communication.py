"""The table of ligand-receptor signals."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from .._inputs.options import check_choice
from .._inputs.table import Data, read_table
from .._store import read_fit, read_result


def communication(
    data: Data,
    *,
    sources: str | Sequence[str] | None = None,
    targets: str | Sequence[str] | None = None,
    by: Literal["interaction", "pathway"] = "interaction",
    key: str = "stged",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Return the signals that :func:`stged.tl.communication` tested, the strongest calls first.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    sources, targets
        Keep the signals from these types, or to these.
    by
        ``"pathway"`` sums each pathway's significant pairs.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per ``source``, ``target`` and ``interaction``, with its ``pathway``, ``ligand``, ``receptor``, CellChat's
    score ``prob``, ``pval``, ``padj`` and ``significant``. Signals that a type does not express have no row.
    By pathway, a row per ``source``, ``target`` and ``pathway``, with the summed ``prob`` and ``n_interactions``.

    Examples
    --------
    >>> st.get.communication(adata, targets="T cells", by="pathway")
    """
    check_choice("by", by, ("interaction", "pathway"))
    fit = read_fit(read_table(data, table_key), key)
    table = read_result(fit, "communication").tables["signals"]
    table = table[table["source"].isin(fit.select(sources)) & table["target"].isin(fit.select(targets))]
    if by == "interaction":
        return table.reset_index(drop=True)
    pathways = table[table["significant"]].groupby(["source", "target", "pathway"], as_index=False)
    summed = pathways.agg(prob=("prob", "sum"), n_interactions=("prob", "size"))
    return summed.sort_values("prob", ascending=False, kind="stable", ignore_index=True)
