import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import norm

from stged._models.shares import influence
from stged._stats.signaling import (
    are_in_contact,
    cell_like_rows,
    detection_rate,
    is_leaked,
    rises_with_share,
    with_unreported,
)


def test_shallow_rows_are_pooled_within_slides_and_deep_ones_stay():
    counts = [sp.csr_matrix(np.tile([0.2, 0.05], (100, 1))), sp.csr_matrix(np.tile([2.0, 0], (10, 1)))]
    totals, slides = [np.full(100, 20.0), np.full(10, 200.0)], [np.arange(100) % 2, np.zeros(10, int)]
    values, labels, pooled_slides = cell_like_rows(counts, totals, slides, depth=100)
    assert labels.tolist() == [0] * 20 + [1] * 10
    assert pooled_slides.tolist() == [0] * 10 + [1] * 10 + [0] * 10
    np.testing.assert_allclose(values.toarray(), np.tile([np.log(2), 0], (30, 1)), rtol=1e-6)


def test_a_type_keeps_ten_pools():
    rows = cell_like_rows([sp.csr_matrix(np.ones((40, 1)))], [np.full(40, 5.0)], [np.zeros(40, int)], depth=1e4)
    assert len(rows[1]) == 10


@pytest.mark.parametrize(
    ("level", "share", "rows", "reference", "leaked"),
    [
        (0.5, 0.3, 10, [1, 0], False),  # strong in the fit
        (0.5, 0.1, 10, [1, 0], True),  # but by the others' counts
        (0.1, 0.05, 10, [1, 1], True),  # low, and swamped by the others
        (0.1, 0.4, 10, [1, 0.1], False),  # low, but on its own
        (0.1, 0.4, 10, [1, 0.01], True),
        (0.5, 0.4, 4, [1, 0.01], True),
        (0.5, 0.4, 4, [1, 0.05], False),
        (0.5, 0.4, 2, [1, 0.05], True),
        (0.5, 0.4, 2, [0, 0], False),  # not measured in the reference
        (0.5, 0.4, 2, None, False),
        (0.1, 0.05, 10, None, True),
    ],
)
def test_leaks(level, share, rows, reference, leaked):
    counts = sp.csr_matrix(np.where(np.arange(10)[:, None] < [10, rows], 1, 0.4))
    known = None if reference is None else np.array([reference])
    found = is_leaked(
        np.array([[1, level]]),
        np.array([[1, share]]),
        detection_rate(counts)[None],
        known,
        np.tile([0.7, 0.3], (10, 1)),
    )
    assert found.tolist() == [[False, leaked]]


def test_share_test_matches_numpy_and_ignores_slide_effects():
    rng = np.random.default_rng(0)
    slides, totals = np.arange(400) % 2, rng.uniform(500, 3000, 400)
    shares = rng.dirichlet([1, 1], 400) / 2 + np.eye(2)[slides] / 2
    rates = np.outer(1 + 3 * slides, np.full(200, 0.002))
    rates[:, 0] *= shares[:, 0]
    counts = rng.poisson(totals[:, None] * rates)
    slopes = rng.random((200, 2)) / 10
    pvals = rises_with_share(sp.csr_matrix(counts), totals, shares, slopes, slides)
    x, mean = shares.copy(), np.zeros(counts.shape)
    for rows in (slides == 0, slides == 1):
        x[rows] -= np.average(shares[rows], 0, totals[rows])
        mean[rows] = np.outer(totals[rows], counts[rows].sum(0)) / totals[rows].sum()
    residuals = counts - mean
    score = residuals.T @ x - slopes * (residuals.T**2 @ (1 / totals))[:, None]
    expected = norm.sf(score / np.sqrt(np.maximum(residuals.T**2 @ x**2, mean.T @ x**2)))
    np.testing.assert_allclose(pvals, expected, rtol=1e-5)
    assert pvals[0, 0] < 1e-6
    assert 0.01 < (pvals[1:] < 0.05).mean() < 0.08


def test_a_marker_does_not_vouch_for_the_share_that_it_made():
    rng = np.random.default_rng(0)
    signatures, totals, slides = np.ones((50, 2)), np.full(2000, 500.0), np.zeros(2000, int)
    signatures[:5, 0] = 5
    mean = (signatures / signatures.sum(0)).mean(1)
    counts = rng.multinomial(500, mean, 2000)
    weighted = signatures / signatures.sum(0) / np.sqrt(mean)[:, None]
    shares = np.linalg.lstsq(weighted, (counts / 500 / np.sqrt(mean)).T)[0].T
    slopes = 2 * influence(signatures.T, shares).T
    assert rises_with_share(sp.csr_matrix(counts), totals, shares, 0 * slopes, slides)[:5, 0].max() < 1e-10
    assert rises_with_share(sp.csr_matrix(counts), totals, shares, slopes, slides)[:5, 0].min() > 0.05


def test_unreported_counts_are_put_back():
    profiles, mixed = np.array([[0.9, 0.2], [0.1, 0.8]]), np.array([[5.0, 3], [2, 0], [0, 0]])
    reported, hidden = np.array([[90.0, 0], [50, 50], [0, 0]]), np.array([[0, 10.0], [0, 0], [0, 0]])
    kept = sp.csr_matrix(mixed * [[81 / 83, 9 / 17], [1, 1], [1, 1]])
    np.testing.assert_allclose(with_unreported(kept, reported, hidden, profiles).toarray(), mixed)


def test_contact():
    present = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], bool)
    path = sp.csr_matrix([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=np.float32)
    assert are_in_contact(present, path, np.zeros(3, int))[0].tolist() == [1, 1, 1, 0]
    assert are_in_contact(present, path, np.array([0, 1, 1]))[0].tolist() == [1, 1, 0, 0]


def test_spots_that_a_type_fills_outweigh_the_reference():
    arguments = np.array([[1, 0.5]]), np.array([[1, 0.05]]), np.ones((1, 2)), np.array([[1, 0]])
    assert not is_leaked(*arguments, np.tile([0.3, 0.7], (10, 1))).any()
