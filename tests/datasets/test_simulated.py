import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import stged as st


@pytest.fixture(scope="module")
def simulation():
    return st.datasets.simulated(return_truth=True)


def share_of(truth, genes, cell_type):
    """Per spot, the share of a type's true counts that lies on some genes."""
    rows = truth[truth.obs["cell_type"] == cell_type]
    counts = rows.X.toarray()
    return pd.Series(counts[:, genes].sum(1) / counts.sum(1), index=rows.obs["spot"].astype(str))


def test_truth_adds_up_to_the_spots(simulation):
    spots, _, truth = simulation
    summed = pd.DataFrame(truth.X.toarray()).groupby(truth.obs["spot"].to_numpy()).sum()
    np.testing.assert_array_equal(summed.loc[spots.obs_names], spots.X.toarray())
    cells = truth.obs.pivot(index="spot", columns="cell_type", values="n_cells").fillna(0)
    np.testing.assert_allclose(cells.div(spots.obs["n_cells"].to_numpy(), axis=0), spots.obsm["proportions"])


@pytest.mark.parametrize(
    ("state", "column", "sign"),
    [
        ("gradient up", "true_gradient", 1),
        ("gradient down", "true_gradient", -1),
        ("interferon", "true_interferon", 1),
        ("hypoxia", "true_hypoxia", 1),
        ("lipid", "true_lipid", 1),
        ("neighbor", "true_neighbor", 1),
    ],
)
def test_a_state_acts_in_its_own_type_only(simulation, state, column, sign):
    spots, _, truth = simulation
    genes = (spots.var["state"] == state).to_numpy()
    (host,) = spots.var["state_in"][genes].unique()
    planted = spots.obs[column]

    def correlation(values):
        return spearmanr(values, planted[values.index], nan_policy="omit")[0]

    assert sign * correlation(share_of(truth, genes, host)) > 0.8
    assert abs(correlation(share_of(truth, genes, "Endothelial cells"))) < 0.2
    assert abs(correlation(spots.obsm["proportions"][host])) < 0.25
    np.testing.assert_array_equal(planted.notna(), spots.obsm["proportions"][host] > 0)


def test_each_clone_has_its_genes(simulation):
    spots, _, truth = simulation
    clones = spots.obs["true_subpopulation"].dropna()
    shares = {c: share_of(truth, (spots.var["state"] == c).to_numpy(), "Tumor cells") for c in clones.unique()}
    assert (pd.DataFrame(shares).idxmax(axis=1)[clones.index] == clones).mean() > 0.95


def test_the_reference_has_platform_effects(simulation):
    _, reference, truth = simulation
    spatial, single = (np.asarray(x[x.obs["cell_type"] == "B cells"].X.sum(0)).ravel() for x in (truth, reference))
    assert 0.5 < np.log((single + 1) / (spatial + 1)).std() < 0.8


def test_conditions_differ_in_one_type():
    spots, _, truth = st.datasets.simulated(n_spots=100, n_genes=320, n_slides=4, return_truth=True)
    assert list(spots.obs.groupby("library_id", observed=True)["condition"].first()) == ["control", "treated"] * 2
    np.testing.assert_array_equal(spots.obsm["spatial"][:100], spots.obsm["spatial"][100:200])
    genes = (spots.var["state"] == "condition").to_numpy()
    for cell_type, fold in [("Endothelial cells", 3), ("Fibroblasts", 1)]:
        means = share_of(truth, genes, cell_type).groupby(spots.obs["condition"], observed=True).mean()
        assert means["treated"] / means["control"] == pytest.approx(fold, rel=0.2)


def test_seeded_and_saved(tmp_path):
    first, again, other = (st.datasets.simulated(n_spots=60, n_slides=2, random_state=s)[0] for s in (1, 1, 2))
    assert (first.X != again.X).nnz == 0 < (first.X != other.X).nnz
    first.write_h5ad(tmp_path / "spots.h5ad")
    read = ad.read_h5ad(tmp_path / "spots.h5ad")
    for table in ("obs", "var"):
        assert getattr(read, table).to_csv() == getattr(again, table).to_csv()


@pytest.mark.parametrize("options", [{"n_spots": 3}, {"n_genes": 10}, {"n_slides": 0}, {"n_spots": 10**9}])
def test_bad_sizes(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        st.datasets.simulated(**options)
