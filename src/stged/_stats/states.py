"""The axes along which a type's own expression varies. Subpopulations, pseudotime and programs all start here."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._models.shares import unit
from .components import components_above_noise
from .residuals import MOSTLY_OWN, Residuals, TypeInSpots, gene_shares

_LEAST_SPOTS = 10  # effective number that carry a component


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
        variance = np.outer((squares / max(squares.mean(), 1e-12) + 1) / 2, unexplained @ probes**2)
        gain = residuals.weights[:, None] * _attribute(residuals, probes)[1]
        return _shrink(observed, gain, variance, residuals.data.graph)


def find_states(data: TypeInSpots, rng: np.random.Generator) -> States:
    """Find the principal components of the residuals that exceed noise, and tell the type's own from the rest."""
    residuals = Residuals(data, rng)
    gene_weights = np.sqrt(residuals.shares * residuals.reliability()).astype(np.float32)
    graph = data.graph[residuals.sample][:, residuals.sample]
    errors = residuals.amount_errors() * gene_weights[:, None]
    found, noise = components_above_noise(residuals.matrix * gene_weights, residuals.basis, errors, graph, rng)
    found = _varimax(found) * gene_weights[:, None]
    is_own = _attribute(residuals, found)[0]
    return States(residuals, found[:, is_own], found[:, ~is_own], noise * gene_weights[:, None])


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
    """Give each component to the type that makes over half of its genes' counts in the spots where it is extreme.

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
        is_spread = 1 / (unit(in_spots**2) ** 2).sum() >= min(_LEAST_SPOTS, len(in_spots) / 6)
        # Where the type fills the spot, it also makes most of the counts of a neighbor's genes, but less than usual.
        least = max(MOSTLY_OWN, 0.85 * unit(typical)[data.own])
        own[c] = is_spread and shares[data.own] >= least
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
