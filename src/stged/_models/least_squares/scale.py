"""The paper's preprocessing: log1p of counts per million, with each gene capped at its 99.5th percentile."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ..._parallel import kernel, pieces, thread_count, thread_map
from ..rows import first_at_least

_MIN_DETECTED = 0.01
_CAP = 0.995
_ROW_PIECES = 16


class Expression:
    """A float32 copy of a count matrix's values, which is brought to the paper's scale in place.

    The rows that are not ``used`` and the genes that are not kept become zeros.
    """

    def __init__(self, counts: sp.csr_matrix, used: np.ndarray, n_jobs: int | None) -> None:
        if not counts.data.all():
            counts = counts.copy()
            counts.eliminate_zeros()
        self.indptr, self.indices = counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False)
        self.values = np.empty(counts.nnz, np.float32)
        self.used, self.n_genes, self.n_jobs = used, counts.shape[1], n_jobs
        self._pieces = pieces(len(used), len(used) // _ROW_PIECES + 1)

        def copy(rows: slice) -> np.ndarray:
            entries, detected = self._entries(rows), np.zeros(self.n_genes, np.int32)
            self.values[entries] = counts.data[entries]
            _count_detected(*self._csr(rows)[1:], used[rows], detected)
            return detected

        detected = np.sum(thread_map(copy, self._pieces, n_jobs), axis=0)
        self.common_genes = detected >= max(_MIN_DETECTED * used.sum(), 1)

    def rescale(self, kept: np.ndarray) -> None:
        """Take log1p of counts per million of the ``kept`` genes, and find the caps."""
        weights = kept.astype(np.float32)

        def normalize(rows: slice) -> None:
            _one_plus_per_million(*self._csr(rows), self.used[rows], weights)
            values = self.values[self._entries(rows)]
            np.log(values, out=values)  # NumPy has a SIMD log on more machines than a SIMD log1p

        thread_map(normalize, self._pieces, self.n_jobs)
        self.caps = self._percentiles()

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Return V'Y and |Y|^2 of the capped values Y, for ``weights`` V with a row for each of Y's."""

        def accumulate(rows: slice) -> tuple[np.ndarray, float]:
            cross, dense = np.zeros((weights.shape[1], self.n_genes)), np.zeros(self.n_genes, np.float32)
            return cross, _add_moments(*self._csr(rows), self.caps, np.ascontiguousarray(weights[rows]), dense, cross)

        crosses, squares = zip(*thread_map(accumulate, self._pieces, self.n_jobs), strict=True)
        return np.sum(crosses, axis=0), sum(squares)

    def _percentiles(self) -> np.ndarray:
        n_rows = int(self.used.sum())
        rank, fraction = divmod(_CAP * (n_rows - 1), 1)
        heaps, floors = np.zeros((self.n_genes, n_rows - int(rank)), np.float32), np.zeros(self.n_genes, np.float32)
        bounds = np.linspace(0, self.n_genes, thread_count(self.n_jobs) + 1).astype(int)
        csr = self.values, self.indices, self.indptr
        thread_map(lambda genes: _keep_largest(*csr, *genes, heaps, floors), pairwise(bounds), self.n_jobs)
        second = heaps[:, 1:3].min(1) if n_rows > 1 else floors
        return floors + np.float32(fraction) * (second - floors)

    def _entries(self, rows: slice) -> slice:
        return slice(self.indptr[rows.start], self.indptr[rows.stop])

    def _csr(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values, self.indices, self.indptr[rows.start : rows.stop + 1]


# Unsigned indices spare numba's check for negative ones, which halves the time of these loops.
_u = np.uint64


@kernel
def _count_detected(indices: np.ndarray, indptr: np.ndarray, used: np.ndarray, detected: np.ndarray) -> None:
    """Count the used rows that hold each gene."""
    for j in range(len(used)):
        if used[j]:
            for p in range(_u(indptr[j]), _u(indptr[j + 1])):
                detected[_u(indices[p])] += 1


@kernel
def _one_plus_per_million(
    values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, used: np.ndarray, kept: np.ndarray
) -> None:
    """Replace counts by 1 + counts per million of the kept genes."""
    for j in range(len(used)):
        depth = np.float32(0)
        for p in range(_u(indptr[j]), _u(indptr[j + 1])):
            values[p] *= kept[_u(indices[p])]
            depth += values[p]
        factor = np.float32(1e6 / depth if used[j] and depth > 0 else 0)
        for p in range(_u(indptr[j]), _u(indptr[j + 1])):
            values[p] = np.float32(1) + factor * values[p]


@kernel
def _keep_largest(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    first: int,
    last: int,
    heaps: np.ndarray,
    floors: np.ndarray,
) -> None:
    """Keep the largest values of genes ``first`` to ``last`` in min-heaps, whose roots are also in ``floors``."""
    size = _u(heaps.shape[1])
    for j in range(len(indptr) - 1):
        start, stop = first_at_least(indices, indptr[j], indptr[j + 1], first), indptr[j + 1]
        for p in range(_u(start), _u(first_at_least(indices, start, stop, last))):
            i, value = _u(indices[p]), values[p]
            if value > floors[i]:
                node, child = _u(0), _u(1)
                while child < size:
                    if child + _u(1) < size:
                        child += _u(heaps[i, child + _u(1)] < heaps[i, child])
                    if heaps[i, child] >= value:
                        break
                    heaps[i, node] = heaps[i, child]
                    node, child = child, child + child + _u(1)
                heaps[i, node] = value
                floors[i] = heaps[i, 0]


@kernel
def _add_moments(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    caps: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    cross: np.ndarray,
) -> float:
    """Add V'Y to ``cross`` and return |Y|^2."""
    squares = 0.0
    for j in range(len(weights)):
        for p in range(_u(indptr[j]), _u(indptr[j + 1])):
            dense[_u(indices[p])] = values[p]
        for i in range(len(dense)):
            dense[i] = dense[i] if dense[i] < caps[i] else caps[i]
            squares += dense[i] * dense[i]
        for k in range(len(cross)):
            weight = weights[j, k]
            if weight > 0:
                for i in range(len(dense)):
                    cross[k, i] += weight * dense[i]
        for i in range(len(dense)):
            dense[i] = 0
    return squares
