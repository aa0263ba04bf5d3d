"""The per-type matrices that the count model fills in."""

import numpy as np
import scipy.sparse as sp

from ..._parallel import kernel, pieces, thread_map

_ROWS = 1024
_SQRT_HALF_BITS = np.int32(0x3F3504F3)


def empty_layers(lengths: np.ndarray, present: np.ndarray, n_genes: int) -> list[sp.csr_matrix]:
    """Allocate a matrix per type, with ``lengths[j]`` entries in each row that reports the type."""
    layers, index_type = [], np.int32 if (lengths @ present).max() < 2**31 else np.int64
    for holds in present.T:
        indptr = np.concatenate([[0], np.cumsum(lengths * holds, dtype=np.int64)])
        layer = sp.csr_matrix((len(lengths), n_genes), dtype=np.float32)
        layer.data, layer.indices = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], index_type)
        layer.indptr = indptr.astype(index_type)
        layers.append(layer)
    return layers


def target_sums(total_counts: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Find each type's median total over its spots."""
    return np.array(
        [np.median(n[holds]) if holds.any() else 1.0 for n, holds in zip(total_counts.T, present.T, strict=True)]
    )


def count_shares(gene_sums: np.ndarray) -> np.ndarray:
    """Divide each type's counts of a gene by all counts of it in the type's spots; NaN where there are none."""
    own, whole = gene_sums[..., 0], gene_sums[..., 1]
    return np.minimum(np.divide(own, whole, out=np.full(own.shape, np.nan), where=whole > 0), 1)


def normalize_layers(
    layers: list[sp.csr_matrix], total_counts: np.ndarray, targets: np.ndarray, n_jobs: int | None
) -> None:
    """Scale each row to its type's target sum and take log1p, in place."""
    factors = np.divide(targets, total_counts, out=np.zeros(total_counts.shape), where=total_counts > 0)
    factors = np.ascontiguousarray(factors.T, np.float32)

    def run(task: tuple[int, slice]) -> None:
        k, rows = task
        _scaled_log1p(layers[k].data, layers[k].indptr[rows.start : rows.stop + 1].astype(np.int64), factors[k, rows])

    thread_map(run, [(k, rows) for k in range(len(layers)) for rows in pieces(len(total_counts), _ROWS)], n_jobs)


@kernel
def _scaled_log1p(data: np.ndarray, indptr: np.ndarray, factors: np.ndarray) -> None:
    """Replace x by log1p(factor x), in a form that compiles to SIMD, which the C library's does not.

    With 1 + x = 2^e f and f near 1, log(f) = 2 atanh(z) for z = (f - 1) / (f + 1), a series that converges quickly.
    """
    one, two = np.float32(1), np.float32(2)
    for j in range(len(factors)):
        row, factor = data[indptr[j] : indptr[j + 1]], factors[j]
        for p in range(len(row)):
            x = row[p] * factor
            bits = np.float32(x + one).view(np.int32)
            e = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
            rest = x if e == 0 else np.int32(bits - np.int32(e << 23)).view(np.float32) - one
            z = rest / (rest + two)
            w = z * z
            series = two + w * (np.float32(2 / 3) + w * (np.float32(2 / 5) + w * np.float32(2 / 7)))
            row[p] = np.float32(e) * np.float32(0.6931471805599453) + z * series
