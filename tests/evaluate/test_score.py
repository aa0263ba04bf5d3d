import runpy

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs
from scipy.spatial.distance import cosine, jensenshannon

import stged as st


@pytest.fixture(scope="module")
def small():
    spots, _, truth = st.datasets.simulated(n_spots=50, n_genes=320, return_truth=True)
    return spots, truth


def perfect(truth):
    counts = truth.X.toarray().astype(float)
    values = np.log1p(1e6 * counts / counts.sum(1, keepdims=True))
    return ad.AnnData(values, obs=truth.obs.copy(), var=truth.var, layers={"counts": counts})


def test_the_truth_scores_perfectly_in_any_order(small):
    spots, truth = small
    scores = st.evaluate.score(perfect(truth)[::-1, ::-1], spots, truth)
    np.testing.assert_allclose(scores, [1, 1, 0, 0, 1, 1, 0, 0], atol=1e-6)


@given(hs.integers(0, 1000), hs.floats(0.02, 1))
def test_the_papers_metrics_equal_scipys(small, seed, density):
    spots, truth = small
    spots = spots[:5].copy()
    exact = perfect(truth)
    values = sp.random(*truth.shape, density=density, random_state=seed).toarray()
    values[np.flatnonzero(truth.obs["spot"].duplicated())[::3]] = 0
    expected = []
    for spot, n_cells in spots.obs["n_cells"].items():
        rows = ((truth.obs["spot"] == spot) & (truth.obs["n_cells"] > 0.05 * n_cells)).to_numpy()
        p, q = ((x[rows] / np.maximum(x[rows].sum(1, keepdims=True), 1e-300)).ravel() for x in (values, exact.X))
        p, q = ((x + 1e-10) / (x + 1e-10).sum() for x in (p, q))
        rmse = np.sqrt(np.mean((p - q) ** 2))
        expected.append([np.corrcoef(p, q)[0, 1], 1 - cosine(p, q), rmse, jensenshannon(p, q, 2) ** 2])
    scores = st.evaluate.score(ad.AnnData(values, obs=truth.obs, var=truth.var), spots, truth)
    np.testing.assert_allclose(scores[:4], np.median(expected, axis=0), rtol=1e-6)


def test_false_rows_and_misassigned(small):
    spots, truth = small
    estimate = perfect(truth)
    row = np.flatnonzero(spots.obsm["proportions"].loc[truth.obs["spot"], "B cells"] == 0)[0]
    estimate.obs.loc[estimate.obs_names[row], "cell_type"] = "B cells"
    scores = st.evaluate.score(estimate, spots, truth)
    assert scores["false_rows"] == pytest.approx(1 / truth.n_obs)
    assert scores["misassigned"] == pytest.approx(truth.X[row].sum() / truth.X.sum())


def test_a_fixed_profile_has_no_variation_and_no_counts(small):
    spots, truth = small
    scores = st.evaluate.score(st.evaluate.baseline(spots, method="regression"), spots, truth)
    assert abs(scores["variation"]) < 1e-5
    assert np.isnan(scores["misassigned"])


def test_refusals(small):
    spots, truth = small
    with pytest.raises(KeyError, match=r"st\.get\.expression"):
        st.evaluate.score(spots, spots, truth)
    with pytest.raises(ValueError, match="more than once"):
        st.evaluate.score(ad.concat([perfect(truth)] * 2, index_unique="-"), spots, truth)
    estimate = perfect(truth)
    estimate.X[0, 0] = np.nan
    with pytest.raises(ValueError, match="missing values"):
        st.evaluate.score(estimate, spots, truth)
    estimate.obs["cell_type"] = "unknown"
    with pytest.raises(ValueError, match="shares no cell type"):
        st.evaluate.score(estimate, spots, truth)


@pytest.mark.parametrize("case", ["paper_cortex", "preoptic"])
@pytest.mark.parametrize("method", ["mixed_spot", "ratio_split"])
def test_agrees_with_the_dense_scorer(shared, case, method):
    folder = shared / "cases" / case
    spots, reference, truth = (ad.read_h5ad(folder / f"{part}.h5ad") for part in ("spots", "reference", "truth"))
    estimate = st.evaluate.baseline(spots, reference, method=method, cell_type_key="cell_type", proportions="estimated")
    expected = pd.Series(runpy.run_path(str(shared / "score.py"))["score"](folder, estimate))
    pd.testing.assert_series_equal(st.evaluate.score(estimate, spots, truth).dropna(), expected, rtol=1e-6)
