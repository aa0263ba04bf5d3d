import matplotlib.pyplot as plt
import numpy as np

import stged as st


def test_draws_the_fit(fitted):
    _, misfit, spots, counts, markers = st.pl.summary(fitted)
    assert misfit.figure is markers.figure is plt.gcf()
    present = fitted.obsm["proportions"] > 0.05
    np.testing.assert_allclose(misfit.collections[-1].get_array(), fitted.obs["stged_misfit"])
    assert [bar.get_width() for bar in spots.patches] == list(present.sum())
    totals = st.get.expression(fitted).obs.groupby("cell_type", observed=True)["total_counts"].median()
    np.testing.assert_allclose([line.get_xdata()[1] for line in counts.lines], totals, rtol=1e-5)
    genes = [label.get_text() for label in markers.get_xticklabels()]
    assert list(fitted.var["marker_of"][genes]) == list(np.repeat(present.columns, 5))


def test_the_papers_model_on_several_slides_and_the_users_axes():
    spots, reference = st.datasets.simulated(n_spots=50, n_genes=320, n_slides=5)
    options = {"cell_type_key": "cell_type", "proportions": "proportions", "library_key": "library_id"}
    st.tl.deconvolve(spots, reference, model="least_squares", **options)
    assert [ax.get_title() for ax in st.pl.summary(spots)[4:8]] == [f"Misfit\nslide{i}" for i in (1, 2, 3, 4)]
    axes = plt.subplots(1, 5)[1]
    assert st.pl.summary(spots, library_id="slide5", ax=axes) == list(axes)
    np.testing.assert_allclose(axes[1].collections[-1].get_array(), spots.obs["stged_misfit"][200:])
