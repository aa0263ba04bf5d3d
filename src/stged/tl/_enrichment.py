"""Gene sets that are over-represented in a list of genes."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._inputs.gene_sets import GeneSets, read_gene_list, read_gene_sets
from .._inputs.names import symbol_key
from .._inputs.options import check_integer
from .._inputs.organism import read_organism
from .._logging import info, listed, warn
from .._stats.enrichment import over_representation
from ..datasets._download import Folder
from ..datasets._gene_ontology import gene_ontology


def enrichment(
    genes: Iterable[str],
    *,
    gene_sets: GeneSets | None = None,
    organism: str | None = None,
    universe: Iterable[str] | None = None,
    min_size: int = 10,
    max_size: int = 500,
    cache_dir: Folder = None,
) -> pd.DataFrame:
    """Find the biological processes, or other gene sets, that are over-represented in a list of genes.

    This is the hypergeometric test of clusterProfiler's ``enrichGO``. Names match whatever their case.

    Parameters
    ----------
    genes
        Gene symbols. Those outside the universe are left out.
    gene_sets
        The path of a GMT file, a mapping from names to genes, or a table with the columns ``term`` and ``gene``.
        By default the biological processes of :func:`stged.datasets.gene_ontology`.
    organism
        ``"human"`` or ``"mouse"``, for Gene Ontology. By default mouse if most symbols are written like ``Col1a1``.
    universe
        The genes that could have been in the list, such as all that were tested. By default every gene of any set.
        With Gene Ontology, only its annotated genes count.
    min_size, max_size
        Test the sets that have this many genes in the universe.
    cache_dir
        The folder for the mouse's download, as in :func:`stged.datasets.gene_ontology`.

    Returns
    -------
    A row per set that holds a gene of the list, the most significant first. An empty list gives an empty table.

    - ``term``, and ``id``: the GO identifier, or a GMT line's description.
    - ``overlap``, ``set_size``, ``query_size`` and ``universe_size``: the four counts of the test.
    - ``gene_ratio``: the overlap's share of the list. ``fold_enrichment``: that over the set's share of the universe.
    - ``pval``, and ``padj`` by Benjamini-Hochberg over these rows, or a quarter of the tested sets if that is more.
    - ``genes``: the overlap, joined by ``;``.

    Examples
    --------
    >>> tested = st.get.microenvironment_genes(adata, "T cells")
    >>> terms = st.tl.enrichment(tested.loc[tested["significant"], "gene"], universe=tested["gene"])
    >>> st.pl.enrichment(terms)
    """
    check_integer("min_size", min_size, 1)
    check_integer("max_size", max_size, min_size)
    spelling = {symbol_key(name): name for name in read_gene_list(genes, "genes")}
    given = None if universe is None else read_gene_list(universe, "universe")
    if not spelling and not given:  # the tables of a type that was not tested
        given = None
    if gene_sets is None:
        sets = gene_ontology(read_organism(organism, given or spelling.values()), cache_dir=cache_dir)
    else:
        sets = read_gene_sets(gene_sets)
    terms, annotated, members = _membership(sets)

    background = annotated if given is None else pd.Index([symbol_key(name) for name in given], dtype=object).unique()
    if gene_sets is None:
        background = background.intersection(annotated)
    positions = annotated.get_indexer(background)
    if not (positions >= 0).any():
        raise ValueError(f"No gene of universe ({listed(given or [], 3)}) is in a set ({listed(annotated, 3)}).")
    # Genes that are in no set take the last column, which is empty.
    members = members[:, positions % members.shape[1]]
    sizes = np.diff(members.indptr)
    tested = np.flatnonzero((sizes >= min_size) & (sizes <= max_size))
    if not len(tested):
        raise ValueError(
            f"No set has between min_size={min_size} and max_size={max_size} genes in the universe. "
            f"They have {sizes.min()} to {sizes.max()}."
        )
    query = background.isin(list(spelling))
    if spelling and not query.any():
        raise ValueError(
            f"None of genes ({listed(spelling.values(), 3)}) is in the universe ({listed(background, 3)}). "
            "Pass names of the same kind, or other gene_sets."
        )
    say = warn if query.sum() < len(spelling) / 2 else info
    say(f"{query.sum()} of {len(spelling)} genes are in the universe of {len(background)}. The others are left out.")
    if spelling and given is None and sizes[tested].max() > len(background) / 2:
        warn("One set makes up most of the default universe, so it can hardly be enriched. Pass universe.")

    table = over_representation(members[tested], query, len(background))
    rows = tested[table.index]
    names = np.array([spelling[name] for name in background[query]], dtype=object)
    table["genes"] = pd.Series(
        [";".join(sorted(names[hits])) for hits in members[rows][:, query].tolil().rows], table.index, object
    )
    return pd.concat([terms.iloc[rows].reset_index(drop=True), table.reset_index(drop=True)], axis=1)


def _membership(sets: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index, sp.csr_matrix]:
    """Return the sets' names, their genes' keys, and sets x genes with an empty column at the end."""
    groups = sets.groupby(["term", "id"], observed=True, dropna=False)
    terms = groups.size().index.to_frame(index=False).astype(str)
    codes, names = pd.factorize(sets["gene"])
    merged, genes = pd.factorize(pd.Index([symbol_key(str(name)) for name in names], dtype=object))
    entries = np.ones(len(sets), bool), (groups.ngroup().to_numpy(), merged[codes])
    return terms, genes, sp.csr_matrix(entries, shape=(len(terms), len(genes) + 1))
