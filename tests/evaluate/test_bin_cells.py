import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, read_h5ad
from hypothesis import given
from hypothesis import strategies as hs

import stged as st


def make_cells(seed=0, n=200):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        {"type": rng.choice(["T/NK", "b", "c"], n), "slide": rng.choice(["s1", "s2"], n)}, np.arange(n).astype(str)
    )
    return AnnData(rng.poisson(20, (n, 6)).astype(np.uint8), obs=obs, obsm={"spatial": rng.uniform(-50, 50, (n, 2))})


@given(hs.integers(0, 100), hs.floats(8, 60), hs.integers(1, 2))
def test_equals_a_group_by(seed, size, min_cells):
    cells = make_cells(seed)
    spots, truth = st.evaluate.bin_cells(
        cells, cell_type_key="type", bin_size=size, library_key="slide", min_cells=min_cells
    )
    x, y = ((np.floor(cells.obsm["spatial"] / size) + 0.5) * size).T
    table = cells.to_df().astype(int).assign(n=1, x=x, y=y, **cells.obs)
    table = table[table.groupby(["slide", "x", "y"])["n"].transform("sum") >= min_cells]
    by_type = table.groupby(["slide", "x", "y", "type"]).sum()
    by_spot = by_type.groupby(["slide", "x", "y"]).sum()
    np.testing.assert_array_equal(np.column_stack([spots.X.toarray(), spots.obs["n_cells"]]), by_spot)
    np.testing.assert_array_equal(np.column_stack([truth.X.toarray(), truth.obs["n_cells"]]), by_type)
    assert list(truth.obs["cell_type"]) == list(by_type.index.get_level_values("type"))
    assert list(zip(spots.obs["library_id"], *spots.obsm["spatial"].T, strict=True)) == list(by_spot.index)
    np.testing.assert_allclose(spots.obsm["proportions"], by_type["n"].unstack(fill_value=0).div(by_spot["n"], axis=0))


def test_shuffling_moves_cells_within_their_type_and_slide():
    options = {"cell_type_key": "type", "bin_size": 25, "library_key": "slide"}
    plain, shuffled = (st.evaluate.bin_cells(make_cells(), shuffle=s, **options) for s in (False, True))
    pd.testing.assert_frame_equal(plain[0].obsm["proportions"], shuffled[0].obsm["proportions"])
    assert (plain[0].X != shuffled[0].X).nnz > 100
    slide = plain[0].obs["library_id"][plain[1].obs["spot"]].to_numpy()
    sums = [t.to_df().groupby([slide, t.obs["cell_type"].to_numpy()]).sum() for _, t in (plain, shuffled)]
    pd.testing.assert_frame_equal(*sums)


def test_cells_without_a_label_or_a_position_are_left_out():
    cells = make_cells()
    cells.obs.loc["0", "type"], cells.obsm["spatial"][1] = None, np.nan
    with pytest.warns(UserWarning, match="2 of 200 cells"):
        spots, _ = st.evaluate.bin_cells(cells, cell_type_key="type", bin_size=25)
    assert spots.X.sum() == cells.X[2:].sum()


def test_spatialdata_centroids():
    from spatialdata import SpatialData
    from spatialdata.models import ShapesModel, TableModel

    cells = make_cells()
    expected, _ = st.evaluate.bin_cells(cells, cell_type_key="type", bin_size=25)
    shapes = ShapesModel.parse(cells.obsm.pop("spatial"), geometry=0, radius=1)
    cells.obs = cells.obs.assign(region=pd.Categorical(["cells"] * 200), instance=range(200))
    table = TableModel.parse(cells, region="cells", region_key="region", instance_key="instance")
    data = SpatialData(shapes={"cells": shapes}, tables={"table": table})
    spots, _ = st.evaluate.bin_cells(data, cell_type_key="type", bin_size=25)
    np.testing.assert_array_equal(spots.X.toarray(), expected.X.toarray())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin_size": 0}, "bin_size must be"),
        ({"bin_size": 1e-6}, "The cells span"),
        ({"min_cells": 500}, "give 0 spots"),
        ({"cell_type_key": "missing"}, "'type', 'slide'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        st.evaluate.bin_cells(make_cells(), **{"cell_type_key": "type", "bin_size": 25} | options)


def test_spots_with_a_slash_in_a_type_can_be_saved(tmp_path):
    spots = st.evaluate.bin_cells(make_cells(), cell_type_key="type", bin_size=20)[0]
    spots.write_h5ad(tmp_path / "spots.h5ad")
    assert list(st.get.proportions(read_h5ad(tmp_path / "spots.h5ad"), "proportions")) == ["T/NK", "b", "c"]
