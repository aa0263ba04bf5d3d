"""Scores of per-type expression against the truth.

Each is a sum over types, and is worked out from the stored values of one type's sparse matrix at a time.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from .._models.shares import unit

OfType: TypeAlias = Callable[[int], sp.csr_matrix]  # a type's position -> its spots x genes

_FLOOR = 1e-10  # the paper adds it to every value
_FEWEST_SPOTS = 10  # for a type's variation
_MARKER_FOLD = 5


def log_normalized(counts: sp.csr_matrix, total: float) -> sp.csr_matrix:
    """Scale rows to ``total`` and take log1p."""
    return _scaled(counts, total).log1p()


def paper_metrics(
    estimate: OfType, truth: OfType, present: np.ndarray, estimated: np.ndarray, expressed: np.ndarray
) -> dict[str, float]:
    """Compare a spot's profiles, each scaled to sum 1 and laid end to end, with the true ones; take the median spot.

    ``present``, ``estimated`` and ``expressed`` (spots x types) mark the rows that are scored, and those that are not
    empty in the estimate and in the truth.
    """
    spots = np.flatnonzero((present & expressed).any(1))
    if not len(spots):
        return {}
    n_genes, present = truth(0).shape[1], present[spots]
    # With a and b a spot's profiles end to end, the paper compares p = (a + floor) / z_a with q = (b + floor) / z_b.
    n = present.sum(1) * n_genes
    sum_a, sum_b = ((present & rows[spots]).sum(1) for rows in (estimated, expressed))
    z_a, z_b = sum_a + n * _FLOOR, sum_b + n * _FLOOR
    aa, ab, bb, divergence, stored = np.zeros((5, len(spots)))
    for k in range(present.shape[1]):
        here = np.flatnonzero(present[:, k])
        # As one complex matrix, the two share their positions.
        both = _scaled(estimate(k)[spots[here]]) + 1j * _scaled(log_normalized(truth(k)[spots[here]], 1e6))
        a, b, spot = both.data.real, both.data.imag, np.repeat(here, np.diff(both.indptr))
        terms = a * a, a * b, b * b, _divergence((a + _FLOOR) / z_a[spot], (b + _FLOOR) / z_b[spot]), None
        for total, term in zip((aa, ab, bb, divergence, stored), terms, strict=True):
            total += np.bincount(spot, term, len(spots))
    divergence += (n - stored) * _divergence(_FLOOR / z_a, _FLOOR / z_b)
    pp = (aa + _FLOOR * (sum_a + z_a)) / z_a**2
    qq = (bb + _FLOOR * (sum_b + z_b)) / z_b**2
    pq = (ab + _FLOOR * (sum_a + z_b)) / (z_a * z_b)
    spread = np.maximum(aa - sum_a**2 / n, 0) * np.maximum(bb - sum_b**2 / n, 0)
    per_spot = {
        "pcc": (ab - sum_a * sum_b / n) / np.sqrt(np.where(spread > 1e-12 * aa * bb, spread, np.inf)),
        "cosine": pq / np.sqrt(pp * qq),
        "rmse": np.sqrt(np.maximum(pp - 2 * pq + qq, 0) / n),
        "jsd": divergence,
    }
    return {name: float(np.median(values)) for name, values in per_spot.items()}


def within_type_metrics(estimate: OfType, truth: OfType, present: np.ndarray) -> dict[str, float]:
    """Measure variation and leakage in the spots that hold two types or more."""
    mixed = present & (present.sum(1, keepdims=True) > 1)
    n_types = present.shape[1]
    profiles = unit(np.array([_sums(truth(k), 0) for k in range(n_types)]) + 0.5)
    correlations, weights, leaked = [], [], np.zeros(2)
    for k in np.flatnonzero(mixed.any(0)).tolist():
        values, counts = estimate(k)[mixed[:, k]].expm1(), truth(k)[mixed[:, k]]
        foreign = np.delete(profiles, k, axis=0).max(0) > _MARKER_FOLD * profiles[k]
        rows = _sums(values, 1) > 0
        leaked += [(_scaled(x) @ foreign)[rows].sum() for x in (values, counts)]
        if counts.shape[0] >= _FEWEST_SPOTS:
            # Both are scaled to the true median depth, so that mimicking depth earns little.
            a, b = (log_normalized(x, np.median(_sums(counts, 1))) for x in (values, counts))
            correlations.append(_centered_correlation(a, b))
            weights.append(counts.shape[0])
    return {
        "variation": np.average(correlations, weights=weights) if weights else np.nan,
        "leakage": leaked[0] / leaked[1] if leaked[1] > 0 else np.nan,
    }


def misassigned(given: OfType, truth: OfType, spots: sp.csr_matrix, n_types: int) -> float:
    """Measure the share of the counts that did not reach their own type; NaN if the truth is not that of ``spots``."""
    rest, right, n_given, n_true = spots.astype(np.float64), 0.0, 0.0, 0.0
    for k in range(n_types):
        a, b = given(k), truth(k)
        rest = rest - b
        right, n_given, n_true = right + a.minimum(b).sum(), n_given + a.sum(), n_true + b.sum()
    return 1 - right / max(n_given, n_true) if abs(rest).sum() < 1e-6 * n_true else np.nan


def _sums(matrix: sp.csr_matrix, axis: int) -> np.ndarray:
    return np.asarray(matrix.sum(axis)).ravel()


def _scaled(matrix: sp.csr_matrix, total: float = 1) -> sp.csr_matrix:
    sums = _sums(matrix, 1)
    factors = np.repeat(total / np.where(sums > 0, sums, 1), np.diff(matrix.indptr))
    return sp.csr_matrix((matrix.data * factors, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def _divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Each entry's part of the Jensen-Shannon divergence, in bits. All entries are positive."""
    middle = (p + q) / 2
    return (p * np.log2(p / middle) + q * np.log2(q / middle)) / 2


def _centered_correlation(a: sp.csr_matrix, b: sp.csr_matrix) -> float:
    """Correlate two matrices' entries, as if the means of their rows and columns had been removed."""
    n_rows, n_columns = a.shape
    rows, columns = (np.array([_sums(a, axis), _sums(b, axis)]) for axis in (1, 0))
    totals, mixed = rows.sum(1), a.multiply(b).data.sum()
    products = np.array([[np.square(a.data).sum(), mixed], [mixed, np.square(b.data).sum()]])
    products += (
        np.outer(totals, totals) / (n_rows * n_columns) - rows @ rows.T / n_columns - columns @ columns.T / n_rows
    )
    return products[0, 1] / np.sqrt(products.diagonal().clip(0).prod() + 1e-6)
