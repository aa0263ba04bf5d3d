from .._inputs.table import Data, read_table
from .._store import read_fit


def layer_key(data: Data, cell_type: str, *, key: str = "stged", table_key: str | None = None) -> str:
    """Name the layer that holds a cell type's expression.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        The type, under your own name.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The key in ``layers``. Its rows are empty where the type is absent, so use it to plot, and
    :func:`~stged.get.expression` to analyze.

    Examples
    --------
    >>> sc.pl.embedding(adata, "spatial", color="COL1A1", layer=st.get.layer_key(adata, "Fibroblasts"))
    """
    return read_fit(read_table(data, table_key), key).layer_key(cell_type)
