import numpy as np
import pandas as pd
import pytest

import stged as st


def test_types_are_found_in_their_regions(fitted):
    st.tl.region_enrichment(fitted, n_permutations=200)
    table = st.get.region_enrichment(fitted).set_index(["cell_type", "region"])
    sums = fitted.obsm["proportions"].groupby(fitted.obs["region"], observed=True).sum().T.stack()
    np.testing.assert_allclose(table["observed"][sums.index], sums, atol=1e-3)
    assert table.loc[("B cells", "lymphoid"), "pval"] == 1 / 201
    assert table.loc[("B cells", "tumor"), "pval"] == 1


def test_subpopulations_are_found_in_their_nests(fitted):
    fitted.obs["nest"] = fitted.obs["true_subpopulation"].where(np.arange(fitted.n_obs) % 5 > 0)
    st.tl.subpopulations(fitted, "Tumor cells")
    st.tl.region_enrichment(fitted, "Tumor cells", region_key="nest")
    table, obs = st.get.region_enrichment(fitted, "Tumor cells"), st.get.expression(fitted, "Tumor cells").obs
    counts = pd.crosstab(obs["subpopulation"], obs["nest"])
    np.testing.assert_array_equal(table["observed"], counts.to_numpy().ravel())
    assert table.query("padj < 0.05")["region"].tolist() == counts.idxmax(axis=1).tolist()


def test_refusals(fitted):
    fitted.obs["one"] = "all"
    with pytest.raises(ValueError, match="names 1 regions"):
        st.tl.region_enrichment(fitted, region_key="one")
    with pytest.raises(KeyError, match="region_key='zone'"):
        st.tl.region_enrichment(fitted, region_key="zone")
    with pytest.raises(KeyError, match=r"Run st\.tl\.subpopulations"):
        st.tl.region_enrichment(fitted, "Tumor cells")


def test_subpopulations_that_the_user_has_named_and_merged(fitted):
    st.tl.subpopulations(fitted, "Tumor cells")
    column = "stged_subpopulation_Tumor_cells"
    fitted.obs[column] = fitted.obs[column].map({"0": "basal", "1": "basal", "2": "luminal"})
    st.tl.region_enrichment(fitted, "Tumor cells")
    assert set(st.get.region_enrichment(fitted, "Tumor cells")["subpopulation"]) == {"basal", "luminal"}


def test_a_region_that_is_a_whole_slide_is_refused(fitted):
    fitted.obs["half"] = np.arange(fitted.n_obs) < 400
    with pytest.raises(ValueError, match="one value per slide"):
        st.tl.region_enrichment(fitted, region_key="half", library_key="half")
