from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.coordinates import read_coordinates, read_libraries
from .._inputs.genes import gene_positions
from .._inputs.names import as_name
from .._inputs.options import check_integer
from .._inputs.table import Data, writable
from .._logging import info, listed, warn
from .._parallel import serial_blas
from .._stats import trajectory
from .._store import Fit, Result, read_fit, read_result, write_results
from ._states import generator, name_genes, read_regions, read_states


@serial_blas()
def pseudotime(
    data: Data,
    cell_type: str,
    *,
    root_spot: str | None = None,
    root_subpopulation: str | None = None,
    root_region: str | None = None,
    root_position: Sequence[float] | None = None,
    root_genes: str | Sequence[str] | None = None,
    region_key: str = "region",
    library_id: str | None = None,
    n_neighbors: int | None = None,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    copy: bool = False,
) -> Data | None:
    """Order the spots that hold a type by how far that type's state is from a root, in diffusion pseudotime.

    The type's share of the spot, the other types in it, its depth and its slide are taken out first. A type that then
    varies no more than noise has no order, and raises a ``ValueError``. Give at most one ``root_*``. Without any, one
    end is taken as the root, and a warning says that the direction is arbitrary.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        A type in 30 spots or more.
    root_spot
        Start at the spot of this name.
    root_subpopulation
        Start at the most extreme spot of this cluster of :func:`stged.tl.subpopulations`.
    root_region
        Start at the most extreme spot of this region.
    root_position
        Start at the type's spot that is nearest to these coordinates.
    root_genes
        Start at the end where these genes are highest.
    region_key
        The ``obs`` column that holds ``root_region``.
    library_id
        The slide of ``root_position``, if there are several.
    n_neighbors
        Of the graph of similar spots, which must be connected. By default 2% of the spots, from 30 to 100.
    library_key
        The ``obs`` column that names the slides. By default the fit's.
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

    ``obs["stged_pseudotime_<type>"]``, ``obsm["stged_X_states_<type>"]``
        Pseudotime from 0 at the root to 1, and the components it was computed on. Both are missing where the type is
        absent. :func:`stged.get.expression` has them as ``obs["pseudotime"]`` and ``obsm["X_states"]``.
    ``uns["stged"]``
        The root and the genes' trends, which :func:`stged.get.pseudotime` reads.

    The type's earlier fates are removed.

    Examples
    --------
    >>> st.tl.pseudotime(adata, "Fibroblasts", root_position=(0, 1300))
    >>> st.pl.pseudotime(adata, "Fibroblasts", kind="trends")
    """
    roots = {
        "spot": root_spot,
        "subpopulation": root_subpopulation,
        "region": root_region,
        "position": root_position,
        "genes": root_genes,
    }
    given = [kind for kind, root in roots.items() if root is not None]
    if len(given) > 1:
        raise ValueError(f"Give one root, not {listed(f'root_{kind}' for kind in given)}.")
    if n_neighbors is not None:
        check_integer("n_neighbors", n_neighbors, 2, 500)
    rng = generator(random_state)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    cell_type = fit.cell_types[fit.index(cell_type)]

    states = read_states(fit, cell_type, library_key, rng)
    kind, affinity = given[0] if given else "arbitrary", None
    if kind == "position":
        affinity = _nearest(data, fit, cell_type, root_position, library_key or fit.library_key, library_id)
    elif given:
        affinity = (
            _high_in(fit, cell_type, root_genes)
            if kind == "genes"
            else _in(fit, cell_type, kind, roots[kind], region_key)
        )
    if not states.own.shape[1]:
        raise ValueError(
            f"{cell_type!r} has no variable genes to order its spots by: once its amount, the other types and the "
            "slide are accounted for, it varies no more than noise does. Choose another cell_type."
        )
    points = states.scores(states.own)[0]
    coordinates = trajectory.diffusion_map(points, states.residuals.sample, n_neighbors)
    root = (
        int(np.abs(coordinates[:, 0]).argmax()) if affinity is None else trajectory.extreme_spot(coordinates, affinity)
    )
    times, root_name = trajectory.pseudotime(coordinates, root), str(adata.obs_names[fit.spots(cell_type)[root]])
    if affinity is None:
        warn(f"No root was given, so the direction of pseudotime is arbitrary. It starts at spot {root_name!r}.")
    info(f"Ordered {len(times):,} spots on {points.shape[1]} components, from spot {root_name!r}.")

    result = Result(
        {"root": root_name, "root_kind": kind, "n_neighbors": n_neighbors, "random_state": random_state},
        {"trends": name_genes(fit, cell_type, trajectory.gene_trends(states.residuals, times))},
        pd.DataFrame({"pseudotime": times}),
        {"X_states": points},
    )
    write_results(fit, "pseudotime", {cell_type: result}, stale=["fates"])
    return data if copy else None


def _in(fit: Fit, cell_type: str, kind: str, name: object, region_key: str) -> np.ndarray:
    """Mark the type's spots that have this name, subpopulation or region."""
    spots = fit.spots(cell_type)
    if kind == "subpopulation":
        names = pd.Index(read_result(fit, "subpopulations", cell_type).obs["subpopulation"])
    else:
        names = fit.adata.obs_names[spots] if kind == "spot" else pd.Index(read_regions(fit, region_key)[spots])
    marked = np.asarray(names == as_name(name), float)
    if not marked.any():
        raise KeyError(
            f"root_{kind}={name!r} is no {kind} of {cell_type!r}. It has: {listed(names.dropna().unique())}."
        )
    return marked


def _high_in(fit: Fit, cell_type: str, genes: Any) -> np.ndarray:
    """Score the type's spots by their mean level of some genes, each relative to its own mean."""
    levels = np.expm1(fit.values(cell_type, gene_positions(fit.adata, genes))).astype(float)
    totals = np.ravel(levels.sum(0))
    if not totals.any():
        raise ValueError(f"The fit holds no counts of root_genes={genes!r} in {cell_type!r}. Name genes it expresses.")
    return levels @ (1 / np.where(totals > 0, totals, np.inf))


def _nearest(
    data: Data, fit: Fit, cell_type: str, position: Any, library_key: str | None, library_id: object
) -> np.ndarray:
    """Mark the type's spot that is nearest to a position on one slide."""
    spots = fit.spots(cell_type)
    coordinates = read_coordinates(data, fit.adata, fit.spatial_key or "spatial")[spots]
    point = np.asarray(position)
    if point.shape != coordinates.shape[1:] or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
        raise ValueError(f"root_position must be {coordinates.shape[1]} finite coordinates, not {position!r}.")
    distances = np.linalg.norm(coordinates - point, axis=1)
    slides = read_libraries(fit.adata, library_key)[spots].remove_unused_categories().rename_categories(str)
    if len(slides.categories) > 1 or library_id is not None:
        if str(library_id) not in slides.categories:
            raise KeyError(
                f"library_id must be root_position's slide, one of {listed(slides.categories)}, not {library_id!r}."
            )
        distances[slides != str(library_id)] = np.nan
    return (np.arange(len(spots)) == np.nanargmin(distances)).astype(float)
