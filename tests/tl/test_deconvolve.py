from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import stged as st
from stged._models.counts import fit as count_fit

ARGS = {"cell_type_key": "cell_type", "proportions": "proportions"}
MODELS = ["counts", "least_squares"]


def misassigned(adata, truth):
    return st.evaluate.score(st.get.expression(adata), adata, truth)["misassigned"]


def snapshot(adata):
    slots = {
        name: sorted(map(str, getattr(adata, name))) for name in ("obs", "var", "obsm", "varm", "obsp", "layers", "uns")
    }
    return slots, adata.X.toarray().tobytes()


def test_counts_and_the_unassigned_rest_add_up(fitted):
    given = st.get.expression(fitted).layers["counts"].sum(0).A1
    assert (given <= fitted.X.sum(0).A1 * (1 + 1e-4)).all()
    totals = fitted.obsm["stged_total_counts"].sum(axis=1) + fitted.obs["stged_unassigned"]
    np.testing.assert_allclose(totals, fitted.X.sum(1).A1, rtol=1e-5)


def test_without_a_cutoff_every_count_is_given_out(tissue):
    spots, reference = tissue
    spots.obsm["proportions"] += 1e-42  # as a softmax leaves them
    st.tl.deconvolve(spots, reference, **ARGS, min_proportion=0)
    rows = st.get.expression(spots)
    to_spots = sp.csr_matrix((np.ones(rows.n_obs), (spots.obs_names.get_indexer(rows.obs["spot"]), range(rows.n_obs))))
    np.testing.assert_allclose((to_spots @ rows.layers["counts"]).toarray(), spots.X.toarray(), rtol=1e-4)


def test_layers_are_normalized_to_the_median_and_empty_where_absent(fitted):
    for name, shares in st.get.proportions(fitted).items():
        layer = fitted.layers[st.get.layer_key(fitted, name)]
        assert (layer.format, layer.dtype) == ("csr", np.float32)
        present = shares.to_numpy() > 0.05 + 1e-6
        np.testing.assert_array_equal(layer.getnnz(1), fitted.X.getnnz(1) * present)
        median = st.get.expression(fitted, name).obs["total_counts"].median()
        np.testing.assert_allclose(layer.expm1().sum(1).A1[present], median, rtol=1e-4)


def test_the_graph_term_helps_on_the_gradient():
    spots, reference, truth = st.datasets.simulated(return_truth=True)
    genes = spots.var["state"].isin(["gradient up", "gradient down"]).to_numpy()
    true = truth[truth.obs["cell_type"] == "Fibroblasts"]
    errors = []
    for weight in (None, 0):
        rows = st.get.expression(
            st.tl.deconvolve(spots, reference, **ARGS, graph_weight=weight, copy=True), "Fibroblasts"
        )
        expected = true.X[pd.Index(true.obs["spot"]).get_indexer(rows.obs_names)]
        errors.append(abs(rows.layers["counts"] - expected)[:, genes].sum())
    assert errors[0] < 0.97 * errors[1]


def test_the_reference_helps_on_preoptic(shared):
    spots, reference, truth = (
        ad.read_h5ad(shared / f"cases/preoptic/{n}.h5ad") for n in ("spots", "reference", "truth")
    )
    with_it, without = (misassigned(st.tl.deconvolve(spots, r, **ARGS, copy=True), truth) for r in (reference, None))
    assert with_it < without < 0.25


def test_a_sample_of_spots_is_enough(monkeypatch):
    spots, reference, truth = st.datasets.simulated(return_truth=True)
    whole = misassigned(st.tl.deconvolve(spots, reference, **ARGS, copy=True), truth)
    monkeypatch.setattr(count_fit, "MOST_SPOTS", 200)
    monkeypatch.setattr(count_fit, "PANEL_GENES", 300)
    st.tl.deconvolve(spots, reference, **ARGS)
    assert spots.uns["stged"]["convergence"]["n_sampled"] == 200
    assert misassigned(spots, truth) < whole + 0.01


@pytest.mark.parametrize("model", MODELS)
def test_the_result_is_the_same_for_any_thread_count(tissue, model, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    fits = [st.tl.deconvolve(*tissue, cell_type_key="cell_type", model=model, n_jobs=n, copy=True) for n in (1, 3)]
    one, three = map(st.get.expression, fits)
    np.testing.assert_array_equal(one.X.data, three.X.data)
    pd.testing.assert_frame_equal(one.varm["count_share"], three.varm["count_share"], check_exact=True)


@pytest.mark.parametrize("model", MODELS)
def test_storing_some_genes_changes_none_of_their_values(tissue, model):
    genes = list(tissue[0].var_names[[3, 50, 400]])
    whole, some = (st.tl.deconvolve(*tissue, **ARGS, model=model, genes=g, copy=True) for g in (None, genes))
    rows = st.get.expression(some, "T cells")
    assert list(rows.var_names) == genes
    np.testing.assert_allclose(rows.X.toarray(), st.get.expression(whole, "T cells")[:, genes].X.toarray(), rtol=1e-5)


def test_a_type_missing_from_the_reference_stands_out(tissue):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference[reference.obs["cell_type"] != "B cells"], cell_type_key="cell_type")
    assert roc_auc_score(spots.obsm["proportions"]["B cells"] > 0.3, spots.obs["stged_misfit"]) > 0.95


