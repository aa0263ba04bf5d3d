import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import block_diag

from stged._inputs.coordinates import read_layout


def as_spatialdata(table, regions, elements):
    from spatialdata import SpatialData
    from spatialdata.models import TableModel

    table.obs["element"] = pd.Categorical(np.repeat(regions, table.n_obs // len(regions)))
    table = TableModel.parse(table, region=regions, region_key="element", instance_key="instance")
    return SpatialData.init_from_elements(elements | {"table": table})


def circles(points):
    from spatialdata.models import ShapesModel

    return ShapesModel.parse(np.asarray(points, float), geometry=0, radius=20)


def test_centroids_stand_in_for_missing_coordinates(spots, reference, assert_clean):
    points = spots.obsm.pop("spatial")
    spots.obs["instance"] = np.arange(80)[::-1]
    data = as_spatialdata(spots, ["a"], {"a": circles(points[::-1])})
    layout = read_layout(data, data["table"])
    assert (layout.from_element, layout.library_key) == (True, None)
    np.testing.assert_allclose(layout.coordinates, points)
    assert_clean(data, reference)


@pytest.mark.parametrize("in_table", [True, False])
def test_several_regions_are_several_slides(spots, in_table):
    spots.obs["instance"] = np.arange(80)
    table = ad.concat([spots, spots], index_unique="-")
    if not in_table:
        del table.obsm["spatial"]
    data = as_spatialdata(table, ["a", "b"], {name: circles(spots.obsm["spatial"]) for name in "ab"})
    layout = read_layout(data, data["table"])
    assert (layout.from_element, layout.library_key) == (not in_table, "element")
    assert (layout.graph != block_diag([read_layout(spots, spots).graph] * 2)).nnz == 0


def test_centroids_of_a_label_image():
    from spatialdata.models import Labels2DModel

    image = np.kron(np.arange(1, 10).reshape(3, 3), np.ones((4, 4), int))
    table = ad.AnnData(obs=pd.DataFrame({"instance": [9, 1, 2]}, index=list("abc")))
    data = as_spatialdata(table, ["bins"], {"bins": Labels2DModel.parse(image, dims=("y", "x"))})
    np.testing.assert_allclose(read_layout(data, data["table"]).coordinates, [[10, 10], [2, 2], [6, 2]])
