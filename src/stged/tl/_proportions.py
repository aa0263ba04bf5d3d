from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._inputs.coordinates import read_libraries, slide_column
from .._inputs.counts import read_counts
from .._inputs.options import check_integer
from .._inputs.reference import read_reference
from .._inputs.table import Data, read_table, writable
from .._logging import info, warn
from .._models.rows import Rows
from .._parallel import thread_count
from .._runs.memory import InMemory
from .._runs.proportions import estimate
from .._store import check_key, write_proportions


def proportions(
    data: Data,
    reference: AnnData | pd.DataFrame,
    *,
    cell_type_key: str | None = None,
    layer: str | None = None,
    reference_layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
    library_key: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    key_added: str = "stged_proportions",
    table_key: str | None = None,
    copy: bool = False,
) -> "Data | None":
    """Estimate each cell type's share of the cells in each spot.

    This is what :func:`~stged.tl.deconvolve` does when it is given no proportions. It needs no coordinates.

    Parameters
    ----------
    data
        The spots, with raw counts: an AnnData or a SpatialData.
    reference
        Labelled single cells with raw counts, or a table of mean counts per type such as
        :func:`~stged.pp.signatures` returns.
    cell_type_key
        The column of ``reference.obs`` that holds the types.
    layer, reference_layer
        Where the raw counts are, if not in ``X``. ``"raw"`` stands for ``.raw``.
    gene_symbols
        A ``var`` column to match genes by, where one side is indexed by Ensembl ids.
    rename
        New names for the reference's types. Types that get the same name are merged.
    library_key
        The ``obs`` column that names each spot's slide. Each slide gets its own gene efficiencies and ambient RNA.
    random_state
        The seed for the sample of spots that large data are fitted on.
    n_jobs
        Threads; by default all cores. The result does not depend on it.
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
        Spots x types. Rows sum to 1, or to 0 for a spot without counts. :func:`stged.get.proportions` returns it
        under the types' real names.
    ``uns[key_added]``
        The types' names, ``"params"``, the number of genes used (``"n_genes"``), and the ambient counts per spot
        (``"ambient_counts"``) that were found on each of the ``"slides"``.

    Examples
    --------
    >>> adata, reference = st.datasets.simulated()
    >>> st.tl.proportions(adata, reference, cell_type_key="cell_type")
    >>> st.get.proportions(adata).mean()
    """
    check_key(key_added)
    check_integer("random_state", random_state, 0, 2**63 - 1)
    thread_count(n_jobs)
    adata = read_table(data, table_key)
    counts, libraries = read_counts(adata, layer), read_libraries(adata, library_key)
    cells = read_reference(
        reference, adata, cell_type_key=cell_type_key, layer=reference_layer, gene_symbols=gene_symbols, rename=rename
    )
    usable = Rows(counts, np.arange(adata.n_obs)).spot_totals() > 0
    if not usable.all():
        warn(f"Skipping {(~usable).sum():,} of {adata.n_obs:,} spots without counts.")

    codes = libraries.codes.astype(np.int64)
    fractions, details = estimate(InMemory(counts, n_jobs), cells, usable, codes, random_state)
    info(f"Estimated {len(cells.cell_types)} cell types in {usable.sum():,} spots from {details['n_genes']:,} genes.")

    params = {
        "cell_type_key": cell_type_key,
        "layer": layer,
        "reference_layer": reference_layer,
        "gene_symbols": gene_symbols,
        "library_key": slide_column(adata, library_key),
        "random_state": random_state,
    }
    details |= {"params": params, "slides": libraries.categories[: len(details["ambient_counts"])]}
    data, adata = writable(data, table_key, copy=copy)
    write_proportions(adata, key_added, pd.DataFrame(fractions, columns=cells.cell_types), details)
    return data if copy else None
