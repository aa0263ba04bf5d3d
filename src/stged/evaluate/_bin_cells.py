"""Spots with known truth, made from labelled single cells."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.coordinates import read_coordinates, read_libraries, slide_column
from .._inputs.counts import read_counts
from .._inputs.options import check_column, check_flag, check_integer, check_number
from .._inputs.signatures import read_labels
from .._inputs.table import Data, read_table
from .._logging import warn
from ._layout import spots_and_truth


def bin_cells(
    data: Data,
    *,
    cell_type_key: str,
    bin_size: float,
    min_cells: int = 1,
    shuffle: bool = False,
    layer: str | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    table_key: str | None = None,
    random_state: int = 0,
) -> tuple[AnnData, AnnData]:
    """Sum labelled single cells, such as Xenium's or MERFISH's, into square spots whose truth is known.

    Cells without a label or a position are left out, with a warning. Of three coordinates, the first two are used.

    Parameters
    ----------
    data
        Cells with raw counts, positions and types: an AnnData or a SpatialData.
    cell_type_key
        The ``obs`` column of the types.
    bin_size
        The side of a spot, in the coordinates' unit. A Visium spot has the area of a square of 49 micrometers.
    min_cells
        Spots with fewer cells are dropped.
    shuffle
        Let cells swap places within their type and slide first. Proportions stay as they are, and any dependence of a
        type's expression on its place or its neighbors is gone, which makes a negative control.
    layer
        Where the raw counts are, by default ``X``.
    spatial_key
        The ``obsm`` key of the positions. A SpatialData's table without it uses its elements' centroids.
    library_key
        The ``obs`` column of the slides, which are binned apart.
    table_key
        The table of a SpatialData.
    random_state
        The seed of ``shuffle``.

    Returns
    -------
    spots
        Counts, the squares' centers in ``obsm["spatial"]``, the true cell fractions in ``obsm["proportions"]``
        (under safe names if a type's has a ``/``: :func:`stged.get.proportions` gives the real ones),
        ``obs["n_cells"]``, and for several slides ``obs["library_id"]``.
    truth
        Counts with a row per spot and type in it, with ``obs["spot"]``, ``obs["cell_type"]`` and ``obs["n_cells"]``.

    Examples
    --------
    >>> spots, truth = st.evaluate.bin_cells(cells, cell_type_key="cell_type", bin_size=50)
    """
    check_number("bin_size", bin_size, 0, above=True)
    check_integer("min_cells", min_cells, 1)
    check_integer("random_state", random_state, 0)
    check_flag("shuffle", shuffle)
    cells = read_table(data, table_key)
    counts, (labels, cell_types) = read_counts(cells, layer), cell_labels(cells, cell_type_key)
    xy, libraries = read_coordinates(data, cells, spatial_key)[:, :2], read_libraries(cells, library_key)
    used = np.flatnonzero((labels >= 0) & ~np.isnan(xy[:, 0]))
    if not len(used):
        raise ValueError(f"No cell has both a type in obs[{cell_type_key!r}] and a position.")
    if len(used) < cells.n_obs:
        warn(f"{cells.n_obs - len(used):,} of {cells.n_obs:,} cells have no type or no position, and are left out.")
    labels, slide = labels[used], libraries.codes[used]
    source = used[_within_groups([labels, slide], np.random.default_rng(random_state))] if shuffle else used

    squares = pd.DataFrame(np.floor(xy[used] / bin_size), columns=["x", "y"]).assign(slide=slide)
    grouped = squares.groupby(["slide", "x", "y"])
    spot, sizes = grouped.ngroup().to_numpy(), grouped.size()
    large = sizes.to_numpy() >= min_cells
    if large.sum() < 2 or sizes.max() < 2:
        width, height = np.ptp(xy[used], axis=0)
        raise ValueError(
            f"bin_size={bin_size:g} and min_cells={min_cells} give {large.sum():,} spots of up to {sizes.max():,} "
            f"cells. The cells span {width:,.4g} x {height:,.4g}: choose a size in that unit that holds several."
        )
    kept, centers = large[spot], sizes.index[large].to_frame(index=False)
    spot = (large.cumsum() - 1)[spot[kept]]
    n_cells = np.zeros((large.sum(), len(cell_types)), np.int64)
    np.add.at(n_cells, (spot, labels[kept]), 1)
    row = np.unique(spot * len(cell_types) + labels[kept], return_inverse=True)[1]
    rows = sp.csr_matrix((np.ones(len(row), np.float32), (row, source[kept])), (row.max() + 1, cells.n_obs)) @ counts

    obs = pd.DataFrame({"n_cells": n_cells.sum(1)}, index=[f"spot_{j + 1}" for j in range(len(n_cells))])
    if slide_column(cells, library_key) is not None:
        obs["library_id"] = pd.Categorical.from_codes(centers["slide"], libraries.categories).remove_unused_categories()
    found = n_cells.any(0)
    coordinates = (centers[["x", "y"]].to_numpy() + 0.5) * bin_size
    return spots_and_truth(rows, n_cells[:, found], pd.Index(cell_types)[found], obs, cells.var, coordinates)


def cell_labels(cells: AnnData, cell_type_key: str) -> tuple[np.ndarray, list[str]]:
    """Return each cell's type, or -1, and the types' names."""
    return read_labels(check_column("cell_type_key", cell_type_key, cells.obs, "obs"), None)


def _within_groups(keys: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Draw a permutation that keeps every key as it is."""
    permutation = np.empty(len(keys[0]), np.int64)
    permutation[np.lexsort(keys)] = np.lexsort([rng.random(len(permutation)), *keys])
    return permutation
