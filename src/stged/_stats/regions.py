"""Whether groups are over-represented in regions, by permutation."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._parallel import kernel, pieces, thread_map

_PERMUTATIONS_PER_PIECE = 50


@dataclass(frozen=True)
class RegionTest:
    """Regions x groups."""

    observed: np.ndarray
    expected: np.ndarray
    scores: np.ndarray  # standard deviations of the permutations above the expected value
    pvals: np.ndarray  # one-sided, for more than expected


def region_test(
    members: np.ndarray,
    regions: np.ndarray,
    slides: np.ndarray,
    n_permutations: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> RegionTest:
    """Sum ``members`` (spots x groups) by region, and again with the regions shuffled within each slide.

    ``regions`` and ``slides`` are codes from 0.
    """
    order = np.argsort(slides, kind="stable")
    rows, regions, slides = sp.csr_matrix(members[order], dtype=float), regions[order].astype(np.int64), slides[order]
    arrays = rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    bounds = np.flatnonzero(np.diff(slides)) + 1
    shape = regions.max() + 1, members.shape[1]
    observed, expected = np.zeros(shape), np.zeros(shape)
    _add_by_region(*arrays, regions, observed)
    for spots in np.split(np.arange(len(slides)), bounds):
        expected += np.outer(np.bincount(regions[spots], minlength=shape[0]), members[order[spots]].mean(0))
    rounding = 1e-9 * np.maximum(observed, 1)

    def permute(task: tuple[slice, np.random.Generator]) -> np.ndarray:
        piece, generator = task
        shuffled, tally = regions.copy(), np.zeros((2, *shape))
        for _ in range(piece.start, piece.stop):
            for slide in np.split(shuffled, bounds):
                generator.shuffle(slide)
            sums = np.zeros(shape)
            _add_by_region(*arrays, shuffled, sums)
            tally += sums >= observed - rounding, (sums - expected) ** 2
        return tally

    tasks = pieces(n_permutations, _PERMUTATIONS_PER_PIECE)
    reached, squares = np.sum(thread_map(permute, zip(tasks, rng.spawn(len(tasks)), strict=True), n_jobs), axis=0)
    spread = np.sqrt(squares / n_permutations)
    scores = (observed - expected) / np.where(spread > rounding, spread, np.inf)
    return RegionTest(observed, expected, scores, (reached + 1) / (n_permutations + 1))


@kernel
def _add_by_region(
    values: np.ndarray, groups: np.ndarray, bounds: np.ndarray, regions: np.ndarray, sums: np.ndarray
) -> None:
    for spot in range(len(regions)):
        for entry in range(bounds[spot], bounds[spot + 1]):
            sums[regions[spot], groups[entry]] += values[entry]
