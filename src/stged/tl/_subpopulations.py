from __future__ import annotations

import numpy as np
import pandas as pd

from .._inputs.options import check_integer, check_number
from .._inputs.table import Data, writable
from .._logging import info, warn
from .._parallel import serial_blas, thread_count
from .._stats.clusters import find_clusters
from .._stats.markers import find_markers
from .._store import Result, read_fit, read_result, results_of, write_results
from ._states import generator, name_genes, numbered, read_states


@serial_blas()
def subpopulations(
    data: Data,
    cell_type: str,
    *,
    resolution: float | None = None,
    n_neighbors: int = 20,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Cluster the spots that hold a type by that type's own state, find markers, and lay the spots out by UMAP.

    The type's share of the spot, the other types in it, its depth and its slide are taken out first. A type that then
    varies no more than noise is one subpopulation. A continuous gradient is cut into pieces, usually two.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        A type in 30 spots or more.
    resolution
        Of Leiden's clustering: higher gives more clusters. By default their number is chosen from the data.
    n_neighbors
        Of the graph of similar spots.
    library_key
        The ``obs`` column that names the slides. By default the fit's.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    random_state
        The seed.
    n_jobs
        Threads for the markers' test. By default all cores.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. With ``<type>`` as in :func:`stged.get.layer_key`, it writes:

    ``obs["stged_subpopulation_<type>"]``, ``obsm["stged_X_umap_<type>"]``
        Clusters ``"0"``, ``"1"``, ... from the largest, and the layout. Both are missing where the type is absent.
        :func:`stged.get.expression` has them as ``obs["subpopulation"]`` and ``obsm["X_umap"]``.
    ``uns["stged"]``
        The markers, which :func:`stged.get.subpopulations` reads.

    Results made from the type's earlier subpopulations are removed: their region enrichment, and a pseudotime that was
    rooted in one of them, with its fates.

    Examples
    --------
    >>> st.tl.subpopulations(adata, "Tumor cells")
    >>> st.pl.subpopulations(adata, "Tumor cells")
    >>> st.get.subpopulations(adata, "Tumor cells").groupby("subpopulation").head(5)
    """
    if resolution is not None:
        check_number("resolution", resolution, 0, 10, above=True)
    check_integer("n_neighbors", n_neighbors, 2, 200)
    rng, n_jobs = generator(random_state), thread_count(n_jobs)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    cell_type = fit.cell_types[fit.index(cell_type)]

    states = read_states(fit, cell_type, library_key, rng)
    labels, layout = find_clusters(states, resolution, n_neighbors, rng)
    count_share = fit.count_share[cell_type].to_numpy()
    markers = find_markers(fit.values(cell_type), labels, states.residuals, count_share, n_jobs)
    if markers.empty and resolution is None:  # clusters that no gene of the type's own tells apart
        labels = np.zeros_like(labels)
    n_clusters, n_components = labels.max() + 1, states.own.shape[1]
    markers["subpopulation"] = numbered(markers["subpopulation"].to_numpy(), n_clusters)
    if resolution is not None and not n_components:
        warn(f"{cell_type!r} varies no more than noise does, so it is one subpopulation at any resolution.")
    info(f"{cell_type!r} has {n_components} components above noise, and {n_clusters} subpopulations.")

    stale = ["region_enrichment"]
    if "pseudotime" in results_of(fit, cell_type):
        rooted = read_result(fit, "pseudotime", cell_type).params["root_kind"] == "subpopulation"
        stale += ["pseudotime", "fates"] if rooted else []
    result = Result(
        {
            "resolution": resolution,
            "n_neighbors": n_neighbors,
            "random_state": random_state,
            "n_components": n_components,
        },
        {"markers": name_genes(fit, cell_type, markers)},
        pd.DataFrame({"subpopulation": numbered(labels, n_clusters)}),
        {"X_umap": layout},
    )
    write_results(fit, "subpopulations", {cell_type: result}, stale)
    return data if copy else None
