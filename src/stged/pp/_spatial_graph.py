"""The graph of neighboring spots, stored as squidpy stores its own."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_matrix

from .._inputs.coordinates import read_coordinates, read_libraries
from .._inputs.graph import build_graph
from .._inputs.table import Data, writable
from .._store import safe_keys
from .._store.slots import replace, text_array


def spatial_graph(
    data: Data,
    *,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    key_added: str = "spatial",
    overwrite: bool = False,
    table_key: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Link each spot to its neighbors.

    This is the graph that :func:`stged.tl.deconvolve` builds when it is given none. Each slide's layout is recognized
    from its coordinates: a spot has up to 6 neighbors on a hexagonal grid, and up to 8 on a square grid or among
    irregular positions. No edge crosses a gap in the tissue or joins two slides.

    Parameters
    ----------
    data
        The spots, as an AnnData or a SpatialData.
    spatial_key
        The key of ``obsm`` with 2-D or 3-D coordinates, in any unit. A SpatialData's table without
        ``obsm["spatial"]`` uses the centroids of the element that it annotates.
    library_key
        The column of ``obs`` that names the slides, if there are several.
    key_added
        The prefix of the keys written. squidpy's tools look for the default.
    overwrite
        Whether to replace a different graph that is stored under these keys.
    table_key
        The table of a SpatialData that has several.
    copy
        Whether to write to a copy and return it.

    Returns
    -------
    ``None``, or the copy. Writes:

    ``obsp["spatial_connectivities"]``
        1 for each pair of neighbors. Pass this key to :func:`stged.tl.deconvolve` as ``connectivity_key``.
    ``obsp["spatial_distances"]``
        Their distance, in the unit of the coordinates.
    ``uns["spatial_neighbors"]``
        These two keys, and under ``"params"`` each slide's ``layouts``: hexagonal, square or irregular.

    Examples
    --------
    >>> spots, _ = st.datasets.simulated()
    >>> st.pp.spatial_graph(spots)
    >>> sq.gr.spatial_autocorr(spots)
    """
    if not isinstance(key_added, str) or safe_keys([key_added]) != [key_added]:
        raise ValueError(f"key_added={key_added!r} cannot be saved. Use letters, digits and '_'.")
    data, adata = writable(data, table_key, copy=copy)
    coordinates, libraries = read_coordinates(data, adata, spatial_key), read_libraries(adata, library_key)
    graph, layouts = build_graph(adata.obs, coordinates, libraries, declared=library_key is not None)
    edges = graph.tocoo()
    lengths = np.linalg.norm(coordinates[edges.row] - coordinates[edges.col], axis=1)
    graphs = {
        f"{key_added}_connectivities": graph,
        f"{key_added}_distances": csr_matrix((lengths, (edges.row, edges.col)), shape=graph.shape),
    }
    for key, new in graphs.items():
        if not overwrite and key in adata.obsp and (csr_matrix(adata.obsp[key]) != new).nnz:
            raise ValueError(
                f"adata.obsp[{key!r}] holds another graph. Pass overwrite=True to replace it, or another key_added."
            )
    params = {
        "coord_type": "generic" if "irregular" in layouts else "grid",
        "n_neighbors": 6 if set(layouts) == {"hexagonal"} else 8,
        "layouts": text_array(layouts),
    }
    record = dict(zip(("connectivities_key", "distances_key"), graphs, strict=True)) | {"params": params}
    slots = {f"obsp/{key}": new for key, new in graphs.items()} | {f"uns/{key_added}_neighbors": record}
    replace(adata, list(slots), slots)
    return data if copy else None
