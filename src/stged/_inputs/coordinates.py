"""Where the spots are: their coordinates, their slides and their neighbors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._logging import listed
from .graph import read_graph
from .options import check_column, check_type
from .table import Data


@dataclass(frozen=True)
class Layout:
    """The spots' arrangement.

    Attributes
    ----------
    coordinates
        Spots x 2 or 3, NaN for a spot without a position. ``None`` if the user's graph is all there is.
    from_element
        Whether they are the centroids of a SpatialData element, and so not in the table's ``obsm``.
    library_key
        The column of ``obs`` that names the slides: the one given, or a SpatialData table's region column.
    libraries
        Each spot's slide.
    graph
        Symmetric float32 weights with an empty diagonal and no edge between slides.
    """

    coordinates: np.ndarray | None
    from_element: bool
    library_key: str | None
    libraries: pd.Categorical
    graph: csr_matrix


def read_layout(
    data: Data,
    adata: AnnData,
    *,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    connectivity_key: str | None = None,
) -> Layout:
    """Read coordinates, slides and graph. The counts are not touched."""
    from_element = _uses_centroids(data, adata, spatial_key)
    needed = connectivity_key is None or from_element or spatial_key in adata.obsm
    coordinates = read_coordinates(data, adata, spatial_key) if needed else None
    libraries = read_libraries(adata, library_key)
    graph = read_graph(adata, coordinates, libraries, connectivity_key, declared=library_key is not None)
    return Layout(coordinates, from_element, slide_column(adata, library_key), libraries, graph)


def read_coordinates(data: Data, adata: AnnData, spatial_key: str = "spatial") -> np.ndarray:
    """Return ``obsm[spatial_key]``, or else the centroids of what a SpatialData's table annotates."""
    if _uses_centroids(data, adata, spatial_key):
        return _centroids(data, adata)
    if check_type("spatial_key", spatial_key, str) not in adata.obsm:
        raise KeyError(
            f"adata.obsm has no {spatial_key!r}. It has: {listed(adata.obsm)}. "
            "Store the spots' coordinates under that name, or name them with spatial_key where the call has it."
        )
    try:
        coordinates = np.array(adata.obsm[spatial_key], dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"obsm[{spatial_key!r}] must be a dense array of numbers. Check spatial_key.") from error
    if coordinates.ndim != 2 or coordinates.shape[1] not in (2, 3):
        raise ValueError(
            f"obsm[{spatial_key!r}] has shape {coordinates.shape}, but coordinates have 2 or 3 columns. "
            "Check spatial_key."
        )
    coordinates[~np.isfinite(coordinates).all(1)] = np.nan
    if np.isnan(coordinates).all():
        raise ValueError(f"obsm[{spatial_key!r}] gives no spot finite coordinates. Check spatial_key.")
    return coordinates


def slide_column(adata: AnnData, library_key: str | None) -> str | None:
    """Return ``library_key``, or without one the region column of a table that annotates several elements."""
    if library_key is not None:
        return library_key
    region_key = adata.uns.get("spatialdata_attrs", {}).get("region_key")
    return region_key if region_key in adata.obs and adata.obs[region_key].nunique() > 1 else None


def read_libraries(adata: AnnData, library_key: str | None) -> pd.Categorical:
    """Return each spot's slide, with no unused category. Without a column, all spots are on one slide."""
    key = slide_column(adata, library_key)
    if key is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), pd.Index(["slide"]))
    libraries = pd.Categorical(check_column("library_key", key, adata.obs, "adata.obs")).remove_unused_categories()
    if missing := (libraries.codes < 0).sum():
        raise ValueError(f"obs[{key!r}] is missing for {missing:,} spots. library_key must name every spot's slide.")
    if len(libraries.categories) > max(adata.n_obs / 3, 10):
        raise ValueError(
            f"obs[{key!r}] has {len(libraries.categories):,} values for {adata.n_obs:,} spots. "
            "library_key must be the column that names the slides."
        )
    return libraries


def _uses_centroids(data: Data, adata: AnnData, spatial_key: str) -> bool:
    annotates = not isinstance(data, AnnData) and "spatialdata_attrs" in adata.uns
    return annotates and spatial_key == "spatial" and spatial_key not in adata.obsm


def _centroids(data: Data, adata: AnnData) -> np.ndarray:
    from spatialdata import get_centroids
    from spatialdata.transformations import get_transformation

    attrs = adata.uns["spatialdata_attrs"]
    instances = adata.obs[attrs["instance_key"]].to_numpy()
    coordinates = np.full((adata.n_obs, 3), np.nan)
    for region, rows in adata.obs.groupby(attrs["region_key"], observed=True).indices.items():
        if region not in data:
            raise KeyError(f"The table annotates {region!r}, which this SpatialData lacks, and has no obsm['spatial'].")
        systems = list(get_transformation(data[region], get_all=True))
        centroids = get_centroids(data[region], "global" if "global" in systems else systems[0]).compute()
        coordinates[rows] = centroids.reindex(columns=list("xyz"), fill_value=0).reindex(instances[rows]).to_numpy()
    if np.isnan(coordinates).all():
        raise ValueError(f"No value of obs[{attrs['instance_key']!r}] names a part of the element that it annotates.")
    return coordinates if np.nan_to_num(coordinates[:, 2]).any() else coordinates[:, :2].copy()
