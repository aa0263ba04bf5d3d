"""The spots on which a model learns its global parameters."""

import numpy as np


def sample_spots(
    usable: np.ndarray, libraries: np.ndarray, size: int, random_state: int, present: np.ndarray | None = None
) -> np.ndarray:
    """Draw at most ``size`` of the usable spots and return their sorted positions.

    Slides get equal parts. With ``present`` (spots x types), up to half of the sample goes to giving each type
    the same number of spots, so that a rare one is not missed.
    """
    spots = np.flatnonzero(usable)
    if len(spots) <= size:
        return spots
    spots = np.random.default_rng(random_state).permutation(spots)
    by_slide = np.argsort(libraries[spots], kind="stable")
    slides = libraries[spots][by_slide]
    turn = np.empty(len(spots), np.int64)
    turn[by_slide] = np.arange(len(spots)) - np.searchsorted(slides, slides)
    spots = spots[np.argsort(turn, kind="stable")]
    reserved = np.zeros(len(spots), bool)
    if present is not None:
        for holds in present.T:
            reserved[np.flatnonzero(holds[spots])[: size // (2 * present.shape[1])]] = True
    return np.sort(spots[np.argsort(~reserved, kind="stable")[:size]])
