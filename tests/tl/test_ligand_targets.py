import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import stged as st

TYPES = "Tumor cells", "T cells"
# COL1A1 is the fibroblasts', and EGFR the tumor's: neither makes a candidate.
NETWORK = [("MIF", "CXCR4"), ("MIF", "CD2_CD28"), ("MDK", "CD2"), ("VEGFA", "EGFR"), ("COL1A1", "CD2")]


@pytest.fixture
def genes(fitted):
    return fitted.var_names[fitted.var["state"] == "neighbor"]


@pytest.fixture
def prior(fitted, genes):
    values = np.random.default_rng(0).random((fitted.n_vars, 5))
    table = pd.DataFrame(values, index=fitted.var_names, columns=["MDK", "MIF", "VEGFA", "COL1A1", "UNMEASURED"])
    table.loc[genes, "MIF"] += 0.8
    return table


def test_ranks_the_planted_ligand_first(fitted, prior, genes):
    st.tl.ligand_targets(fitted, *TYPES, genes=genes, prior=prior, network=NETWORK, n_ligands=1, n_targets=30)
    table = st.get.ligand_targets(fitted, *TYPES)
    assert table[["ligand", "receptors"]].to_numpy().tolist() == [["MIF", "CD2_CD28;CXCR4"], ["MDK", "CD2"]]
    assert (table["padj"] < 0.05).tolist() == [True, False]
    counts = np.asarray(st.get.expression(fitted, "T cells").layers["counts"].sum(0)).ravel()
    scored = prior[(counts > 16e-6 * counts.sum()) | prior.index.isin(genes)]
    assert table["auroc"][0] == pytest.approx(roc_auc_score(scored.index.isin(genes), scored["MIF"]))
    links = st.get.ligand_targets(fitted, kind="links")
    top = prior["MIF"].nlargest(30)
    assert links.set_index("target")["weight"].to_dict() == top[top.index.isin(genes)].to_dict()

    bars = st.pl.ligand_targets(fitted).patches
    assert [bar.get_width() for bar in bars] == table["aupr_corrected"].tolist()
    assert bars[0].get_facecolor() != bars[1].get_facecolor()
    drawn = st.pl.ligand_targets(fitted, kind="links").images[0].get_array()
    assert drawn.tolist() == [sorted(links["weight"], reverse=True)]


def test_defaults_are_the_senders_genes_and_nichenet(fitted, prior, monkeypatch):
    monkeypatch.setattr("stged.tl._ligand_targets.ligand_target_prior", lambda *arguments: prior)
    monkeypatch.setattr("stged.tl._ligand_targets.ligand_receptor_network", lambda *arguments: NETWORK)
    with pytest.raises(KeyError, match=r"st\.tl\.microenvironment_genes"):
        st.tl.ligand_targets(fitted, *TYPES)
    st.tl.microenvironment_genes(fitted, "T cells")
    st.tl.ligand_targets(fitted, *TYPES)
    found = st.get.microenvironment_genes(fitted, "T cells").query("significant and neighbor == 'Tumor cells'")
    given = st.tl.ligand_targets(fitted, *TYPES, genes=found["gene"], copy=True)
    pd.testing.assert_frame_equal(st.get.ligand_targets(fitted), st.get.ligand_targets(given))
    assert st.get.ligand_targets(fitted)["ligand"][0] == "MIF"


def test_results_of_several_senders_are_kept_and_saved(fitted, prior, genes, tmp_path):
    options = {"prior": prior, "network": pd.DataFrame(NETWORK, columns=["from", "to"])}
    with pytest.warns(UserWarning, match="no ligand is ranked"):
        st.tl.ligand_targets(fitted, "Macrophages", "T cells", genes=[], **options)
    fitted.write_h5ad(tmp_path / "empty.h5ad")
    with pytest.warns(UserWarning, match="expresses no ligand"):
        st.tl.ligand_targets(fitted, "B cells", "T cells", genes=genes, **options)
    for sender in ("Tumor cells", "Fibroblasts", "Tumor cells"):
        st.tl.ligand_targets(fitted, sender, "T cells", genes=genes, **options)
    fitted.write_h5ad(tmp_path / "result.h5ad")
    read = ad.read_h5ad(tmp_path / "result.h5ad")
    assert st.get.ligand_targets(read)["ligand"].tolist() == ["COL1A1", "MIF", "MDK"]
    assert st.get.ligand_targets(read, "Macrophages").empty
    assert "No ligand" in st.pl.ligand_targets(read, "B cells").texts[0].get_text()
    with pytest.raises(KeyError, match=r"ligand_targets\(data, 'T cells', receiver\)"):
        st.get.ligand_targets(read, "T cells")
    with pytest.raises(ValueError, match="Name one sender"):
        st.pl.ligand_targets(read)


def test_the_papers_model(tissue, prior, genes):
    spots, reference = tissue
    st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", model="least_squares")
    st.tl.ligand_targets(spots, *TYPES, genes=genes, prior=prior, network=NETWORK)
    assert st.get.ligand_targets(spots)["ligand"].tolist() == ["MIF", "MDK"]


def test_bad_input(fitted, prior, genes):
    for options, message in [
        ({"genes": ["NONE"]}, "None of genes"),
        ({"genes": fitted.var_names}, "every target"),
        ({"prior": prior.mask(prior > 0.9)}, "finite numbers"),
        ({"prior": prior.reset_index(drop=True)}, "as its rows"),
        ({"prior": pd.concat([prior, prior])}, "twice"),
        ({"prior": prior.T}, "transposed"),
        ({"min_cpm": -1}, "min_cpm"),
        ({"n_targets": 0}, "n_targets"),
    ]:
        with pytest.raises(ValueError, match=message):
            st.tl.ligand_targets(fitted, *TYPES, **{"genes": genes, "prior": prior, "network": NETWORK} | options)
    assert not fitted.uns["stged"]["results"]
