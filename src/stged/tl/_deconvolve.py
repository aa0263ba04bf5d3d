import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._inputs.counts import read_counts
from .._inputs.table import Data, read_table, writable
from .._runs.memory import InMemory
from .._runs.plan import Options, Weight, make_plan
from .._runs.run import run
from .._store import write_fit


def deconvolve(
    data: "Data | str | os.PathLike[str]",
    reference: AnnData | pd.DataFrame | None = None,
    *,
    cell_type_key: str | None = None,
    proportions: str | pd.DataFrame | np.ndarray | None = None,
    model: Literal["counts", "least_squares"] = "counts",
    layer: str | None = None,
    reference_layer: str | None = None,
    gene_symbols: str | None = None,
    cell_types: Sequence[Any] | None = None,
    rename: Mapping[Any, Any] | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    connectivity_key: str | None = None,
    min_proportion: float = 0.05,
    min_counts: float = 0,
    genes: str | Iterable[str] | None = None,
    graph_weight: Weight = None,
    reference_weight: Weight = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    key_added: str = "stged",
    table_key: str | None = None,
    copy: bool = False,
) -> "Data | None":
    """Estimate what each cell type expresses in each spot.

    Parameters
    ----------
    data
        The spots, with raw counts: an AnnData or a SpatialData. With ``output``, also the path of an h5ad file or of
        an AnnData or SpatialData Zarr store.
    reference
        Labelled single cells with raw counts, or a table of mean counts per type such as
        :func:`~stged.pp.signatures` returns. It may be ``None`` if ``proportions`` are given.
    cell_type_key
        The column of ``reference.obs`` that holds the types.
    proportions
        Each type's share of each spot: a key of ``obsm``, a DataFrame, or an array with ``cell_types``. Abundances and
        percentages are rescaled. ``None`` estimates them as :func:`~stged.tl.proportions` does.
    model
        ``"counts"`` divides each spot's counts among its types. ``"least_squares"`` is the objective of the STged
        paper, on log counts per million.
    layer, reference_layer
        Where the raw counts are, if not in ``X``. ``"raw"`` stands for ``.raw``.
    gene_symbols
        A ``var`` column to match genes by, where one side is indexed by Ensembl ids.
    cell_types
        The names of the columns, if ``proportions`` is a bare array.
    rename
        New names for types, in both the reference and the proportions. Types that get the same name are merged.
    spatial_key
        The coordinates in ``obsm``.
    library_key
        The ``obs`` column that names each spot's slide.
    connectivity_key
        Your own spatial graph in ``obsp``. By default it is built as :func:`~stged.pp.spatial_graph` does.
    min_proportion
        A type is reported in the spots where its share is above this, and where it is the largest.
    min_counts
        Skip spots with fewer counts. The paper uses 100, and its model then also drops such reference cells.
    genes
        Store only these genes. The fit still uses all.
    graph_weight, reference_weight
        How much the neighbors and the reference count; 0 turns one off. In the count model they are one over the
        counts at which neighbors get half the say (chosen from the data), and the counts that the reference is worth
        per type and gene (3). In the paper's they are its two lambdas, by its rules, and may be a mapping by type.
    output
        A new Zarr store to write to, block by block on Dask, for results that do not fit in memory. It gets a copy of
        ``data`` and the fit; ``data`` itself is not changed. Only the count model runs this way.
    overwrite
        Replace ``output`` if it exists.
    random_state
        The seed for the sample of spots that large data are fitted on.
    n_jobs
        Threads; by default all cores. The result does not depend on it.
    key_added
        The prefix of all that is stored. An earlier fit under it is removed, with the results that came from it.
    table_key
        The table of a SpatialData.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, the copy, or with ``output`` the table as :func:`~stged.io.open_result` opens it. These fields are set:

    ``layers["stged_<type>"]``
        Per type, log-normalized expression. Read it with :func:`~stged.get.expression`.
    ``obsm["stged_total_counts"]``, ``obs["stged_unassigned"]``, ``obs["stged_spot_counts"]``
        Each type's counts per spot and those that no reported type took (count model only), and all of the spot's.
    ``obsm["stged_proportions"]``, ``obsp["stged_connectivities"]``, ``varm["stged_reference"]``
        The proportions, graph and summed reference counts that were used.
    ``varm["stged_signatures"]``, ``varm["stged_count_share"]``, ``var["stged_stored"]``
        Each type's mean profile, its share of each gene's counts in its spots, and which genes the layers hold.
    ``obs["stged_misfit"]``
        How badly each spot is explained. It is high where a type is missing from the reference.
    ``uns["stged"]``, ``uns["stged_proportions"]``
        Parameters, convergence and the types' names.

    Examples
    --------
    >>> adata, reference = st.datasets.simulated()
    >>> st.tl.deconvolve(adata, reference, cell_type_key="cell_type")
    >>> fibroblasts = st.get.expression(adata, "Fibroblasts")
    """
    options = Options(
        model=model,
        cell_type_key=cell_type_key,
        layer=layer,
        reference_layer=reference_layer,
        gene_symbols=gene_symbols,
        spatial_key=spatial_key,
        library_key=library_key,
        connectivity_key=connectivity_key,
        min_proportion=min_proportion,
        min_counts=min_counts,
        random_state=random_state,
        key_added=key_added,
    )
    plan_for = partial(
        make_plan,
        options=options,
        reference=reference,
        proportions=proportions,
        cell_types=cell_types,
        rename=rename,
        genes=genes,
        graph_weight=graph_weight,
        reference_weight=reference_weight,
        n_jobs=n_jobs,
    )
    if output is not None:
        from .._runs.to_disk import run_to_disk

        return run_to_disk(data, plan_for, options, output, overwrite=overwrite, table_key=table_key, n_jobs=n_jobs)
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            'data is a path, so the result needs one too. Pass output="result.zarr", or read the file first.'
        )
    adata = read_table(data, table_key)
    counts = read_counts(adata, layer)
    fit = run(InMemory(counts, n_jobs), plan_for(data, adata))
    data, adata = writable(data, table_key, copy=copy)
    write_fit(adata, key_added, fit)
    return data if copy else None
