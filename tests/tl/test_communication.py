import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.patches import FancyArrowPatch

import stged as st

PAIRS = pd.DataFrame(
    [
        ("COL1A1", "SDC1", "COLLAGEN"),
        ("COL1A2", "SDC1_SDC4", "COLLAGEN"),
        ("CXCL12", "CXCR4", "CXCL"),
        ("PECAM1", "PECAM1", "PECAM1"),
        ("VEGFA", "KDR", "VEGF"),
        ("VEGFA", "KDR_UNMEASURED", "VEGF"),
    ],
    columns=["ligand", "receptor", "pathway"],
)
PLANTED = {
    ("Fibroblasts", "Tumor cells", "COL1A1 - SDC1"),
    ("Fibroblasts", "Tumor cells", "COL1A2 - SDC1_SDC4"),
    ("Fibroblasts", "T cells", "CXCL12 - CXCR4"),
    ("Endothelial cells", "Endothelial cells", "PECAM1 - PECAM1"),
    ("Tumor cells", "Endothelial cells", "VEGFA - KDR"),
}


def signals(adata, **options):
    st.tl.communication(adata, **{"interactions": PAIRS} | options)
    return st.get.communication(adata)


def calls(table):
    return set(table.loc[table["significant"], ["source", "target", "interaction"]].itertuples(index=False, name=None))


def test_finds_the_planted_signals_and_no_other(fitted):
    assert calls(signals(fitted)) == PLANTED


def test_own_proportions(tissue):
    st.tl.deconvolve(*tissue, cell_type_key="cell_type")
    assert calls(signals(tissue[0])) == PLANTED


def test_without_a_reference(tissue):
    st.tl.deconvolve(tissue[0], proportions="proportions")
    # B cells lie among T cells, and only a reference tells whose CXCR4 it is.
    assert calls(signals(tissue[0])) - {("Fibroblasts", "B cells", "CXCL12 - CXCR4")} == PLANTED


def test_the_papers_model_reads_the_counts_again(tissue):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", model="least_squares")
    spots.layers["counts"], spots.X = spots.X, spots.X.log1p()
    with pytest.raises(ValueError, match="layer="):
        signals(spots)
    assert calls(signals(spots, layer="counts")) == PLANTED


def test_wrong_proportions_leak_no_ligand(tissue):
    spots, reference = tissue
    shares = spots.obsm["proportions"]
    spots.obsm["blurred"] = shares * np.random.default_rng(0).lognormal(0, 0.5, shares.shape) + 0.03
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="blurred")
    assert calls(signals(spots)) == PLANTED


@pytest.mark.parametrize("options", [{}, {"model": "least_squares"}, {"proportions": None}])
def test_nothing_is_found_in_noise(tissue, options):
    spots, reference = tissue
    rates = np.outer(spots.X.sum(1), spots.X.sum(0)) / spots.X.sum()
    spots.X = sp.csr_matrix(np.random.default_rng(0).poisson(rates))
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", **{"proportions": "proportions"} | options)
    table = signals(spots, interactions=list(zip(spots.var_names[:300], spots.var_names[300:], strict=True)))
    assert len(table) > 100
    assert not calls(table)
    assert "No signal" in st.pl.communication(spots).texts[0].get_text()


def test_types_that_never_meet(fitted):
    shares = st.get.proportions(fitted)
    fitted.obs["part"] = np.where(shares["Tumor cells"] > 0, "a", "b")
    apart = fitted[(shares["Tumor cells"] == 0) | (shares["B cells"] == 0)].copy()
    options = {"interactions": [("CD22", "EGFR")], "library_key": "part"}
    assert signals(apart, **options).empty
    assert len(signals(apart, neighbors_only=False, **options)) == 1


def test_forms_of_pairs_and_genes(fitted):
    expected = signals(fitted)["prob"]
    liana = PAIRS.rename(columns={"ligand": "ligand_complex", "receptor": "receptor_complex"})
    liana = pd.concat([liana.assign(ligand="x", receptor="y", source=source) for source in "ab"])
    for pairs in (liana, PAIRS[["ligand", "receptor"]].map(str.title).to_numpy().tolist()):
        np.testing.assert_array_equal(signals(fitted, interactions=pairs)["prob"], expected)
    fitted.var["symbol"] = fitted.var_names
    fitted.var_names = [f"ENSG{i}" for i in range(fitted.n_vars)]
    with pytest.raises(ValueError, match=r"ENSG0.*gene_symbols"):
        signals(fitted)
    np.testing.assert_array_equal(signals(fitted, gene_symbols="symbol")["prob"], expected)


