import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import stged as st

HOST, NEIGHBOR = "T cells", "Tumor cells"


def deconvolved(spots, reference, **options):
    options = {"cell_type_key": None if reference is None else "cell_type", "proportions": "proportions"} | options
    return st.tl.deconvolve(spots, reference, copy=True, **options)


def table(adata, *args, **options):
    return st.get.microenvironment_genes(st.tl.microenvironment_genes(adata, *args, copy=True, **options))


def assert_finds_the_planted_genes(adata, found, least=13):
    calls = found[found["significant"]]
    states = adata.var["state"][calls["gene"]].to_numpy()
    planted = calls[states == "neighbor"]
    right = planted.query("cell_type == @HOST and neighbor == @NEIGHBOR")
    assert len(right) >= max(least, len(planted) - 2)
    assert right["effect"].between(0.8, 3.5).all()  # the truth is 2.3 from no tumor cells to 40%
    assert pd.isna(states).sum() <= 2


@pytest.mark.parametrize("options", [{}, {"proportions": None}, {"model": "least_squares"}, {"genes": ["TOX"]}])
def test_finds_the_planted_effect_in_the_right_type(tissue, options):
    adata = deconvolved(*tissue, **options)
    assert_finds_the_planted_genes(adata, table(adata))


def test_works_without_a_reference(tissue):
    adata = deconvolved(tissue[0], None)
    assert_finds_the_planted_genes(adata, table(adata), least=10)


def test_result_depends_on_neither_threads_nor_the_types_asked_for(fitted, tmp_path):
    everything = table(fitted, n_jobs=2)
    st.tl.microenvironment_genes(fitted, HOST, n_jobs=1)
    fitted.write_h5ad(tmp_path / "a.h5ad")
    found = st.get.microenvironment_genes(ad.read_h5ad(tmp_path / "a.h5ad"))
    pd.testing.assert_frame_equal(found, everything.query("cell_type == @HOST").reset_index(drop=True))
    assert list(found.columns[:7]) == ["cell_type", "neighbor", "gene", "effect", "pval", "padj", "significant"]
    assert (np.sign(found["effect"]) * np.sign(found["score"]) >= 0).all()


def test_differences_between_slides_are_not_effects():
    """Type a has more b beside it on the second slide, where it also has more of some genes."""
    rng, slide = np.random.default_rng(0), np.repeat([0, 1], 400)
    share = rng.beta(2 + 5 * slide, 7 - 4 * slide) * 0.8
    shares = pd.DataFrame({"a": 1 - share, "b": share}, index=map(str, range(800)))
    profiles = rng.gamma(1, 10, (2, 120))
    mean = np.outer(1 - share, profiles[0]) * np.where(np.outer(slide, np.arange(120) < 20), 4, 1)
    counts = rng.poisson(mean + np.outer(share, profiles[1]))
    xy = np.column_stack(np.divmod(np.arange(800) % 400, 20)) + 100.0 * slide[:, None]
    adata = ad.AnnData(counts, obs=shares[[]].assign(slide=slide), obsm={"spatial": xy, "proportions": shares})
    apart = table(deconvolved(adata, None, library_key="slide"))
    assert len(apart) > 100
    assert not apart["significant"].any()
    pooled = table(deconvolved(adata, None), "a")
    assert pooled["score"].abs().max() > apart["score"].abs().max()


def test_effects_add_up_over_slides():
    adata = deconvolved(*st.datasets.simulated(n_spots=200, n_slides=4), library_key="library_id")
    assert_finds_the_planted_genes(adata, table(adata), least=10)


def test_a_type_that_the_tissue_lacks_is_left_out(tissue):
    """The reference has a second kind of fibroblast, and the proportions give it a part of the first."""
    spots, reference = tissue
    rng, twin = np.random.default_rng(0), reference[reference.obs["cell_type"] == "Fibroblasts"].copy()
    twin.X = sp.csr_matrix(rng.poisson(twin.X.toarray() * rng.lognormal(0, 0.5, twin.n_vars)))
    twin.obs["cell_type"] = "Twin"
    shares = spots.obsm["proportions"].copy()
    shares["Twin"] = shares["Fibroblasts"] * (0.1 + 0.35 * spots.obs["true_gradient"].fillna(0))
    shares["Fibroblasts"] -= shares["Twin"]
    adata = deconvolved(spots, ad.concat([reference, twin], index_unique="-"), proportions=shares)
    with pytest.warns(UserWarning, match=r"'Twin' \(from 'Fibroblasts'\)"):
        found = table(adata)
    assert "Twin" not in {*found["cell_type"], *found["neighbor"]}
    assert_finds_the_planted_genes(adata, found)


@pytest.mark.parametrize("case", ["breast_shuffled", "preoptic_shuffled"])
@pytest.mark.filterwarnings("ignore:Not tested")
def test_shuffled_tissue_gives_no_findings(shared, case):
    spots, reference = (ad.read_h5ad(shared / "cases" / case / f"{name}.h5ad") for name in ("spots", "reference"))
    for proportions in ("proportions", "estimated", None):
        called = table(deconvolved(spots, reference, proportions=proportions)).groupby("gene")["significant"].any()
        assert len(called) > 100
        assert called.mean() <= 0.02


