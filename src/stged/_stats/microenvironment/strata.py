"""Patches of adjacent spots, and the strata in which the test is computed."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

_PATCH_SPOTS = 8
_STRATUM_SPOTS = 8192
_FEWEST_SPOTS = 20


def patches(graph: sp.csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """Label each spot by the nearest of some random seeds. One that no seed reaches is a patch of its own."""
    n_spots = graph.shape[0]
    seeds = rng.choice(n_spots, -(-n_spots // _PATCH_SPOTS), replace=False)
    nearest = dijkstra(graph, indices=seeds, unweighted=True, return_predecessors=True, min_only=True, limit=6)[2]
    return np.where(nearest >= 0, nearest, np.arange(n_spots))


def strata(slides: np.ndarray, patch: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Group spots by slide, and deal a large slide's patches into several groups. Each group is sorted by patch."""
    groups = []
    order = np.lexsort([patch, slides])
    for spots in np.split(order, np.flatnonzero(np.diff(slides[order])) + 1):
        labels, n_groups = np.unique(patch[spots], return_inverse=True)[1], -(-len(spots) // _STRATUM_SPOTS)
        hands = rng.permutation(labels.max() + 1)[labels] % n_groups
        groups += [spots[hands == hand] for hand in range(n_groups)]
    return [spots for spots in groups if len(spots) >= _FEWEST_SPOTS]
