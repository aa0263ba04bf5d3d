"""The four simple methods that the paper compares with."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.counts import read_counts
from .._inputs.options import check_choice, check_number, check_type
from .._inputs.proportions import read_proportions
from .._inputs.reference import read_reference
from .._models.shares import is_present, unit
from .._stats.accuracy import log_normalized
from ._layout import row_labels

BASELINES = ["mixed_spot", "reference_means", "regression", "ratio_split"]
_MOST_VALUES = 500_000_000  # 4 GB


def baseline(
    spots: AnnData,
    reference: AnnData | pd.DataFrame | None = None,
    *,
    method: Literal["mixed_spot", "reference_means", "regression", "ratio_split"] | str,
    cell_type_key: str | None = None,
    proportions: str | pd.DataFrame = "proportions",
    min_proportion: float = 0.05,
    layer: str | None = None,
    reference_layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
) -> AnnData:
    """Estimate each type's expression in each spot by one of the paper's simple baselines.

    Parameters
    ----------
    spots
        The spots' raw counts.
    reference
        Labelled cells or a table of means, for ``"reference_means"`` and ``"ratio_split"``.
    method
        ``"mixed_spot"``
            Every type gets the spot's own profile, and its proportion of the counts (the paper's Spotdecon).
        ``"reference_means"``
            Every spot gets the type's mean profile in the reference.
        ``"regression"``
            Every spot gets the type's coefficients from least squares of the spots' log1p counts per million on the
            proportions, with negative ones set to zero (the paper's LSR).
        ``"ratio_split"``
            Each count is split in the ratio of proportion times reference profile, as RCTD does.
    cell_type_key
        The column of ``reference.obs`` that holds the types.
    proportions
        A key of ``spots.obsm``, or a table.
    min_proportion
        A type is reported in a spot above this proportion, and where it is the largest.
    layer
        Where the spots' raw counts are, by default ``X``.
    reference_layer, gene_symbols, rename
        As in :func:`stged.tl.deconvolve`.

    Returns
    -------
    A row per spot and type, named in ``obs["spot"]`` and ``obs["cell_type"]``, for :func:`score`. ``X`` is log1p of
    counts per million, and for ``"ratio_split"`` per the type's median total, as the count model's is. The two methods
    that split counts have them in ``layers["counts"]``.

    Examples
    --------
    >>> estimate = st.evaluate.baseline(spots, reference, method="ratio_split", cell_type_key="cell_type")
    >>> st.evaluate.score(estimate, spots, truth)
    """
    check_type("spots", spots, AnnData)
    check_choice("method", method, BASELINES)
    check_number("min_proportion", min_proportion, 0, 1, below=True)
    if reference is None and method in ("reference_means", "ratio_split"):
        raise ValueError(f"method={method!r} needs a reference.")
    if not spots.obs_names.is_unique:
        raise ValueError("Spots are scored by name, and some names repeat. Call spots.obs_names_make_unique().")
    counts = read_counts(spots, layer, name="spots").astype(np.float32, copy=False)
    cells = None
    if reference is not None:
        cells = read_reference(
            reference,
            spots,
            cell_type_key=cell_type_key,
            layer=reference_layer,
            gene_symbols=gene_symbols,
            rename=rename,
            with_proportions=True,
        )
    table = read_proportions(spots, proportions, known_types=cells.cell_types if cells else None, rename=rename)
    present = is_present(table.to_numpy(), min_proportion)
    shares = unit(table.to_numpy() * present).astype(np.float32)
    means = unit(cells.select(list(table)).summed) if cells else np.zeros((table.shape[1], spots.n_vars))
    cell_type, spot = np.nonzero(present.T)
    rows = AnnData(obs=row_labels(spot, cell_type, spots.obs_names, table.columns), var=spots.var[[]])

    def by_type(values: Callable[[int, np.ndarray], sp.csr_matrix]) -> sp.csr_matrix:
        return sp.vstack([values(k, present[:, k]) for k in np.unique(cell_type)], "csr", np.float32)

    if method == "mixed_spot":
        rows.X = log_normalized(counts, 1e6).astype(np.float32)[spot]
        rows.layers["counts"] = by_type(lambda k, here: counts[here].multiply(shares[here, k][:, None]))
    elif method == "ratio_split":
        # The floor splits a gene that the reference lacks by proportion alone.
        means = (means + 1e-12).astype(np.float32)
        split = rows.layers["counts"] = by_type(_ratio_split(counts, shares, means))
        rows.X = by_type(lambda k, _: _at_median_total(split[cell_type == k]))
    else:
        if len(spot) * spots.n_vars > _MOST_VALUES:
            raise ValueError(
                f"method={method!r} would fill {len(spot):,} rows of {spots.n_vars:,} genes, and the limit is "
                f"{_MOST_VALUES:,} values. Pass a subset of the spots."
            )
        if method == "regression":
            profiles = np.maximum(np.linalg.pinv(shares, rtol=1e-6) @ log_normalized(counts, 1e6), 0)
        else:
            profiles = np.log1p(1e6 * means)
        rows.X = sp.csr_matrix(profiles, dtype=np.float32)[cell_type]
    return rows


def _ratio_split(
    counts: sp.csr_matrix, shares: np.ndarray, means: np.ndarray
) -> Callable[[int, np.ndarray], sp.csr_matrix]:
    """Prepare y v_k u_k / sum_l v_l u_l for a type and its spots. Only nonzero counts are visited."""
    spot = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    mixture = sum(share[spot] * mean[counts.indices] for share, mean in zip(shares.T, means, strict=True))
    ratio = sp.csr_matrix((counts.data / np.maximum(mixture, 1e-20), counts.indices, counts.indptr), counts.shape)
    return lambda k, here: sp.diags(shares[here, k]) @ ratio[here] @ sp.diags(means[k])


def _at_median_total(counts: sp.csr_matrix) -> sp.csr_matrix:
    return log_normalized(counts, float(np.median(np.asarray(counts.sum(1)))))
