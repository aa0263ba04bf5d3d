"""How much of a spot the reference cannot explain.

The fitted signatures are a poor judge: they learn a missing type's markers and hand them to its neighbors. So spots
are held against the reference's own profiles, moved only part of the way to the spots' platform.
"""

import numpy as np

from ..._parallel import kernel
from ..shares import reference_profiles
from .kernels import moments
from .signatures import Signatures

_PLATFORM_POWER = 0.25
_FOLD = np.float32(5)  # far above what platform effects and cell states give to most genes


def yardstick(reference: np.ndarray, model: Signatures) -> np.ndarray:
    """Return the panel's profiles to judge by: the reference's, and the fitted ones where it has nothing to say."""
    fitted = model.on_panel()[0]
    known = np.outer(reference.any(1), reference[:, model.panel].any(0))
    profiles = reference_profiles(reference, 2, 0.02)[:, model.panel]
    profiles = profiles * (fitted.sum(0) / profiles.sum(0)) ** _PLATFORM_POWER * known
    mass = profiles.sum(1, keepdims=True)
    profiles *= (fitted * known).sum(1, keepdims=True) / np.where(mass > 0, mass, 1)
    return np.where(known, profiles, fitted).astype(np.float32, order="C")


@kernel
def excess_shares(counts: np.ndarray, exposures: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Per spot, the share of its counts that lie above ``5 m + 2 sqrt(m) + 1``, where m is a gene's expected count."""
    m, unused = np.empty(counts.shape[1], np.float32), np.empty(counts.shape[1], np.float32)
    shares = np.empty(len(counts), np.float32)
    for j in range(len(counts)):
        moments(exposures[j], exposures[j], profiles, m, unused)
        excess = total = np.float32(0)
        for i in range(len(m)):
            excess += max(counts[j, i] - _FOLD * m[i] - np.float32(2) * np.sqrt(m[i]) - np.float32(1), np.float32(0))
            total += counts[j, i]
        shares[j] = excess / max(total, np.float32(1))
    return shares
