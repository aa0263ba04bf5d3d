import anndata as ad
import numpy as np
import pandas as pd
import pytest

import stged as st
from stged._inputs.reference import read_reference


def read(reference, spots, **options):
    return read_reference(reference, spots, **({"cell_type_key": "cell_type"} | options))


@pytest.fixture
def means(reference):
    return st.pp.signatures(reference, cell_type_key="cell_type")


def test_fields_follow_their_definitions(spots, reference):
    counts, labels = reference.X.toarray(), reference.obs["cell_type"].to_numpy()
    chosen = ["T cells", "Neurons", "B cells"]
    found = read(reference, spots[:, 99::-1]).select(chosen)
    kept = np.isin(labels, chosen)
    np.testing.assert_array_equal(found.summed, [counts[labels == t, 99::-1].sum(0) for t in chosen])
    np.testing.assert_array_equal(found.n_cells, [(labels == t).sum() for t in chosen])
    np.testing.assert_array_equal(found.cells.toarray(), counts[kept, 99::-1])
    np.testing.assert_array_equal(found.cell_totals, counts[kept].sum(1))
    assert np.array(chosen)[found.labels].tolist() == labels[kept].tolist()
    sizes = [counts[labels == t, :100].sum(1).mean() for t in chosen[::2]]
    np.testing.assert_allclose(found.cell_sizes, [sizes[0], np.mean(sizes), sizes[1]])
    assert found.weak.tolist() == [False, True, False]


@pytest.mark.parametrize(
    "new",
    [
        ["L2/3 IT", "CD4+ T", "CD4- T", "NK & T", "γδ T", "cd4+ t"],
        [5, 4, 3, 2, 1, 0],
    ],
)
def test_any_type_names(spots, reference, assert_clean, new):
    names = dict(zip(spots.obsm["proportions"], new, strict=True))
    reference.obs["cell_type"] = [names[t] for t in reference.obs["cell_type"]]
    table = spots.obsm["proportions"].rename(columns=names)
    assert_clean(spots, reference, {old: str(name) for old, name in names.items()}, proportions=table)


@pytest.mark.parametrize("blank", [None, "", "nan"])
def test_unused_categories_and_unlabelled_cells(spots, reference, assert_clean, blank):
    labels = [*reference.obs["cell_type"], *[blank] * 20]
    more = reference[np.r_[: reference.n_obs, :20]].copy()
    more.obs["cell_type"] = pd.Categorical(labels).add_categories("Unused")
    assert "Unused" not in read(more, spots).cell_types
    assert_clean(spots, more)


def test_cluster_numbers_with_gaps_stay_integers(spots, reference):
    reference.obs["cell_type"] = np.resize([10, 2, np.nan], reference.n_obs)
    assert read(reference, spots).cell_types == ["2", "10"]


def test_a_type_of_two_cells_is_reported_as_weak(spots, reference, deconvolved):
    rank = reference.obs.groupby("cell_type", observed=True).cumcount()
    with pytest.warns(UserWarning, match="'T cells', so these signatures are weak"):
        result = deconvolved(spots, reference[(reference.obs["cell_type"] != "T cells") | (rank < 2)])
    assert result["T cells"].any()


def test_rename_merges_on_both_sides(spots, reference, deconvolved):
    rename = {"T cells": "Lymphocytes", "B cells": "Lymphocytes", "Fibroblasts": "CAF"}
    result = deconvolved(spots, reference, rename=rename)
    reference.obs["cell_type"] = [rename.get(t, t) for t in reference.obs["cell_type"]]
    merged = spots.obsm["proportions"].rename(columns=rename).T.groupby(level=0).sum().T
    expected = deconvolved(spots, reference, proportions=merged)
    assert set(result) == set(expected)
    for cell_type, layer in expected.items():
        np.testing.assert_allclose(result[cell_type], layer, atol=2e-3)


def test_a_table_of_means_gives_the_cells_result(spots, means, assert_clean):
    with_column = pd.DataFrame(means.to_numpy(), means.index, means.columns).assign(n_cells=means.attrs["n_cells"])
    as_anndata = ad.AnnData(means, obs=with_column[["n_cells"]])
    for table in (means, means.T, with_column, with_column.T, as_anndata):
        assert_clean(spots, table, cell_type_key=None)
    as_anndata.obs["label"] = as_anndata.obs_names
    as_anndata.obs_names = list("abcdef")
    assert_clean(spots, as_anndata, cell_type_key="label")


def test_means_without_n_cells_do_not_depend_on_their_scale(spots, means):
    means.attrs.clear()
    expected = read(means, spots)
    assert (expected.cells, expected.cell_sizes) == (None, None)
    for scale in (1 / means.sum(axis=1), 1e6 / means.sum(axis=1), np.arange(1, 7) ** 3):
        np.testing.assert_allclose(read(means.mul(scale, axis=0), spots).summed, expected.summed)


def test_normalized_means_with_n_cells_are_not_taken_for_counts_per_cell(spots, means):
    shares, per_million = (read(means.div(means.sum(axis=1) / total, axis=0), spots) for total in (1, 1e6))
    np.testing.assert_allclose(shares.summed, per_million.summed)
    assert shares.cell_sizes is None
    assert shares.n_cells.tolist() == list(means.attrs["n_cells"].values())


def test_the_papers_table_of_means(shared):
    spots, table = (ad.read_h5ad(shared / "cases/paper_cortex" / f"{part}.h5ad") for part in ("spots", "reference"))
    found = read(table, spots).select(list(table.obs["cell_type"]))
    np.testing.assert_allclose(found.summed.sum(1), table.X.toarray().sum(1) * table.obs["n_cells"], rtol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t - 1, "negative"),
        (lambda t: t.where(t < t.max().max()), "NaN"),
        (lambda t: np.log1p(t.div(t.sum(axis=1) / 1e4, axis=0)), "log-normalized"),
        (lambda t: t.assign(n_cells=0), "n_cells must be 1 or more"),
        (lambda t: t.reset_index(), "only numbers"),
        (lambda t: t.iloc[[0, 0, 1]], "repeats the types"),
        (lambda t: t * 0, "no counts"),
    ],
)
def test_bad_tables(spots, means, change, message):
    with pytest.raises(ValueError, match=message):
        read(change(means), spots)


def test_means_of_logarithms_are_reported(shared):
    cells = ad.read_h5ad(shared / "data/ref_breast_wu.h5ad")[::5]
    counts = cells.to_df()
    logged = np.log1p(counts.div(counts.sum(axis=1) / 1e4, axis=0))
    with pytest.warns(UserWarning, match="look log-normalized"):
        read(logged.groupby(cells.obs["cell_type"], observed=True).mean(), cells)


def test_bad_labels(spots, reference):
    with pytest.raises(ValueError, match=r"cell_type_key must name.*'cell_type'"):
        read(reference, spots, cell_type_key=None)
    with pytest.raises(KeyError, match=r"not 'celltype'.*'cell_type'"):
        read(reference, spots, cell_type_key="celltype")
    reference.obs["none"] = None
    with pytest.raises(ValueError, match="labels no cell"):
        read(reference, spots, cell_type_key="none")
    many = ad.AnnData(np.ones((501, 3)), obs=pd.DataFrame({"cell_type": range(501)}, index=np.arange(501).astype(str)))
    with pytest.raises(ValueError, match="501 cell types, and the limit is 500"):
        read(many, spots)
    with pytest.raises(ValueError, match="one new name"):
        read(reference, spots, rename={"T cells": None})
    with pytest.raises(TypeError, match="not ndarray"):
        read(np.ones((3, 3)), spots)
