from matplotlib.axes import Axes

from .. import get
from .._inputs.table import Data
from ._figure import literal, panel_grid


def ensemble(data: Data, key: str = "stged_ensemble", *, ax: Axes | None = None, table_key: str | None = None) -> Axes:
    """Plot the weight of each estimate in :func:`stged.tl.ensemble` as a bar.

    Parameters
    ----------
    data
        An AnnData or SpatialData with that result.
    key
        That call's ``key_added``.
    ax
        Where to draw. By default a new figure.
    table_key
        The table of a SpatialData.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> st.pl.ensemble(adata)
    """
    table = get.ensemble(data, key, table_key=table_key).sort_values("weight", kind="stable")
    (ax,) = panel_grid(1, ax, size=(3.5 + 0.08 * table["estimate"].str.len().max(), 0.9 + 0.3 * len(table)))
    ax.barh(range(len(table)), table["weight"], tick_label=[literal(name) for name in table["estimate"]])
    ax.set_xlabel("Weight in the ensemble")
    return ax
