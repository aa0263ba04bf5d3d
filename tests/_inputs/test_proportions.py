import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs

import stged as st
from stged._inputs.proportions import read_proportions

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")

TABLE = pd.DataFrame(
    [[0.5, 0.3, 0.2], [0, 1, 0], [0.1, 0.1, 0.8], [0.25, 0.5, 0.25]],
    index=["AAAC-1", "AAAG-1", "10x12", "AAAT-1"],
    columns=["L2/3 IT", "0", "CD4+ T"],
)
SPOTS = ad.AnnData(obs=TABLE[[]])


def read(table, spots=SPOTS, **options):
    return read_proportions(spots, table, **({"known_types": list(TABLE)} | options))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.iloc[::-1, ::-1],
        lambda t: t.T.iloc[::-1, ::-1],
        lambda t: t * 100,
        lambda t: t.mul(np.arange(len(t)) % 7 + 0.3, axis=0),
        lambda t: (t * 9).add_prefix("q05cell_abundance_w_sf_"),
        lambda t: t.add_prefix("meanscell_abundance_w_sf_").join(t[::-1].add_prefix("stdscell_abundance_w_sf_") + 1),
        lambda t: (t * 0.8).assign(res_ss=0.3, noise_term=0.1, additional_0=0.1),
        lambda t: t.assign(x=0.5, y=0.2, Total=1.0),
        lambda t: t.rename(columns=lambda name: name.replace(" ", ".")),
        lambda t: t.rename_axis("barcode").reset_index()[::-1].reset_index(drop=True),
        lambda t: pd.concat([t, t.rename(index=lambda name: f"filtered {name}")]),
        lambda t: t.where(t > 0),
        lambda t: t.astype("Float64"),
    ],
)
@pytest.mark.filterwarnings("ignore:The columns")
def test_forms_give_the_clean_result(spots, reference, assert_clean, change):
    assert_clean(spots, reference, proportions=change(spots.obsm["proportions"]))


@given(hs.permutations(range(4)), hs.permutations(range(3)), hs.booleans(), hs.floats(1e-3, 1e3))
def test_names_changed_by_r_in_any_order_and_scale(rows, columns, transposed, scale):
    table = pd.DataFrame(TABLE.to_numpy(), ["AAAC.1", "AAAG.1", "X10x12", "AAAT.1"], ["L2.3.IT", "X0", "CD4..T"])
    table = table.iloc[rows, columns] * scale
    pd.testing.assert_frame_equal(read(table.T if transposed else table), TABLE)


def test_types_may_be_named_like_coordinates():
    table = TABLE.set_axis(["W", "X", "Y"], axis=1)
    pd.testing.assert_frame_equal(read(table, known_types=None), table)
    pd.testing.assert_frame_equal(read(table * 7, known_types=list(table)), table)


def test_a_bare_array(spots, reference, assert_clean):
    table = spots.obsm["proportions"].iloc[:, ::-1]
    spots.obsm["bare"] = table.to_numpy()
    assert_clean(spots, reference, proportions="bare", cell_types=list(table))
    for array in (TABLE.to_numpy().T, sp.csr_matrix(TABLE)):
        pd.testing.assert_frame_equal(read(array, cell_types=TABLE.columns), TABLE)
    with pytest.raises(ValueError, match="cell_types"):
        read(TABLE.to_numpy())
    with pytest.raises(ValueError, match=r"shape \(4, 3\), but spots x cell_types is \(4, 2\)"):
        read(TABLE.to_numpy(), cell_types=["a", "b"])
    with pytest.raises(ValueError, match="its own names"):
        read(TABLE, cell_types=list(TABLE))


def test_missing_zero_and_nan_spots_are_skipped_and_counted(spots, reference, deconvolved):
    table = spots.obsm["proportions"].copy()
    table.iloc[1], table.iloc[2] = 0, np.nan
    table.iloc[3, table.iloc[3].argmax()] = np.nan
    with pytest.warns(UserWarning, match="4 of 80 spots are skipped"):
        result = deconvolved(spots, reference, proportions=table[1:])
    assert sum(result.values()).any(1).tolist() == [False] * 4 + [True] * 76


