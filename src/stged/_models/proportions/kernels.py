"""Multiplicative updates for negative binomial counts. Each inner loop runs over genes, so that it compiles to SIMD.

For one spot, with RNA shares A and exposure e, a gene's mean is ``m = background + e sum_k A_k mu_k`` and its weight
is ``w = 1 / (1 + m / SIZE)``.
"""

import numpy as np

from ..._parallel import kernel

SIZE = np.float32(10)  # of the negative binomial: no gene counts for more than about this many reads
TINY = np.float32(1e-9)
FLOOR = np.float32(1e-6)


@kernel
def weigh(
    counts: np.ndarray,
    background: np.ndarray,
    exposure: float,
    shares: np.ndarray,
    signatures: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill in one spot's w y / m and w."""
    for i in range(len(counts)):
        weights[i] = background[i] + TINY
    for k in range(len(shares)):
        amount = np.float32(exposure * shares[k])
        for i in range(len(counts)):
            weights[i] += amount * signatures[k, i]
    for i in range(len(counts)):
        m = weights[i]
        r = SIZE / (m * (SIZE + m))
        ratios[i] = counts[i] * r
        weights[i] = m * r


@kernel
def step(ratios: np.ndarray, weights: np.ndarray, markers: np.ndarray, unseen: np.ndarray, shares: np.ndarray) -> None:
    """Multiply each share by observed over expected on its weighted signature. ``unseen`` adds to the expected."""
    for k in range(len(shares)):
        observed = expected = np.float32(0)
        for i in range(len(ratios)):
            observed += markers[k, i] * ratios[i]
            expected += markers[k, i] * weights[i]
        ratio = (observed + TINY) / (expected + unseen[k] + TINY)
        shares[k] *= ratio * np.sqrt(ratio)
    rescale(shares)


@kernel
def rescale(shares: np.ndarray) -> None:
    """Scale to sum 1, keeping every type just above zero so that it can come back."""
    total = shares.sum()
    for k in range(len(shares)):
        shares[k] = shares[k] / total + FLOOR


@kernel
def sweep(
    counts: np.ndarray,
    ambient: np.ndarray,
    ambient_counts: np.ndarray,
    exposures: np.ndarray,
    signatures: np.ndarray,
    markers: np.ndarray,
    shares: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Step each spot's shares once, and add up over spots E'(w y / m) and E'w, where E = e A before the step."""
    background, ratios, weights = np.empty_like(ambient), np.empty_like(ambient), np.empty_like(ambient)
    none = np.zeros(len(signatures), np.float32)
    for j in range(len(counts)):
        for i in range(len(ambient)):
            background[i] = ambient_counts[j] * ambient[i]
        weigh(counts[j], background, exposures[j], shares[j], signatures, ratios, weights)
        for k in range(len(signatures)):
            amount = exposures[j] * shares[j, k]
            for i in range(len(ambient)):
                observed[k, i] += amount * ratios[i]
                expected[k, i] += amount * weights[i]
        step(ratios, weights, markers, none, shares[j])


@kernel
def solve(
    counts: np.ndarray,
    ambient: np.ndarray,
    ambient_counts: np.ndarray,
    exposures: np.ndarray,
    signatures: np.ndarray,
    markers: np.ndarray,
    tilts: np.ndarray,
    steps: int,
    shares: np.ndarray,
) -> None:
    """Fit each spot's shares from its nonzero counts alone. A gene without counts is given the weight 1."""
    types, width = signatures.shape
    genes, whole = np.empty(width + 1, np.uint32), markers.sum(1)
    y, background = np.empty(width, np.float32), np.empty(width, np.float32)
    ratios, weights = np.empty(width, np.float32), np.empty(width, np.float32)
    seen_signatures, seen_markers, unseen = np.empty_like(signatures), np.empty_like(markers), np.empty_like(whole)
    for j in range(len(counts)):
        n = 0
        for i in range(width):
            genes[n] = i
            n += counts[j, i] > 0
        for p in range(n):
            y[p] = counts[j, genes[p]]
            background[p] = ambient_counts[j] * ambient[genes[p]]
        for k in range(types):
            for p in range(n):
                seen_signatures[k, p] = signatures[k, genes[p]]
                seen_markers[k, p] = markers[k, genes[p]]
            unseen[k] = max(whole[k] - seen_markers[k, :n].sum(), 0)
        for turn in range(steps if n else 0):
            if turn:
                for k in range(types):
                    shares[j, k] *= tilts[j, k]
                rescale(shares[j])
            weigh(y[:n], background, exposures[j], shares[j], seen_signatures, ratios, weights)
            step(ratios[:n], weights, seen_markers, unseen, shares[j])
