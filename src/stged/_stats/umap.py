"""A UMAP layout (McInnes, Healy and Melville 2018) with the usual constants.

umap-learn compiles for ten seconds or more in every new process. This kernel is compiled once and cached.
"""

import numpy as np
import scipy.sparse as sp

from .._parallel import kernel
from .landmarks import nearest, neighbor_matrix

_N_NEIGHBORS = 15
_N_EPOCHS = 200
_N_REPULSIONS = 5
_A = 0.58  # of the similarity 1 / (1 + a d^2), close to the curve of scanpy's min_dist=0.5


def umap(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lay points out in two dimensions, starting from their principal components."""
    edges = fuzzy_graph(points, _N_NEIGHBORS).tocoo()
    centered = points - points.mean(0)
    start = np.zeros((len(points), 2))
    start[:, : points.shape[1]] = centered @ np.linalg.svd(centered, full_matrices=False)[2][:2].T
    layout = 10 * start / max(np.abs(start).max(), 1e-12) + rng.normal(0, 1e-3, start.shape)
    draws = rng.integers(0, len(points), 2**16 + 1)
    _descend(layout, edges.row.astype(np.int64), edges.col.astype(np.int64), edges.data / edges.data.max(), draws)
    return layout


def fuzzy_graph(points: np.ndarray, n_neighbors: int) -> sp.csr_matrix:
    """Link each point to its nearest, with weights that decay from 1 and sum to log2(k), and take the fuzzy union."""
    distances, neighbors = nearest(points, None, n_neighbors)
    beyond = distances - distances[:, :1]
    scale = np.maximum(beyond.mean(1, keepdims=True), 1e-12)
    low, high = 1e-3 * scale, 1e3 * scale
    for _ in range(16):
        width = np.sqrt(low * high)
        weights = np.exp(-beyond / width)
        too_wide = weights.sum(1, keepdims=True) > np.log2(neighbors.shape[1] + 1)
        low, high = np.where(too_wide, low, width), np.where(too_wide, width, high)
    graph = neighbor_matrix(neighbors, weights)
    return sp.csr_matrix(graph + graph.T - graph.multiply(graph.T))


@kernel
def _descend(layout: np.ndarray, heads: np.ndarray, tails: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> None:
    """Visit each edge in proportion to its weight: pull its ends together, and push its head from random points."""
    drawn = 0
    for epoch in range(_N_EPOCHS):
        rate = 1 - epoch / _N_EPOCHS
        for edge in range(len(heads)):
            if int((epoch + 1) * weights[edge]) == int(epoch * weights[edge]):
                continue
            head, tail = heads[edge], tails[edge]
            dx, dy = layout[head, 0] - layout[tail, 0], layout[head, 1] - layout[tail, 1]
            pull = rate * 2 * _A / (1 + _A * (dx * dx + dy * dy))
            x, y = layout[head, 0] - pull * dx, layout[head, 1] - pull * dy
            layout[tail, 0] += pull * dx
            layout[tail, 1] += pull * dy
            push_x = push_y = 0.0
            for _ in range(_N_REPULSIONS):
                drawn = drawn + 1 if drawn + 1 < len(draws) else 0
                if draws[drawn] != head:
                    dx, dy = x - layout[draws[drawn], 0], y - layout[draws[drawn], 1]
                    squared = dx * dx + dy * dy
                    push = 2 / ((0.001 + squared) * (1 + _A * squared))
                    push_x += min(max(push * dx, -4.0), 4.0)
                    push_y += min(max(push * dy, -4.0), 4.0)
            layout[head, 0], layout[head, 1] = x + rate * push_x, y + rate * push_y