def test_types_in_only_one_input(spots, reference, deconvolved, clean):
    assert set(deconvolved(spots, reference, proportions=spots.obsm["proportions"].assign(**{"B cells": 0.0}))) == set(
        clean
    )
    assert list(read(TABLE, known_types=["other", "CD4+ T", "0", "L2/3 IT"])) == ["CD4+ T", "0", "L2/3 IT"]
    with pytest.warns(UserWarning, match="reference lacks 'Fibroblasts'"):
        result = deconvolved(spots, reference[reference.obs["cell_type"] != "Fibroblasts"])
    means = [layers["Fibroblasts"].mean(0) for layers in (result, clean)]
    assert np.corrcoef(means)[0, 1] > 0.9
    with pytest.raises(ValueError, match=r"share no cell type.*rename"):
        read(TABLE, known_types=["a", "b"])


def test_rename_reaches_names_changed_by_r():
    table = TABLE.set_axis(["L2.3.IT", "X0", "CD4..T"], axis=1)
    found = read(table, known_types=["Neurons", "CD4+ T"], rename={"L2/3 IT": "Neurons", 0: "Neurons"})
    np.testing.assert_allclose(found, [[0.8, 0.2], [1, 0], [0.2, 0.8], [0.75, 0.25]])
    with pytest.warns(UserWarning, match="rename has 'typo'"):
        read(TABLE, rename={"typo": "T"})


@pytest.mark.parametrize("known", [["CD4+ T", "CD4- T", "B"], ["CD4+ T", "B"]])
def test_names_that_r_made_the_same_are_ambiguous_until_renamed(known):
    table = TABLE.set_axis(["CD4..T", "CD4..T.1", "B"], axis=1)
    with pytest.raises(ValueError, match=r"ambiguous.*CD4\+ T.*rename"):
        read(table, known_types=known)
    found = read(table, known_types=["CD4+ T", "CD4- T", "B"], rename={"CD4..T": "CD4- T", "CD4..T.1": "CD4+ T"})
    np.testing.assert_allclose(found, TABLE.iloc[:, [1, 0, 2]])


def test_small_negative_weights_are_zeros():
    table = TABLE.copy()
    table.iloc[1, 0] = -0.02
    with pytest.warns(UserWarning, match="negative"):
        pd.testing.assert_frame_equal(read(table), TABLE)


def test_duplicate_spot_names(spots, reference, assert_clean):
    spots.obs_names = [f"spot{i % 40}" for i in range(80)]
    assert_clean(spots, reference)
    with pytest.raises(ValueError, match="obs_names has duplicate spot names"):
        read(spots.obsm["proportions"][::-1], spots, known_types=None)


def test_a_stored_table_is_read_under_its_real_names(spots, reference):
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", rename={"T cells": "T/NK"})
    found = read(spots=spots, table="stged_proportions", known_types=None)
    np.testing.assert_allclose(found["T/NK"], spots.obsm["proportions"]["T cells"], atol=1e-6)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.add_prefix("stdscell_abundance_w_sf_"), "standard deviations"),
        ("stds_cell_abundance_w_sf", "standard deviations"),
        (TABLE.add_prefix("q05cell_abundance_w_sf_").join(TABLE.add_prefix("q95cell_abundance_w_sf_")), "mixes"),
        (TABLE.reset_index(drop=True), "do not match adata.obs_names"),
        (TABLE.set_axis(["spots1", "spots2", "spots3", "spots4"]), r"'spots1'.*'AAAC-1'"),
        (TABLE.iloc[[0, 0, 1, 2]], "proportions has duplicate spot names"),
        (TABLE.iloc[:, [0, 0, 1]], "duplicate columns"),
        (TABLE - 0.3, "negative"),
        (TABLE.replace(1, np.inf), "infinite"),
        (TABLE * 0, "zero or NaN in every spot"),
        (TABLE.assign(note="x"), "'note' do not"),
        (TABLE[[]], "0 cell types"),
        (pd.DataFrame(np.ones((4, 501)), TABLE.index), "limit is 500"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(ValueError, match=message):
        read(table)


@pytest.mark.parametrize("n_rows", [10, 9])
def test_r_row_numbers_are_not_matched_one_off(n_rows):
    spots = ad.AnnData(np.ones((10, 1)))
    with pytest.raises(ValueError, match="do not match"):
        read(pd.DataFrame(1.0, range(1, n_rows + 1), ["0"]).rename(index={9: 10} if n_rows == 9 else {}), spots)
