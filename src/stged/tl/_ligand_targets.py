"""The ligands that could explain a type's response to its neighbor."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._inputs.gene_sets import read_gene_list
from .._inputs.interactions import Pairs, read_pairs, read_prior, subunits
from .._inputs.names import symbol_key
from .._inputs.options import check_integer, check_number
from .._inputs.organism import read_organism
from .._inputs.table import Data, writable
from .._logging import listed, warn
from .._stats.nichenet import activities, is_top_target
from .._store import Fit, Result, read_fit, read_result, results_of, write_results
from ..datasets._download import Folder
from ..datasets._nichenet import ligand_receptor_network, ligand_target_prior
from ..get._microenvironment_genes import microenvironment_genes
from ._signaling import gene_columns, leaked_genes, type_counts

_FEW_GENES = 5


def ligand_targets(
    data: Data,
    sender: str,
    receiver: str,
    *,
    genes: Iterable[str] | None = None,
    prior: pd.DataFrame | None = None,
    network: Pairs | None = None,
    organism: str | None = None,
    min_cpm: float = 16,
    n_ligands: int = 20,
    n_targets: int = 100,
    gene_symbols: str | None = None,
    cache_dir: Folder = None,
    key: str = "stged",
    table_key: str | None = None,
    copy: bool = False,
) -> "Data | None":
    """Rank a sender's ligands by how well they predict a set of the receiver's genes, with NicheNet's model.

    The candidates are the ligands that the sender expresses and for which the receiver expresses a receptor. A gene
    that a type may owe to the types around it counts as neither.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    sender, receiver
        The type that makes the ligands, and the type whose genes respond.
    genes
        The responding genes. By default those of the receiver that :func:`stged.tl.microenvironment_genes` found to
        change with the sender.
    prior
        Target genes x ligands: regulatory potentials. By default that of :func:`stged.datasets.nichenet`.
    network
        A table with ``ligand`` and ``receptor`` (or NicheNet's ``from`` and ``to``), or a list of such pairs.
        By default NicheNet's.
    organism
        ``"human"`` or ``"mouse"``, for NicheNet. By default mouse if most symbols are written like ``Col1a1``.
    min_cpm
        A type expresses a gene if it has more counts per million than this.
    n_ligands, n_targets
        Links join each of the best ``n_ligands`` ligands to those of its top ``n_targets`` targets that respond.
    gene_symbols
        The ``var`` column with the genes' symbols. By default the fit's, or else ``var_names``.
    cache_dir
        The folder for downloads, as in :func:`stged.datasets.nichenet`.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. Activities and links are stored in ``uns[key]["results"]``, beside those of other senders
    and receivers; :func:`stged.get.ligand_targets` reads them. Without responding genes or candidates both are empty.

    Examples
    --------
    >>> st.tl.microenvironment_genes(adata, "T cells")
    >>> st.tl.ligand_targets(adata, "Tumor cells", "T cells")
    >>> st.pl.ligand_targets(adata, "Tumor cells", "T cells")
    """
    check_number("min_cpm", min_cpm, 0)
    check_integer("n_ligands", n_ligands, 1)
    check_integer("n_targets", n_targets, 1)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    sender, receiver = (fit.cell_types[fit.index(name)] for name in (sender, receiver))
    columns = gene_columns(fit, gene_symbols)
    responding = _responding(fit, sender, receiver, genes, columns)
    organism = read_organism(organism, columns)
    pairs = read_pairs(ligand_receptor_network(organism, cache_dir) if network is None else network, "network")
    prior = read_prior(ligand_target_prior(organism, cache_dir) if prior is None else prior, columns)

    expressed, own = _expression(fit, [sender, receiver], columns, min_cpm)
    receptors = _receptors(pairs, own[sender], own[receiver])
    ligands = [name for name in prior.columns if symbol_key(name) in receptors]
    targets = prior.index.map(symbol_key)
    is_target = targets.isin([symbol_key(name) for name in responding])
    scored = is_target | targets.isin(expressed[receiver])
    if genes is not None and responding and not is_target.any():
        raise ValueError(f"None of genes ({listed(responding, 3)}) is a target in prior ({listed(prior.index, 3)}).")
    if is_target.any() and is_target[scored].all():
        raise ValueError(
            f"genes holds every target that {receiver!r} expresses, so none is left to compare them with. "
            "Pass fewer genes, or lower min_cpm."
        )
    if not responding:
        warn(f"No gene of {receiver!r} was found to respond to {sender!r}, or none was tested, so no ligand is ranked.")
    elif not is_target.any():
        warn(f"The prior has no gene of {receiver!r} that responds to {sender!r}, so no ligand is ranked.")
    elif not ligands:
        warn(f"{sender!r} expresses no ligand of the prior for which {receiver!r} has a receptor.")
    elif is_target.sum() < _FEW_GENES or len(columns) < fit.params["n_genes"] / 2:
        warn(
            f"The ranks rest on {is_target.sum()} responding genes that the prior has, against {scored.sum():,} "
            "expressed ones that the fit stores. With few of either they are unstable: read padj first."
        )
    candidates = prior[ligands if is_target.any() else []]

    table = activities(prior.to_numpy()[scored], is_target[scored], prior.columns.get_indexer(candidates.columns))
    table.insert(0, "ligand", candidates.columns)
    table.insert(
        1, "receptors", pd.Series([";".join(receptors[symbol_key(name)]) for name in candidates], dtype=object)
    )
    table = table.sort_values("aupr_corrected", ascending=False, kind="stable")
    best = candidates[table["ligand"].head(n_ligands)]
    ligand, target = np.nonzero((is_top_target(best.to_numpy(), n_targets) & is_target[:, None]).T)
    links = {"ligand": best.columns[ligand], "target": best.index[target], "weight": best.to_numpy()[target, ligand]}
    run = {"min_cpm": min_cpm, "n_targets": n_targets, "n_genes": is_target.sum(), "n_scored": scored.sum()}
    _store(fit, sender, receiver, {"activities": table, "links": pd.DataFrame(links), "runs": pd.DataFrame([run])})
    return data if copy else None


def _responding(
    fit: Fit, sender: str, receiver: str, genes: Iterable[str] | None, columns: dict[str, int]
) -> list[str]:
    """Return the symbols of the responding genes, which may be given as ``var_names``."""
    if genes is None:
        tested = microenvironment_genes(fit.adata, receiver, key=fit.key)
        genes = tested.loc[tested["significant"] & (tested["neighbor"] == sender), "gene"]
    symbols = dict(zip(fit.adata.var_names[list(columns.values())], columns, strict=True))
    return [symbols.get(name, name) for name in read_gene_list(genes, "genes")]


def _expression(
    fit: Fit, types: list[str], columns: dict[str, int], min_cpm: float
) -> tuple[dict[str, set[str]], dict[str, dict[str, str]]]:
    """Per type, the expressed genes by their keys, and those of them that did not leak, with their spelling."""
    names, genes = np.array(list(columns), object), np.array(list(columns.values()))
    expressed, own = {}, {}
    for name in dict.fromkeys(types):
        if not len(fit.spots(name)):
            raise ValueError(f"No spot holds {name!r} above the fit's cutoff. Choose another sender or receiver.")
        counts, totals = type_counts(fit, name, genes)
        is_expressed = np.asarray(counts.sum(0)).ravel() * 1e6 > min_cpm * totals.sum()
        expressed[name] = {symbol_key(gene) for gene in names[is_expressed]}
        is_own = is_expressed & ~leaked_genes(fit, genes, {name: counts})[:, 0]
        own[name] = {symbol_key(gene): gene for gene in names[is_own]}
    return expressed, own


def _receptors(pairs: pd.DataFrame, sent: dict[str, str], received: dict[str, str]) -> dict[str, list[str]]:
    """Map the ligands that are sent, by their keys, to their receptors whose subunits are all received."""
    found: dict[str, set[str]] = {}
    for ligand, receptor in zip(pairs["ligand"].map(symbol_key), pairs["receptor"], strict=True):
        if ligand in sent and all(gene in received for gene in subunits(receptor, received)):
            found.setdefault(ligand, set()).add(receptor)
    return {ligand: sorted(names) for ligand, names in found.items()}


def _store(fit: Fit, sender: str, receiver: str, tables: dict[str, pd.DataFrame]) -> None:
    """Replace the rows of one sender and receiver, and keep the others'."""
    stored = read_result(fit, "ligand_targets").tables if "ligand_targets" in results_of(fit, None) else {}
    merged = {}
    for name, table in tables.items():
        new = table.assign(sender=sender, receiver=receiver)[["sender", "receiver", *table.columns]]
        old = stored.get(name, new)
        parts = [old[(old["sender"] != sender) | (old["receiver"] != receiver)], new]
        merged[name] = pd.concat([part for part in parts if len(part)] or [new])
    write_results(fit, "ligand_targets", {None: Result(tables=merged)})
