"""Ambient RNA: counts that every spot of a slide receives, whatever cells it holds."""

import numpy as np
from scipy.special import logsumexp

from ..shares import unit

MOST_AMBIENT = 0.85  # of a spot's counts
FEWEST_SPOTS = 50
EVIDENCE = 1.0  # the log likelihood that a spot must gain to be called all ambient
FRACTIONS = np.linspace(0, MOST_AMBIENT, 7)


def ambient_fractions(level: float | np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Turn ambient counts per spot into a share of each spot's counts."""
    return np.minimum(level / np.maximum(depths, 1e-9), MOST_AMBIENT)


def ambient_level(
    counts: np.ndarray, depths: np.ndarray, shares: np.ndarray, signatures: np.ndarray, weights: np.ndarray
) -> float:
    """Estimate one slide's ambient counts per spot, by maximum likelihood.

    A shallow spot is modelled as any one of the deep spots, diluted with the slide's mean by level / depth. Without
    ambient RNA, shallow spots have fewer cells and are the purer ones, so the estimate is zero. In even tissue
    every spot resembles the mean and any level fits, so a higher one has to earn its place.
    """
    if len(counts) < FEWEST_SPOTS:
        return 0.0
    order = np.lexsort((counts @ np.sqrt(np.arange(counts.shape[1])), depths))  # ties must not go by the spots' order
    shallow, deep = _spread(order[: len(order) // 3], 192), _spread(order[len(order) // 2 :], 96)
    mean, profiles = unit(shares.mean(0) @ signatures), unit(shares[deep] @ signatures)
    weighted, totals = counts[shallow] * weights, counts[shallow].sum(1, keepdims=True)
    fits = np.empty((len(shallow), len(FRACTIONS)))
    for column, fraction in enumerate(FRACTIONS.tolist()):
        diluted = (1 - fraction) * profiles + fraction * mean
        # Counts are overdispersed, so a spot's evidence levels off with its depth.
        fits[:, column] = logsumexp(
            (weighted @ np.log(diluted).T - totals * (diluted @ weights)) / (1 + totals / 300), 1
        )
    levels = np.quantile(depths, 0.1) * np.linspace(0, 1.5, 31)
    likelihood = sum(
        np.interp(levels / depth, FRACTIONS, fit) for depth, fit in zip(depths[shallow], fits, strict=True)
    )
    penalty = EVIDENCE * ambient_fractions(levels[:, None], depths[shallow]).sum(1)
    return float(levels[np.argmax(likelihood - penalty)])


def _spread(spots: np.ndarray, most: int) -> np.ndarray:
    return spots[:: -(-len(spots) // most)]
