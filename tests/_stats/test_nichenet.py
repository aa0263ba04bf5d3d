import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy.stats import mannwhitneyu
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score

from stged._stats.nichenet import activities, is_top_target


@given(seed=some.integers(0, 1000))
def test_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    scores, is_target = rng.integers(0, 12, 50) / 10, rng.permutation(50) < 9
    precision, recall, _ = precision_recall_curve(is_target, scores)
    aupr = auc(recall, precision)
    pval = mannwhitneyu(scores[is_target], scores[~is_target], False, "greater", method="asymptotic").pvalue
    expected = [roc_auc_score(is_target, scores), aupr, aupr - 9 / 50, np.corrcoef(scores, is_target)[0, 1], pval, pval]
    assert activities(scores[:, None], is_target, np.array([0])).iloc[0].tolist() == pytest.approx(expected)


def test_a_constant_ligand_is_at_chance():
    table = activities(np.zeros((4, 1)), np.arange(4) == 0, np.array([0]))
    assert table.iloc[0].tolist() == [0.5, 0.25, 0, 0, 1, 1]


def test_targets_of_every_ligand_single_out_none():
    rng = np.random.default_rng(0)
    shared = rng.lognormal(0, 1, 2000)
    potential, is_target = shared[:, None] * rng.lognormal(0, 0.3, (2000, 30)), rng.random(2000) < 0.2 * (shared > 3)
    potential[is_target, 7] *= 2
    table = activities(potential, is_target, np.arange(30))
    assert (table["auroc"] > 0.8).all()
    assert np.flatnonzero(table["padj"] < 0.05).tolist() == [7]


def test_top_targets_keep_ties_and_skip_zeros():
    potential = np.array([[3, 0], [2, 1], [2, 0], [1, 0]])
    assert is_top_target(potential, 2).T.tolist() == [[1, 1, 1, 0], [0, 1, 0, 0]]
