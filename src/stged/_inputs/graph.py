"""The spatial graph, built or the user's own, and the checks that keep slides apart."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import block_diag, csr_matrix, identity, triu

from .._logging import info, listed, warn
from .counts import as_csr
from .lattice import Neighbors, find_neighbors, fit_lattice

MAX_SPOTS_AT_A_POSITION = 50
MAX_MEAN_NEIGHBORS = 200
_SLIDE_NAME = re.compile(r"librar|slide|sample|section|slice|batch|patient|donor|replicate|orig.ident", re.IGNORECASE)


def read_graph(
    adata: AnnData, coordinates: np.ndarray | None, libraries: pd.Categorical, connectivity_key: str | None = None
) -> csr_matrix:
    """Return symmetric float32 weights with an empty diagonal and no edge between slides."""
    if connectivity_key is not None:
        return _users_graph(adata, libraries, connectivity_key)
    assert coordinates is not None
    return build_graph(adata.obs, coordinates, libraries)[0]


def build_graph(obs: pd.DataFrame, coordinates: np.ndarray, libraries: pd.Categorical) -> tuple[csr_matrix, list[str]]:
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
    if len(found) == 1:
        _check_one_slide(obs, graph, coordinates if found[0].crowded else None)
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
    repeats, largest = len(rows) - first.sum(), np.bincount(position).max()
    if repeats > max(0.1 * len(rows), 5) or largest > MAX_SPOTS_AT_A_POSITION:
        twins = np.flatnonzero(~first)
        apart = {name: np.mean(codes[rows[twins]] != codes[rows[twins - 1]]) for name, codes in _groupings(obs)}
        likely = [name for name, share in apart.items() if share > 0.95]
        raise _overlap_error(
            f"{repeats:,} of {len(rows):,} spots have the same coordinates as another (up to {largest:,} at a position)",
            likely,
            "If these spots have no position, set their coordinates to NaN.",
        )
    found = find_neighbors(points[first])
    at = csr_matrix((np.ones(len(rows), np.float32), (np.arange(len(rows)), position)))
    edges = at @ (found.edges + identity(first.sum())) @ at.T - identity(len(rows))
    return found._replace(edges=as_csr(edges))


def _groupings(obs: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the columns that could name slides, as codes: first those whose names suggest it."""
    for name, column in sorted(obs.items(), key=lambda item: not _SLIDE_NAME.search(str(item[0]))):
        if column.dtype.kind != "f" or _SLIDE_NAME.search(str(name)):
            codes, values = pd.factorize(column)
            if 1 < len(values) <= len(obs) / 6:
                yield str(name), codes


def _check_one_slide(obs: pd.DataFrame, graph: csr_matrix, crowded: np.ndarray | None) -> None:
    """Look for a column that says these spots are several slides.

    ``crowded`` has the coordinates unless they form one clean lattice, on which no slide can lie over another.
    """
    if crowded is None:
        obs = obs[[name for name in obs if _SLIDE_NAME.search(str(name))]]
    if not obs.shape[1] or not graph.nnz:
        return
    one, other = triu(graph).nonzero()
    for name, codes in _groupings(obs):
        crossing = (codes[one] != codes[other]) & (codes[one] >= 0) & (codes[other] >= 0)
        named = _SLIDE_NAME.search(name)
        if crowded is not None and crossing.mean() > 0.1 and (named or _is_lattice(crowded, codes)):
            raise _overlap_error(
                f"{crossing.mean():.0%} of neighboring spots differ in obs[{name!r}]",
                [name],
                "If they are one slide, pass a column with a single value as library_key.",
            )
        if named and crossing.any():
            warn(
                f"{crossing.sum():,} edges of the spatial graph link spots that differ in obs[{name!r}]. "
                f"If these are different slides, pass library_key={name!r}."
            )
            return


def _is_lattice(coordinates: np.ndarray, codes: np.ndarray) -> bool:
    largest = coordinates[codes == np.bincount(codes[codes >= 0]).argmax(), :2]
    return len(largest) >= 20 and fit_lattice(np.unique(largest[~np.isnan(largest[:, 0])], axis=0)) is not None


def _overlap_error(finding: str, likely: list[str], otherwise: str) -> ValueError:
    fix = f"library_key={likely[0]!r}" if likely else "the column of obs that names them as library_key"
    return ValueError(
        f"{finding}, so they look like several slides with overlapping coordinates. Pass {fix}. {otherwise}"
    )


def _users_graph(adata: AnnData, libraries: pd.Categorical, connectivity_key: str) -> csr_matrix:
    key = connectivity_key if connectivity_key in adata.obsp else f"{connectivity_key}_connectivities"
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
            f"obsp[{key!r}] has {graph.nnz / adata.n_obs:,.0f} neighbors per spot, and the limit is {MAX_MEAN_NEIGHBORS}. "
            "Pass a sparser graph as connectivity_key, or none."
        )
    graph = graph.astype(np.float32)
    if not np.isfinite(graph.data).all() or (graph.data < 0).any():
        raise ValueError(f"obsp[{key!r}] has NaN, infinite or negative weights. connectivity_key needs weights >= 0.")
    edges = graph.maximum(graph.T).tocoo()
    between = libraries.codes[edges.row] != libraries.codes[edges.col]
    if between.any():
        warn(f"{between.sum() // 2:,} edges of obsp[{key!r}] link different slides, and are left out.")
    kept = ~between & (edges.row != edges.col)
    graph = csr_matrix((edges.data[kept], (edges.row[kept], edges.col[kept])), shape=graph.shape)
    if len(libraries.categories) == 1:
        _check_one_slide(adata.obs, graph, None)
    return graph
