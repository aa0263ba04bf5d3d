"""The ends of a trajectory, and the chance of reaching each."""

import logging

import numpy as np
import scipy.sparse as sp

from .landmarks import carry_over
from .trajectory import diffusion_graph

_MOST_LANDMARKS = 2000
_LEAST_PROMINENCE = 0.1  # of the range of pseudotime
_LEAST_BRANCH = 0.02  # of the spots
_END_SIZE = 30  # spots, as in CellRank


def fate_probabilities(
    points: np.ndarray, times: np.ndarray, n_neighbors: int | None, n_fates: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fate probabilities (spots x fates), and for each spot the end that it is part of, or -1."""
    landmarks = np.sort(rng.permutation(len(points))[:_MOST_LANDMARKS])
    graph = diffusion_graph(points[landmarks], n_neighbors)
    ends = _ends(graph, times[landmarks], n_fates)
    probabilities = _absorption(graph, times[landmarks], ends) if len(ends) > 1 else np.ones((len(landmarks), 1))
    labels = np.full(len(points), -1)
    for fate, end in enumerate(ends):
        labels[landmarks[end]] = fate
    return carry_over(points, landmarks, probabilities), labels


def _ends(graph: sp.csr_matrix, times: np.ndarray, n_fates: int | None) -> list[np.ndarray]:
    """Return the latest spots of each branch that stands out, the most prominent first."""
    branches = sorted(_branches(graph, times), key=lambda branch: -branch[0])
    if n_fates is None:
        least = max(5, _LEAST_BRANCH * len(times))
        n_fates = sum(rise >= _LEAST_PROMINENCE * np.ptp(times) and len(spots) >= least for rise, spots in branches)
        branches.sort(key=lambda branch: len(branch[1]) < least)
    elif n_fates > len(branches):
        raise ValueError(
            f"n_fates={n_fates}, but pseudotime has {len(branches)} local maxima at which a branch could end. "
            "Ask for fewer, or leave n_fates out."
        )
    size = min(_END_SIZE, max(len(times) // 30, 1))
    return [np.array(spots[:size]) for _, spots in branches[: max(n_fates, 1)]]


def _branches(graph: sp.csr_matrix, times: np.ndarray) -> list[tuple[float, list[int]]]:
    """Walk back in time. Each local maximum starts a branch, which ends where it meets one that started later.

    Return how far each branch rises above that point, and its spots from the latest on.
    """
    branch_of, branches, rises = np.full(len(times), -1), list[list[int]](), list[float]()
    for spot in np.argsort(-times, kind="stable"):
        met = np.unique(branch_of[graph.indices[graph.indptr[spot] : graph.indptr[spot + 1]]])
        met = met[met >= 0]
        if not len(met):
            met = np.array([len(branches)])
            branches.append([])
            rises.append(np.inf)
        for ended in met[1:]:
            rises[ended] = times[branches[ended][0]] - times[spot]
            branch_of[branch_of == ended] = met[0]
        branch_of[spot] = met[0]
        branches[met[0]].append(spot)
    return list(zip(rises, branches, strict=True))


def _absorption(graph: sp.csr_matrix, times: np.ndarray, ends: list[np.ndarray]) -> np.ndarray:
    """Have CellRank bias the graph toward later spots, and solve for where a random walk on it ends."""
    import cellrank
    from anndata import AnnData

    spots = AnnData(sp.csr_matrix((len(times), 1)), obs={"time": times}, obsp={"connectivities": graph})
    names = [str(fate) for fate in range(len(ends))]
    logger = logging.getLogger("cellrank")
    level = logger.level
    logger.setLevel(logging.WARNING)  # its notes name slots of an object that the user never sees
    try:
        walk = cellrank.kernels.PseudotimeKernel(spots, "time")
        walk.compute_transition_matrix(threshold_scheme="soft", n_jobs=1, show_progress_bar=False)
        estimator = cellrank.estimators.GPCCA(walk)
        estimator.set_terminal_states({name: list(spots.obs_names[end]) for name, end in zip(names, ends, strict=True)})
        estimator.compute_fate_probabilities(solver="direct", use_petsc=False, n_jobs=1, show_progress_bar=False)
    finally:
        logger.setLevel(level)
    return np.asarray(estimator.fate_probabilities[names].X)
