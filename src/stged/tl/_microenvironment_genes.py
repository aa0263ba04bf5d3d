from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from .._inputs.options import check_choice, check_integer, check_number
from .._inputs.raw_counts import read_raw_counts
from .._inputs.table import Data, writable
from .._logging import info, listed, warn
from .._models.counts import Section
from .._models.shares import as_rna_shares, unit
from .._parallel import thread_count
from .._stats.microenvironment import REQUIREMENT, count_test, elastic_net_screen
from .._store import Fit, Result, read_fit, write_results
from ._states import generator, slide_codes

_COLUMNS = {"cell_type": int, "neighbor": int, "gene": int, "effect": float, "pval": float, "padj": float}
_NEIGHBOR_SPOTS = 0.2  # the paper's: the part of a type's spots that must hold a neighbor
_SPOTS_PER_FOLD = 3


def microenvironment_genes(
    data: Data,
    cell_type: str | Iterable[str] | None = None,
    *,
    method: Literal["counts", "elastic_net"] = "counts",
    fdr: float = 0.05,
    n_folds: int = 5,
    layer: str | None = None,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Find the genes of a type that change with the other types in its spots.

    The paper calls them mHVGs, and those of one neighbor ctHVGs. Effects are measured within slides. They are
    associations: anything else that follows the neighbor through the tissue may be the cause.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        The type, or types, whose results are stored. By default all. A type's result does not depend on this choice.
    method
        ``"counts"`` is a test on the raw counts. ``"elastic_net"`` is the paper's regression of the deconvolved
        expression, which calls many genes even where no effect exists.
    fdr
        The false discovery rate of the test on counts.
    n_folds
        The folds of the elastic net's cross-validation.
    layer
        Where the raw counts are now, for the test on counts. By default where the fit read them.
    library_key
        The ``obs`` column that names the slides. By default the fit's.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    random_state
        The seed of the folds, and of the patches of spots over which errors are estimated.
    n_jobs
        Threads. By default all cores.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. A table per type goes to ``uns["stged"]``, and :func:`stged.get.microenvironment_genes`
    reads them. That of a type which could not be tested is empty.

    Examples
    --------
    >>> st.tl.microenvironment_genes(adata)
    >>> st.get.microenvironment_genes(adata, "T cells").query("significant")
    >>> st.pl.microenvironment_genes(adata, "T cells", neighbor="Tumor cells")
    """
    check_choice("method", method, ["counts", "elastic_net"])
    check_number("fdr", fdr, 0, 1, above=True, below=True)
    check_integer("n_folds", n_folds, 3, 100)
    thread_count(n_jobs)
    rng = generator(random_state)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    names, slides = fit.select(cell_type), slide_codes(fit, np.arange(adata.n_obs), library_key)
    if method == "counts":
        tables, requirement = _test_counts(fit, layer, slides, fdr, rng, n_jobs), REQUIREMENT
    else:
        tables = {name: _screen(fit, name, slides, n_folds, generator(random_state), n_jobs) for name in names}
        requirement = (
            f"A type needs {_SPOTS_PER_FOLD * n_folds} spots, and a neighbor in over {_NEIGHBOR_SPOTS:.0%} of them."
        )
    if untested := [name for name in names if tables.get(name) is None]:
        say = info if cell_type is None and untested != names else warn
        say(f"Nothing could be tested in {listed(untested)}. {requirement}")
    params: dict[str, object] = {"method": method, "random_state": random_state}
    params |= {"fdr": fdr} if method == "counts" else {"n_folds": n_folds}
    write_results(
        fit,
        "microenvironment_genes",
        {name: Result(params, {"genes": _named(fit, tables.get(name))}) for name in names},
    )
    return data if copy else None


def _test_counts(
    fit: Fit, layer: str | None, slides: np.ndarray, fdr: float, rng: np.random.Generator, n_jobs: int | None
) -> dict[str, pd.DataFrame | None]:
    counts, names = read_raw_counts(fit, layer), fit.cell_types
    shares = fit.proportions.to_numpy(float)
    if fit.has_counts and fit.reference is not None:  # without one, fitted sizes put effects in the wrong host
        shares = as_rna_shares(shares, unit(fit.total_counts.to_numpy() + fit.unreported))
    section = Section(shares, fit.present, fit.spot_totals.to_numpy(), slides, fit.graph)
    reference = np.zeros((len(names), counts.shape[1])) if fit.reference is None else fit.reference.to_numpy(float).T
    table, unconfirmed = count_test(counts, section, reference, rng, n_jobs)
    if unconfirmed:
        pairs = ", ".join(f"{names[k]!r} (from {names[other]!r})" for k, other in unconfirmed.items())
        warn(
            f"Not tested, as host or neighbor: {pairs}. These spots do not tell them apart in the way that the "
            "reference does, so they may be states of the other type. rename in st.tl.deconvolve merges types."
        )
    if table is None:
        return {}
    table = _adjusted(table)
    table["significant"] = (table["padj"] < fdr) & table.pop("is_best_host")
    return {name: rows for k, name in enumerate(names) if len(rows := table[table["cell_type"] == k])}


def _screen(
    fit: Fit, name: str, slides: np.ndarray, n_folds: int, rng: np.random.Generator, n_jobs: int | None
) -> pd.DataFrame | None:
    spots, k, expression = fit.spots(name), fit.index(name), fit.values(name)
    neighbors = np.setdiff1d(np.flatnonzero(fit.present[spots].sum(0) > _NEIGHBOR_SPOTS * len(spots)), k)
    if len(spots) < _SPOTS_PER_FOLD * n_folds or not len(neighbors) or not expression.nnz:
        return None
    shares, folds = fit.proportions.to_numpy(float)[spots][:, neighbors], rng.permutation(len(spots)) % n_folds
    table = _adjusted(elastic_net_screen(expression.sorted_indices(), shares, slides[spots], folds, n_jobs))
    return table.assign(cell_type=k, neighbor=neighbors[table["neighbor"]], significant=table["effect"] != 0)


def _adjusted(table: pd.DataFrame) -> pd.DataFrame:
    from scipy.stats import false_discovery_control

    return table.assign(padj=false_discovery_control(table["pval"]))


def _named(fit: Fit, table: pd.DataFrame | None) -> pd.DataFrame:
    """Replace positions by names, and put the calls first."""
    dtypes = _COLUMNS | {"significant": bool}
    if table is None:
        table = pd.DataFrame(columns=list(dtypes)).astype(dtypes)
    table = table.sort_values(["significant", "pval"], ascending=[False, True])
    types, genes = np.array(fit.cell_types, object), fit.adata.var_names.to_numpy(object)
    named = {"cell_type": types[table["cell_type"]], "neighbor": types[table["neighbor"]], "gene": genes[table["gene"]]}
    return table.assign(**named)[[*dtypes, *table.columns.difference(list(dtypes), sort=False)]]
