import numpy as np
import pytest
from matplotlib.colors import to_hex

import stged as st
from stged import _store


def legend_colors(ax):
    box = ax.get_legend()
    return {t.get_text(): to_hex(h.get_color()) for t, h in zip(box.get_texts(), box.legend_handles, strict=True)}


def area(path):
    x, y = (path.vertices - path.vertices[0]).T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def test_wedges_have_the_proportions_areas(fitted):
    table = fitted.obsm["proportions"]
    ax = st.pl.proportions(fitted, cell_types=["B cells"])
    assert list(legend_colors(ax)) == ["B cells", "Other types"]
    for wedges, shares in zip(ax.collections[1:], [table["B cells"], 1 - table["B cells"]], strict=True):
        areas = np.array([area(path) for path in wedges.get_paths()]) / (np.pi * 50**2)
        np.testing.assert_allclose(areas, shares[shares > 0.002], atol=0.015)


def test_panels_sum_groups(fitted):
    table = fitted.obsm["proportions"]
    axes = st.pl.proportions(fitted, kind="panels", groups={"Lymphocytes": ["T cells", "B cells"]})
    assert [ax.get_title() for ax in axes] == ["Lymphocytes", *table.columns.drop(["T cells", "B cells"])]
    np.testing.assert_allclose(axes[0].collections[-1].get_array(), table["T cells"] + table["B cells"], atol=1e-6)


def test_types_keep_their_colors_across_plots_and_subsets(fitted):
    colors = legend_colors(st.pl.proportions(fitted))
    part = fitted[fitted.obs["region"] == "lymphoid"]
    ax = st.pl.proportions(part, kind="dominant")
    expected = st.get.proportions(part).idxmax(axis=1).map(colors)
    assert [to_hex(color) for color in ax.collections[-1].get_facecolors()] == list(expected)


def test_a_table_without_a_fit_has_real_names_and_gray_skipped_spots(tissue):
    spots = tissue[0]
    table = spots.obsm["proportions"].rename(columns={"T cells": "T/NK (CD8+)"})
    table.iloc[:7] = 0
    _store.write_proportions(spots, "stged_proportions", table, {})
    with pytest.warns(UserWarning, match="7 of 900"):
        ax = st.pl.proportions(spots)
    assert list(legend_colors(ax)) == list(table)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), spots.obsm["spatial"][:7])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "bar"}, "kind"),
        ({"key": "nope"}, "st.tl.proportions"),
        ({"cell_types": []}, "cell_types"),
        ({"groups": {"a": ["nope"]}}, "must list types"),
        ({"groups": {"a": ["T cells"], "b": ["T cells"]}}, "twice"),
        ({"groups": {"B cells": ["T cells"]}}, "twice"),
    ],
)
def test_refusals(fitted, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        st.pl.proportions(fitted, **options)
