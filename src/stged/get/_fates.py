from __future__ import annotations

import numpy as np
import pandas as pd

from .._inputs.table import Data, read_table
from .._store import read_fit, read_result
from ._spots import numbered_columns


def fates(data: Data, cell_type: str, *, key: str = "stged", table_key: str | None = None) -> pd.DataFrame:
    """Return a type's fate probabilities.

    Parameters
    ----------
    data
        An AnnData or SpatialData after :func:`stged.tl.fates`.
    cell_type
        The type.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per ``spot`` and ``fate``, with its ``probability``, and ``terminal``: whether the spot is part of that end.

    Examples
    --------
    >>> st.get.fates(adata, "Fibroblasts").pivot(index="spot", columns="fate", values="probability")
    """
    obs = read_result(read_fit(read_table(data, table_key), key), "fates", str(cell_type)).obs
    table = numbered_columns(obs, "fate", "probability")
    return table.assign(
        terminal=table["fate"].to_numpy(object) == np.resize(obs["terminal_state"].to_numpy(object), len(table))
    )
