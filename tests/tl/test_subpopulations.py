import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import mannwhitneyu
from sklearn.metrics import adjusted_rand_score

import stged as st
from stged._stats import residuals

TUMOR = "Tumor cells"


def agreement(adata):
    obs = st.get.expression(adata, TUMOR).obs
    return adjusted_rand_score(obs["true_subpopulation"], obs["subpopulation"])


def labels(adata, cell_type):
    return st.get.subpopulations(adata, cell_type, kind="spots")["subpopulation"]


def test_planted_clones_and_their_markers(fitted):
    st.tl.subpopulations(fitted, TUMOR)
    tumor, markers = st.get.expression(fitted, TUMOR), st.get.subpopulations(fitted, TUMOR)
    assert agreement(fitted) > 0.95
    assert tumor.obs["subpopulation"].value_counts(sort=False).is_monotonic_decreasing
    assert tumor.obsm["X_umap"].shape == (tumor.n_obs, 2)
    for name, rows in markers.groupby("subpopulation"):
        member = (tumor.obs["subpopulation"] == name).to_numpy()
        clone = tumor.obs["true_subpopulation"][member].mode()[0]
        assert set(rows["gene"][:15]) == set(fitted.var_names[fitted.var["state"] == clone])
        values = tumor[:, rows["gene"].iloc[0]].X.toarray().ravel().astype(float)
        pval = mannwhitneyu(values[member], values[~member], use_continuity=False).pvalue
        assert np.log(rows["pval"].iloc[0]) == pytest.approx(np.log(pval), rel=1e-3)
        change = np.log2(np.expm1(values[member]).mean() / np.expm1(values[~member]).mean())
        assert rows["log2_fold_change"].iloc[0] == pytest.approx(change, abs=0.05)
    # The other types' states lie in patches of the same tissue.
    assert (fitted.var["state_in"][markers["gene"]].dropna() != TUMOR).sum() <= 5


@pytest.mark.parametrize("cell_type", ["B cells", "T cells", "Endothelial cells"])
def test_neighbors_make_no_subpopulations(fitted, cell_type):
    st.tl.subpopulations(fitted, cell_type)
    assert set(labels(fitted, cell_type)) == {"0"}
    assert st.get.subpopulations(fitted, cell_type).empty


def test_slides_make_no_subpopulations():
    spots, reference = st.datasets.simulated(n_spots=300, n_slides=2)
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", library_key="library_id")
    for cell_type in (TUMOR, "Endothelial cells"):
        st.tl.subpopulations(spots, cell_type)
    assert agreement(spots) > 0.9
    assert labels(spots, "Endothelial cells").nunique() == 1


def test_spots_outside_the_sample_are_placed(fitted, monkeypatch):
    monkeypatch.setattr(residuals, "_SAMPLE_SIZE", 200)
    st.tl.subpopulations(fitted, TUMOR)
    assert agreement(fitted) > 0.9


def test_the_papers_model(tissue):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", model="least_squares")
    st.tl.subpopulations(spots, TUMOR)
    assert agreement(spots) > 0.8


def test_resolution_and_seed(fitted):
    first, second = (st.tl.subpopulations(fitted, TUMOR, resolution=2, n_jobs=n, copy=True) for n in (1, 2))
    assert "stged_subpopulation_Tumor_cells" not in fitted.obs
    assert labels(first, TUMOR).nunique() > 3
    pd.testing.assert_frame_equal(first.obs, second.obs)
    with pytest.warns(UserWarning, match="one subpopulation at any resolution"):
        st.tl.subpopulations(fitted, "B cells", resolution=2)


def test_new_clusters_remove_what_came_from_the_old(fitted):
    for cell_type in (TUMOR, "Fibroblasts"):
        st.tl.subpopulations(fitted, cell_type)
        st.tl.region_enrichment(fitted, cell_type, n_permutations=10)
    st.tl.pseudotime(fitted, "Fibroblasts", root_subpopulation="0")
    st.tl.subpopulations(fitted, "Fibroblasts", resolution=1)
    for reader in (st.get.region_enrichment, st.get.pseudotime):
        with pytest.raises(KeyError, match="No result of"):
            reader(fitted, "Fibroblasts")
    assert "stged_pseudotime_Fibroblasts" not in fitted.obs
    assert len(st.get.region_enrichment(fitted, TUMOR))

    st.tl.pseudotime(fitted, "Fibroblasts", root_position=(0, 0))
    st.tl.subpopulations(fitted, "Fibroblasts")
    assert st.get.pseudotime(fitted, "Fibroblasts").attrs["root_kind"] == "position"


