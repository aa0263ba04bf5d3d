import numpy as np
from sklearn.manifold import trustworthiness

from stged._stats.landmarks import carry_over
from stged._stats.umap import umap


def test_the_layout_unrolls_what_principal_components_fold():
    rng = np.random.default_rng(0)
    points = 8 * np.eye(8)[np.arange(400) % 8] + rng.normal(size=(400, 8))
    layout = umap(points, rng)
    flat = np.linalg.svd(points - points.mean(0), full_matrices=False)[0][:, :2]
    assert trustworthiness(points, layout) > 0.95 > trustworthiness(points, flat)


def test_other_points_get_their_nearest_landmarks_values():
    points = np.array([[0.0], [1], [10], [11], [0.4], [10.4]])
    np.testing.assert_allclose(carry_over(points, np.arange(4), np.array([1.0, 3, 5, 7]), 2), [1, 3, 5, 7, 2, 6])
