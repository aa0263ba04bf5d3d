import anndata as ad
import numpy as np
import pytest
from matplotlib.colors import to_hex

import stged as st


def drawn(ax):
    return np.asarray(ax.collections[-1].get_array())


def log_share(rows, matrix, gene, total=1e4):
    counts = matrix.toarray()
    return np.log1p(total * counts[:, rows.var_names.get_loc(gene)] / counts.sum(1))


def test_types_and_mixed_spots_share_one_scale(fitted):
    types = ["Fibroblasts", "T cells"]
    mixed, *axes = st.pl.expression(fitted, "ACTA2", cell_types=types)
    np.testing.assert_allclose(drawn(mixed), log_share(fitted, fitted.X, "ACTA2"), atol=1e-4)
    for ax, name in zip(axes, types, strict=True):
        rows = st.get.expression(fitted, name)
        np.testing.assert_allclose(drawn(ax), log_share(rows, rows.layers["counts"], "ACTA2"), atol=1e-4)
        np.testing.assert_array_equal(ax.collections[-1].get_offsets(), rows.obsm["spatial"])
        assert len(ax.collections[0].get_offsets()) == fitted.n_obs - rows.n_obs
        assert ax.collections[-1].get_clim() == mixed.collections[-1].get_clim()


def test_after_subsetting_and_from_a_backed_file(fitted, tmp_path):
    options = {"genes": ["KRT8", "ACTA2"], "cell_types": "Fibroblasts"}
    expected = [drawn(ax) for ax in st.pl.expression(fitted, **options)]
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    for data in (fitted[:, ["ACTA2", "KRT8"]], ad.read_h5ad(tmp_path / "fit.h5ad", backed="r")):
        for ax, values in zip(st.pl.expression(data, **options), expected, strict=True):
            np.testing.assert_allclose(drawn(ax), values)


def test_normalized_values_are_never_drawn_as_counts(fitted):
    expected = log_share(fitted, fitted.X, "KRT8")
    fitted.raw = fitted.copy()
    fitted.layers["counts"], fitted.X = fitted.X, fitted.X.log1p()
    for layer, title in [(None, "Reported types, summed"), ("counts", "Mixed spots"), ("raw", "Mixed spots")]:
        ax = st.pl.expression(fitted, "KRT8", cell_types="B cells", layer=layer)[0]
        assert ax.get_title() == f"KRT8: {title}"
        assert np.median(abs(drawn(ax) - expected)) < 1e-4
    with pytest.raises(ValueError, match="layer='missing'"):
        st.pl.expression(fitted, "KRT8", layer="missing")


def test_the_papers_model_keeps_its_own_scale(tissue):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", model="least_squares")
    mixed, ax = st.pl.expression(spots, "KRT8", cell_types="Tumor cells")
    np.testing.assert_allclose(drawn(mixed), log_share(spots, spots.X, "KRT8", 1e6), atol=1e-4)
    np.testing.assert_allclose(drawn(ax), st.get.expression(spots, "Tumor cells").to_df()["KRT8"])


def test_violins_have_each_types_median_and_color(fitted):
    fitted.uns["stged_colors"] = {"B cells": "#123456"}
    ax = st.pl.expression(fitted, "CD79A", cell_types=["B cells"], kind="violin", mixed=False)
    rows = st.get.expression(fitted, "B cells")
    median = np.median(log_share(rows, rows.layers["counts"], "CD79A"))
    assert ax.lines[0].get_ydata()[0] == pytest.approx(median, abs=1e-4)
    assert to_hex(ax.collections[0].get_facecolor()[0]) == "#123456"


def test_a_gene_that_was_not_stored_is_not_drawn_as_zero(tissue):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", genes=["KRT8"])
    with pytest.raises(KeyError, match="did not store 'ACTA2'"):
        st.pl.expression(spots, "ACTA2")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": "nope"}, "'nope'"),
        ({"genes": []}, "genes is empty"),
        ({"cell_types": "nope"}, "Its types"),
        ({"kind": "bar"}, "kind"),
        ({"vmax": 0}, "vmax"),
        ({"spot_size": -1}, "spot_size"),
        ({"ncols": 0}, "ncols"),
    ],
)
def test_refusals(fitted, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        st.pl.expression(fitted, **{"genes": "KRT8"} | options)
