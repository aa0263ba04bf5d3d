import anndata as ad
import numpy as np
import pandas as pd
import pytest

import stged as st

TYPES = ["CD4+ T", "L2/3 IT", "B"]


@pytest.fixture
def spots():
    spots = ad.AnnData(np.ones((6, 2)), obs=pd.DataFrame(index=[f"spot-{i}" for i in range(6)]))
    for seed, key in enumerate("ab"):
        values = np.random.default_rng(seed).dirichlet(np.ones(3), 6)
        spots.obsm[key] = pd.DataFrame(values, spots.obs_names, TYPES)
    return spots


def combined(spots, estimates, **options):
    return st.get.proportions(st.tl.ensemble(spots, estimates, **options, copy=True), "stged_ensemble")


def test_tables_are_matched_by_name_and_rescaled(spots):
    from_r = (100 * spots.obsm["b"]).set_axis(["CD4..T", "L2.3.IT", "B"], axis=1).iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(combined(spots, [from_r, "a"]), (spots.obsm["a"] + spots.obsm["b"]) / 2)
    assert "stged_ensemble" not in spots.obsm
    assert from_r.columns[-1] == "CD4..T"


def test_weights_are_saved_under_the_given_names(spots, tmp_path):
    a, b = spots.obsm.pop("a"), spots.obsm.pop("b")
    st.tl.ensemble(spots, {"one/two": a, "odd": b, "again": a}, key_added="vote")
    spots.write_h5ad(tmp_path / "spots.h5ad")
    saved = ad.read_h5ad(tmp_path / "spots.h5ad")
    weights = saved.uns["vote"]["weights"].set_index("estimate")["weight"]
    assert weights["one/two"] == weights["again"] == pytest.approx(1 / (2 + np.exp(-3)))
    np.testing.assert_allclose(st.get.proportions(saved, "vote")[TYPES], a)


def test_a_missing_spot_is_no_vote_and_a_missing_type_is_zero(spots):
    partial = spots.obsm["b"].iloc[1:, :2]
    with pytest.warns(UserWarning, match="skipped"), pytest.warns(UserWarning, match="'estimate 2' lacks 'B'"):
        table = combined(spots, ["a", partial])
    np.testing.assert_allclose(table.iloc[0], spots.obsm["a"].iloc[0])
    np.testing.assert_allclose(table["B"].iloc[1:], spots.obsm["a"]["B"].iloc[1:] / 2)


def test_rename_merges_types(spots):
    table = combined(spots, ["a", "b"], rename={"CD4+ T": "Immune", "B": "Immune"})
    np.testing.assert_allclose(table["Immune"], 1 - (spots.obsm["a"] + spots.obsm["b"])["L2/3 IT"] / 2)


@pytest.mark.parametrize(
    ("estimates", "error", "message"),
    [
        (lambda a: "a", TypeError, "list or a mapping"),
        (lambda a: a, TypeError, "list or a mapping"),
        (lambda a: [], ValueError, "from 2 to"),
        (lambda a: ["a"], ValueError, "from 2 to"),
        (lambda a: ["a", "a"], ValueError, "more than once"),
        (lambda a: ["a", "c"], KeyError, "has no 'c'"),
        (lambda a: ["a", a.to_numpy()], TypeError, "array without names"),
        (lambda a: {"good": "a", "bad": -a}, ValueError, "'bad'.*negative"),
        (lambda a: ["a", a.set_axis(list("xyz"), axis=1)], ValueError, "shares no cell type"),
    ],
)
def test_bad_estimates_are_refused(spots, estimates, error, message):
    with pytest.raises(error, match=message):
        st.tl.ensemble(spots, estimates(spots.obsm["a"]))
    assert list(spots.obsm) == ["a", "b"]


def test_close_to_the_published_endecon_result(shared):
    spots = ad.read_h5ad(shared / "cases" / "paper_cortex" / "spots.h5ad")
    tools = ["CARD", "SpatialDWLS", "RCTD", "cell2location", "SPOTlight", "Stereoscope"]
    table = combined(spots, [f"published_{tool}" for tool in tools])
    assert (table - spots.obsm["published_EnDecon"]).abs().to_numpy().mean() < 0.025


def test_rename_reaches_a_name_that_r_has_changed(tissue):
    spots, table = tissue[0], tissue[0].obsm["proportions"]
    changed = table.rename(columns=lambda name: name.replace(" ", "."))
    st.tl.ensemble(spots, [table, changed], rename={"T cells": "Lymphocytes"})
    assert list(st.get.proportions(spots, "stged_ensemble")) == list(table.rename(columns={"T cells": "Lymphocytes"}))


def test_weights_are_read_and_drawn(tissue):
    spots, table = tissue[0], tissue[0].obsm["proportions"]
    with pytest.raises(KeyError, match="No ensemble is stored"):
        st.get.ensemble(spots)
    st.tl.ensemble(spots, {"a": table, "$b$": table**0.9, "far": table**4})
    weights, ax = st.get.ensemble(spots).set_index("estimate")["weight"], st.pl.ensemble(spots)
    assert (weights.idxmin(), weights.sum()) == ("far", pytest.approx(1))
    assert [bar.get_width() for bar in ax.patches] == sorted(weights)
    assert ax.get_yticklabels()[0].get_text() == "far"
