"""Gene Ontology's biological processes."""

import csv
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pandas as pd

from .._inputs.organism import check_organism
from ._download import Folder, Remote, fetch, parse_once

HUMAN_TABLE = Path(__file__).parent / "data" / "go_bp_human.tsv.xz"
_URL = "https://release.geneontology.org/2024-06-17"
FILES = [Remote(f"{_URL}/ontology/go-basic.obo"), Remote(f"{_URL}/annotations/mgi.gaf.gz")]


def gene_ontology(organism: str = "human", *, cache_dir: Folder = None) -> pd.DataFrame:
    """Load the genes of every biological process, by the Gene Ontology Consortium (CC BY 4.0).

    The human sets ship with stged. They come from Bioconductor's ``org.Hs.eg.db`` and ``GO.db`` 3.16. The mouse sets
    are downloaded once, from the release of 2024-06-17. A term holds the genes of all terms that are a kind of it,
    are part of it or regulate it.

    Parameters
    ----------
    organism
        ``"human"`` or ``"mouse"``.
    cache_dir
        The folder for downloads. By default the environment variable ``STGED_CACHE``, or else the user's cache.

    Returns
    -------
    A row per term and gene, with the categorical columns ``term``, ``id`` and ``gene``.

    Examples
    --------
    >>> go = st.datasets.gene_ontology()
    >>> go.loc[go["term"] == "angiogenesis", "gene"]
    """
    if check_organism(organism) == "human":
        return _human().copy()
    terms, annotations = map(parse_once, FILES, fetch(FILES, cache_dir), (_read_ontology, _read_annotations))
    return with_ancestors(terms.merge(annotations, on="id", how="left").fillna(""))


@cache
def _human() -> pd.DataFrame:
    return with_ancestors(pd.read_csv(HUMAN_TABLE, sep="\t", na_filter=False))


def with_ancestors(terms: pd.DataFrame) -> pd.DataFrame:
    """Hand each term's ``genes`` on to its ``parents`` and theirs (both separated by spaces), as a long table."""
    position = {name: i for i, name in enumerate(terms["id"].tolist())}
    parents = {
        i: [position[name] for name in names.split() if name in position]
        for i, names in enumerate(terms["parents"].tolist())
    }
    direct = [names.split() for names in terms["genes"].tolist()]
    genes = {name: i for i, name in enumerate(sorted(set().union(*direct)))}
    members = [{genes[name] for name in names} for names in direct]
    for child in reversed(list(TopologicalSorter(parents).static_order())):
        for parent in parents[child]:
            members[parent] |= members[child]
    rows = np.repeat(np.arange(len(terms)), [len(found) for found in members])
    codes = np.concatenate([np.sort(np.fromiter(found, np.int32)) for found in members])
    table = terms[["term", "id"]].astype("category").iloc[rows].reset_index(drop=True)
    return table.assign(gene=pd.Categorical.from_codes(codes, list(genes)))


def _read_ontology(path: Path) -> pd.DataFrame:
    """Read the processes of go-basic.obo, which has only the relations that genes are handed on through."""
    text = path.read_text(encoding="utf-8")
    if "[Typedef]" not in text:
        raise ValueError("it lacks the [Typedef] stanzas that end the ontology")
    rows = []
    for stanza in text.split("\n[")[1:]:
        tags = dict(re.findall(r"^(id|name|namespace|is_obsolete): (.*)$", stanza, re.MULTILINE))
        if stanza.startswith("Term]") and tags["namespace"] == "biological_process" and "is_obsolete" not in tags:
            parents = re.findall(r"^(?:is_a:|relationship: \w+) (GO:\d+)", stanza, re.MULTILINE)
            rows.append({"id": tags["id"], "term": tags["name"], "parents": " ".join(parents)})
    return pd.DataFrame(rows).sort_values("id", ignore_index=True)


def _read_annotations(path: Path) -> pd.DataFrame:
    """Read each term's genes from a GAF file. Its header lines have no tabs, and so no aspect."""
    columns = ["database", "object", "gene", "qualifier", "id", "reference", "evidence", "with", "aspect"]
    names = [*columns, *map(str, range(len(columns), 17))]
    table = pd.read_csv(path, sep="\t", names=names, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
    table = table[(table["aspect"] == "P") & ~table["qualifier"].str.contains("NOT") & ~table["gene"].str.contains(" ")]
    if table.empty:
        raise ValueError("it annotates no biological process")
    return table.groupby("id")["gene"].agg(" ".join).reset_index(name="genes")
