"""The updates of the count model's parameters, on dense counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..shares import unit
from .kernels import gene_sums, spot_sums

CELLS_PER_SPOT = 24  # sets the unit of the dispersions: a type's noise falls with its number of cells
DISPERSION_PRIOR = 100  # in spots' worth of evidence for a dispersion of 1
SHARE_PRIOR, SHARE_DOUBT = 25, 130  # the proportions count as 25 counts, and 25 more for every 130 in the spot


def type_noise(proportions: np.ndarray) -> np.ndarray:
    """Return each type's squared coefficient of variation in each spot, at a dispersion of 1."""
    return np.divide(1 / CELLS_PER_SPOT, proportions, out=np.zeros_like(proportions), where=proportions > 0)


class Trust(NamedTuple):
    """What the signatures' prior is worth per type and gene: some counts, and a share of the spots' own evidence.

    The share keeps it from vanishing on deep data, where the model's errors do not average out as noise does.
    """

    counts: float
    share: float = 0.0


@dataclass
class Genes:
    """The parameters of some genes while they are being fitted."""

    signatures: np.ndarray  # types x genes
    prior: np.ndarray  # the same shape
    dispersions: np.ndarray

    def sweep(self, counts: np.ndarray, exposures: np.ndarray, noise: np.ndarray, trust: Trust) -> None:
        """Update all three once."""
        observed, expected = np.zeros_like(self.signatures), np.zeros_like(self.signatures)
        scatter = np.zeros((2, len(self.dispersions)), np.float32)
        gene_sums(counts, exposures, noise, self.signatures, self.dispersions, observed, expected, scatter)
        self.dispersions = (self.dispersions * scatter[0] + DISPERSION_PRIOR) / (scatter[1] + DISPERSION_PRIOR)
        # What moves a gene in all types alike is a platform effect, and moves its prior too.
        self.prior = self.prior * (self.signatures / self.prior).mean(0)
        strength = trust.counts + trust.share * expected * self.prior
        self.signatures = (self.signatures * observed + strength) / (expected + strength / self.prior)


def sweep_shares(
    counts: np.ndarray,
    totals: np.ndarray,
    shares: np.ndarray,
    prior: np.ndarray,
    proportions: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
) -> np.ndarray:
    """Update each type's share of its spot's RNA once."""
    exposures = totals * shares
    observed, expected = np.empty_like(shares), np.empty_like(shares)
    spot_sums(counts, exposures, type_noise(proportions), signatures, dispersions, observed, expected)
    weight = SHARE_PRIOR * (1 + (exposures * expected).sum(1, keepdims=True) / SHARE_DOUBT) * proportions
    floor = np.float32(1e-12)
    return unit((exposures * observed + weight) / (totals * expected + weight / (prior + floor) + floor))
