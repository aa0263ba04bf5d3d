import numpy as np
from hypothesis import given
from hypothesis import strategies as hs

from stged._models.ensemble import _weighted_median, combine_estimates
from stged._models.shares import unit


def random_estimates(seed, count, spots=30, types=4):
    return np.random.default_rng(seed).dirichlet(np.ones(types), (count, spots))


@given(hs.integers(0, 1000), hs.integers(2, 7))
def test_the_median_minimizes_the_weighted_distance(seed, count):
    rng = np.random.default_rng(seed)
    values, weights = np.sort(rng.random((count, 20)), 0), unit(rng.random((20, count))).T
    cost = (weights * np.abs(values - _weighted_median(values, weights))).sum(0)
    np.testing.assert_allclose(cost, (weights * np.abs(values - values[:, None])).sum(1).min(0))


@given(hs.integers(0, 1000), hs.integers(2, 7))
def test_the_order_of_the_estimates_does_not_matter(seed, count):
    estimates = random_estimates(seed, count)
    (ensemble, weights), (backward, backward_weights) = combine_estimates(estimates), combine_estimates(estimates[::-1])
    np.testing.assert_allclose(ensemble, backward)
    np.testing.assert_allclose(weights, backward_weights[::-1])
    np.testing.assert_allclose(ensemble.sum(1), 1)


def test_two_estimates_give_their_mean():
    estimates = random_estimates(0, 2)
    ensemble, weights = combine_estimates(estimates)
    np.testing.assert_allclose(ensemble, estimates.mean(0))
    np.testing.assert_allclose(weights, 0.5)


def test_identical_estimates_come_back():
    (one,) = random_estimates(0, 1)
    ensemble, weights = combine_estimates(np.array([one] * 3))
    np.testing.assert_allclose(ensemble, one)
    np.testing.assert_allclose(weights, 1 / 3)


def test_an_outlier_is_outvoted():
    good, bad = random_estimates(0, 2)
    ensemble, weights = combine_estimates(np.array([good, bad, good]))
    np.testing.assert_allclose(ensemble, good)
    # From the mean, the distances are d/3, 2d/3, d/3, so lambda is d/3 and the outlier ends at 3 lambda.
    np.testing.assert_allclose(weights, unit(np.exp([0, -3.0, 0])))


def test_a_skipped_spot_has_no_vote_and_earns_no_weight():
    estimates = random_estimates(0, 3, spots=2000)
    estimates[0, :1000] = estimates[1, :2] = estimates[2, 0] = 0
    ensemble, weights = combine_estimates(estimates)
    assert not ensemble[0].any()
    np.testing.assert_allclose(ensemble[1], estimates[2, 1])
    assert weights[0] < weights.max()


def test_estimates_with_no_type_in_common_give_their_mean():
    np.testing.assert_allclose(combine_estimates(np.eye(3)[:, None])[0], [[1 / 3] * 3])
