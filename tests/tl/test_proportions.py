import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import stged as st

KEY = {"cell_type_key": "cell_type"}


def estimate(spots, reference, **options):
    return st.get.proportions(st.tl.proportions(spots, reference, **(KEY | options), copy=True))


def rmse(a, b):
    return np.sqrt(((a - b) ** 2).to_numpy().mean())


def test_simulated_proportions_are_recovered_and_saved(tissue, tmp_path):
    spots, reference = tissue
    assert st.tl.proportions(spots, reference, **KEY, rename={"T cells": "CD4+/CD8+ T"}) is None
    spots.write_h5ad(tmp_path / "spots.h5ad")
    saved = ad.read_h5ad(tmp_path / "spots.h5ad")
    assert rmse(st.get.proportions(saved), spots.obsm["proportions"].rename(columns={"T cells": "CD4+/CD8+ T"})) < 0.06
    assert saved.uns["stged_proportions"]["params"]["cell_type_key"] == "cell_type"


def test_deconvolve_uses_the_same_estimate(tissue):
    spots, reference = tissue
    fitted = st.tl.deconvolve(spots, reference, **KEY, copy=True)
    np.testing.assert_allclose(estimate(spots, reference), st.get.proportions(fitted), atol=1e-6)
    assert "stged_proportions" not in spots.obsm


def test_threads_coordinates_and_gene_order_do_not_matter(tissue):
    spots, reference = tissue
    expected = estimate(spots, reference, n_jobs=1)
    del spots.obsm["spatial"]
    pd.testing.assert_frame_equal(estimate(spots, reference[:, ::-1], n_jobs=2), expected, check_exact=True)


def test_a_table_of_means_serves_as_the_reference(tissue):
    spots, reference = tissue
    means = reference.to_df().groupby(reference.obs["cell_type"], observed=True).mean()
    assert rmse(estimate(spots, means, cell_type_key=None), spots.obsm["proportions"]) < 0.06


def test_more_spots_than_the_sample_on_several_slides():
    spots, reference = st.datasets.simulated(n_slides=3, n_genes=320)
    st.tl.proportions(spots, reference, **KEY, library_key="library_id")
    assert rmse(st.get.proportions(spots), spots.obsm["proportions"]) < 0.06
    assert list(spots.uns["stged_proportions"]["slides"]) == list(spots.obs["library_id"].cat.categories)


def test_empty_spots_get_zeros(tissue):
    spots, reference = tissue
    spots.X = sp.csr_matrix(spots.X.multiply(np.arange(spots.n_obs)[:, None] >= 2))
    with pytest.warns(UserWarning, match="Skipping 2 of"):
        totals = estimate(spots, reference).sum(axis=1)
    np.testing.assert_allclose(totals, np.arange(spots.n_obs) >= 2, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key_added": "a/b"}, "key_added"),
        ({"key_added": "proportions"}, "exists"),
        ({"random_state": -1}, "random_state"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_refused_call_changes_nothing(tissue, options, message):
    spots, reference = tissue
    before = spots.obsm["proportions"].copy(), list(spots.obsm), list(spots.uns)
    with pytest.raises(ValueError, match=message):
        st.tl.proportions(spots, reference, **KEY, **options)
    assert spots.obsm["proportions"].equals(before[0])
    assert (list(spots.obsm), list(spots.uns)) == before[1:]


def test_no_gene_with_counts_on_both_sides_is_refused(tissue):
    spots, reference = tissue
    first_half = np.arange(spots.n_vars) < spots.n_vars // 2
    spots.X = sp.csr_matrix(spots.X.multiply(first_half))
    reference.X = sp.csr_matrix(reference[:, spots.var_names].X.multiply(~first_half))
    with pytest.raises(ValueError, match="No gene has counts in both"):
        st.tl.proportions(spots, reference, **KEY)


@pytest.mark.filterwarnings("ignore:The reference has")
def test_real_sections_hold_no_invented_types(shared):
    def read(name):
        return ad.read_h5ad(shared / "data" / f"{name}.h5ad")

    breast = read("ref_breast_wu")
    assert estimate(read("st_her2_H1"), breast)["B-cells"].mean() < 0.15
    assert estimate(read("visium_breast"), breast)[["B-cells", "Plasmablasts"]].sum(axis=1).mean() < 0.15
    pdac = read("st_pdac_a")
    present = (estimate(pdac, read("ref_pdac_a_allgenes")) > 0.05).assign(
        cancer=lambda table: table["Cancer_clone_A"] | table["Cancer_clone_B"]
    )
    by_region = present.groupby(pdac.obs["region"], observed=True).mean()
    assert by_region.loc["Pancreatic", "cancer"] <= 0.15
    assert by_region.loc["Cancer", "Acinar_cells"] <= 0.25
    assert by_region.loc["Cancer", "cancer"] > 0.85


def test_ribosomal_genes_do_not_make_a_type(shared):
    spots, reference = (ad.read_h5ad(shared / "data" / f"{part}_hippocampus.h5ad") for part in ("visium", "ref"))
    assert estimate(spots, reference)["Neurogenesis"].mean() < 0.1


def test_a_lymph_node_keeps_its_t_cells(shared):
    # Its spots are shallow and alike, which must not pass for ambient RNA.
    spots, reference = (ad.read_h5ad(shared / "data" / f"{part}_lymph_node.h5ad") for part in ("visium", "ref"))
    means = estimate(spots, reference).mean()
    assert list(means.nlargest(2).index) == ["B", "T_CD4"]
    assert means["T_CD4"] > 0.1


def test_accuracy_on_binned_cells(shared):
    errors = []
    for case in ["paper_cortex", "preoptic", "breast", "bulb", "nsclc"]:
        spots, reference = (ad.read_h5ad(shared / "cases" / case / f"{part}.h5ad") for part in ("spots", "reference"))
        errors.append(rmse(estimate(spots, reference), spots.obsm["proportions"]))
    assert np.mean(errors) <= 0.11


def test_genes_that_an_outer_join_filled_with_zeros_are_left_out(tissue):
    spots, reference = tissue
    kept = np.random.default_rng(0).random(spots.n_vars) > 0.2
    estimates = []
    for join in ("inner", "outer"):
        both = ad.concat([spots, spots[:, kept]], join=join, label="library_id", index_unique="-")
        st.tl.proportions(both, reference, cell_type_key="cell_type", library_key="library_id")
        estimates.append(st.get.proportions(both).to_numpy())
    assert np.abs(estimates[0] - estimates[1]).sum(1).mean() / 2 < 0.02


def test_a_rename_that_names_no_type_is_reported(tissue):
    with pytest.warns(UserWarning, match="rename has 'Bcells'"):
        st.tl.proportions(*tissue, cell_type_key="cell_type", rename={"T cells": "Lymphoid", "Bcells": "Lymphoid"})


def test_a_slide_with_a_small_panel_costs_the_others_no_genes(tissue):
    spots, reference = tissue
    both = ad.concat([spots, spots[:, :30]], join="outer", label="library_id", index_unique="-")
    st.tl.proportions(both, reference, cell_type_key="cell_type", library_key="library_id")
    errors = st.get.proportions(both).to_numpy()[: spots.n_obs] - spots.obsm["proportions"].to_numpy()
    assert np.sqrt(np.mean(errors**2)) < 0.07
