"""What the spots of a data set share, and the estimate for any one spot that follows from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._parallel import pieces, thread_map
from ..rows import Rows
from ..shares import unit
from . import kernels
from .ambient import ambient_fractions

BLOCK = 256
STEPS = 30
TILT = 0.04
TILT_COUNTS = 100
SHARPEN = 1.0
SHRINK = 0.05


@dataclass(frozen=True)
class Slide:
    """One slide's technical effects, on the panel's genes."""

    factors: np.ndarray
    ambient: np.ndarray  # the ambient RNA's profile
    level: float  # its counts per spot

    def split(self, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divide the spots' totals into ambient counts and their own."""
        ambient = (depths * ambient_fractions(self.level, depths)).astype(np.float32)
        return ambient, (depths - ambient).astype(np.float32)


def tilts(composition: np.ndarray, contrast: float, counts: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return the factors by which each step leans toward the tissue's common types (spots x types).

    Noise can only add to a type that is absent, so without this rare types collect it. The pull is stronger where a
    spot has few ``counts`` of its ``own``, and weaker where the signatures have little ``contrast`` to resist it.
    """
    strength = TILT * np.minimum(contrast + TILT_COUNTS / (np.maximum(counts, 1) * own**2), 5)
    return (composition ** strength[:, None]).astype(np.float32)


@dataclass(frozen=True)
class ProportionModel:
    """The result of :func:`fit_proportions`. Each spot's estimate depends on this and its own counts alone."""

    genes: np.ndarray  # the panel: sorted positions of the genes that tell types apart
    signatures: np.ndarray  # types x panel, as shares of a spot's total
    weights: np.ndarray  # per gene of the panel
    composition: np.ndarray  # mean RNA share per type
    contrast: float
    sizes: np.ndarray  # RNA per cell, up to a common factor
    slides: dict[int, Slide]
    n_spots: int

    def predict(self, counts: sp.csr_matrix | Rows, libraries: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
        """Estimate cell fractions (spots x types) from counts of all genes and slide codes. Empty spots get zeros."""
        spots = counts if isinstance(counts, Rows) else Rows(counts, np.arange(counts.shape[0]))
        fractions = np.zeros((len(spots), len(self.sizes)))

        def fill(block: tuple[int, np.ndarray]) -> None:
            fractions[block[1]] = self._predict_block(spots[block[1]], block[0])

        thread_map(fill, slide_blocks(libraries), n_jobs, "Proportions")
        return fractions

    def _predict_block(self, spots: Rows, library: int) -> np.ndarray:
        ones = np.ones_like(self.weights)
        slide = self.slides.get(library) or Slide(ones, ones, 0.0)
        counts, depths = spots.dense(self.genes), spots.spot_totals()
        ambient, exposures = slide.split(depths)
        signatures = self.signatures * slide.factors
        shares = np.tile(start_shares(self.composition), (len(spots), 1))
        pull = tilts(self.composition, self.contrast, counts.sum(1), 1 - ambient_fractions(slide.level, depths))
        markers = signatures * self.weights
        kernels.solve(counts, slide.ambient, ambient, exposures, signatures, markers, pull, STEPS, shares)
        fractions = unit((shares / self.sizes) ** SHARPEN)
        return ((1 - SHRINK) * fractions + SHRINK * unit(self.composition / self.sizes)) * (depths > 0)[:, None]

    def details(self) -> dict[str, Any]:
        """Summarize the fit for ``uns``."""
        levels = np.zeros(max(self.slides) + 1)
        levels[list(self.slides)] = [slide.level for slide in self.slides.values()]
        return {"n_genes": len(self.genes), "n_spots": self.n_spots, "cell_sizes": self.sizes, "ambient_counts": levels}


def start_shares(composition: np.ndarray) -> np.ndarray:
    """Start every spot near the tissue's mean, with room for any type to grow."""
    return (0.7 * composition + 0.3 / len(composition)).astype(np.float32)


def slide_blocks(libraries: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Cut the spots into blocks that each lie on one slide. Return each block's slide and positions."""
    order = np.argsort(libraries, kind="stable")
    slides = np.split(order, np.flatnonzero(np.diff(libraries[order])) + 1)
    return [(int(libraries[spots[0]]), spots[block]) for spots in slides for block in pieces(len(spots), BLOCK)]
