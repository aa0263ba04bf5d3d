import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

import stged as st
from stged import _store
from stged._store import Result, slots

ARGS = {"cell_type_key": "cell_type", "proportions": "proportions"}


def add_result(adata, cell_type="T cells"):
    fit = _store.read_fit(adata, "stged")
    n = len(fit.spots(cell_type))
    obs = pd.DataFrame({"state": np.where(np.arange(n) % 2, "a/b", "c"), "score": np.arange(n, dtype=float)})
    tables = {"full": pd.DataFrame({"gene": ["x", None]}), "empty": pd.DataFrame({"gene": pd.Series([], dtype=object)})}
    result = Result({"genes": [], "root": None}, tables, obs, {"X_map": np.ones((n, 2))})
    _store.write_results(fit, "tool", {cell_type: result})


@given(some.lists(some.text(max_size=120) | some.sampled_from(["a", "A", "a_2", "..", "zarr.json", "__x"]), max_size=8))
def test_keys_are_safe_and_distinct(names):
    keys = _store.safe_keys(names)
    assert len({key.lower() for key in keys}) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9-][A-Za-z0-9_.-]{0,90}", key) and key != "zarr.json" for key in keys)


def test_keys_stay_readable():
    assert _store.safe_keys(["T/NK cells (CD8+)", "γδ T", "CD4- T"]) == ["T_NK_cells_CD8pos", "gammadelta_T", "CD4-_T"]


def test_results_survive_saving_and_subsetting(fitted, tmp_path):
    add_result(fitted)
    before = st.get.expression(fitted, "T cells")
    fitted.write_h5ad(tmp_path / "result.h5ad")
    subset = ad.read_h5ad(tmp_path / "result.h5ad")[::-3, 10:50]
    after = st.get.expression(subset, "T cells")
    before = before[after.obs_names, 10:50]
    np.testing.assert_allclose(after.layers["counts"].toarray(), before.layers["counts"].toarray(), rtol=1e-5)
    assert after.obs[["state", "score"]].to_dict() == before.obs[["state", "score"]].to_dict()
    assert (after.obsm["X_map"] == 1).all()
    tables = _store.read_result(_store.read_fit(subset, "stged"), "tool", "T cells").tables
    assert tables["empty"].empty
    assert list(tables["full"]["gene"].isna()) == [False, True]


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_result_on_a_subset_leaves_the_whole_alone(fitted):
    subset = fitted[:400]
    add_result(subset)
    assert "state" in st.get.expression(subset, "T cells").obs
    assert not fitted.uns["stged"]["results"]


def test_a_new_fit_removes_the_old_one_and_nothing_else(fitted, tissue):
    add_result(fitted)
    fitted.obs["stged_notes"] = "mine"
    st.tl.deconvolve(fitted, tissue[1], **ARGS, key_added="stged_other")
    st.tl.deconvolve(fitted, tissue[1], **ARGS, rename={"T cells": "T"})
    assert "stged_T_cells" not in fitted.layers
    assert not [key for key in [*fitted.obs, *fitted.obsm] if "T_cells" in key]
    assert (fitted.obs["stged_notes"] == "mine").all()
    assert st.get.expression(fitted, "T cells", key="stged_other").n_obs == st.get.expression(fitted, "T").n_obs


def test_a_user_s_slot_is_never_overwritten(tissue):
    spots, reference = tissue
    spots.obs["stged_misfit"] = "mine"
    with pytest.raises(ValueError, match="key_added"):
        st.tl.deconvolve(spots, reference, **ARGS)
    assert not [key for key in spots.layers if key]


def test_an_interrupt_while_storing_restores_the_old_fit(fitted, tissue, monkeypatch):
    before, set_all, calls = st.get.expression(fitted), slots._set_all, []

    def interrupted(adata, values):
        calls.append(None)
        set_all(adata, dict(list(values.items())[: 8 if len(calls) == 1 else None]))
        if len(calls) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(slots, "_set_all", interrupted)
    with pytest.raises(KeyboardInterrupt):
        st.tl.deconvolve(fitted, tissue[1], **ARGS, rename={"T cells": "T"})
    assert (st.get.expression(fitted).X != before.X).nnz == 0
    assert "stged_T" not in fitted.layers


def test_another_format_version_is_refused(fitted, tissue):
    fitted.uns["stged"]["format_version"] = 99
    for call in (lambda: st.get.expression(fitted), lambda: st.tl.deconvolve(fitted, tissue[1], **ARGS)):
        with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
            call()


def test_a_result_whose_column_was_deleted_is_gone(fitted):
    add_result(fitted)
    del fitted.obs["stged_state_T_cells"]
    assert "score" not in st.get.expression(fitted, "T cells").obs
    with pytest.raises(KeyError, match=r"Run st\.tl\.tool"):
        _store.read_result(_store.read_fit(fitted, "stged"), "tool", "T cells")
    add_result(fitted)
    assert "state" in st.get.expression(fitted, "T cells").obs


def test_edited_proportions_are_refused(fitted):
    fitted.obsm["stged_proportions"].iloc[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        st.get.expression(fitted)


@pytest.mark.parametrize("merge", [None, "first", "same"])
def test_concatenated_fits_are_refused_and_can_be_fitted_anew(tissue, merge):
    spots, reference = tissue
    halves = [st.tl.deconvolve(spots[part].copy(), reference, **ARGS, copy=True) for part in np.s_[:400, 400:]]
    for half in halves:
        st.tl.subpopulations(half, "Fibroblasts")
    for adata in (spots, *halves):
        adata.obs["stged_mine_Fibroblasts"] = 1
    joined = ad.concat(halves, merge=merge, uns_merge=merge, pairwise=True)
    with pytest.raises(KeyError, match="concatenating"):
        st.get.pseudobulk(joined)
    for adata in (joined, spots):
        st.tl.proportions(adata, reference, cell_type_key="cell_type")
        st.tl.deconvolve(adata, reference, **ARGS)
    np.testing.assert_array_equal(st.get.pseudobulk(joined).X, st.get.pseudobulk(spots).X)
    assert (set(joined.obs), set(joined.obsm)) == (set(spots.obs), set(spots.obsm))


def test_parts_of_one_fit_can_be_joined_again(fitted):
    joined = ad.concat([fitted[:400], fitted[400:]], merge="first", uns_merge="first", pairwise=True)
    np.testing.assert_array_equal(st.get.pseudobulk(joined).X, st.get.pseudobulk(fitted).X)


def test_a_users_column_is_not_taken_for_a_fits(tissue):
    tissue[0].obs["model_fit"] = 1
    with pytest.raises(ValueError, match="model_fit"):
        st.tl.deconvolve(*tissue, **ARGS, key_added="model")


def test_another_fits_columns_stay_out_of_the_expression(fitted, tissue):
    st.tl.deconvolve(fitted, tissue[1], **ARGS, key_added="other")
    assert not st.get.expression(fitted, "T cells", key="other").obs.columns.str.startswith("stged_").any()
