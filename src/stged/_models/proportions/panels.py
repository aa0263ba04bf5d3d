"""Slides that were measured on different genes, and joined with zeros in place of the missing ones."""

import numpy as np

from ..rows import Rows
from ..shares import reference_profiles, unit

SURE_COUNTS, FEWEST_FILLED = 20, 3
LEAST_KEPT = 0.6  # of the counts


def panel_groups(by_slide: list[Rows], summed: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Group the slides that can share a fit, and mark the genes that each group has measured.

    A slide has filled-in zeros if it lacks genes of which it would have many counts, whichever types it holds. All
    slides then share the genes that are left, or where those are too few, each such slide is fitted alone.
    """
    slides, everything = np.arange(len(by_slide)), np.ones(summed.shape[1], bool)
    if len(slides) == 1:
        return [(slides, everything)]
    totals = np.array([rows.gene_totals() for rows in by_slide])
    profiles, known = reference_profiles(summed[summed.any(1)], 1, 0.025), totals * summed.any(0)
    least = known.sum(1, keepdims=True) * unit(known).max(0) * profiles.min(0) / profiles.max(0)
    filled = ((totals == 0) & (least > SURE_COUNTS)).sum(1) >= FEWEST_FILLED
    common = totals[filled].all(0)
    if known[:, common].sum() >= LEAST_KEPT * known.sum():
        return [(slides, common)]
    return [(group, everything) for group in [slides[~filled], *slides[filled, None]] if len(group)]
