import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs
from scipy.spatial.distance import cdist

from stged._inputs.coordinates import read_layout, read_libraries
from stged._inputs.graph import build_graph

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

REACH = {"hexagonal": 1.1, "square": 1.5}


def grid(layout, n=12):
    row, column = np.divmod(np.arange(n * n), n)
    return np.c_[column + row % 2 / 2, row * np.sqrt(0.75)] if layout == "hexagonal" else np.c_[column, row] * 1.0


def within(points, reach):
    return (cdist(points, points) < reach) & ~np.eye(len(points), dtype=bool)


def placed(points, **obs):
    obs = pd.DataFrame(obs, index=np.arange(len(points)).astype(str))
    return ad.AnnData(obs=obs, obsm={"spatial": np.asarray(points)})


def edges(adata, **options):
    return read_layout(adata, adata, **options).graph.toarray()


def layout_of(points):
    adata = placed(points)
    return build_graph(adata.obs, points, read_libraries(adata, None))[1][0]


@given(
    hs.sampled_from(list(REACH)),
    hs.floats(0, np.pi),
    hs.floats(-6, 6),
    hs.floats(0.75, 1.5),
    hs.floats(0.6, 1),
    hs.integers(0, 1000),
)
def test_grids_at_any_angle_unit_and_stretch_with_jitter_and_holes(layout, angle, log_unit, stretch, kept, seed):
    rng = np.random.default_rng(seed)
    ideal = rng.permutation(grid(layout))[: int(144 * kept)]
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = (((ideal + rng.uniform(-0.06, 0.06, ideal.shape)) * [1, stretch]) @ turn + 1000) * 10**log_unit
    assert layout_of(points) == layout
    np.testing.assert_array_equal(edges(placed(points)), within(ideal, REACH[layout]))


@pytest.mark.parametrize("stretch", [2, 3])
def test_rectangular_grids(stretch):
    np.testing.assert_array_equal(edges(placed(grid("square") * [1, stretch])), within(grid("square"), 1.5))


@pytest.mark.parametrize("layout", REACH)
def test_no_edge_crosses_a_missing_row_or_reaches_an_island(layout):
    points = np.r_[np.delete(grid(layout), slice(60, 72), 0), grid(layout, 2) + 30.3, [[-4, -4]]]
    np.testing.assert_array_equal(edges(placed(points)), within(points, REACH[layout]))


@pytest.mark.parametrize("dimensions", [2, 3])
def test_irregular_positions(dimensions):
    points = np.random.default_rng(0).random((400, dimensions))
    points[200:, 0] += 1.6
    graph, distances = edges(placed(points)), cdist(points, points)
    nearest = distances <= np.sort(distances)[:, [8]]
    reach = 1.9 * np.quantile(np.sort(distances)[:, 2], 0.5, method="lower")
    assert layout_of(points) == "irregular"
    np.testing.assert_array_equal(graph, nearest & nearest.T & within(points, reach))
    assert not graph[:200, 200:].any()
    assert graph.sum(1).mean() > 4.5


@pytest.mark.parametrize(("rise", "linked"), [(0.01, True), (1, True), (5, False)])
def test_serial_sections(rise, linked):
    plane = grid("hexagonal", 6)
    points = np.c_[np.tile(plane, (3, 1)), np.repeat([0, rise, 2 * rise], 36)]
    expected = np.kron(np.eye(3), within(plane, 1.1)) + linked * np.kron(np.eye(3, k=1) + np.eye(3, k=-1), np.eye(36))
    np.testing.assert_array_equal(edges(placed(points, section=np.repeat([0, 1, 2], 36))), expected)


@pytest.mark.parametrize(
    "points",
    [[[0, 0]], [[0, 0], [0, 0]], [[0, 0], [1, 0]], [[0, 0], [1, 0], [0, 1], [9, 9]], [[i, i] for i in range(30)]],
)
def test_a_few_spots_or_a_line(points):
    np.testing.assert_array_equal(edges(placed(points)), within(points, 1.5))


def test_other_units_and_a_flat_third_axis_give_the_clean_result(spots, reference, assert_clean):
    spots.obsm["xyz"] = np.c_[spots.obsm.pop("spatial")[:, ::-1] * 1e-6, np.full(spots.n_obs, 7)]
    assert_clean(spots, reference, spatial_key="xyz")


def test_a_few_duplicate_positions_share_their_neighbors():
    points = grid("hexagonal")[np.r_[:144, 5, 5, 70]]
    np.testing.assert_array_equal(edges(placed(points)), within(points, 1.1))


def test_spots_without_coordinates_have_no_neighbors(spots, reference, deconvolved):
    points = grid("square")
    points[[3, 50], [0, 1]] = np.nan
    with pytest.warns(UserWarning, match="2 spots have NaN coordinates"):
        np.testing.assert_array_equal(edges(placed(points)), within(points, 1.5))
    spots.obsm["spatial"] = np.where(np.arange(80)[:, None] == 9, np.nan, spots.obsm["spatial"])
    with pytest.warns(UserWarning, match="NaN coordinates"):
        assert sum(deconvolved(spots, reference).values())[9].any()