def test_empty_and_shallow_spots_are_skipped_and_counted(tissue):
    spots, reference = tissue
    spots.X = sp.diags((np.arange(spots.n_obs) >= 3).astype(float)) @ spots.X
    with pytest.warns(UserWarning, match="Skipping 3 of"):
        st.tl.deconvolve(spots, reference, **ARGS)
    assert spots.uns["stged"]["params"]["n_skipped"] == 3
    assert not set(spots.obs_names[:3]) & set(st.get.expression(spots).obs["spot"])
    with pytest.raises(ValueError, match="min_counts"):
        st.tl.deconvolve(spots, reference, **ARGS, min_counts=1e9)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", ["spot", "gene", "type"])
def test_one_spot_one_gene_or_one_type(tissue, model, shape):
    spots, reference = tissue
    spots = {"spot": spots[:1], "gene": spots[:, [int(spots.X.sum(0).argmax())]], "type": spots}[shape].copy()
    if shape == "type":
        spots.obsm["proportions"] = spots.obsm["proportions"][["Fibroblasts"]]
    st.tl.deconvolve(spots, reference, **ARGS, model=model, min_proportion=0)
    rows = st.get.expression(spots)
    assert np.isfinite(rows.X.data).all()
    if model == "counts":
        assert rows.layers["counts"].sum() == pytest.approx(spots[rows.obs["spot"].unique()].X.sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "nmf"}, "model must be one of"),
        ({"min_proportion": 5}, "min_proportion"),
        ({"graph_weight": -1}, "graph_weight"),
        ({"graph_weight": {"T cells": 1}}, "one number"),
        ({"graph_weight": {"T cells": 1}, "model": "least_squares"}, "lacks"),
        ({"genes": ["nope"]}, "nope"),
        ({"key_added": "a/b"}, "key_added"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"table_key": "table"}, "SpatialData"),
    ],
)
def test_bad_options_change_nothing(fitted, tissue, options, message):
    before = snapshot(fitted)
    with pytest.raises((ValueError, KeyError), match=message):
        st.tl.deconvolve(fitted, tissue[1], **ARGS, **options)
    assert snapshot(fitted) == before


def test_a_result_that_cannot_fit_is_refused_before_the_fit(tissue, monkeypatch):
    monkeypatch.setattr("stged._runs.memory.available_memory", lambda: 2**20)
    monkeypatch.setattr("stged._runs.run.fit_counts", None)
    with pytest.raises(MemoryError, match=r"output=.*genes="):
        st.tl.deconvolve(*tissue, **ARGS)
    assert "stged" not in tissue[0].uns


def test_logging_follows_scanpy(tissue, monkeypatch):
    said = []
    monkeypatch.setattr(sc.logging, "info", said.append)
    for verbosity, lines in ((1, 0), (2, 1)):
        monkeypatch.setattr(sc, "settings", SimpleNamespace(verbosity=verbosity))
        st.tl.deconvolve(*tissue, **ARGS)
        assert sum("Deconvolved" in line for line in said) == lines


@pytest.mark.filterwarnings("ignore:The reference has")
@pytest.mark.parametrize(
    ("section", "cells", "markers"),
    [
        ("st_pdac_a", "ref_pdac_a_allgenes", {"PRSS1": "Acinar", "COL1A1": "Fibroblasts"}),
        ("visium_breast", "ref_breast_wu", {"KRT8": "Epithelial", "COL1A1": "CAFs"}),
    ],
)
def test_markers_of_real_sections_land_in_their_type(shared, tmp_path, section, cells, markers):
    adata, reference = (ad.read_h5ad(shared / "data" / f"{name}.h5ad") for name in (section, cells))
    st.tl.deconvolve(adata, reference, **ARGS, genes=list(markers))
    adata.write_h5ad(tmp_path / "result.h5ad")
    rows = st.get.expression(ad.read_h5ad(tmp_path / "result.h5ad"))
    top = rows.to_df().groupby(rows.obs["cell_type"], observed=True).mean().idxmax()
    assert all(name in top[gene] for gene, name in markers.items())


def test_the_stored_table_can_be_passed_back_under_its_safe_names(fitted, tissue):
    st.tl.deconvolve(*tissue, cell_type_key="cell_type", proportions=fitted.obsm["stged_proportions"], key_added="new")
    pd.testing.assert_frame_equal(st.get.proportions(tissue[0], "new"), st.get.proportions(fitted))


def test_genes_can_be_named_by_a_column_of_symbols(tissue):
    spots, reference = tissue
    spots.var = spots.var.assign(symbol=spots.var_names).set_axis([f"ENSG{i:011}" for i in range(spots.n_vars)])
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", gene_symbols="symbol", genes=["ACTA2"])
    assert spots.var["symbol"][spots.var["stged_stored"]].tolist() == ["ACTA2"]
    assert st.pl.expression(spots, "ACTA2", cell_types="Fibroblasts", mixed=False).get_title().startswith("ACTA2")
