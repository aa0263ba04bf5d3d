import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some
from scipy.stats import mannwhitneyu

from stged._stats.ranks import rank_sum_test


@given(seed=some.integers(0, 1000), n_columns=some.sampled_from([1, 7, 300]), lowest=some.sampled_from([0, -3]))
def test_matches_scipy(seed, n_columns, lowest):
    rng = np.random.default_rng(seed)
    values = rng.integers(lowest, 5, (40, n_columns)) / 4 * (rng.random((40, n_columns)) < 0.6)
    values[0] = 1.5
    labels = rng.permutation(np.arange(40) % 3)
    found = rank_sum_test(sp.csr_matrix(values), labels, 3)
    for group in range(3):
        inside, rest = values[labels == group], values[labels != group]
        expected = mannwhitneyu(inside, rest, use_continuity=False, method="asymptotic")
        np.testing.assert_allclose(found.pvals[group], expected.pvalue, rtol=1e-10)
        np.testing.assert_allclose(found.auc[group], expected.statistic / len(inside) / len(rest))
    np.testing.assert_array_equal(np.sign(found.scores), np.sign(found.auc - 0.5))


def test_stored_zeros_and_unsorted_indices_change_nothing():
    stored = sp.csr_matrix(([0.0, 2, -0.0, 1, 3, -1], [1, 0, 0, 1, 0, 1], [0, 2, 3, 5, 6]), shape=(4, 2))
    labels = np.array([0, 0, 1, 1])
    expected = rank_sum_test(sp.csr_matrix(stored.toarray()), labels, 2)
    np.testing.assert_array_equal(rank_sum_test(stored, labels, 2).scores, expected.scores)
    assert stored.indices.tolist() == [1, 0, 0, 1, 0, 1]


def test_nothing_to_compare_is_not_significant():
    matrix = sp.csr_matrix([[0, 2, 1], [0, 2, 3], [0, 2, 5]])
    assert (rank_sum_test(matrix, np.array([0, 0, 1]), 2).pvals[:, :2] == 1).all()
    found = rank_sum_test(matrix, np.zeros(3, int), 2)
    assert (found.pvals == 1).all()
    assert (found.auc == 0.5).all()
