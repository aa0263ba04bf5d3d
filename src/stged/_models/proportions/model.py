"""What the spots of a data set share, and the estimate for any one spot that follows from it."""

from dataclasses import dataclass

import numpy as np

from ..._parallel import pieces, thread_map
from ..rows import Rows
from ..shares import unit
from . import kernels
from .ambient import ambient_fractions

BLOCK = 256
STEPS = 20
PULL, PULL_COUNTS, MOST_PULL = 0.044, 300, 0.17
UNEVEN = 0.15  # the unevenness from which the pull is at full strength
SHARPNESS, DEPTH_POWER = 0.75, 0.3
NOISE_FLOOR = 0.085  # of a spot's largest share


@dataclass(frozen=True)
class Slide:
    """One slide's technical effects, on the panel's genes."""

    factors: np.ndarray
    ambient: np.ndarray  # the ambient RNA's profile
    level: float  # its counts per spot
    depth: float  # the median spot's counts


@dataclass(frozen=True)
class ProportionModel:
    """The result of :func:`fit_proportions`. Each spot's estimate depends on this and its own counts alone."""

    types: np.ndarray  # which of the reference's types have counts to be found by; all else here is about those
    genes: np.ndarray  # the panel: sorted positions of the genes that tell types apart
    signatures: np.ndarray  # types x panel, as shares of a spot's total
    weights: np.ndarray  # per gene of the panel
    contrast: float  # how well the panel tells types apart
    unevenness: float  # 0 where all spots hold the same mixture, 1 where each holds a single type
    composition: np.ndarray  # mean RNA share per type
    companions: np.ndarray  # types x types: how much of the row's type to expect beside the column's
    sizes: np.ndarray  # RNA per cell, up to a common factor
    slides: dict[int, Slide]

    def predict(self, spots: Rows, libraries: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Estimate cell fractions (spots x types) from the spots' counts and slide codes. Empty spots get zeros."""
        fractions = np.zeros((len(spots), len(self.types)), np.float32)

        def fill(block: tuple[int, np.ndarray]) -> None:
            library, positions = block
            fractions[np.ix_(positions, self.types)] = self._predict_block(spots[positions], library)

        thread_map(fill, slide_blocks(libraries), n_jobs, "Proportions")
        return fractions

    def _predict_block(self, spots: Rows, library: int) -> np.ndarray:
        ones = np.ones_like(self.weights)
        slide = self.slides.get(library) or Slide(ones, ones, 0.0, min(known.depth for known in self.slides.values()))
        counts, depths = spots.dense(self.genes), spots.spot_totals()
        shares = np.tile(start_shares(self.composition), (len(spots), 1))
        kernels.solve(*self.problem(slide, counts, counts.sum(1), depths), shares, STEPS)
        return cell_fractions(shares / self.sizes, depths / slide.depth) * (depths > 0)[:, None]

    def problem(
        self, slide: Slide, counts: np.ndarray, panel_totals: np.ndarray, depths: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return the leading arguments of the kernels for some spots of one slide.

        Noise can only add to a type that is absent, so each step leans toward the types that usually keep the spot's
        own company. It leans more where a spot has few counts of its own, and less where the signatures have little
        contrast with which to resist or where the tissue is so even that no type need be absent anywhere.
        """
        own = 1 - ambient_fractions(slide.level, depths)
        pull = np.minimum(PULL * (self.contrast + PULL_COUNTS / (np.maximum(panel_totals, 1) * own**2)), MOST_PULL)
        pull *= min(self.unevenness / UNEVEN, 1)
        amounts = np.stack([depths * (1 - own), depths * own, pull], 1).astype(np.float32)
        signatures = self.signatures * slide.factors
        return counts, slide.ambient, amounts, signatures, signatures * self.weights, self.companions


def cell_fractions(amounts: np.ndarray, relative_depths: np.ndarray) -> np.ndarray:
    """Turn each type's estimated number of cells, in any unit per spot, into the fractions to report.

    A spot with few counts for its slide has few cells, so its small shares are less likely to be cells. Shares well
    under the noise floor go to the other types.
    """
    power = SHARPNESS * np.clip(relative_depths, 0.05, 20) ** -DEPTH_POWER
    fractions = unit(amounts ** power[:, None])
    floor = NOISE_FLOOR * fractions.max(1, keepdims=True)
    fractions = unit(fractions / (1 + (floor / fractions) ** 8))
    return unit(np.where(fractions > 1e-4, fractions, 0))


def start_shares(composition: np.ndarray) -> np.ndarray:
    """Start every spot near the tissue's mean, with room for any type to grow."""
    return (0.7 * composition + 0.3 / len(composition)).astype(np.float32)


def slide_blocks(libraries: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Cut the spots into blocks that each lie on one slide. Return each block's slide and positions."""
    order = np.argsort(libraries, kind="stable")
    slides = np.split(order, np.flatnonzero(np.diff(libraries[order])) + 1)
    return [(int(libraries[spots[0]]), spots[block]) for spots in slides for block in pieces(len(spots), BLOCK)]
