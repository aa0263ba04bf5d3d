import pandas as pd

from .._inputs.table import Data, read_table
from .._store import read_ensemble_weights


def ensemble(data: Data, key: str = "stged_ensemble", *, table_key: str | None = None) -> pd.DataFrame:
    """Return the weights of :func:`stged.tl.ensemble`. :func:`proportions` reads the combined proportions.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    key
        That call's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per ``estimate``, with its ``weight``. The weights sum to 1, and measure agreement, not accuracy.

    Examples
    --------
    >>> st.get.ensemble(adata).sort_values("weight")
    """
    return read_ensemble_weights(read_table(data, table_key), key)
