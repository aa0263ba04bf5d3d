"""Sweeps over dense counts. Each inner loop runs over genes, so that it compiles to SIMD.

For one spot, with ``exposures`` E and ``noise`` u per type, a gene's mean is ``m = sum_k E_k mu_k``, its variance is
``m + q`` with ``q = phi sum_k u_k (E_k mu_k)^2``, and its weight is ``r = 1 / (m + q)``.
"""

import numpy as np

from ..._parallel import kernel

TINY = np.float32(1e-20)


@kernel
def moments(exposures: np.ndarray, noise: np.ndarray, signatures: np.ndarray, m: np.ndarray, q: np.ndarray) -> None:
    """Fill in one spot's m, and its q without the factor phi."""
    for i in range(len(m)):
        m[i] = TINY
        q[i] = 0
    for k in range(len(exposures)):
        exposure, spread = exposures[k], noise[k]
        if exposure > 0:
            for i in range(len(m)):
                part = exposure * signatures[k, i]
                m[i] += part
                q[i] += spread * part * part


@kernel
def gene_sums(
    counts: np.ndarray,
    exposures: np.ndarray,
    noise: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Add up over spots: E'(y r), E'(m r), and in the two rows of ``scatter``, q r^2 (y - m)^2 and q r."""
    m, q = np.empty(len(dispersions), np.float32), np.empty(len(dispersions), np.float32)
    for j in range(len(counts)):
        moments(exposures[j], noise[j], signatures, m, q)
        for i in range(len(m)):
            extra, residual = q[i] * dispersions[i], counts[j, i] - m[i]
            r = np.float32(1) / (m[i] + extra)
            scatter[0, i] += (extra * r) * (residual * r) * residual
            scatter[1, i] += extra * r
            q[i] = counts[j, i] * r
            m[i] *= r
        for k in range(len(signatures)):
            exposure = exposures[j, k]
            if exposure > 0:
                for i in range(len(m)):
                    observed[k, i] += exposure * q[i]
                    expected[k, i] += exposure * m[i]


@kernel
def weigh(
    counts: np.ndarray,
    exposures: np.ndarray,
    noise: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Fill in y r and m r for each spot."""
    for j in range(len(counts)):
        q, m = observed[j], expected[j]
        moments(exposures[j], noise[j], signatures, m, q)
        for i in range(len(m)):
            r = np.float32(1) / (m[i] + q[i] * dispersions[i])
            q[i] = counts[j, i] * r
            m[i] *= r


@kernel
def spot_sums(
    counts: np.ndarray,
    exposures: np.ndarray,
    noise: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Add up over genes: (y r) mu' and (m r) mu'."""
    yr, mr = np.empty((1, len(dispersions)), np.float32), np.empty((1, len(dispersions)), np.float32)
    for j in range(len(counts)):
        weigh(counts[j : j + 1], exposures[j : j + 1], noise[j : j + 1], signatures, dispersions, yr, mr)
        for k in range(len(signatures)):
            seen = due = np.float32(0)
            if exposures[j, k] > 0:
                for i in range(len(dispersions)):
                    seen += signatures[k, i] * yr[0, i]
                    due += signatures[k, i] * mr[0, i]
            observed[j, k] = seen
            expected[j, k] = due
