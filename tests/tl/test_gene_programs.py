import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp

import stged as st
from stged._stats.programs import weighted_covariance

TYPE = "Macrophages"


def test_planted_programs_and_their_scores(fitted):
    st.tl.gene_programs(fitted, TYPE)
    genes, obs = st.get.gene_programs(fitted, TYPE), st.get.expression(fitted, TYPE).obs
    found = set()
    for program, rows in genes.groupby("program"):
        states = fitted.var["state"][rows["gene"]]
        found.add(name := states.mode()[0])
        assert (states == name).sum() >= 14
        assert len(states) <= 17
        assert obs[f"program_{program}"].corr(obs[f"true_{name}"]) > 0.8
        assert abs(obs[f"program_{program}"].corr(obs["total_counts"])) < 0.15
    assert found == {"interferon", "hypoxia", "lipid"}
    assert genes["program"].nunique() == 3
    scores = st.get.gene_programs(fitted, TYPE, kind="spots")
    np.testing.assert_array_equal(scores.query("program == '2'")["score"], obs["program_2"])


def test_a_given_number_replaces_the_earlier_programs(fitted):
    st.tl.gene_programs(fitted, TYPE)
    st.tl.gene_programs(fitted, TYPE, n_programs=2)
    assert list(st.get.expression(fitted, TYPE).obs.filter(like="program_")) == ["program_0", "program_1"]
    with pytest.raises(ValueError, match="n_programs=30"):
        st.tl.gene_programs(fitted, TYPE, n_programs=30)


@pytest.mark.parametrize("cell_type", ["B cells", "Endothelial cells"])
def test_a_type_without_states_has_empty_tables(fitted, cell_type, tmp_path):
    st.tl.gene_programs(fitted, cell_type)
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    saved = ad.read_h5ad(tmp_path / "fit.h5ad")
    assert all(st.get.gene_programs(saved, cell_type, kind=kind).empty for kind in ("genes", "spots", "correlation"))


def test_a_fit_of_some_genes(tissue):
    spots, reference = tissue
    genes = spots.var_names[spots.var["state"].isin(["hypoxia", "lipid"]) | (spots.var["marker_of"] == TYPE)]
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", genes=genes)
    st.tl.gene_programs(spots, TYPE)
    found = st.get.gene_programs(spots, TYPE).groupby("program")["gene"].agg(lambda g: spots.var["state"][g].mode()[0])
    assert sorted(found) == ["hypoxia", "lipid"]


def test_weighted_covariance():
    values = np.random.default_rng(0).normal(size=(4, 3))
    graph = sp.csr_matrix([[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]], dtype=float)
    weights = np.array([[2, 1, 1, 0], [2, 2, 0, 0], [2, 0, 2, 0], [0, 0, 0, 4]]) / 4
    centered = values - values.mean(0)
    np.testing.assert_allclose(weighted_covariance(values, graph), centered.T @ (weights + weights.T) @ centered / 8)


@pytest.mark.parametrize("seed", range(3))
def test_a_program_of_a_shallow_section_holds_no_stray_genes(seed):
    rng = np.random.default_rng(seed)
    means = np.sort(rng.lognormal(-2, 1, 2000))[::-1] * rng.lognormal(0, 0.7, (350, 1))
    means[:, :8] *= rng.lognormal(0, 0.8, (350, 1))
    spots = ad.AnnData(sp.csr_matrix(rng.poisson(means)), obsm={"spatial": rng.random((350, 2))})
    st.tl.deconvolve(spots, proportions=np.ones((350, 1)), cell_types=["only"])
    st.tl.gene_programs(spots, "only")
    genes = st.get.gene_programs(spots, "only")["gene"].astype(int)
    assert (genes < 8).sum() == 8
    assert (genes >= 8).sum() <= 1


def test_the_papers_model_comes_with_a_warning(tissue):
    st.tl.deconvolve(*tissue, cell_type_key="cell_type", proportions="proportions", model="least_squares")
    with pytest.warns(UserWarning, match="structure that is not there"):
        st.tl.gene_programs(tissue[0], TYPE)
