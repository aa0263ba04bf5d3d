import numpy as np
import pytest

import stged as st


@pytest.fixture(scope="module")
def cohort():
    spots, reference = st.datasets.simulated(n_spots=500, n_genes=320, n_slides=4)
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", library_key="library_id")
    return spots


def test_sums_by_slide_and_type(cohort):
    bulk, rows = st.get.pseudobulk(cohort), st.get.expression(cohort, "T cells")
    assert (bulk.n_obs, bulk.X.dtype) == (24, np.int64)
    assert "region" not in bulk.obs
    own = rows[rows.obs["library_id"] == "slide2"]
    np.testing.assert_allclose(bulk["slide2:T cells"].X[0], own.layers["counts"].sum(0).A1, atol=0.6)
    assert bulk.obs.loc["slide2:T cells", ["n_spots", "condition"]].tolist() == [own.n_obs, "treated"]
    assert list(st.get.pseudobulk(cohort, "T cells", library_key="condition").obs["sample"]) == ["control", "treated"]
    with pytest.raises(ValueError, match="min_spots"):
        st.get.pseudobulk(cohort, min_spots=10**6)


def test_a_planted_difference_stays_in_its_type(cohort):
    planted, changes = (cohort.var["state"] == "condition").to_numpy(), {}
    for name in st.get.proportions(cohort):
        bulk = st.get.pseudobulk(cohort, name)
        logs, treated = np.log2(bulk.X + 0.5), (bulk.obs["condition"] == "treated").to_numpy()
        change = logs[treated].mean(0) - logs[~treated].mean(0)
        changes[name] = change[planted].mean() - np.median(change)
    assert changes.pop("Endothelial cells") == pytest.approx(np.log2(3), abs=0.25)
    assert max(map(abs, changes.values())) < 0.3