@pytest.mark.parametrize("shift", [(0, 0), (4, 0), (0.01, 0.02), (0.3, 0.17), (0.5, 0.3), (6.4, 3.2)])
@pytest.mark.parametrize("column", ["library_id", "origin"])
def test_overlapping_slides_need_a_library_key(shift, column):
    slide = grid("hexagonal")
    order = np.random.default_rng(0).permutation(288)
    obs = {"cluster": np.arange(288) % 5, column: np.repeat(["a", "b"], 144)}
    adata = placed(np.r_[slide, slide + shift], **obs)[order]
    with pytest.raises(ValueError, match=f"overlapping coordinates. Pass library_key='{column}'"):
        edges(adata)
    expected = np.kron(np.eye(2), within(slide, 1.1))[np.ix_(order, order)]
    np.testing.assert_array_equal(edges(adata, library_key=column), expected)


def test_overlapping_slides_without_a_column():
    slide = grid("hexagonal")
    with pytest.raises(ValueError, match=r"duplicate another's coordinates.*library_key"):
        edges(placed(np.r_[slide, slide]))
    for other in (slide + 0.01, slide + np.array([0.3, 0.17]), slide[:, ::-1] * 1.02 + 0.2):
        with pytest.warns(UserWarning, match="several slides that overlap"):
            edges(placed(np.r_[slide, other]))


def test_overlapping_irregular_slides():
    points = np.random.default_rng(0).random((300, 2))
    adata = placed(points, cell_type=np.arange(300) % 4, one="slide")
    alone = edges(adata)
    adata.obs["sample"] = np.repeat(["a", "b"], 150)
    with pytest.raises(ValueError, match="library_key='sample'"):
        edges(adata)
    np.testing.assert_array_equal(edges(adata, library_key="one"), alone)


def test_slides_that_touch_are_reported():
    points = grid("square")
    with pytest.warns(UserWarning, match=r"34 edges.*library_key='sample'"):
        edges(placed(points, sample=points[:, 0] < 6))


def test_the_users_graph_is_symmetrized_and_kept_within_slides():
    adata = placed(np.zeros((4, 2)), slide=list("aaab"))
    weights = np.array([[9, 2, 0, 0], [0, 0, 0.5, 0], [0, 0.25, 0, 1], [0, 0, 0, 0]])
    del adata.obsm["spatial"]
    for matrix in (weights, sp.csc_array(weights)):
        adata.obsp["own_connectivities"] = matrix
        with pytest.warns(UserWarning, match="1 edges .* link different slides"):
            graph = edges(adata, connectivity_key="own", library_key="slide")
        np.testing.assert_array_equal(graph, [[0, 2, 0, 0], [2, 0, 0.5, 0], [0, 0.5, 0, 0], [0, 0, 0, 0]])


def test_the_users_graph_gives_the_clean_result(spots, reference, assert_clean):
    spots.obsp["own"] = sp.csr_matrix(np.triu(within(spots.obsm.pop("spatial"), 110)))
    assert_clean(spots, reference, connectivity_key="own")


def test_refusals():
    adata = placed(grid("square", 15), slide=[None, *["a"] * 224], barcode=np.arange(225))
    ones = np.ones((225, 225))
    adata.obsp = {"negative": -np.eye(225), "nan": np.diag(ones[0] * np.nan), "full": ones, "spatial_distances": ones}
    adata.obsm.update(pca=ones, nan=ones[:, :2] * np.nan, zeros=ones[:, :2] * 0)
    for options, error, message in [
        ({"connectivity_key": "negative"}, ValueError, "negative"),
        ({"connectivity_key": "nan"}, ValueError, "NaN"),
        ({"connectivity_key": "full"}, ValueError, "limit is 200"),
        ({"connectivity_key": "spatial_distances"}, ValueError, "connectivity_key='spatial_connectivities'"),
        ({"connectivity_key": "other"}, KeyError, "'negative'"),
        ({"spatial_key": "other"}, KeyError, "spatial_key"),
        ({"spatial_key": "pca"}, ValueError, "2 or 3 columns"),
        ({"spatial_key": "nan"}, ValueError, "no spot finite coordinates"),
        ({"spatial_key": "zeros"}, ValueError, "up to 225 at a place"),
        ({"library_key": "other"}, KeyError, "'slide'"),
        ({"library_key": "slide"}, ValueError, "missing for 1 spots"),
        ({"library_key": "barcode"}, ValueError, "225 values"),
    ]:
        with pytest.raises(error, match=message):
            edges(adata, **options)


@pytest.mark.parametrize(
    "name", ["visium_breast", "visium_lymph_node", "visium_hippocampus", "st_her2_H1", "st_pdac_a"]
)
def test_real_sections_get_the_neighbors_of_their_array_positions(shared, name):
    adata = ad.read_h5ad(shared / "data" / f"{name}.h5ad", backed="r")
    if "array_row" in adata.obs:
        expected = within(adata.obs[["array_col", "array_row"]].to_numpy(float) * [0.5, np.sqrt(0.75)], 1.1)
    else:
        expected = within(adata.obs[["array_x", "array_y"]].to_numpy(float), 1.5)
    np.testing.assert_array_equal(edges(adata), expected)


def test_slides_that_interleave_into_a_finer_grid():
    slide = grid("square")
    with pytest.raises(ValueError, match="library_key='origin'"):
        edges(placed(np.r_[slide, slide + 0.5], origin=np.repeat([0, 1], 144)))
    stripes = placed(slide, stripe=np.arange(144) % 2, row=np.arange(144) // 12)
    np.testing.assert_array_equal(edges(stripes), within(slide, 1.5))
