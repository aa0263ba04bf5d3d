"""The graph term: how a type's expression in the spots around one departs from its signature.

``h = (alpha + mu * sum_j w_j E_j y_j r_j) / (alpha + mu * sum_j w_j E_j m_j r_j)``, over the spots j within two steps.
A spot is left out of its own h, so its counts can judge alpha.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..._parallel import kernel
from ..rows import Rows
from .kernels import TINY, weigh
from .signatures import Signatures
from .sweeps import type_noise

ALPHAS = (np.inf, 300.0, 100.0, 30.0, 10.0, 3.0)
SECOND_RING = 0.5


def ring_weights(graph: sp.csr_matrix, spots: np.ndarray) -> sp.csr_matrix:
    """Weigh, for each of some spots, its neighbors by their edges and their neighbors by half as much."""
    near = graph[spots]
    far = (near @ graph).minimum(1) * SECOND_RING
    weights = sp.csr_matrix(near.maximum(far), dtype=np.float32)
    weights.data[weights.indices == np.repeat(spots, np.diff(weights.indptr))] = 0
    weights.eliminate_zeros()
    weights.sort_indices()
    return weights


@dataclass(frozen=True)
class Surroundings:
    """The weighted panel counts of the spots around some spots."""

    indptr: np.ndarray  # these three: the ring weights as CSR, whose columns are rows of the next three
    neighbors: np.ndarray
    weights: np.ndarray
    exposures: np.ndarray
    observed: np.ndarray
    expected: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """All six, as :func:`local_signatures` takes them."""
        return self.indptr, self.neighbors, self.weights, self.exposures, self.observed, self.expected


def surroundings(
    rows: Rows, exposures: np.ndarray, proportions: np.ndarray, weights: sp.csr_matrix, model: Signatures
) -> Surroundings:
    """Prepare the graph term for the rows of ``weights``. Its columns are the spots of the other arguments."""
    around, neighbors = np.unique(weights.indices, return_inverse=True)
    counts = rows[around].dense(model.panel)
    observed, expected = np.empty_like(counts), np.empty_like(counts)
    weigh(counts, exposures[around], type_noise(proportions[around]), *model.on_panel(), observed, expected)
    return Surroundings(weights.indptr.astype(np.int64), neighbors, weights.data, exposures[around], observed, expected)


@kernel
def local_signatures(
    around: tuple[np.ndarray, ...], spot: int, own: np.ndarray, signatures: np.ndarray, alpha: float, out: np.ndarray
) -> None:
    """Write mu h into the first columns of ``out``, for the types with an exposure in ``own``."""
    indptr, neighbors, weights, exposures, observed, expected = around
    width = signatures.shape[1]
    seen, due = np.empty(width, np.float32), np.empty(width, np.float32)
    for k in range(len(own)):
        if own[k] > 0:
            for i in range(width):
                seen[i] = due[i] = 0
            for p in range(indptr[spot], indptr[spot + 1]):
                j = neighbors[p]
                weight = weights[p] * exposures[j, k]
                if weight > 0:
                    for i in range(width):
                        seen[i] += weight * observed[j, i]
                        due[i] += weight * expected[j, i]
            for i in range(width):
                mu = signatures[k, i]
                out[k, i] = mu * (np.float32(alpha) + mu * seen[i]) / (np.float32(alpha) + mu * due[i])


def alpha_likelihoods(
    counts: np.ndarray, exposures: np.ndarray, proportions: np.ndarray, around: Surroundings, model: Signatures
) -> np.ndarray:
    """Score each of ``ALPHAS`` by the negative binomial likelihood of some spots' panel counts."""
    signatures, dispersions = model.on_panel()
    plain = exposures @ signatures + TINY
    size = plain / np.maximum(dispersions * ((exposures**2 * type_noise(proportions)) @ signatures**2) / plain, TINY)
    scores, local = [], np.zeros_like(signatures)
    for alpha in ALPHAS:
        means = plain.copy()
        for j in range(len(counts) if np.isfinite(alpha) else 0):
            local_signatures(around.arrays, j, exposures[j], signatures, alpha, local)
            means[j] = exposures[j] @ local + TINY
        gain = counts * np.log(means / plain) - (counts + size) * np.log1p((means - plain) / (plain + size))
        scores.append(gain.sum(dtype=np.float64))
    return np.array(scores)
