"""Wrong and degenerate input across the public API: an error that says why, and the object as it was."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import stged as st

TUMOR, FIBROBLASTS = "Tumor cells", "Fibroblasts"
PAIRS = [("KRT8", "COL1A1")]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def small():
    return st.datasets.simulated(n_spots=200, n_genes=320)


@pytest.fixture(scope="module")
def analyzed(small):
    adata = st.tl.deconvolve(*small, cell_type_key="cell_type", proportions="proportions", copy=True)
    st.tl.pseudotime(adata, FIBROBLASTS, root_position=(0, 0))
    st.tl.region_enrichment(adata, n_permutations=10)
    st.tl.communication(adata, interactions=PAIRS, n_permutations=20)
    return adata


def state(adata):
    slots = [sorted(map(str, getattr(adata, name))) for name in ("obs", "var", "obsm", "varm", "obsp", "layers")]
    return slots, repr(dict(adata.uns)), adata.X.data.tobytes()


def refused(adata, name, message, *args, **options):
    module, function = name.split(".")
    before = state(adata)
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        getattr(getattr(st, module), function)(adata, *args, **options)
    assert state(adata) == before


CALLS = {
    "tl.subpopulations": {"cell_type": TUMOR},
    "tl.pseudotime": {"cell_type": FIBROBLASTS, "root_position": (0, 0)},
    "tl.fates": {"cell_type": FIBROBLASTS},
    "tl.gene_programs": {"cell_type": TUMOR},
    "tl.region_enrichment": {},
    "tl.microenvironment_genes": {},
    "tl.communication": {"interactions": PAIRS},
    "tl.ligand_targets": {"sender": TUMOR, "receiver": FIBROBLASTS},
    "get.expression": {},
    "get.pseudobulk": {},
    "get.communication": {},
    "pl.expression": {"genes": "KRT8"},
    "pl.summary": {},
    "pl.pseudotime": {"cell_type": FIBROBLASTS},
}


def call(name):
    if name == "tl.fates":
        pytest.importorskip("cellrank")
    return CALLS.get(name, {})


@pytest.mark.parametrize("name", CALLS)
def test_without_a_readable_fit(small, analyzed, name):
    refused(small[0], name, "no fit under 'stged'. Run st.tl.deconvolve", **call(name))
    newer = analyzed.copy()
    newer.uns["stged"]["format_version"] += 1
    refused(newer, name, "format version .* Upgrade stged", **call(name))
    module, function = name.split(".")
    with pytest.raises(TypeError, match="data must be an AnnData or a SpatialData, not str"):
        getattr(getattr(st, module), function)("section.h5ad", **call(name))


@pytest.mark.parametrize(
    ("subset", "name", "message"),
    [
        (np.s_[:1], "tl.subpopulations", "takes 30 or more"),
        (np.s_[:2], "tl.pseudotime", "takes 30 or more"),
        (np.s_[:1], "tl.region_enrichment", "names 1 regions"),
        (np.s_[:1], "tl.communication", "two or more types"),
        (np.s_[:1], "get.pseudobulk", "Lower min_spots"),
        (np.s_[:0], "tl.microenvironment_genes", "adata is empty"),
        (np.s_[:0], "get.expression", "No spot holds any type"),
        (np.s_[:0], "pl.expression", "nothing to draw"),
        (np.s_[:0], "pl.summary", "nothing to draw"),
        (np.s_[:, :1], "tl.gene_programs", "no variable genes"),
        (np.s_[:, :1], "tl.communication", "No pair has all its genes"),
        (np.s_[:, :0], "pl.expression", "adata has no genes"),
    ],
)
def test_too_little_of_a_fit(analyzed, subset, name, message):
    refused(analyzed[subset].copy(), name, message, **call(name))


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("tl.subpopulations", "library_key", ["region"]),
        ("tl.region_enrichment", "region_key", ["region"]),
        ("tl.communication", "gene_symbols", ["state"]),
        ("tl.communication", "neighbors_only", "False"),
        ("tl.communication", "organism", "rat"),
        ("pl.communication", "pathways", []),
        ("pl.expression", "layer", ["counts"]),
        ("pl.expression", "mixed", "no"),
        ("pl.proportions", "groups", [TUMOR]),
        ("pl.proportions", "key", 1),
        ("pl.proportions", "spatial_key", ["spatial"]),
        ("pl.region_enrichment", "ax", "left"),
    ],
)
def test_an_option_of_the_wrong_kind_is_named(analyzed, name, option, value):
    refused(analyzed, name, rf"^\W?{option}\b", **call(name), **{option: value})


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-1, "negative"), (0, "no counts")])
def test_values_that_are_no_counts(small, analyzed, value, message):
    adata = analyzed.copy()
    adata.X = adata.X.astype(np.float32) * value
    refused(adata, "tl.deconvolve", message, small[1], cell_type_key="cell_type", proportions="proportions")
    refused(adata, "tl.microenvironment_genes", message)
    refused(adata, "evaluate.baseline", message, method="mixed_spot")


def test_negative_values_are_not_drawn_as_the_mixed_spots(analyzed):
    adata = analyzed.copy()
    adata.X = -adata.X
    assert "Reported types" in st.pl.expression(adata, "KRT8", cell_types=TUMOR)[0].get_title()


@pytest.mark.parametrize(("subset", "note"), [(np.s_[:0], "No spot holds"), (np.s_[:, :0], "None of these genes")])
def test_trends_with_nothing_left_say_so(analyzed, subset, note):
    assert note in st.pl.pseudotime(analyzed[subset], FIBROBLASTS, kind="trends").texts[0].get_text()


def test_evaluation_and_simulation_name_the_wrong_argument(small):
    refused(small[0], "evaluate.score", "truth must be of type AnnData, not DataFrame", small[0], pd.DataFrame())
    refused(small[0], "evaluate.bin_cells", "random_state", cell_type_key="region", bin_size=200, random_state="a")
    with pytest.raises(ValueError, match=r"n_slides must be .* at most 1,000"):
        st.datasets.simulated(n_slides=10**9)


def test_a_tool_on_a_view_leaves_its_parent(analyzed):
    before, view = state(analyzed), analyzed[10:]
    with pytest.warns(ad.ImplicitModificationWarning):
        st.tl.pseudotime(view, FIBROBLASTS, root_position=(1e4, 0))
    assert state(analyzed) == before
    times = [st.get.pseudotime(adata, FIBROBLASTS).set_index("spot")["pseudotime"] for adata in (analyzed, view)]
    assert times[0].corr(times[1]) < -0.5


@pytest.mark.parametrize("names", [[r"$\a{$/b", "_b", "=γδ 5%", "{0}", "c\\", "$_$"], list(range(6))])
def test_names_stay_text_through_a_file_and_a_plot(small, names, tmp_path):
    spots, reference = (adata.copy() for adata in small)
    rename = dict(zip(spots.obsm["proportions"], names, strict=True))
    spots.obs["slide"] = pd.Categorical.from_codes(np.arange(200) // 100, names[:2])
    spots.obs["region"] = spots.obs["region"].cat.rename_categories(names[:4])
    st.tl.deconvolve(
        spots, reference, cell_type_key="cell_type", proportions="proportions", rename=rename, library_key="slide"
    )
    st.tl.region_enrichment(spots, n_permutations=10)
    spots.write_h5ad(tmp_path / "fit.h5ad")
    adata = ad.read_h5ad(tmp_path / "fit.h5ad")
    table = st.get.region_enrichment(adata)
    assert set(table["cell_type"]) == set(map(str, names))
    assert set(table["region"]) == set(map(str, names[:4]))
    ax = st.pl.region_enrichment(adata)
    ax.figure.draw_without_rendering()
    assert {label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()} == set(map(str, names))
