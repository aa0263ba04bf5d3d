"""Telling counts, whole or fractional, from normalized and scaled values."""

import numpy as np
from scipy.sparse import csr_matrix

MAX_COUNT = 2**32
SAMPLE_ROWS = 200


def is_whole(values: np.ndarray) -> bool:
    """Whether all values are integers, up to the rounding that undoing a logarithm leaves."""
    return values.dtype.kind in "iu" or bool(np.allclose(values, np.rint(values), rtol=1e-5, atol=0))


def is_constant(totals: np.ndarray) -> bool:
    """Whether rows were scaled to one total."""
    return len(totals) > 1 and bool(np.ptp(totals) <= 1e-3 * totals.max())


def why_not_counts(counts: csr_matrix, *, logged: bool = False) -> str | None:
    """Say why a matrix does not hold counts. Every value's range is checked, and the pattern of a sample of rows.

    ``logged`` is scanpy's note that it took logarithms. It outlives them, so it decides only for small fractions.
    """
    if not counts.nnz:
        return None
    values = counts.data
    low = values.min()
    high = 0 if values.dtype.kind in "iu" and values.itemsize <= 4 else values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        return "has NaN or infinite values"
    if low < 0:
        return f"has negative values (minimum {low:.3g}), so it looks scaled"
    if high > MAX_COUNT:
        return f"has a value of {high:.3g}, and the limit for a count is {MAX_COUNT:,}"
    if values.dtype.kind in "iu":
        return None
    filled = np.flatnonzero(np.diff(counts.indptr))
    sample = counts[filled[:: -(-len(filled) // SAMPLE_ROWS)]].astype(np.float64)
    if is_whole(sample.data):
        return None
    scale = _transformation(sample) or ("log-normalized" if logged and high < 10 else None)
    return scale and f"looks {scale} (maximum {high:.3g}, not integers)"


def _transformation(sample: csr_matrix) -> str | None:
    """Tell transformed counts from the fractional ones that removing ambient RNA leaves."""
    rows = np.split(sample.data, sample.indptr[1:-1])
    levels = [distinct[:4] for row in rows if len(distinct := np.unique(row)) >= 3]
    several, small = len(rows) >= 5, sample.data.max() < 30
    if several and is_constant(np.array([row.sum() for row in rows])):
        return "normalized to a fixed total"
    steps = _count_steps(levels)
    if steps.size > len(levels) / 2:
        # Each row is counts times a factor. Removing contamination gives factors that are alike, and 1 or a bit less.
        low, high = np.quantile(np.where(np.abs(steps - np.rint(steps)) < 1e-4 * steps, 1, steps), [0.2, 0.8])
        by_depth = high > max(1.02, 1.02 * low) or high > 1.7 * low or high < 0.1
        return "normalized by size factors" if by_depth else None
    if _count_steps([level**2 for level in levels]).size > len(levels) / 2:
        return "square-rooted"
    for base in (np.e, 2, 10) if small else ():
        constant = several and is_constant(np.array([(base**row - 1).sum() for row in rows]))
        if constant or _count_steps([base**level - 1 for level in levels]).size > len(levels) / 2:
            return "log-normalized"
    return _by_spread(sample, small) if len(rows) >= 30 else None


def _count_steps(levels: list[np.ndarray]) -> np.ndarray:
    """Return the step of each row whose smallest values are whole multiples of one step."""
    steps = []
    for level in levels:
        step = np.diff(level, prepend=0).min()
        multiples = level / step
        if multiples[-1] < 50 and np.abs(multiples - np.rint(multiples)).max() < 0.01:
            steps.append(step)
    return np.array(steps)


def _by_spread(sample: csr_matrix, small: bool) -> str | None:
    """Judge by what holds for counts: a gene's variance reaches its mean, and zeros come with ones."""
    common = sample.getnnz(0) >= 0.2 * sample.shape[0]
    if common.sum() < 10:
        return None
    values = sample[:, common].toarray()
    mean, variance = values.mean(0), values.var(0)
    if np.mean(np.abs(np.sqrt(variance) - 1) < 0.2) > 0.9 and np.quantile(mean, 0.95) > 2 * np.quantile(mean, 0.05):
        return "scaled to unit variance"
    high = mean > 1.5
    one = np.quantile(sample.data, 0.01)  # what a count of 1 has become
    too_even = high.sum() >= 10 and np.quantile(variance[high] / mean[high], 0.1) < 0.5 * np.clip(one, 0.4, 1)
    no_ones = np.mean(values == 0) > 0.1 and one > 1.5
    return "log-normalized" if small and (too_even or no_ones) else None
