import numpy as np
import pandas as pd
import pytest

import stged as st
from stged.evaluate import _compare


def test_rows_are_the_scores_of_the_single_calls():
    spots, reference, truth = st.datasets.simulated(n_spots=50, n_genes=320, n_slides=2, return_truth=True)
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", library_key="library_id")
    before = spots.obs.copy()
    scores = st.evaluate.compare(spots, reference, truth, cell_type_key="cell_type")
    assert scores.shape == (12, 8)
    np.testing.assert_allclose(scores.loc["true", "counts"], st.evaluate.score(st.get.expression(spots), spots, truth))
    assert scores.loc[("true", "counts"), "misassigned"] < scores.loc[("true", "mixed_spot"), "misassigned"] / 2
    assert not np.allclose(scores.loc["true", "mixed_spot"], scores.loc["own", "mixed_spot"])
    pd.testing.assert_frame_equal(spots.obs, before)


def test_large_data_are_scored_on_a_sample(monkeypatch):
    spots, reference, truth = st.datasets.simulated(n_spots=200, n_genes=320, return_truth=True)
    options = {"cell_type_key": "cell_type", "methods": ["counts", "mixed_spot"], "proportions": "true"}
    whole = st.evaluate.compare(spots, reference, truth, **options)
    monkeypatch.setattr(_compare, "_SCORED_VALUES", 100 * 320)
    sampled = st.evaluate.compare(spots, reference, truth, **options)
    assert not whole.equals(sampled)
    np.testing.assert_allclose(sampled, whole, rtol=0.15)


def test_benchmark_keeps_the_reference_out_of_the_spots(tissue, monkeypatch):
    cells = tissue[1]
    cells.obsm["spatial"] = np.random.default_rng(0).uniform(0, 100, (cells.n_obs, 2))
    options = {"cell_type_key": "cell_type", "bin_size": 12, "methods": ["counts", "mixed_spot"], "proportions": "true"}
    leakage = st.evaluate.benchmark(cells, **options).loc["true", "leakage"]
    assert leakage["counts"] < 1.5 < 3 < leakage["mixed_spot"]

    monkeypatch.setattr(_compare, "compare", lambda spots, reference, *_, **__: (spots, reference))
    spots, reference = st.evaluate.benchmark(cells, **options)
    assert list(reference.obs["cell_type"].value_counts()) == [25] * 6
    np.testing.assert_array_equal(spots.X.sum(0) + reference.X.sum(0), cells.X.sum(0))


def test_reference_options_equal_preparing_the_inputs_by_hand(tissue):
    cells = tissue[1]
    cells.obsm["spatial"] = np.random.default_rng(0).uniform(0, 100, (cells.n_obs, 2))
    options = {"cell_type_key": "cell_type", "bin_size": 12, "methods": ["counts", "ratio_split"]}
    rename = {"B cells": "Lymphocytes", "T cells": "Lymphocytes", "Fibroblasts": "T cells"}
    merged = cells.copy()
    merged.obs["cell_type"] = cells.obs["cell_type"].astype(str).replace(rename)
    reference = cells.copy()
    reference.layers["counts"], reference.X = reference.X, reference.X.log1p()
    reference.var["symbol"], reference.var_names = cells.var_names, cells.var_names[::-1]
    scores = st.evaluate.benchmark(
        cells, reference, reference_layer="counts", gene_symbols="symbol", rename=rename, **options
    )
    pd.testing.assert_frame_equal(scores, st.evaluate.benchmark(merged, merged, **options), rtol=0.02)


@pytest.mark.parametrize("options", [{"methods": []}, {"methods": ["rctd"]}, {"proportions": ["missing"]}])
def test_bad_choices(tissue, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        st.evaluate.compare(*tissue, tissue[0], cell_type_key="cell_type", **options)


def test_a_warning_of_every_method_is_given_once():
    spots, reference, truth = st.datasets.simulated(n_spots=50, n_genes=320, return_truth=True)
    reference = reference[(reference.obs["cell_type"] != "T cells") | ~reference.obs["cell_type"].duplicated()].copy()
    with pytest.warns(UserWarning, match="signatures are weak") as caught:
        st.evaluate.compare(spots, reference, truth, cell_type_key="cell_type")
    assert [warning.filename for warning in caught] == [__file__]


def test_types_are_scored_however_the_reference_spells_them():
    spots, reference, truth = st.datasets.simulated(n_spots=50, n_genes=320, return_truth=True)
    options = {"cell_type_key": "cell_type", "methods": "counts"}
    expected = st.evaluate.compare(spots, reference, truth, **options)
    reference.obs["cell_type"] = reference.obs["cell_type"].cat.rename_categories(str.upper)
    pd.testing.assert_frame_equal(st.evaluate.compare(spots, reference, truth, **options), expected)


def test_warnings_are_not_lost_when_the_comparison_fails():
    spots, reference, truth = st.datasets.simulated(n_spots=50, n_genes=320, return_truth=True)
    reference = reference[~reference.obs["cell_type"].duplicated()].copy()
    with pytest.warns(UserWarning, match="signatures are weak"), pytest.raises(KeyError, match="gene_symbols"):
        st.evaluate.compare(spots, reference, truth, cell_type_key="cell_type", gene_symbols="absent")
