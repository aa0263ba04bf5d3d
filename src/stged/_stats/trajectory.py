"""Diffusion pseudotime (Haghverdi et al. 2016), and the genes that follow it."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from .landmarks import carry_over, nearest, neighbor_matrix
from .residuals import Residuals

_N_DIFFUSION_COMPONENTS = 10


def diffusion_graph(points: np.ndarray, n_neighbors: int | None) -> sp.csr_matrix:
    """Link nearest neighbors by a Gaussian kernel as wide as each point's neighborhood. Refuse a graph in parts."""
    n_neighbors = n_neighbors or max(30, len(points) // 50)
    distances, neighbors = nearest(points, None, n_neighbors)
    graph = neighbor_matrix(neighbors, np.exp(-((distances / np.maximum(distances[:, -1:], 1e-12)) ** 2)))
    graph = graph.maximum(graph.T)
    n_parts, parts = connected_components(graph, directed=False)
    if n_parts > 1:
        sizes = ", ".join(map(str, np.sort(np.bincount(parts))[::-1][:8]))
        raise ValueError(
            f"The graph of similar spots is disconnected: it has {n_parts} parts, of {sizes} spots, and a trajectory "
            f"needs one. Subset the data to the spots of one subpopulation, or raise n_neighbors above {n_neighbors}."
        )
    return graph


def diffusion_map(points: np.ndarray, landmarks: np.ndarray, n_neighbors: int | None) -> np.ndarray:
    """Return coordinates in which Euclidean distance is the diffusion pseudotime between two points."""
    graph = diffusion_graph(points[landmarks], n_neighbors)
    by_density = sp.diags(1 / np.ravel(graph.sum(1)))
    graph = by_density @ graph @ by_density
    root_degrees = np.sqrt(np.ravel(graph.sum(1)))
    symmetric = sp.diags(1 / root_degrees) @ graph @ sp.diags(1 / root_degrees)
    start = np.cos(np.arange(len(landmarks)))
    values, vectors = eigsh(symmetric, min(_N_DIFFUSION_COMPONENTS + 1, len(landmarks) - 1), which="LA", v0=start)
    values, vectors = values[-2::-1], vectors[:, -2::-1] / root_degrees[:, None]  # the largest is the steady state
    return carry_over(points, landmarks, vectors * values / (1 - values))


def extreme_spot(coordinates: np.ndarray, affinity: np.ndarray) -> int:
    """Among the spots with a positive affinity, find the one that lies farthest in the direction in which it grows."""
    reach = coordinates @ (coordinates.T @ (affinity - affinity.mean()))
    return int(np.where(affinity > 0, reach, -np.inf).argmax())


def pseudotime(coordinates: np.ndarray, root: int) -> np.ndarray:
    """Return each spot's distance from the root, the largest being 1."""
    distances = np.linalg.norm(coordinates - coordinates[root], axis=1)
    return distances / distances.max()


def gene_trends(residuals: Residuals, times: np.ndarray) -> pd.DataFrame:
    """Correlate the genes' residuals with the rank of pseudotime. A gene whose trend is a neighbor's is left out."""
    ranks = times[residuals.sample].argsort().argsort()
    weighted = ranks * residuals.weights[residuals.sample]
    weighted -= residuals.basis @ (residuals.basis.T @ weighted)
    correlations = (weighted / np.linalg.norm(weighted) / np.sqrt(len(ranks))).astype(np.float32) @ residuals.matrix
    trends = pd.DataFrame({"gene": residuals.genes, "correlation": correlations})
    is_own = residuals.follows(ranks[:, None], np.arange(len(trends))) != 0
    return trends[is_own].sort_values("correlation", key=abs, ascending=False)