@pytest.mark.parametrize("model", ["counts", "least_squares"])
def test_elastic_net(tissue, model):
    adata = deconvolved(*tissue, model=model)
    found = table(adata, HOST, method="elastic_net")
    pair, rows = found[found["neighbor"] == NEIGHBOR].set_index("gene"), st.get.expression(adata, HOST)
    planted = pair.loc[adata.var_names[adata.var["state"] == "neighbor"], "effect"]
    assert model != "counts" or planted.gt(0).mean() > 0.5
    assert (found["significant"] == (found["effect"] != 0)).all()
    shares = adata.obsm["proportions"].loc[rows.obs["spot"]]
    assert set(found["neighbor"]) == set(shares.columns[(shares > 0.05).mean() > 0.2]) - {HOST}
    values = adata[shares.index, "TOX"].layers[st.get.layer_key(adata, HOST)].toarray().ravel()
    assert pair.loc["TOX", "pearson"] == pytest.approx(np.corrcoef(values, shares[NEIGHBOR])[0, 1], abs=1e-5)
    both = table(adata, [NEIGHBOR, HOST], method="elastic_net")
    pd.testing.assert_frame_equal(both.query("cell_type == @HOST").reset_index(drop=True), found)


@pytest.mark.parametrize("model", ["counts", "least_squares"])
@pytest.mark.parametrize("genes", [slice(None), slice(100, 500)])
def test_notices_changed_counts_also_in_a_subset(tissue, model, genes):
    adata = deconvolved(*tissue, model=model)[50:, genes].copy()
    expected, counts = table(adata, HOST), adata.X.copy()
    assert_finds_the_planted_genes(adata, expected, least=10)
    adata.layers["counts"] = counts
    thinned = counts.copy()
    thinned.data = np.random.default_rng(0).binomial(counts.data.astype(int), 0.8)
    logs = sp.csr_matrix(counts.multiply(1e4 / counts.sum(1))).log1p()
    for changed in (thinned, counts * 2, logs):
        adata.X = changed
        with pytest.raises(ValueError, match=r"adata\.X .*layer"):
            st.tl.microenvironment_genes(adata, HOST)
    pd.testing.assert_frame_equal(table(adata, HOST, layer="counts"), expected)


def test_reads_the_layer_of_the_fit(tissue):
    spots, reference = tissue
    spots.layers["umi"], spots.X = spots.X, spots.X.log1p()
    adata = deconvolved(spots, reference, layer="umi")
    assert_finds_the_planted_genes(adata, table(adata))


def test_few_genes_are_not_tested(fitted):
    with pytest.warns(UserWarning, match="need 40 such genes"):
        assert table(fitted[:, ["TOX", "CD3E", "LAG3", "COL1A1"]].copy()).empty


@pytest.mark.parametrize("method", ["counts", "elastic_net"])
def test_too_few_spots_give_an_empty_table(fitted, method, tmp_path):
    adata = fitted[:10].copy()
    with pytest.warns(UserWarning, match="Nothing could be tested"):
        st.tl.microenvironment_genes(adata, method=method)
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert st.get.microenvironment_genes(ad.read_h5ad(tmp_path / "a.h5ad")).query("significant").empty
    assert "could be tested" in st.pl.microenvironment_genes(adata).texts[0].get_text()


@pytest.mark.parametrize("options", [{"method": "lasso"}, {"fdr": 1}, {"n_folds": 2}, {"n_jobs": 0}])
def test_bad_options_change_nothing(fitted, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        st.tl.microenvironment_genes(fitted, **options)
    with pytest.raises(KeyError, match=r"Run st\.tl\.microenvironment_genes"):
        st.get.microenvironment_genes(fitted)


def test_plots_draw_the_calls(fitted):
    st.tl.microenvironment_genes(fitted)
    calls = st.get.microenvironment_genes(fitted, HOST).query("significant and neighbor == @NEIGHBOR")
    ax = st.pl.microenvironment_genes(fitted)
    row, column = ([t.get_text() for t in labels] for labels in (ax.get_yticklabels(), ax.get_xticklabels()))
    assert ax.images[0].get_array()[row.index(HOST), column.index(NEIGHBOR)] == len(calls)

    ax = st.pl.microenvironment_genes(fitted, HOST)
    assert ax.get_yticklabels()[-1].get_text() == NEIGHBOR
    assert [bars[-1].get_width() for bars in ax.containers] == [0, len(calls)]

    share, first, _ = st.pl.microenvironment_genes(fitted, HOST, neighbor=NEIGHBOR, n_genes=2)
    rows = st.get.expression(fitted, HOST)
    shares = fitted.obsm["proportions"].loc[rows.obs["spot"], NEIGHBOR]
    np.testing.assert_allclose(share.collections[-1].get_array(), shares, atol=1e-6)
    expression = rows[:, calls["gene"].iloc[0]].X.toarray().ravel()
    np.testing.assert_allclose(first.collections[-1].get_array(), expression, atol=1e-3)
    assert "No stored gene" in st.pl.microenvironment_genes(fitted, "B cells", neighbor=NEIGHBOR).texts[0].get_text()
    with pytest.raises(ValueError, match="both cell_type and neighbor"):
        st.pl.microenvironment_genes(fitted, HOST, genes="TOX")


@pytest.mark.filterwarnings("ignore")
def test_a_neuron_s_marker_is_not_given_to_astrocytes(shared):
    spots, reference = (ad.read_h5ad(shared / "data" / f"{part}_hippocampus.h5ad") for part in ("visium", "ref"))
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type")
    st.tl.microenvironment_genes(spots, "Astrocyte")
    assert "Camk2a" not in set(st.get.microenvironment_genes(spots).query("significant")["gene"])
