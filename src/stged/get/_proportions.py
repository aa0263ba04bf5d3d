import pandas as pd

from .._inputs.table import Data, read_table
from .._store import read_proportions


def proportions(data: Data, key: str = "stged_proportions", *, table_key: str | None = None) -> pd.DataFrame:
    """Return a stored table of proportions under the cell types' real names.

    Parameters
    ----------
    data
        An AnnData or SpatialData.
    key
        The table's key in ``obsm``, or a fit's ``key_added``. The default is what the fit used, or what
        :func:`~stged.tl.proportions` estimated.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A copy with a row per spot and a column per type. A skipped spot's row is zero.

    Examples
    --------
    >>> st.get.proportions(adata).mean().sort_values()
    """
    adata = read_table(data, table_key)
    is_fit = isinstance(key, str) and key not in adata.obsm and f"{key}_proportions" in adata.obsm
    table = read_proportions(adata, f"{key}_proportions" if is_fit else key)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"obsm[{key!r}] is a {type(table).__name__} with no names, not a table of proportions.")
    return table.copy()