def test_the_default_is_cellchatdb_of_the_organism(fitted, monkeypatch):
    asked = []
    monkeypatch.setattr(
        "stged.tl._communication.cellchatdb", lambda organism, cache_dir: asked.append(organism) or PAIRS
    )
    assert calls(signals(fitted, interactions=None)) == PLANTED
    fitted.var_names = fitted.var_names.str.capitalize()
    assert calls(signals(fitted, interactions=None)) == PLANTED
    assert asked == ["human", "mouse"]


def test_threads_saving_and_subsetting(fitted, tmp_path):
    copied = st.tl.communication(fitted, interactions=PAIRS, n_jobs=1, copy=True)
    assert not fitted.uns["stged"]["results"]
    copied.write_h5ad(tmp_path / "result.h5ad")
    read = ad.read_h5ad(tmp_path / "result.h5ad")
    pd.testing.assert_frame_equal(st.get.communication(read), signals(fitted, n_jobs=2))
    read.X = read.X.log1p()
    assert calls(signals(read[::2, ::-1].copy())) == PLANTED


def test_pathways_sum_significant_pairs(fitted):
    table = signals(fitted)
    (row,) = st.get.communication(fitted, sources="Fibroblasts", targets=["Tumor cells"], by="pathway").itertuples()
    assert (row.pathway, row.n_interactions) == ("COLLAGEN", 2)
    assert row.prob == pytest.approx(table.query("significant and pathway == 'COLLAGEN'")["prob"].sum())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cell_types": ["T cells"]}, ValueError, "two or more types"),
        ({"cell_types": ["T cell", "B cells"]}, KeyError, "no cell type 'T cell'"),
        ({"min_spots": 10_000}, ValueError, "min_spots"),
        ({"n_permutations": 0}, ValueError, "n_permutations"),
        ({"alpha": 2}, ValueError, "alpha"),
        ({"interactions": []}, ValueError, "0 pairs"),
        ({"interactions": [("COL1A1", None)]}, ValueError, "1 lack"),
        ({"interactions": "cellchat"}, TypeError, "table or a list"),
        ({"interactions": pd.DataFrame({"a": [1]})}, ValueError, "'ligand' and 'receptor'"),
        ({"gene_symbols": "name"}, KeyError, "gene_symbols"),
    ],
)
def test_bad_input(fitted, options, error, message):
    with pytest.raises(error, match=message):
        signals(fitted, **options)
    assert not fitted.uns["stged"]["results"]


def test_plots(fitted):
    table = signals(fitted, interactions=PAIRS.replace({"CXCL": "$x^$"})).query("significant")
    ax = st.pl.communication(fitted)
    (dots,) = ax.collections
    rows, columns = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    drawn = {(columns[int(x)], rows[int(y)]): c for (x, y), c in zip(dots.get_offsets(), dots.get_array(), strict=True)}
    assert drawn == {(f"{row.source} → {row.target}", row.interaction): row.prob for row in table.itertuples()}

    ax = st.pl.communication(fitted, kind="heatmap")
    ax.figure.canvas.draw()
    pathways = st.get.communication(fitted, by="pathway")
    np.testing.assert_allclose(ax.images[0].get_array().compressed(), pathways["prob"])

    ax = st.pl.communication(fitted, kind="network", sources="Fibroblasts")
    thin, wide = (patch.get_linewidth() for patch in ax.patches if isinstance(patch, FancyArrowPatch))
    strengths = table[table["source"] == "Fibroblasts"].groupby("target")["prob"].sum()
    assert thin / wide == pytest.approx(strengths.min() / strengths.max())
    assert len(st.pl.communication(fitted, kind="network", pathways="PECAM1").patches) == 1
    with pytest.raises(KeyError, match="not tested: 'WNT'"):
        st.pl.communication(fitted, pathways="WNT")


def test_other_genes_can_be_dropped_after_the_fit(fitted):
    genes = sorted({gene for name in [*PAIRS["ligand"], *PAIRS["receptor"]] for gene in name.split("_")})
    subset = fitted[:, fitted.var_names.isin(genes)].copy()
    pd.testing.assert_frame_equal(signals(subset), signals(fitted))


def test_symbols_that_r_has_changed_match_and_a_missing_one_is_named(fitted):
    fitted.var_names = fitted.var_names.str.replace("PECAM1", "PECAM.1")
    with pytest.warns(UserWarning, match="Not tested.*KDR_UNMEASURED"):
        table = signals(fitted, interactions=PAIRS.replace("PECAM1", "PECAM-1"))
    assert ("Endothelial cells", "Endothelial cells", "PECAM-1 - PECAM-1") in calls(table)
