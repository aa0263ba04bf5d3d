import numpy as np
from scipy.stats import hypergeom

from stged._stats.regions import region_test


def test_one_slide_follows_the_hypergeometric_law():
    rng = np.random.default_rng(0)
    groups, regions = rng.integers(0, 2, 80), rng.integers(0, 3, 80)
    test = region_test(np.eye(2)[groups], regions, np.zeros(80, int), 4000, rng, 1)
    law = hypergeom(80, np.bincount(groups), np.bincount(regions)[:, None])
    np.testing.assert_array_equal(test.observed, np.eye(3)[regions].T @ np.eye(2)[groups])
    np.testing.assert_allclose(test.expected, law.mean())
    np.testing.assert_allclose(test.pvals, law.sf(test.observed - 1), atol=0.03)
    np.testing.assert_allclose(test.scores, (test.observed - law.mean()) / law.std(), rtol=0.05)


def test_a_difference_between_slides_is_no_enrichment():
    slides = np.arange(60) % 2
    test = region_test(np.eye(2)[slides], slides, slides, 100, np.random.default_rng(0), 1)
    assert (test.pvals == 1).all()
    assert not test.scores.any()


def test_threads_do_not_change_the_result():
    members, regions = np.random.default_rng(0).random((50, 3)), np.arange(50) % 4
    one, two = (region_test(members, regions, np.arange(50) // 30, 200, np.random.default_rng(1), n) for n in (1, 2))
    np.testing.assert_array_equal(one.scores, two.scores)
