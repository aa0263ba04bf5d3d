from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .._inputs.estimates import read_estimates
from .._inputs.table import Data, read_table, writable
from .._logging import info
from .._models.ensemble import combine_estimates
from .._store import check_key, write_proportions


def ensemble(
    data: Data,
    estimates: Sequence[str | pd.DataFrame] | Mapping[str, str | pd.DataFrame],
    *,
    rename: Mapping[Any, Any] | None = None,
    key_added: str = "stged_ensemble",
    table_key: str | None = None,
    copy: bool = False,
) -> "Data | None":
    """Combine several estimates of the proportions by EnDecon's weighted median.

    An estimate weighs more the closer it is to the result. The weights therefore measure agreement, not accuracy.

    Parameters
    ----------
    data
        The spots: an AnnData or a SpatialData.
    estimates
        Two or more keys of ``obsm`` or DataFrames, as a list or as a mapping that names them. Spots and types are
        matched by name, and abundances and percentages are rescaled. An estimate has no vote in a spot that it lacks,
        and votes zero for a type that it lacks.
    rename
        New names for types, in all estimates. Types that get the same name are merged.
    key_added
        Where the result is stored.
    table_key
        The table of a SpatialData.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. These fields are set:

    ``obsm[key_added]``
        Spots x types. Rows sum to 1, or to 0 for a spot that every estimate lacks. Pass the key to
        :func:`~stged.tl.deconvolve` as ``proportions``, or to :func:`stged.get.proportions`.
    ``uns[key_added]``
        The types' names, and the weights, which :func:`stged.get.ensemble` reads.

    Examples
    --------
    >>> st.tl.ensemble(adata, {"ours": "own", "RCTD": st.io.read_proportions("rctd.csv"), "CARD": card})
    >>> st.get.ensemble(adata)
    """
    check_key(key_added)
    values, names, cell_types = read_estimates(read_table(data, table_key), estimates, rename)
    combined, weights = combine_estimates(values)
    info("Weights: " + ", ".join(f"{name} {weight:.2f}" for name, weight in zip(names, weights, strict=True)) + ".")
    data, adata = writable(data, table_key, copy=copy)
    details = {"weights": pd.DataFrame({"estimate": names, "weight": weights})}
    write_proportions(adata, key_added, pd.DataFrame(combined, columns=cell_types), details)
    return data if copy else None
