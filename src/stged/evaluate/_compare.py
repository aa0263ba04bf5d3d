"""Both models and the baselines, scored on one tissue."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, tl
from .._inputs.coordinates import read_coordinates, read_libraries, slide_column
from .._inputs.counts import read_counts
from .._inputs.names import read_rename
from .._inputs.options import check_choice, check_integer, check_type
from .._inputs.table import Data, read_table
from .._logging import each_warning_once, listed, progress
from ._baseline import BASELINES, baseline
from ._bin_cells import bin_cells, cell_labels
from ._score import renamed, score, true_fractions

_MODELS = ["counts", "least_squares"]
_SET_ASIDE = 0.25  # of each type's cells, when they serve as the reference
_SCORED_VALUES = 10_000_000  # spots x genes


@each_warning_once()
def compare(
    spots: AnnData,
    reference: AnnData | pd.DataFrame,
    truth: AnnData,
    *,
    cell_type_key: str | None = None,
    methods: Iterable[str] | None = None,
    proportions: Iterable[str] = ("true", "own"),
    reference_layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
    library_key: str | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Run both models and the baselines with their defaults on spots whose truth is known, and score them.

    The models are fitted on all spots. Past 10 million spots x genes, the baselines are run and all methods are scored
    on one random sample of spots of that size. The inputs are not changed.

    Parameters
    ----------
    spots, truth
        From :func:`bin_cells`.
    reference
        Labelled cells or a table of means. Its types must be named as in ``truth``, after ``rename``.
    cell_type_key
        The column of ``reference.obs`` that holds the types.
    methods
        Any of ``"counts"`` and ``"least_squares"``, the two models, and of the methods of :func:`baseline`. By
        default all.
    proportions
        What the methods are given: ``"true"`` cell fractions, our ``"own"`` estimate by
        :func:`stged.tl.proportions`, or the key of any other table in ``spots.obsm``.
    reference_layer, gene_symbols
        As in :func:`stged.tl.deconvolve`.
    rename
        New names for types, in the reference, the proportions and the truth. Types that get the same name are merged,
        and scored as one.
    library_key
        The ``obs`` column of the slides, by default ``"library_id"`` if there is one.
    n_jobs
        Threads, by default one per core.
    random_state
        The seed.

    Returns
    -------
    A row per source of ``proportions`` and ``method``, with the columns of :func:`score`.

    Examples
    --------
    >>> spots, reference, truth = st.datasets.simulated(return_truth=True)
    >>> st.pl.comparison(st.evaluate.compare(spots, reference, truth, cell_type_key="cell_type"))
    """
    check_type("spots", spots, AnnData)
    check_type("truth", truth, AnnData)
    chosen = _chosen("methods", _MODELS + BASELINES if methods is None else methods, _MODELS + BASELINES)
    sources = _chosen("proportions", proportions, ["true", "own", *spots.obsm])
    rng = np.random.default_rng(check_integer("random_state", random_state, 0))
    scored = np.sort(rng.permutation(spots.n_obs)[: _SCORED_VALUES // max(spots.n_vars, 1)])
    library_key = library_key or ("library_id" if "library_id" in spots.obs else None)
    # A bare object, so that a fit which the spots already hold neither clashes with these nor is replaced.
    bare = AnnData(
        read_counts(spots, None, name="spots"),
        obs=spots.obs[[]].assign(library_id=read_libraries(spots, library_key)),
        var=spots.var[[name for name in spots.var if not str(name).startswith("stged_")]],
        obsm={"spatial": read_coordinates(spots, spots), "proportions": true_fractions(spots)},
    )
    sample = bare[scored].copy()
    names = read_rename(rename)
    known = renamed(sample, truth, names) if names else (sample, truth)
    inputs: dict[str, Any] = {
        "cell_type_key": cell_type_key,
        "reference_layer": reference_layer,
        "gene_symbols": gene_symbols,
        "rename": rename,
    }
    options: dict[str, Any] = inputs | {"library_key": "library_id", "n_jobs": n_jobs, "random_state": random_state}
    tables = {
        source: get.proportions(spots, "proportions" if source == "true" else source)
        for source in sources
        if source != "own"
    }
    if "own" in sources:
        tl.proportions(bare, reference, key_added="own", **options)
        # Back to old names, because every method renames what it is given.
        tables["own"] = get.proportions(bare, "own").rename(columns={new: old for old, new in names.items()})

    scores = {}
    for source, method in progress([(source, method) for source in sources for method in chosen], "Comparing"):
        if method in _MODELS:
            tl.deconvolve(bare, reference, proportions=tables[source], model=method, **options)
            estimate = get.expression(bare)
        else:
            given = tables[source].iloc[scored]
            estimate = baseline(sample, reference, method=method, proportions=given, **inputs)
        scores[source, method] = score(estimate, *known)
    return pd.DataFrame(scores).T.rename_axis(["proportions", "method"])


def benchmark(
    data: Data,
    reference: AnnData | pd.DataFrame | None = None,
    *,
    cell_type_key: str,
    bin_size: float,
    methods: Iterable[str] | None = None,
    proportions: Iterable[str] = ("true", "own"),
    layer: str | None = None,
    reference_layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    table_key: str | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Find out how well deconvolution works on your tissue, from labelled single cells of it.

    This is :func:`bin_cells` followed by :func:`compare`.

    Parameters
    ----------
    data
        Cells with raw counts, positions and types: an AnnData or a SpatialData.
    reference
        The reference that you would use, with the same column of types and, after ``rename``, the same names. Without
        one, a random quarter of each type's cells is set aside as the reference and not binned. That reference has no
        platform effects, so the scores are optimistic.
    cell_type_key
        The ``obs`` column of the types.
    bin_size
        The side of a spot, in the coordinates' unit.
    methods, proportions, reference_layer, gene_symbols, rename, n_jobs, random_state
        As in :func:`compare`.
    layer, spatial_key, library_key, table_key
        As in :func:`bin_cells`.

    Returns
    -------
    A row per source of ``proportions`` and ``method``, with the columns of :func:`score`.

    Examples
    --------
    >>> scores = st.evaluate.benchmark(cells, cell_type_key="cell_type", bin_size=50)
    >>> st.pl.comparison(scores)
    """
    seed = check_integer("random_state", random_state, 0)
    table = read_table(data, table_key)
    labels = cell_labels(table, cell_type_key)[0]
    obs = table.obs[[cell_type_key]]
    slides = None if slide_column(table, library_key) is None else f"slide of {cell_type_key}"
    if slides:
        obs = obs.assign(**{slides: read_libraries(table, library_key)})
    coordinates = read_coordinates(data, table, spatial_key)
    cells = AnnData(read_counts(table, layer), obs=obs, var=table.var, obsm={"spatial": coordinates})
    if reference is None:
        if reference_layer is not None:
            raise ValueError(f"reference_layer={reference_layer!r} needs a reference. For the cells, use layer.")
        draws = pd.Series(np.random.default_rng(seed).random(cells.n_obs)).groupby(labels)
        # A type of two cells or more is on both sides.
        aside = (draws.rank() <= np.ceil(_SET_ASIDE * (draws.transform("size") - 1))).to_numpy() & (labels >= 0)
        reference, cells = cells[aside].copy(), cells[~aside].copy()
    spots, truth = bin_cells(cells, cell_type_key=cell_type_key, bin_size=bin_size, library_key=slides)
    return compare(
        spots,
        reference,
        truth,
        cell_type_key=cell_type_key,
        methods=methods,
        proportions=proportions,
        reference_layer=reference_layer,
        gene_symbols=gene_symbols,
        rename=rename,
        n_jobs=n_jobs,
        random_state=random_state,
    )


def _chosen(name: str, values: Iterable[str], choices: list[str]) -> list[Any]:
    chosen = list(values) if pd.api.types.is_list_like(values) else [values]
    if not chosen:
        raise ValueError(f"{name} is empty. Name any of {listed(choices)}.")
    return list(dict.fromkeys(check_choice(f"Each of {name}", value, choices) for value in chosen))
