"""The spatial graph, built or the user's own."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import block_diag, csr_matrix, identity

from .._logging import info, listed, warn
from .counts import as_csr
from .lattice import Neighbors, find_neighbors
from .slides import check_one_slide, check_repeats

MAX_MEAN_NEIGHBORS = 200


def read_graph(
    adata: AnnData,
    coordinates: np.ndarray | None,
    libraries: pd.Categorical,
    connectivity_key: str | None = None,
    *,
    declared: bool = False,
) -> csr_matrix:
    """Return symmetric float32 weights with an empty diagonal and no edge between slides.

    A single slide is checked for signs of being several, unless the user ``declared`` it with a ``library_key``.
    """
    if connectivity_key is None:
        assert coordinates is not None
        return build_graph(adata.obs, coordinates, libraries, declared=declared)[0]
    graph = _users_graph(adata, libraries, connectivity_key)
    if not declared and len(libraries.categories) == 1:
        check_one_slide(adata.obs, graph, coordinates, crowded=False)
    return graph


def build_graph(
    obs: pd.DataFrame, coordinates: np.ndarray, libraries: pd.Categorical, *, declared: bool = False
) -> tuple[csr_matrix, list[str]]:
    """Link the neighbors on each slide. Return the graph and each slide's layout."""
    placed = ~np.isnan(coordinates).any(1)
    if not placed.all():
        warn(f"{(~placed).sum():,} spots have NaN coordinates and get no neighbors: {listed(obs.index[~placed], 3)}.")
    order = np.lexsort((*coordinates.T, libraries.codes))
    order = order[placed[order]]
    slides = np.split(order, np.searchsorted(libraries.codes[order], np.arange(1, len(libraries.categories))))
    found = [_slide_graph(obs, coordinates, rows) for rows in slides]
    edges = block_diag([slide.edges for slide in found], format="coo")
    graph = csr_matrix((edges.data, (order[edges.row], order[edges.col])), shape=(len(obs),) * 2, dtype=np.float32)
    if not declared and len(found) == 1:
        check_one_slide(obs, graph, coordinates, crowded=found[0].crowded)
    layouts = [slide.layout for slide in found]
    info(f"Spatial graph: {' and '.join(sorted(set(layouts)))}, {graph.nnz / len(obs):.1f} neighbors per spot.")
    return graph, layouts


def _slide_graph(obs: pd.DataFrame, coordinates: np.ndarray, rows: np.ndarray) -> Neighbors:
    """Link spots sorted by position. Those at one position are neighbors, and share that position's neighbors."""
    points = coordinates[rows]
    first = np.append(True, (points[1:] != points[:-1]).any(1))[: len(rows)]
    if first.all():
        return find_neighbors(points)
    position = first.cumsum() - 1
    check_repeats(obs, rows, position)
    found = find_neighbors(points[first])
    at = csr_matrix((np.ones(len(rows), np.float32), (np.arange(len(rows)), position)))
    edges = at @ (found.edges + identity(first.sum())) @ at.T - identity(len(rows))
    return found._replace(edges=as_csr(edges))


def _users_graph(adata: AnnData, libraries: pd.Categorical, connectivity_key: str) -> csr_matrix:
    key = connectivity_key if connectivity_key in list(adata.obsp) else f"{connectivity_key}_connectivities"
    if key not in adata.obsp:
        raise KeyError(f"connectivity_key={connectivity_key!r} is not in adata.obsp. It has: {listed(adata.obsp)}.")
    if key.endswith("distances"):
        raise ValueError(
            f"obsp[{key!r}] holds distances, but a graph's weights must be larger for closer spots. "
            f"Pass connectivity_key={key.removesuffix('distances') + 'connectivities'!r}."
        )
    graph = as_csr(adata.obsp[key])
    if graph.nnz > MAX_MEAN_NEIGHBORS * adata.n_obs:
        raise ValueError(
            f"obsp[{key!r}] has {graph.nnz / adata.n_obs:,.0f} neighbors per spot, and the limit is "
            f"{MAX_MEAN_NEIGHBORS}. Pass a sparser graph as connectivity_key, or none."
        )
    graph = graph.astype(np.float32)
    if not np.isfinite(graph.data).all() or (graph.data < 0).any():
        raise ValueError(f"obsp[{key!r}] has NaN, infinite or negative weights. connectivity_key needs weights >= 0.")
    edges = graph.maximum(graph.T).tocoo()
    between = libraries.codes[edges.row] != libraries.codes[edges.col]
    if between.any():
        warn(f"{between.sum() // 2:,} edges of obsp[{key!r}] link different slides, and are left out.")
    kept = ~between & (edges.row != edges.col)
    return csr_matrix((edges.data[kept], (edges.row[kept], edges.col[kept])), shape=graph.shape)
