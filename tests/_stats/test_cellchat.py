import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some

import stged as st
from stged._inputs.interactions import read_pairs
from stged._stats.cellchat import Roles, SortedColumns, find_links, probabilities
from stged.tl._communication import measured_pairs

NO_COFACTORS = {role: [[]] for role in ("agonists", "antagonists", "coactivators", "coinhibitors")}


@given(seed=some.integers(0, 1000), density=some.floats(0, 1))
def test_trimeans_match_numpy(seed, density):
    rng = np.random.default_rng(seed)
    values = rng.integers(1, 9, (30, 6)) / 8 * (rng.random((30, 6)) < density)
    labels = rng.permutation(np.append(rng.integers(0, 3, 26), range(4)))  # the last group has one row
    expected = [np.quantile(values[labels == group], [0.25, 0.5, 0.5, 0.75], axis=0).mean(0) for group in range(4)]
    np.testing.assert_allclose(SortedColumns(sp.csr_matrix(values)).trimeans(labels, 4).T, expected)


def test_probability_in_closed_form():
    cofactors = {"agonists": [[3]], "antagonists": [[4]], "coactivators": [[5]], "coinhibitors": [[6]]}
    roles = Roles.from_lists({"ligand": [[0]], "receptor": [[1, 2]]} | cofactors, 7)
    levels = np.array([[0.8, 0.1], [0, 0.9], [0.3, 0.4], [0.5, 0], [0.5, 1], [0, 1], [0.9, 0.5]])
    product = 0.8 * (0.6 * 2 / 1.5)
    expected = product / (0.5 + product) * (1.5 * 1) * (1 / 2 * 1 / 3)
    assert probabilities(roles, levels, ([0, 0], [0, 1], [1, 0])) == pytest.approx([expected, 0])


def test_permutations_stay_within_slides():
    labels = np.repeat([0, 1], 30)
    values = sp.csr_matrix(np.eye(2)[labels] + np.random.default_rng(0).random((60, 2)) / 10)
    roles = Roles.from_lists({"ligand": [[0]], "receptor": [[1]]} | NO_COFACTORS, 2)

    def pvalues(slides):
        options = {"n_permutations": 50, "random_state": 0, "n_jobs": 1}
        return find_links(values, labels, slides, roles, np.ones((1, 2, 2), bool), **options)[2].reshape(2, 2)

    assert pvalues(np.zeros(60, int)).tolist() == [[1, 0], [1, 1]]
    assert (pvalues(labels) == 1).all()


def test_a_pair_needs_both_sides_overexpressed():
    labels = np.repeat([0, 1], 30)
    values = sp.csr_matrix(np.column_stack([labels, np.ones(60)]))
    roles = Roles.from_lists({"ligand": [[0]], "receptor": [[1]]} | NO_COFACTORS, 2)
    options = {"n_permutations": 20, "random_state": 0, "n_jobs": 1}
    assert not len(find_links(values, labels, np.zeros(60, int), roles, np.ones((1, 2, 2), bool), **options)[1])


def test_matches_r_cellchat(shared, tmp_path):
    shutil.copyfile(shared / "resources/downloads/CellChatDB.human.rda", tmp_path / "CellChatDB.human.rda")
    cells = ad.read_h5ad(shared / "resources/cellchat_input.h5ad")
    expected = pd.read_csv(shared / "resources/cellchat_expected.csv.gz")
    pairs = read_pairs(st.datasets.cellchatdb(cache_dir=tmp_path), "pairs")
    pairs, roles, genes = measured_pairs(pairs, {name: i for i, name in enumerate(cells.var_names)})
    values = sp.csr_matrix(cells.X, dtype=float)[:, genes]
    levels = SortedColumns(values / values.max()).trimeans(cells.obs["group"].astype(int).to_numpy(), 8)
    links = pd.Index(pairs["interaction"]).get_indexer(expected["name"]), expected["source"], expected["target"]
    np.testing.assert_allclose(probabilities(roles, levels, links), expected["prob"], rtol=1e-6)
