import numpy as np
import pytest
import scanpy as sc

import stged as st


def test_rows_are_the_spots_that_hold_the_type(fitted):
    rows, shares = st.get.expression(fitted, "B cells"), fitted.obsm["proportions"]["B cells"]
    held = fitted[(shares > 0.05 + 1e-6).to_numpy()]
    assert list(rows.obs_names) == list(rows.obs["spot"]) == list(held.obs_names)
    assert list(rows.obs["region"]) == list(held.obs["region"])
    np.testing.assert_allclose(rows.obs["proportion"], shares[held.obs_names], rtol=1e-6)
    np.testing.assert_array_equal(rows.obsm["spatial"], held.obsm["spatial"])
    assert (rows.obsp["spatial_connectivities"] != held.obsp["stged_connectivities"]).nnz == 0
    with np.errstate(invalid="ignore"):
        share = rows.layers["counts"].sum(0).A1 / held.X.sum(0).A1
    np.testing.assert_allclose(rows.var["count_share"], share, rtol=1e-3)


@pytest.mark.parametrize("cell_type", ["T cells", ["T cells", "B cells"], None])
@pytest.mark.parametrize("target_sum", [None, 1e4])
def test_x_is_scanpy_s_normalization_of_the_counts(fitted, cell_type, target_sum):
    rows = st.get.expression(fitted, cell_type, target_sum=target_sum)
    assert rows.obs_names.is_unique
    expected = sc.AnnData(rows.layers["counts"].copy())
    sc.pp.normalize_total(expected, target_sum=target_sum)
    np.testing.assert_allclose(rows.X.toarray(), np.log1p(expected.X.toarray()), rtol=1e-4)


def test_the_mixed_spots_analysis_does_not_leak_in(fitted, tmp_path):
    fitted.obs["total_counts"], fitted.obs["cell_type"] = -1, "mine"
    sc.pp.log1p(fitted)
    sc.pp.highly_variable_genes(fitted, n_top_genes=20)
    rows = st.get.expression(fitted, "T cells")
    assert "highly_variable" not in rows.var
    assert (rows.obs["total_counts"] > 0).all()
    assert set(rows.obs["spot_total_counts"]) == {-1}
    assert set(rows.obs["spot_cell_type"]) == {"mine"}
    rows.write_h5ad(tmp_path / "rows.h5ad")


def test_the_result_is_independent_of_the_fit(fitted):
    rows = st.get.expression(fitted, "Tumor cells")
    total = rows.X.sum()
    rows.X.data[:] = rows.layers["counts"].data[:] = 0
    assert st.get.expression(fitted, "Tumor cells").X.sum() == total


def test_errors_name_the_way_on(fitted, tissue):
    with pytest.raises(KeyError, match="'Fibroblasts'"):
        st.get.expression(fitted, "fibroblast")
    with pytest.raises(KeyError, match=r"st\.tl\.deconvolve"):
        st.get.expression(tissue[0])
    with pytest.raises(ValueError, match="target_sum"):
        st.get.expression(fitted, target_sum=0)
    with pytest.raises(ValueError, match="No spot holds 'B cells'"):
        st.get.expression(fitted[(fitted.obsm["proportions"]["B cells"] == 0).to_numpy()], "B cells")
