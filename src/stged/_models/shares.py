"""Arithmetic on shares that every model uses."""

import numpy as np


def unit(values: np.ndarray) -> np.ndarray:
    """Scale the last axis to sum 1. Rows of zeros stay zero."""
    totals = values.sum(-1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)


def is_present(proportions: np.ndarray, min_proportion: float) -> np.ndarray:
    """Mark the types that each spot reports: those above the cutoff, and its largest. A row of zeros has none."""
    largest = (proportions == proportions.max(1, keepdims=True)) & (proportions > 0)
    # Rescaling a row must not lift a type that sits on the cutoff, such as 1 cell of 20, over it.
    return (proportions > min_proportion * (1 + 1e-6)) | largest


def reference_profiles(summed: np.ndarray, pseudocount: float, blend: float) -> np.ndarray:
    """Turn a reference's counts (types x genes) into profiles that sum to 1.

    Each gene is shrunk toward its mean share by ``pseudocount`` counts, so a shallow type claims little, and every
    type then gets ``blend`` times the mean profile. Genes without counts are the same in every type.
    """
    detected = summed.any(0)
    if not detected.any():
        return unit(np.ones(summed.shape))
    base = unit(unit(summed).mean(0))
    shrunk = unit(base * (summed + pseudocount) / (summed.sum(1, keepdims=True) * base + pseudocount))
    shrunk[:, ~detected] = base[detected].min()
    return unit(shrunk + blend * shrunk.mean(0))


def influence(profiles: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Types x genes: how far a gene's fraction of a spot would move a type's share that is estimated from the spot.

    With m the mean profile, the linear estimate of a share has the slope (mu / m - 1) / sum (mu - m)^2 / m.
    """
    profiles = unit(profiles)
    mean = unit(shares.sum(0)) @ profiles + 1e-30
    contrast = profiles / mean - 1
    return np.maximum(contrast, 0) / ((contrast**2 @ mean)[:, None] + 1e-12)


def as_rna_shares(proportions: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Give each type the one size at which its proportions add up to its ``fitted`` shares of the spots' RNA."""
    sizes = np.ones(proportions.shape[1])
    for _ in range(20):
        sizes *= (fitted.sum(0) + 1) / (unit(proportions * sizes).sum(0) + 1)
    return unit(proportions * sizes)
