"""A SpatialData with an image and shapes, from the fit to the saved store."""

import numpy as np
import pandas as pd
import pytest

import stged as st
from stged.cli import main

NAME = "T/NK cells (CD8+)"
ARGS = {"cell_type_key": "cell_type", "proportions": "proportions", "rename": {"T cells": NAME}}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def tissue():
    from spatialdata import SpatialData
    from spatialdata.models import Image2DModel, ShapesModel, TableModel

    spots, reference = st.datasets.simulated(n_spots=250, n_genes=320)
    expected = st.get.expression(st.tl.deconvolve(spots, reference, **ARGS, copy=True), NAME)
    shapes = ShapesModel.parse(spots.obsm.pop("spatial"), geometry=0, radius=30)
    spots.obs["element"], spots.obs["instance"] = pd.Categorical(["spots"] * spots.n_obs), range(spots.n_obs)
    table = TableModel.parse(spots, region="spots", region_key="element", instance_key="instance")
    image = Image2DModel.parse(np.full((3, 40, 40), 200, np.uint8), dims=("c", "y", "x"))
    return SpatialData(images={"he": image}, shapes={"spots": shapes}, tables={"table": table}), reference, expected


def assert_same(rows, expected):
    np.testing.assert_allclose(rows.X.toarray(), expected.X.toarray(), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(rows.obsm["spatial"], expected.obsm["spatial"])


def test_deconvolve_analyze_write_and_read(tissue, tmp_path):
    from spatialdata import read_zarr

    data, reference, expected = tissue
    copy = st.tl.deconvolve(data, reference, **ARGS, table_key="table", copy=True)
    assert "stged" not in data["table"].uns
    st.tl.subpopulations(copy, NAME)
    st.tl.microenvironment_genes(copy, NAME)
    copy.write(tmp_path / "data.zarr")
    again = read_zarr(tmp_path / "data.zarr")
    assert_same(st.get.expression(again, NAME), expected)
    assert st.get.expression(again, NAME).obs["subpopulation"].notna().all()
    assert set(st.get.microenvironment_genes(again)["cell_type"]) == {NAME}
    ax = st.pl.expression(again, expected.var_names[0], cell_types=NAME, mixed=False)
    assert NAME in ax.get_title()
    assert len(ax.images) == 1


@pytest.mark.parametrize("from_disk", [True, False])
def test_out_of_core_keeps_the_other_elements(tissue, tmp_path, from_disk):
    from spatialdata import read_zarr

    data, reference, expected = tissue
    if from_disk:
        data.write(tmp_path / "data.zarr")
    st.tl.deconvolve(tmp_path / "data.zarr" if from_disk else data, reference, **ARGS, output=tmp_path / "out.zarr")
    result = read_zarr(tmp_path / "out.zarr")
    assert_same(st.get.expression(result, NAME), expected)
    assert (result["he"].shape, len(result["spots"])) == ((3, 40, 40), 250)


def test_the_shell_keeps_the_other_elements_with_the_papers_model_too(tissue, tmp_path, monkeypatch):
    from spatialdata import read_zarr

    monkeypatch.chdir(tmp_path)
    tissue[0].write("data.zarr")
    tissue[1].write_h5ad("cells.h5ad")
    words = "run data.zarr -r cells.h5ad -k cell_type --model least_squares -o out.zarr"
    assert main(words.split()) == 0
    assert (read_zarr("out.zarr")["he"].shape, read_zarr("out.zarr")["table"].uns["stged"]["model"]) == (
        (3, 40, 40),
        "least_squares",
    )


def test_a_column_that_spatialdata_refuses_is_not_saved_in_place(tissue, tmp_path):
    from spatialdata import read_zarr

    result = st.tl.deconvolve(*tissue[:2], **ARGS, output=tmp_path / "out.zarr")
    result.obs["note"] = 1
    result.write_zarr(tmp_path / "out.zarr")
    result.obs["my note"] = 1
    with pytest.raises(ValueError, match="my note"):
        result.write_zarr(tmp_path / "out.zarr")
    assert "note" in read_zarr(tmp_path / "out.zarr")["table"].obs