def test_results_survive_saving_and_subsetting(fitted, tmp_path):
    for cell_type in (TUMOR, "B cells"):
        st.tl.subpopulations(fitted, cell_type)
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    part = ad.read_h5ad(tmp_path / "fit.h5ad")[::2, :450].copy()
    pd.testing.assert_frame_equal(st.get.subpopulations(part, TUMOR), st.get.subpopulations(fitted, TUMOR))
    assert st.get.subpopulations(part, "B cells").empty
    assert agreement(part) > 0.95
    st.tl.subpopulations(part, TUMOR)
    assert agreement(part) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_identical_spots_are_one_subpopulation_without_programs():
    spots = ad.AnnData(sp.csr_matrix(np.tile(np.arange(1.0, 21), (49, 1))))
    spots.obsm["spatial"] = np.argwhere(np.ones((7, 7)))
    st.tl.deconvolve(spots, proportions=pd.DataFrame({"only": 1.0}, index=spots.obs_names))
    st.tl.subpopulations(spots, "only")
    st.tl.gene_programs(spots, "only")
    assert set(labels(spots, "only")) == {"0"}
    assert np.isfinite(st.get.expression(spots, "only").obsm["X_umap"]).all()
    assert st.get.gene_programs(spots, "only").empty


@pytest.mark.parametrize("tool", ["subpopulations", "pseudotime", "gene_programs"])
def test_too_little_data_is_refused(fitted, tool):
    with pytest.raises(ValueError, match=r"is in \d+ spots, and looking within a type takes 30"):
        getattr(st.tl, tool)(fitted[:25].copy(), "Fibroblasts")
    with pytest.raises(ValueError, match="no variable genes"):
        getattr(st.tl, tool)(fitted[:, :1].copy(), "Fibroblasts")
    with pytest.raises(KeyError, match="no cell type 'Glia'"):
        getattr(st.tl, tool)(fitted, "Glia")


@pytest.mark.parametrize("option", [{"resolution": 0}, {"n_neighbors": 1}, {"random_state": -1}, {"n_jobs": 0}])
def test_bad_options_are_named(fitted, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        st.tl.subpopulations(fitted, TUMOR, **option)


def two_types(n_spots, depth, state=1.0):
    """Poisson counts of two types whose few top genes hold most counts. ``state`` scales 20 of the first's."""
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 2, (2, 600))
    profiles /= profiles.sum(1, keepdims=True)
    shares, xy = rng.dirichlet([5, 5], n_spots), rng.random((n_spots, 2))
    means, top = shares @ profiles, np.argsort(-profiles[0])[:20]
    means[:, top] += np.outer(shares[:, 0] * (xy[:, 0] > 0.5) * (state - 1), profiles[0, top])
    spots = ad.AnnData(rng.poisson(means * depth * rng.lognormal(0, 0.3, (n_spots, 1))), obsm={"spatial": xy})
    st.tl.deconvolve(spots, proportions=shares, cell_types=["a", "b"])
    return spots


def test_many_shallow_spots_of_noise_have_no_component():
    spots = two_types(5000, 200)
    for name in "ab":
        st.tl.subpopulations(spots, name)
        assert spots.uns["stged"]["results"]["subpopulations"][name]["params"]["n_components"] == 0


def test_a_state_that_changes_a_types_total_survives_exact_proportions():
    spots = two_types(1000, 2000, state=2)
    st.tl.subpopulations(spots, "a")
    rows = st.get.expression(spots, "a")
    assert adjusted_rand_score(rows.obs["subpopulation"], rows.obsm["spatial"][:, 0] > 0.5) > 0.8
