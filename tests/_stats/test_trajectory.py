import numpy as np
import pytest

from stged._stats.fates import fate_probabilities
from stged._stats.trajectory import diffusion_graph, diffusion_map, pseudotime


def fork(n=450):
    rng = np.random.default_rng(0)
    progress, side = np.sort(rng.random(n)), rng.choice([-1, 1], n)
    return (
        np.column_stack([progress, side * np.maximum(progress - 0.4, 0)]) + rng.normal(0, 0.02, (n, 2)),
        progress,
        side,
    )


def test_distances_are_those_of_the_accumulated_random_walk():
    points = np.random.default_rng(0).random((12, 2))
    graph = diffusion_graph(points, 6).toarray()
    graph /= np.outer(graph.sum(1), graph.sum(1))
    walk, degrees = graph / graph.sum(1, keepdims=True), graph.sum(1)
    values, vectors = np.linalg.eig(walk)
    kept = np.argsort(-values.real)[1:11]
    vectors = vectors[:, kept].real / np.sqrt(degrees @ vectors[:, kept].real ** 2)
    expected = np.linalg.norm((vectors - vectors[0]) * (values / (1 - values + 1e-15))[kept].real, axis=1)
    np.testing.assert_allclose(
        pseudotime(diffusion_map(points, np.arange(12), 6), 0), expected / expected.max(), atol=1e-6
    )


def test_landmarks_keep_the_order():
    points, progress, _ = fork()
    assert np.corrcoef(pseudotime(diffusion_map(points, np.arange(0, 450, 2), 15), 0), progress)[0, 1] > 0.95


def test_a_fork_has_two_fates():
    pytest.importorskip("cellrank")
    points, progress, side = fork()
    times = pseudotime(diffusion_map(points, np.arange(450), 30), 0)
    probabilities, ends = fate_probabilities(points, times, 30, None, np.random.default_rng(0))
    assert probabilities.shape == (450, 2)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)
    assert progress[ends >= 0].min() > 0.8
    upper = ends[(ends >= 0) & (side > 0)][0]
    np.testing.assert_allclose(probabilities[progress > 0.7, upper], side[progress > 0.7] > 0, atol=0.05)
    assert 0.2 < probabilities[progress < 0.2, upper].mean() < 0.8
