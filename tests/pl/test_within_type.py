import numpy as np
import pytest
from matplotlib.colors import to_hex

import stged as st

NAME = "_Tumor $x^ / cells"


@pytest.fixture(scope="module")
def analyzed(_tissue):
    spots, reference = _tissue
    options = {"cell_type_key": "cell_type", "proportions": "proportions", "rename": {"Tumor cells": NAME}}
    adata = st.tl.deconvolve(spots, reference, copy=True, **options)
    for cell_type in (NAME, "Macrophages", "B cells"):
        st.tl.subpopulations(adata, cell_type)
        st.tl.gene_programs(adata, cell_type)
    st.tl.region_enrichment(adata, n_permutations=200)
    st.tl.pseudotime(adata, "Fibroblasts", root_position=(0, 1300))
    return adata


@pytest.mark.parametrize(("kind", "slot"), [("tissue", "spatial"), ("umap", "X_umap")])
def test_subpopulations_have_a_color_each(analyzed, kind, slot):
    ax, tumor = st.pl.subpopulations(analyzed, NAME, kind=kind), st.get.expression(analyzed, NAME)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), tumor.obsm[slot])
    legend = [to_hex(handle.get_color()) for handle in ax.get_legend().legend_handles]
    assert [to_hex(c) for c in ax.collections[-1].get_facecolors()] == [
        legend[int(i)] for i in tumor.obs["subpopulation"]
    ]


def test_markers_are_highest_in_their_subpopulation(analyzed):
    ax = st.pl.subpopulations(analyzed, NAME, kind="markers", n_genes=2)
    best = st.get.subpopulations(analyzed, NAME).groupby("subpopulation").head(2)
    assert [label.get_text() for label in ax.get_xticklabels()] == best["gene"].tolist()
    assert ax.images[0].get_array().argmax(0).tolist() == [0, 0, 1, 1, 2, 2]


def test_region_enrichment(analyzed):
    ax, table = st.pl.region_enrichment(analyzed), st.get.region_enrichment(analyzed)
    ax.figure.canvas.draw()
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), table["log2_enrichment"])
    assert len(ax.texts) == (table["padj"] < 0.05).sum() > 0


def test_pseudotime_and_trends(analyzed):
    rows = st.get.expression(analyzed, "Fibroblasts")
    ax = st.pl.pseudotime(analyzed, "Fibroblasts")
    np.testing.assert_allclose(ax.collections[-1].get_array(), rows.obs["pseudotime"])
    axes = st.pl.pseudotime(analyzed, "Fibroblasts", kind="trends")
    expected = np.column_stack([rows.obs["pseudotime"], rows[:, axes[0].get_title()].X.toarray()])
    np.testing.assert_allclose(axes[0].collections[0].get_offsets(), expected, rtol=1e-4)
    assert [ax.lines[0].get_ydata()[-1] > ax.lines[0].get_ydata()[0] for ax in axes] == [True] * 4 + [False] * 4
    with pytest.raises(KeyError, match=r"Run st\.tl\.subpopulations"):
        st.pl.pseudotime(analyzed, "Fibroblasts", kind="umap")


def test_programs(analyzed):
    ax = st.pl.gene_programs(analyzed, "Macrophages")
    correlation = st.get.gene_programs(analyzed, "Macrophages", kind="correlation")
    np.testing.assert_allclose(ax.images[0].get_array(), correlation)
    programs = st.get.gene_programs(analyzed, "Macrophages").set_index("gene")["program"][correlation.index]
    links = ax.child_axes[0].collections[0].get_segments()
    assert len(links) == len(programs) - 1
    for link in links:
        ends = programs.iloc[link[[0, -1], 0].round().astype(int)]
        assert link[1, 1] > 0.5 or ends.nunique() == 1
    scores = st.get.expression(analyzed, "Macrophages").obs["program_1"]
    for kind in ("tissue", "umap"):
        np.testing.assert_allclose(
            st.pl.gene_programs(analyzed, "Macrophages", kind=kind)[1].collections[-1].get_array(), scores
        )


def test_no_findings_are_said_in_place_of_a_plot(analyzed):
    assert "no gene programs" in st.pl.gene_programs(analyzed, "B cells").texts[0].get_text()
    assert "no subpopulations" in st.pl.subpopulations(analyzed, "B cells", kind="markers").texts[0].get_text()
