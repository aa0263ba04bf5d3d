"""A nearest-neighbor graph on a bounded number of spots, and its results carried over to the others."""

import numpy as np
import scipy.sparse as sp

_N_CARRIERS = 5


def nearest(points: np.ndarray, queries: np.ndarray | None, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances to, and positions of, each query's nearest points. ``None`` asks for each point's others."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(algorithm="kd_tree" if points.shape[1] < 6 else "brute").fit(points)
    return search.kneighbors(queries, min(n_neighbors, len(points) - 1))


def neighbor_matrix(neighbors: np.ndarray, weights: np.ndarray) -> sp.csr_matrix:
    """Lay out each point's neighbors, with their weights, as a row of a square matrix."""
    n_points, n_neighbors = neighbors.shape
    bounds = np.arange(n_points + 1) * n_neighbors
    return sp.csr_matrix((weights.ravel(), neighbors.ravel(), bounds), shape=(n_points, n_points), copy=True)


def carry_over(
    points: np.ndarray, landmarks: np.ndarray, values: np.ndarray, n_carriers: int = _N_CARRIERS
) -> np.ndarray:
    """Give every point a value: a landmark keeps its own, and any other gets the mean of its nearest landmarks'."""
    if len(landmarks) == len(points):
        return values
    carried = values[nearest(points[landmarks], points, n_carriers)[1]].mean(1)
    carried[landmarks] = values
    return carried
