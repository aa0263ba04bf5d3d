"""The principal components of a matrix that exceed its noise, by sign flips (Hong, Sheng and Dobriban 2020)."""

import numpy as np
import scipy.sparse as sp

from .._models.shares import unit

_MOST_COMPONENTS = 30
_MOST_COLUMNS = 1500
_N_NOISE = 4
_NULL_ENTRIES = 8_000_000  # in all draws together: a small matrix gets more of them, as its noise level varies more
_MARGIN = 0.02
_N_DEVIATIONS = 4


def components_above_noise(
    matrix: np.ndarray, basis: np.ndarray, ignored: np.ndarray, graph: sp.csr_matrix, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal axes (columns x components) that stand out from noise, and the next few that do not.

    ``matrix`` holds residuals from a regression on the orthonormal ``basis``. The axes are orthogonal to those in
    ``ignored``. They are looked for in the rows, and then in what is left of the rows averaged over ``graph``, where a
    pattern too faint for single spots can stand out.
    """
    n_columns = matrix.shape[1]
    columns = np.sort(np.argsort(-_energy(matrix), kind="stable")[:_MOST_COLUMNS])
    matrix, ignored = matrix.take(columns, axis=1), np.linalg.qr(ignored[columns])[0]
    matrix -= matrix @ ignored @ ignored.T
    spread, axes = _leading_axes(matrix, _MOST_COMPONENTS + _N_NOISE, rng)
    alone = sp.identity(len(matrix), np.float32, "csr")
    n_found = min(int((spread > _noise_level(matrix, basis, ignored, alone, rng)).sum()), _MOST_COMPONENTS)
    found, noise = axes[:, :n_found], axes[:, n_found : n_found + _N_NOISE]

    if graph.nnz and n_found < min(_MOST_COMPONENTS, len(columns) - 1):
        around = alone + (graph > 0)
        around = sp.csr_matrix(sp.diags(np.ravel(around.sum(1)) ** -0.5) @ around, dtype=np.float32)
        matrix -= matrix @ found @ found.T
        spread, axes = _leading_axes(around @ matrix, _MOST_COMPONENTS - n_found, rng)
        found = np.hstack(
            [found, axes[:, spread > _noise_level(matrix, basis, np.hstack([ignored, found]), around, rng)]]
        )

    axes = np.zeros((n_columns, found.shape[1] + noise.shape[1]), np.float32)
    axes[columns] = np.hstack([found, noise - found @ (found.T @ noise)])
    return axes[:, : found.shape[1]], axes[:, found.shape[1] :]


def _energy(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("jg,jg->g", matrix, matrix)


def _leading_axes(matrix: np.ndarray, n_axes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.utils.extmath import randomized_svd

    _, spread, axes = randomized_svd(matrix, n_axes, n_iter=6, random_state=int(rng.integers(2**31)))
    return spread, axes.T


def _shrinkage(matrix: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """Find the factor by which projecting out the orthonormal ``removed`` has changed the size of each column.

    With P that projection, unrelated columns of energies v come out with (P * P) v. In shallow spots a few genes hold
    most of the energy, so v has to be solved for and cannot be taken as even.
    """
    observed, kept = _energy(matrix).astype(float) + 1e-20, 1 - 2 * _energy(removed.T)
    before = observed
    for _ in range(50):
        spread = np.einsum("ga,ga->g", removed @ (removed.T * before @ removed), removed)
        before = observed / np.clip(kept + spread / before, 0.05, 20)
    return np.sqrt(observed / before).astype(np.float32)


def _noise_level(
    matrix: np.ndarray, basis: np.ndarray, removed: np.ndarray, averaging: sp.csr_matrix, rng: np.random.Generator
) -> float:
    """Bound the largest singular value that ``averaging @ matrix`` would have if its columns were unrelated.

    Random signs destroy every correlation and keep each entry's size, so the null is as uneven as the data.
    """
    # Removing ``basis`` shrank the rows, and removing the axes the columns. The null goes through the same.
    restored = matrix / np.sqrt(np.maximum(1 - _energy(basis.T), 0.05))[:, None] / _shrinkage(matrix, removed)
    largest = []
    for _ in range(int(np.clip(_NULL_ENTRIES / matrix.size, 2, 12))):
        null = restored * (2 * rng.integers(0, 2, matrix.shape, np.int8) - 1)
        null -= basis @ (basis.T @ null)
        null = averaging @ (null - null @ removed @ removed.T)
        largest.append(_leading_axes(null, 6, rng)[0][0])

    # Signs also destroy the smoothness that each column has on its own, such as a model's graph term gives it.
    energy = _energy(null)
    if not energy.any():
        return np.inf
    ratios = _energy(averaging @ matrix) / np.maximum(energy, 1e-30)
    smoothness = max(np.quantile(ratios, 0.5, weights=energy**2, method="inverted_cdf"), 1)
    # Two draws say little about their spread. Tracy and Widom's law gives it from the matrix's effective sides.
    roots = np.array([1 / np.linalg.norm(unit(sums)) for sums in (_energy(null.T), energy)])
    deviation = max(np.std(largest) / np.mean(largest), 0.63 * (1 / roots).sum() ** (1 / 3) / roots.sum())
    return float(np.mean(largest) * smoothness * (1 + _MARGIN + _N_DEVIATIONS * deviation))
