import gzip
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pooch
import pytest
import rdata

import stged as st
from stged.datasets import _cellchatdb, _nichenet, _pdac

ONTOLOGY = """format-version: 1.2

[Term]
id: GO:0000001
name: growth
namespace: biological_process

[Term]
id: GO:0000002
name: cell growth
namespace: biological_process
def: "Growth. is_a: GO:0000003" [GOC:x]
is_a: GO:0000001 ! growth

[Term]
id: GO:0000003
name: regulation of cell growth
namespace: biological_process
relationship: regulates GO:0000002 ! cell growth

[Term]
id: GO:0000004
name: nucleus
namespace: cellular_component

[Term]
id: GO:0000005
name: obsolete swelling
namespace: biological_process
is_obsolete: true

[Typedef]
id: regulates
name: regulates
"""
ANNOTATIONS = [
    ("Myc", "involved_in", "GO:0000003", "P"),
    ("Myc", "acts_upstream_of", "GO:0000003", "P"),
    ("Igf1", "involved_in", "GO:0000002", "P"),
    ("Gh", "involved_in", "GO:0000001", "P"),
    ("Actb", "NOT|involved_in", "GO:0000001", "P"),
    ("Lmna", "located_in", "GO:0000004", "C"),
    ("Aqp1", "involved_in", "GO:0000005", "P"),
]


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    monkeypatch.setattr(pooch, "retrieve", lambda url, *arguments, **options: pytest.fail(f"asked for {url}"))


@pytest.fixture
def mouse_go(tmp_path):
    (tmp_path / "go-basic.obo").write_text(ONTOLOGY)
    lines = ["!gaf-version: 2.2", "!"]
    for gene, relation, term, aspect in ANNOTATIONS:
        fields = ["MGI", "MGI:1", gene, relation, term, "PMID:1", "IMP", "", aspect, '5" end', "", "protein"]
        lines.append("\t".join([*fields, "taxon:10090", "20240101", "MGI", "", ""]))
    (tmp_path / "mgi.gaf.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return tmp_path


def test_mouse_genes_are_handed_on_to_ancestors(mouse_go):
    go = st.datasets.gene_ontology("mouse", cache_dir=mouse_go)
    assert {term: list(genes) for term, genes in go.groupby("term", observed=True)["gene"]} == {
        "growth": ["Gh", "Igf1", "Myc"],
        "cell growth": ["Igf1", "Myc"],
        "regulation of cell growth": ["Myc"],
    }
    found = st.tl.enrichment(["Myc"], min_size=1, cache_dir=mouse_go)
    np.testing.assert_allclose(found["pval"], [1 / 3, 2 / 3, 1])


@pytest.mark.parametrize("name", ["go-basic.obo", "mgi.gaf.gz"])
def test_truncated_mouse_files(mouse_go, name):
    whole = (mouse_go / name).read_bytes()
    (mouse_go / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        st.datasets.gene_ontology("mouse", cache_dir=mouse_go)


def test_human_ontology_ships():
    go = st.datasets.gene_ontology()
    assert go["gene"].nunique() == 18_903
    assert {"VEGFA", "KDR"} <= set(go.loc[go["term"] == "angiogenesis", "gene"])


@pytest.mark.parametrize("loader", ["gene_ontology", "cellchatdb", "nichenet"])
def test_unknown_organism(loader):
    with pytest.raises(ValueError, match=r"organism.*'rat'"):
        getattr(st.datasets, loader)("rat")


def test_cellchatdb_spells_out_complexes_and_cofactors(tmp_path, monkeypatch):
    pair = {"interaction_name": "A_R", "pathway_name": "P", "ligand": "A", "receptor": "R complex", "annotation": "x"}
    cofactors = {"agonist": "", "antagonist": "P blockers", "co_A_receptor": "", "co_I_receptor": ""}
    database = {
        "interaction": pd.DataFrame([pair | cofactors], dtype=object),
        "complex": pd.DataFrame(
            [["R1", "R2", ""]], index=pd.Index(["R complex"], dtype=object), columns=list("abc"), dtype=object
        ),
        "cofactor": pd.DataFrame(
            [["B", ""]], index=pd.Index(["P blockers"], dtype=object), columns=list("ab"), dtype=object
        ),
    }
    rdata.write_rda(tmp_path / "CellChatDB.mouse.rda", {"CellChatDB.mouse": database})
    monkeypatch.setitem(_cellchatdb.FILES, "mouse", replace(_cellchatdb.FILES["mouse"], sha256=None))
    pairs = st.datasets.cellchatdb("mouse", cache_dir=tmp_path)
    assert pairs.to_numpy().tolist() == [["A_R", "P", "x", "A", "R1_R2", "", "B", "", ""]]


def test_nichenet(shared, tmp_path):
    for name, remote in zip(["ligand_target_subset", "lr_network"], _nichenet.FILES["human"], strict=True):
        shutil.copyfile(shared / f"resources/nichenet_{name}.rds", tmp_path / remote.name)
    prior, network = st.datasets.nichenet(cache_dir=tmp_path)
    assert prior.shape == (1673, 104)
    assert prior.loc["MMP2", "TNC"] == pytest.approx(0.0364854)
    assert network.iloc[0].to_dict() == {"ligand": "CXCL1", "receptor": "CXCR2"}


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", gzip.compress(b"X\n" + bytes(100))[:-9]])
def test_wrong_nichenet_file(tmp_path, content):
    for remote in _nichenet.FILES["mouse"]:
        (tmp_path / remote.name).write_bytes(content)
    with pytest.raises(ValueError, match=r"final_mouse.rds is truncated or is not the expected file"):
        st.datasets.nichenet("mouse", cache_dir=tmp_path)


def test_pdac(tmp_path, monkeypatch):
    section, cells, regions = (tmp_path / remote.name for remote in _pdac.FILES)
    section.write_bytes(gzip.compress(b"Genes\t10x12\t9x3\n1-Mar\t1\t2\nNA\t0\t3\n1-Mar\t5\t5\n"))
    cells.write_bytes(gzip.compress(b"Genes\tT & NK\tRBCs\tT & NK\n1-Mar\t1\t0\t4\nNA\t2\t2\t0\n"))
    table = pd.DataFrame({"Region": pd.Categorical(["Stroma"])}, index=pd.Index(["9x3"], dtype=object))
    rdata.write_rda(regions, {"layer_manual_PDAC": table})
    monkeypatch.setattr(_pdac, "FILES", [replace(remote, sha256=None) for remote in _pdac.FILES])
    spots, reference = st.datasets.pdac(cache_dir=tmp_path)
    assert spots.to_df().to_dict("index") == {"10x12": {"1-Mar": 1, "NA": 0}, "9x3": {"1-Mar": 2, "NA": 3}}
    assert spots.obsm["spatial"].tolist() == [[2000, 2400], [1800, 600]]
    assert spots.obs["region"].cat.codes.tolist() == [-1, 0]
    assert reference.obs["cell_type"].tolist() == ["T & NK", "RBCs", "T & NK"]
    assert reference.X.toarray().tolist() == [[1, 2], [0, 2], [4, 0]]
    spots.write_h5ad(tmp_path / "spots.h5ad")
    reference.write_h5ad(tmp_path / "reference.h5ad")
    shutil.copyfile(section, cells)
    with pytest.raises(ValueError, match="not named by cell type"):
        st.datasets.pdac(cache_dir=tmp_path)
