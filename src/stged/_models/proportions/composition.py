"""The whole tissue's composition, which separates what the tissue holds from what the platform does to each gene."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..shares import reference_profiles, unit

MARKERS_PER_TYPE = 100
PRIOR = 1.0


def tissue_composition(totals: np.ndarray, summed: np.ndarray, n_cells: np.ndarray) -> np.ndarray:
    """Find the mixture p of the reference's profiles R that explains the tissue's gene totals T.

    Platform effects are taken as log-normal, so p minimizes the weighted variance of log T - log pR. Only markers
    count, the same number for each type. On all genes, a type whose profile is smooth because the reference has
    little of it would fit best, and be reported where none of its markers is found.
    """
    weights = marker_weights(summed)
    genes = np.flatnonzero(weights)
    weights = unit(weights[genes])
    profiles, observed = reference_profiles(summed, 0.5, 0.01)[:, genes], np.log(totals[genes] + 0.5)
    prior, evidence = PRIOR * len(summed) * unit(np.sqrt(n_cells)), 1 / (weights @ weights)

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        shares = softmax(logits)
        mixed = shares @ profiles
        effects = observed - np.log(mixed)
        effects -= weights @ effects
        variance = weights @ effects**2 + 0.01
        slope = -evidence / variance * shares * (profiles @ (weights * effects / mixed)) - prior
        return evidence / 2 * np.log(variance) - prior @ np.log(shares), slope - shares * slope.sum()

    return softmax(minimize(loss, np.log(unit(prior)), jac=True, method="L-BFGS-B", bounds=[(-30, 30)] * len(prior)).x)


def marker_weights(summed: np.ndarray) -> np.ndarray:
    """Weigh each type's best genes by their log ratio to the other types' mean, less where counts are few."""
    profiles = reference_profiles(summed, 2, 0.02)
    others = (profiles.sum(0) - profiles) / max(len(profiles) - 1, 1) + 1e-30
    scores = np.log(profiles / others).clip(0) * summed / (summed + 2) + 1e-9
    weights = np.zeros(summed.shape[1])
    for score in scores:
        best = np.argsort(-score, kind="stable")[:MARKERS_PER_TYPE]
        weights[best] += score[best]
    return weights
