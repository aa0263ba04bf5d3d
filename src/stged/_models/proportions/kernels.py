"""Multiplicative updates for negative binomial counts. Each inner loop runs over genes, so that it compiles to SIMD.

For one spot, with RNA shares A and exposure e, a gene's mean is ``m = background + e sum_k A_k mu_k`` and its weight
is ``w = 1 / (1 + m / SIZE)``. ``markers`` is mu times a weight per gene.
"""

import numpy as np

from ..._parallel import kernel

SIZE = np.float32(10)  # of the negative binomial: however abundant, a gene weighs no more than this many counts
TINY = np.float32(1e-9)
FLOOR = np.float32(1e-6)


@kernel
def sweep(
    counts: np.ndarray,
    ambient: np.ndarray,
    amounts: np.ndarray,
    signatures: np.ndarray,
    markers: np.ndarray,
    companions: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Step each spot's shares once, and add E'(w y / m) and E'w to ``sums``, where E = e A.

    A row of ``amounts`` is a spot's ambient counts, its exposure and the pull of its prior.
    """
    background, ratios, weights = np.empty_like(ambient), np.empty_like(ambient), np.empty_like(ambient)
    none, prior = np.zeros(len(signatures), np.float32), np.empty(len(signatures), np.float32)
    for j in range(len(counts)):
        for i in range(len(ambient)):
            background[i] = amounts[j, 0] * ambient[i]
        _lean(companions, amounts[j, 2], prior, shares[j])
        _weigh(counts[j], background, amounts[j, 1], shares[j], signatures, ratios, weights)
        for k in range(len(signatures)):
            exposure = amounts[j, 1] * shares[j, k]
            for i in range(len(ambient)):
                sums[0, k, i] += exposure * ratios[i]
                sums[1, k, i] += exposure * weights[i]
        _step(ratios, weights, markers, none, shares[j])


@kernel
def solve(
    counts: np.ndarray,
    ambient: np.ndarray,
    amounts: np.ndarray,
    signatures: np.ndarray,
    markers: np.ndarray,
    companions: np.ndarray,
    shares: np.ndarray,
    steps: int,
) -> None:
    """Step each spot's shares several times, over its nonzero counts alone. A gene without counts has w = 1."""
    types, width = signatures.shape
    genes, whole = np.empty(width + 1, np.uint32), markers.sum(1)
    y, background = np.empty_like(ambient), np.empty_like(ambient)
    ratios, weights = np.empty_like(ambient), np.empty_like(ambient)
    seen_signatures, seen_markers = np.empty_like(signatures), np.empty_like(markers)
    unseen, prior = np.empty_like(whole), np.empty_like(whole)
    for j in range(len(counts)):
        n = 0
        for i in range(width):
            genes[n] = i
            n += counts[j, i] > 0
        for p in range(n):
            y[p] = counts[j, genes[p]]
            background[p] = amounts[j, 0] * ambient[genes[p]]
        for k in range(types):
            rest = whole[k]
            for p in range(n):
                seen_signatures[k, p] = signatures[k, genes[p]]
                seen_markers[k, p] = markers[k, genes[p]]
                rest -= seen_markers[k, p]
            unseen[k] = max(rest, 0)
        for _ in range(steps if n else 0):
            _lean(companions, amounts[j, 2], prior, shares[j])
            _weigh(y[:n], background, amounts[j, 1], shares[j], seen_signatures, ratios, weights)
            _step(ratios[:n], weights, seen_markers, unseen, shares[j])


@kernel
def _lean(companions: np.ndarray, pull: float, prior: np.ndarray, shares: np.ndarray) -> None:
    """Multiply A by (C A)^pull."""
    for k in range(len(shares)):
        total = TINY
        for other in range(len(shares)):
            total += companions[k, other] * shares[other]
        prior[k] = total
    for k in range(len(shares)):
        shares[k] *= np.exp(pull * np.log(prior[k]))
    _rescale(shares)


@kernel
def _weigh(
    counts: np.ndarray,
    background: np.ndarray,
    exposure: float,
    shares: np.ndarray,
    signatures: np.ndarray,
    ratios: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill in w y / m and w."""
    for i in range(len(counts)):
        weights[i] = background[i] + TINY
    for k in range(len(shares)):
        amount = exposure * shares[k]
        for i in range(len(counts)):
            weights[i] += amount * signatures[k, i]
    for i in range(len(counts)):
        m = weights[i]
        r = SIZE / (m * (SIZE + m))
        ratios[i] = counts[i] * r
        weights[i] = m * r


@kernel
def _step(ratios: np.ndarray, weights: np.ndarray, markers: np.ndarray, unseen: np.ndarray, shares: np.ndarray) -> None:
    """Multiply each share by observed over expected on its markers, raised to 1.5 to need fewer steps."""
    for k in range(len(shares)):
        observed = expected = np.float32(0)
        for i in range(len(ratios)):
            observed += markers[k, i] * ratios[i]
            expected += markers[k, i] * weights[i]
        ratio = (observed + TINY) / (expected + unseen[k] + TINY)
        shares[k] *= ratio * np.sqrt(ratio)
    _rescale(shares)


@kernel
def _rescale(shares: np.ndarray) -> None:
    """Scale to sum 1, and keep every type just above zero so that it can come back."""
    total = np.float32(0)
    for k in range(len(shares)):
        total += shares[k]
    for k in range(len(shares)):
        shares[k] = shares[k] / total + FLOOR
