"""Subpopulations of a type's spots."""

import random
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from .landmarks import carry_over, nearest, neighbor_matrix
from .states import States
from .umap import umap

_MOST_CLUSTERS = 12  # when their number is chosen from the data
_LEAST_SPOTS = 5
_TIE = 0.05
_CLEARLY_APART = 4  # standard deviations; the halves of one normal are 2.6 apart, those of a uniform 3.5


def find_clusters(
    states: States, resolution: float | None, n_neighbors: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each spot's cluster, numbered from the largest, and its place in a UMAP."""
    sample, n_own = states.residuals.sample, states.own.shape[1]
    scores, error = states.scores(states.own)
    # On one or two axes alone, a neighbor graph is a thread that breaks anywhere. Noise gives it its true width.
    noise = np.vstack([block @ states.noise for block in states.residuals.blocks()])
    points = np.hstack([scores, noise * error / (noise.std(0) + 1e-12)])
    labels = np.zeros(len(points), int)
    if n_own:
        labels = _leiden(points[sample], n_neighbors, 1.0 if resolution is None else resolution, rng)
        if resolution is None:
            labels = vq(scores, _best_centers(scores[sample], labels))[0]
        else:
            labels = carry_over(points, sample, labels, 1).astype(int)
    by_size = np.argsort(-np.bincount(labels), kind="stable")
    return np.argsort(by_size)[labels], carry_over(points, sample, umap(points[sample], rng), 2)


def _leiden(points: np.ndarray, n_neighbors: int, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Find communities among nearest neighbors, weighting a link by the overlap of its ends' neighbors."""
    import igraph

    neighbors = np.column_stack([np.arange(len(points)), nearest(points, None, n_neighbors)[1]])
    links = neighbor_matrix(neighbors, np.ones(neighbors.shape))
    shared = sp.triu((links @ links.T).multiply(links.maximum(links.T)), 1).tocoo()
    graph = igraph.Graph(len(points), zip(shared.row.tolist(), shared.col.tolist(), strict=True))
    jaccard = shared.data / (2 * neighbors.shape[1] - shared.data)
    igraph.set_random_number_generator(random.Random(int(rng.integers(2**31))))
    try:
        return np.array(graph.community_leiden("modularity", jaccard.tolist(), resolution=resolution).membership)
    finally:
        igraph.set_random_number_generator(random)


def _best_centers(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Merge communities two at a time by Ward's criterion, and return the centers of the best of these partitions.

    That is the coarsest whose silhouette is about the highest, or a finer one whose clusters are all clearly apart.
    """
    candidates = []
    while labels.max() > 0:
        sizes, centers = np.bincount(labels), _centers(points, labels)
        if len(centers) <= _MOST_CLUSTERS:
            settled = _settle(points, labels)
            if settled.max() > 0 and np.bincount(settled).min() >= _LEAST_SPOTS:
                candidates.append(settled)
        cost = cdist(centers, centers, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(cost, np.inf)
        kept, merged = np.unravel_index(cost.argmin(), cost.shape)
        labels = np.unique(np.where(labels == merged, kept, labels), return_inverse=True)[1]
    if not candidates:
        return points.mean(0, keepdims=True)
    silhouettes = np.array([_silhouette(points, labels) for labels in candidates])
    best = candidates[np.flatnonzero(silhouettes >= silhouettes.max() - _TIE)[-1]]
    finer = (c for c in candidates if c.max() > best.max() and _least_separation(points, c) > _CLEARLY_APART)
    return _centers(points, next(finer, best))


def _centers(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([points[labels == cluster].mean(0) for cluster in range(labels.max() + 1)])


def _settle(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move spots to their nearest center, as k-means does: a community's border need not lie in a gap."""
    for _ in range(10):
        labels = np.unique(vq(points, _centers(points, labels))[0], return_inverse=True)[1]
    return labels


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """Compute it from root mean square distances to clusters, which need no distances between spots."""
    squares = cdist(points, _centers(points, labels), "sqeuclidean")
    rows = np.arange(len(points))
    distances = np.sqrt(squares + np.bincount(labels, squares[rows, labels]) / np.bincount(labels))
    own = distances[rows, labels]
    distances[rows, labels] = np.inf
    other = distances.min(1)
    return float(np.mean((other - own) / np.maximum(other, own)))


def _least_separation(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the least distance between two centers, in standard deviations along the line that joins them."""
    centers, separations = _centers(points, labels), []
    for a, b in combinations(range(len(centers)), 2):
        line = centers[a] - centers[b]
        variance = np.mean([(points[labels == cluster] @ line).var() for cluster in (a, b)])
        separations.append(line @ line / np.sqrt(variance + 1e-30))
    return min(separations)
