import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as hs
from matplotlib.colors import to_rgb, to_rgba

from stged.pl._colors import ABSENT, type_colors
from stged.pl._figure import literal
from stged.pl._heatmap import heatmap
from stged.pl._tissue import Panel, draw_tissue, read_slides


def grid(side, step=1.0):
    xy = np.column_stack(np.divmod(np.arange(side**2), side)) * step
    return AnnData(obs=pd.DataFrame(index=np.arange(side**2).astype(str)), obsm={"spatial": xy})


def color_at(ax, xy):
    """Read the rendered picture at positions in data units."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    x, y = ax.transData.transform(xy).astype(int).T
    return pixels[y, x]


@pytest.mark.parametrize(("side", "step"), [(10, 1e-4), (10, 1e5), (150, 8.0)])
def test_every_spot_has_its_color_in_any_unit_and_number(side, step):
    adata = grid(side, step)
    x, y = adata.obsm["spatial"].T / step
    spots = np.flatnonzero(y > 0.3 * side)
    ax = draw_tissue(read_slides(adata, adata), [Panel("x", x[spots], spots=spots)])
    expected = np.where((y > 0.3 * side)[:, None], plt.cm.viridis(x / x.max())[:, :3], to_rgb(ABSENT))
    inner = (abs(y - 0.3 * side - 0.5) > 1) & (np.minimum(x, y) > 0) & (np.maximum(x, y) < side - 1)
    np.testing.assert_allclose(color_at(ax, adata.obsm["spatial"])[inner], expected[inner], atol=0.06)
    assert ax.yaxis_inverted()


def test_slides_are_drawn_apart_on_one_scale():
    adata = grid(4)
    adata.obs["slide"] = [2] * 8 + [1] * 8
    adata.obsm["spatial"][3] = np.nan
    first, second = draw_tissue(read_slides(adata, adata, library_key="slide"), [Panel("v", np.arange(16))])
    assert list(first.collections[-1].get_array()) == list(range(8, 16))
    assert list(second.collections[-1].get_array()) == [0, 1, 2, 4, 5, 6, 7]
    assert first.collections[-1].get_clim() == second.collections[-1].get_clim() == (0, 15)
    only = draw_tissue(read_slides(adata, adata, library_key="slide", library_id=2), [Panel("v", np.arange(16))])
    assert only.get_title() == "v\n2"
    with pytest.raises(KeyError, match="The slides: '1', '2'"):
        read_slides(adata, adata, library_key="slide", library_id=3)


def test_overlapping_slides_without_a_key_warn():
    adata = grid(4)
    adata.obsm["spatial"][8:] = adata.obsm["spatial"][:8]
    with pytest.warns(UserWarning, match="library_key"):
        read_slides(adata, adata)


def test_categories_and_their_legend_keep_the_users_text():
    adata, colors = grid(2), {"_a": "red", r"$\b$": "blue", "unused": "green"}
    values = pd.Categorical(["_a", r"$\b$", None, "_a"], list(colors))
    ax = draw_tissue(read_slides(adata, adata), [Panel("$_$", values, colors=colors)])
    expected = [to_rgb(color) for color in ("red", "blue", ABSENT, "red")]
    np.testing.assert_allclose(color_at(ax, adata.obsm["spatial"]), expected, atol=0.01)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a", r"\$\b\$"]
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1


@given(hs.text(r"$\_^{}a ", max_size=8))
def test_no_text_is_read_as_math(text):
    assert not plt.matplotlib.cbook.is_math_text(literal(text))
    assert literal(text).replace(r"\$", "$") == text


def red_corner(channels_first=False):
    """An image of 40 x 40 pixels that is red where x < 20 and y < 10."""
    pixels = np.full((40, 40, 3), 255, np.uint8)
    pixels[:10, :20, 1:] = 0
    return pixels.transpose(2, 0, 1) if channels_first else pixels


def is_red(ax, xy):
    return list(color_at(ax, xy)[:, 1] < 0.7)


def test_a_visium_image_lies_under_its_spots():
    adata = grid(5, 100)
    adata.uns["spatial"] = {"s": {"images": {"lowres": red_corner()}, "scalefactors": {"tissue_lowres_scalef": 0.1}}}
    panels = [Panel("v", np.arange(25))]
    ax = draw_tissue(read_slides(adata, adata), panels)
    assert is_red(ax, [[150, 50], [50, 150], [250, 50]]) == [True, False, False]
    assert not draw_tissue(read_slides(adata, adata, image=False), panels).images
    with pytest.raises(KeyError, match="Its images: 'lowres'"):
        read_slides(adata, adata, image="hires")


@pytest.mark.parametrize("pyramid", [None, [2]])
def test_a_spatialdata_image_and_its_spots_are_both_transformed(pyramid):
    from spatialdata import SpatialData
    from spatialdata.models import Image2DModel, ShapesModel, TableModel
    from spatialdata.transformations import Scale

    adata = grid(5, 50)
    adata.obs = adata.obs.assign(region=pd.Categorical(["spots"] * 25), instance=range(24, -1, -1))
    scales = [{"slide": Scale([factor] * 2, ("x", "y"))} for factor in (10, 2)]
    data = SpatialData(
        images={"he": Image2DModel.parse(red_corner(True), transformations=scales[0], scale_factors=pyramid)},
        shapes={
            "spots": ShapesModel.parse(adata.obsm["spatial"][::-1], geometry=0, radius=9, transformations=scales[1])
        },
        tables={"table": TableModel.parse(adata, region="spots", region_key="region", instance_key="instance")},
    )
    ax = draw_tissue(read_slides(data, data["table"]), [Panel("v", np.arange(25))])
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), 2 * adata.obsm["spatial"])
    assert is_red(ax, [[150, 50], [50, 150], [250, 50]]) == [True, False, False]


def test_one_spot_and_no_value():
    adata = grid(1)
    ax = draw_tissue(read_slides(adata, adata), [Panel("v", [np.nan])])
    np.testing.assert_allclose(color_at(ax, [[0, 0]]), [to_rgb(ABSENT)], atol=0.01)


def test_the_users_axes_must_match_the_panels():
    adata, axes = grid(3), plt.subplots(1, 2)[1]
    slides, panel = read_slides(adata, adata), Panel("v", np.arange(9))
    assert draw_tissue(slides, [panel] * 2, ax=axes) == list(axes)
    with pytest.raises(ValueError, match="3 panels, but ax holds 2"):
        draw_tissue(slides, [panel] * 3, ax=axes)
    with pytest.raises(ValueError, match="500 panels"):
        draw_tissue(slides, [panel] * 500)


def test_type_colors_are_distinct_stable_and_the_users():
    adata, names = grid(1), [f"type/{i}" for i in range(40)]
    colors = type_colors(adata, names)
    assert colors == type_colors(adata, names[::-1])
    rgb = np.array([to_rgb(color) for color in (*colors.values(), ABSENT)])
    assert np.sort(np.linalg.norm(rgb[:, None] - rgb, axis=2))[:, 1].min() > 0.1
    adata.uns["stged_colors"] = {"type_1": "red", "type/2": "red"}
    assert type_colors(adata, names, {"type/2": "blue"}) == colors | {"type/1": "#ff0000", "type/2": "#0000ff"}
    with pytest.raises(ValueError, match="no matplotlib color"):
        type_colors(adata, names, {"type/2": "bleu"})


def test_heatmap():
    table = pd.DataFrame([[1.0, -3.0], [np.nan, 2.0]], index=["$a$", "b"], columns=["x", "y"])
    ax = heatmap(table, label="z", centered=True, marks=np.array([["", "*"], ["", ""]]))
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), table)
    assert ax.images[0].get_clim() == (-3, 3)
    assert tuple(ax.images[0].cmap.get_bad()) == to_rgba(ABSENT)
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$a\$", "b"]
    assert [text.get_position() for text in ax.texts] == [(1, 0)]
