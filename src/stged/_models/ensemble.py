"""EnDecon's ensemble of several estimates of the proportions.

With d_m the summed absolute difference between estimate m and the ensemble, it minimizes
``sum_m w_m d_m + lambda sum_m w_m log w_m`` over the ensemble and over weights that sum to 1.
"""

import numpy as np
from scipy.special import softmax, xlogy

from .shares import unit

MOST_STEPS, TOLERANCE = 100, 1e-9


def combine_estimates(estimates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ensemble (spots x types) of ``estimates`` (estimates x spots x types) and each one's weight.

    Rows sum to 1. A row of zeros means that an estimate skipped the spot, and it has no vote there.
    """
    votes = estimates.any(2)
    order = np.argsort(estimates, axis=0, kind="stable").astype(np.uint16)
    ranked = np.take_along_axis(estimates, order, 0)

    def distances(ensemble: np.ndarray) -> np.ndarray:
        # Per spot, so that skipping spots earns no weight. A spot with one vote says nothing about agreement.
        contested = votes & (votes.sum(0) > 1)
        errors = np.array([np.abs(estimate - ensemble).sum(1) for estimate in estimates])
        means = (errors * contested).sum(1) / np.maximum(contested.sum(1), 1)
        return np.where(contested.any(1), means, means.max())

    gaps, objective = distances(unit(estimates.sum(0))), np.inf
    temperature = max(float(np.median(gaps)), 1e-9)
    for _ in range(MOST_STEPS):
        weights = softmax(-gaps / temperature)
        say = unit((votes * np.maximum(weights, 1e-300)[:, None]).T).T
        ensemble = _weighted_median(ranked, np.take_along_axis(say[:, :, None], order, 0))
        gaps = distances(ensemble)
        before, objective = objective, weights @ gaps + temperature * xlogy(weights, weights).sum()
        if before - objective < TOLERANCE:
            break
    # Where the estimates have no type in common, every median is zero.
    mean = np.einsum("mj,mjk->jk", say, estimates)
    return unit(np.where(ensemble.any(1, keepdims=True), ensemble, mean)), weights


def _weighted_median(ranked: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Take the median along the first axis of sorted values. Where the weight splits evenly, take the midpoint."""
    below = weights.cumsum(0)
    low, high = (np.take_along_axis(ranked, (below > half).argmax(0)[None], 0)[0] for half in (0.5 - 1e-9, 0.5 + 1e-9))
    return (low + high) / 2
