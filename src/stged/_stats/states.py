"""The axes along which a type's own expression varies. Subpopulations, pseudotime and programs all start here."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._models.shares import unit
from .residuals import Residuals, TypeInSpots, gene_shares

MOST_COMPONENTS = 30
_N_NOISE = 4
_N_NULLS = 2
_MARGIN = 0.03


@dataclass(frozen=True)
class States:
    """Components of a type's residuals. Each is a probe: a column of gene weights to multiply the residuals by."""

    residuals: Residuals
    own: np.ndarray  # above noise, and on genes and in spots where the type makes the counts
    foreign: np.ndarray  # above noise, but the work of another type
    noise: np.ndarray  # the next few

    def scores(self, probes: np.ndarray) -> tuple[np.ndarray, float]:
        """Estimate the type's state along each probe in every spot, on a scale that its amount does not set.

        Also return the typical error of these estimates.
        """
        residuals, matrix = self.residuals, self.residuals.matrix
        parts = [(block @ probes, np.einsum("jg,jg->j", block, block)) for block in residuals.blocks()]
        observed, squares = (np.concatenate(part, dtype=float) for part in zip(*parts, strict=True))
        found = np.linalg.qr(matrix @ np.hstack([self.own, self.foreign]))[0]
        unexplained = np.maximum(1 - ((found.T @ matrix) ** 2).sum(0) / len(matrix), 0.01)
        variance = np.outer((squares / squares.mean() + 1) / 2, unexplained @ probes**2)
        gain = residuals.weights[:, None] * _attribute(residuals, probes)[1]
        return _shrink(observed, gain, variance, residuals.data.graph)


def find_states(data: TypeInSpots, rng: np.random.Generator) -> States:
    """Find the principal components of the residuals that exceed noise, and tell the type's own from the rest."""
    residuals = Residuals(data, rng)
    gene_weights = np.sqrt(residuals.shares).astype(np.float32)
    weighted = residuals.matrix * gene_weights
    spread, axes = _leading_axes(weighted, MOST_COMPONENTS + _N_NOISE, rng)
    n_found = min(int((spread > _noise_level(weighted, residuals.basis, rng)).sum()), MOST_COMPONENTS)
    found = _varimax(axes[:, :n_found]) * gene_weights[:, None]
    is_own = _attribute(residuals, found)[0]
    noise = axes[:, n_found : n_found + _N_NOISE] * gene_weights[:, None]
    return States(residuals, found[:, is_own], found[:, ~is_own], noise)


def _leading_axes(matrix: np.ndarray, n_axes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.utils.extmath import randomized_svd

    _, spread, axes = randomized_svd(matrix, n_axes, n_iter=5, random_state=int(rng.integers(2**31)))
    return spread, axes.T


def _noise_level(matrix: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> float:
    """Bound the largest singular value of noise.

    Random signs destroy every correlation and keep each entry's size, so the null is as uneven as the data. The bound
    lies five Tracy-Widom scales above the null's mean.
    """
    leverage = np.einsum("jc,jc->j", basis, basis)
    restored = matrix / np.sqrt(np.maximum(1 - leverage, 0.05))[:, None]
    largest = []
    for _ in range(_N_NULLS):
        null = restored * (2 * rng.integers(0, 2, matrix.shape, np.int8) - 1)
        null -= basis @ (basis.T @ null)
        largest.append(_leading_axes(null, 20, rng)[0][0])
    energies = np.einsum("jg,jg->j", matrix, matrix), np.einsum("jg,jg->g", matrix, matrix)
    sides = np.array([1 / max(np.linalg.norm(unit(energy)), 1e-6) for energy in energies])  # roots of effective sizes
    scale = (1 / sides).sum() ** (1 / 3) / 2 / sides.sum()
    return float(np.mean(largest) * (1 + _MARGIN + 5 * scale))


def _varimax(axes: np.ndarray) -> np.ndarray:
    """Rotate orthonormal axes so that each loads on few genes. That parts one type's variation from another's."""
    rotated = axes
    for _ in range(100 if axes.shape[1] > 1 else 0):
        squares = rotated**2
        left, _, right = np.linalg.svd(axes.T @ (rotated * (squares - squares.mean(0))))
        rotated, before = axes @ (left @ right), rotated
        if np.abs(rotated - before).max() < 1e-4:
            break
    return rotated


def _attribute(residuals: Residuals, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each component to the type that makes most of its genes' counts in the spots where it is extreme.

    Also return the type's share of those genes in every spot (spots x components): only that part of the spot's counts
    responds to the type's state.
    """
    data, scores = residuals.data, residuals.matrix @ probes
    mix = unit(data.amounts)
    correlations = (residuals.matrix.T @ scores).astype(float)
    own, attenuation = np.zeros(scores.shape[1], bool), np.zeros((len(mix), scores.shape[1]))
    for c, (in_spots, in_genes) in enumerate(zip(scores.T, correlations.T, strict=True)):
        typical = in_spots**2 @ mix[residuals.sample] + 1e-12
        shares = gene_shares(typical, residuals.profiles) @ unit(in_genes**4)
        own[c] = shares.argmax() == data.own
        attenuation[:, c] = unit(mix * shares / typical)[:, data.own] / shares[data.own]
    return own, attenuation


def _shrink(
    observed: np.ndarray, gain: np.ndarray, variance: np.ndarray, graph: sp.csr_matrix
) -> tuple[np.ndarray, float]:
    """Estimate z from observed = gain z + error, and return it with its typical error.

    A spot's prior is a multiple of its neighbors' estimate. The multiple and the prior's variance come from the data,
    so a state without a spatial pattern gets none, and only spots with few counts lean on their neighbors.
    """
    if not observed.shape[1]:
        return observed, 1.0
    evidence, precision = gain * observed / variance, gain**2 / variance
    around = (graph @ evidence) / (graph @ precision + precision.mean(0) / 4)
    slope = (evidence * around).sum(0) / np.maximum((precision * around**2).sum(0), 1e-12)
    prior = np.clip(slope, 0, 1.25) * around
    excess = ((observed - gain * prior) ** 2 / variance - 1).sum(0)
    prior_variance = np.maximum(excess / precision.sum(0), 0.25 / precision.mean(0))
    posterior = precision + 1 / prior_variance
    return (evidence + prior / prior_variance) / posterior, float(np.median(posterior**-0.5))
