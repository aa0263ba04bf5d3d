"""The Wilcoxon rank-sum test of each group against the rest, for every column of a sparse matrix."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from .._models.rows import first_at_least
from .._parallel import kernel, pieces, thread_map

_COLUMNS_PER_PIECE = 256


@dataclass(frozen=True)
class RankTest:
    """Groups x columns. A constant column, an empty group and a group of all rows get 0, 0.5 and 1."""

    scores: np.ndarray  # z, positive where the group is higher
    auc: np.ndarray  # the chance that a row of the group is higher than one of the rest, ties counting half
    pvals: np.ndarray  # two-sided


def rank_sum_test(matrix: sp.csr_matrix, labels: np.ndarray, n_groups: int, n_jobs: int | None = None) -> RankTest:
    """Test with the normal approximation, corrected for ties and not for continuity.

    ``matrix`` is finite and is compared in single precision. ``labels`` gives each row's group, from 0.
    """
    matrix = sp.csr_matrix(matrix, dtype=np.float32)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    labels = np.asarray(labels, np.int64)
    sizes = np.bincount(labels, minlength=n_groups)
    n_rows, n_columns = matrix.shape
    sums, ties = np.zeros((n_columns, n_groups)), np.zeros(n_columns)

    def rank(columns: slice) -> None:
        keys, bounds = _sort_keys(indptr, indices, matrix.data.view(np.int32), labels, columns.start, columns.stop)
        for start, stop in pairwise(bounds.tolist()):
            keys[start:stop].sort()  # NumPy's SIMD sort is several times faster than a compiled loop
        _sum_ranks(keys, bounds, sizes, sums[columns], ties[columns])

    thread_map(rank, pieces(n_columns, _COLUMNS_PER_PIECE), n_jobs)
    excess = sums.T - sizes[:, None] * (n_rows + 1) / 2
    pairs = (sizes * (n_rows - sizes))[:, None]
    variance = pairs / 12 * (float(n_rows) ** 3 - n_rows - ties) / max(n_rows * (n_rows - 1), 1)
    scores = excess / np.sqrt(np.where(variance > 0, variance, np.inf))
    return RankTest(scores, 0.5 + excess / np.maximum(pairs, 1), 2 * ndtr(-np.abs(scores)))


@kernel
def _sort_keys(
    indptr: np.ndarray, indices: np.ndarray, bits: np.ndarray, labels: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """List each column's entries as integers that sort like the values and hold the row's label in the low half."""
    spans = np.empty((len(labels), 2), np.int64)
    bounds = np.zeros(last - first + 1, np.int64)
    for row in range(len(labels)):
        entry = first_at_least(indices, indptr[row], indptr[row + 1], first)
        spans[row, 0] = entry
        while entry < indptr[row + 1] and indices[entry] < last:
            bounds[indices[entry] - first + 1] += 1
            entry += 1
        spans[row, 1] = entry
    ends = np.empty(last - first, np.int64)
    for column in range(last - first):
        ends[column] = bounds[column]
        bounds[column + 1] += bounds[column]
    keys = np.empty(bounds[-1], np.int64)
    for row in range(len(labels)):
        for entry in range(spans[row, 0], spans[row, 1]):
            magnitude = np.int64(bits[entry]) & 0x7FFFFFFF
            column = indices[entry] - first
            keys[ends[column]] = ((-magnitude if bits[entry] < 0 else magnitude) << 32) | labels[row]
            ends[column] += 1
    return keys, bounds


@kernel
def _sum_ranks(keys: np.ndarray, bounds: np.ndarray, sizes: np.ndarray, sums: np.ndarray, ties: np.ndarray) -> None:
    """Per column of sorted keys, sum each group's midranks, and t^3 - t over the runs of t equal values."""
    n_rows = 0
    for size in sizes:
        n_rows += size
    zeros = np.empty(len(sizes), np.int64)
    for column in range(len(ties)):
        first, last = bounds[column], bounds[column + 1]
        for group in range(len(sizes)):
            zeros[group] = sizes[group]
        unstored, n_zeros, n_negative = n_rows - (last - first), n_rows, 0
        start = first
        while start < last:
            value, stop = keys[start] >> 32, start + 1
            while stop < last and keys[stop] >> 32 == value:
                stop += 1
            if value != 0:
                run = stop - start
                midrank = start - first + (unstored if value > 0 else 0) + (run + 1) / 2
                for entry in range(start, stop):
                    group = keys[entry] & 0xFFFFFFFF
                    sums[column, group] += midrank
                    zeros[group] -= 1
                ties[column] += float(run) * run * run - run
                n_zeros -= run
                n_negative += run if value < 0 else 0
            start = stop
        ties[column] += float(n_zeros) * n_zeros * n_zeros - n_zeros
        for group in range(len(sizes)):
            sums[column, group] += zeros[group] * (n_negative + (n_zeros + 1) / 2)
