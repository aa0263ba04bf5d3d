from __future__ import annotations

from importlib.util import find_spec

import pandas as pd

from .._inputs.options import check_integer
from .._inputs.table import Data, writable
from .._logging import info
from .._parallel import serial_blas
from .._stats.fates import fate_probabilities
from .._store import Result, read_fit, read_result, write_results
from ._states import common_spots, generator, numbered


@serial_blas()
def fates(
    data: Data,
    cell_type: str,
    *,
    n_fates: int | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    copy: bool = False,
) -> Data | None:
    """Find where a type's pseudotime ends, and with CellRank how likely each spot is to lead to each end.

    Run :func:`stged.tl.pseudotime` first. A trajectory without branches has one fate, with probability 1 everywhere.
    CellRank is an extra: ``pip install "stged[cellrank]"``.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        A type with a pseudotime.
    n_fates
        How many ends to take. By default, every branch that rises a tenth of the pseudotime above its fork and holds
        2% of the spots.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    random_state
        The seed.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. With ``<type>`` as in :func:`stged.get.layer_key`, it writes:

    ``obs["stged_fate_0_<type>"]``, ``obs["stged_fate_1_<type>"]``, ...
        Probabilities, which sum to 1 in a spot that holds the type.
    ``obs["stged_terminal_state_<type>"]``
        For the spots that form an end, its fate.

    :func:`stged.get.expression` has them as ``obs["fate_0"]``, ... and ``obs["terminal_state"]``, and
    :func:`stged.get.fates` as a long table.

    Examples
    --------
    >>> st.tl.pseudotime(adata, "Fibroblasts", root_position=(1500, 1300))
    >>> st.tl.fates(adata, "Fibroblasts")
    >>> st.pl.fates(adata, "Fibroblasts")
    """
    if find_spec("cellrank") is None:
        raise ImportError('st.tl.fates needs CellRank. Install it with: pip install "stged[cellrank]"')
    if n_fates is not None:
        check_integer("n_fates", n_fates, 1, 50)
    rng = generator(random_state)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    order = read_result(fit, "pseudotime", cell_type)
    common_spots(fit, cell_type)

    points, times = order.obsm["X_states"].astype(float), order.obs["pseudotime"].to_numpy(float)
    probabilities, ends = fate_probabilities(points, times, order.params.get("n_neighbors"), n_fates, rng)
    info(f"{cell_type!r} has {probabilities.shape[1]} fates.")
    obs = pd.DataFrame(probabilities).add_prefix("fate_").assign(terminal_state=numbered(ends, probabilities.shape[1]))
    write_results(fit, "fates", {cell_type: Result({"n_fates": n_fates, "random_state": random_state}, obs=obs)})
    return data if copy else None
