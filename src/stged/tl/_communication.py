"""Ligand-receptor signals between cell types."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import false_discovery_control

from .._inputs.coordinates import read_libraries
from .._inputs.interactions import COFACTORS, Pairs, read_pairs, subunits
from .._inputs.names import symbol_key
from .._inputs.options import check_flag, check_integer, check_number
from .._inputs.organism import check_organism, read_organism
from .._inputs.raw_counts import read_raw_counts
from .._inputs.table import Data, writable
from .._logging import info, listed, warn
from .._stats.cellchat import Roles, find_links
from .._stats.signaling import (
    CELL_DEPTH,
    are_in_contact,
    best_subunit,
    cell_like_rows,
    rises_with_share,
    with_unreported,
)
from .._store import Fit, Result, read_fit, write_results
from ..datasets._cellchatdb import cellchatdb
from ..datasets._download import Folder
from ._signaling import gene_columns, leaked_genes, mean_profiles, type_counts
from ._states import warn_without_counts

_MOST_PERMUTATIONS = 100_000
_INFLUENCE_MARGIN = 2  # real estimates of shares lean harder on a type's best markers than a linear one
_TYPED_PAIRS = 100
_MOST_LINKS = 100_000_000  # pairs x types x types


def communication(
    data: Data,
    *,
    interactions: Pairs | None = None,
    organism: str | None = None,
    cell_types: Sequence[str] | None = None,
    neighbors_only: bool = True,
    min_spots: int = 10,
    n_permutations: int = 100,
    alpha: float = 0.05,
    gene_symbols: str | None = None,
    layer: str | None = None,
    cache_dir: Folder = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    library_key: str | None = None,
    key: str = "stged",
    table_key: str | None = None,
    copy: bool = False,
) -> "Data | None":
    """Find ligand-receptor signals between cell types, with CellChat's model.

    A gene that a type may owe to the types around it is never its ligand or receptor. A call also needs support
    from the mixed spots: the ligand must rise with the source's share, or the receptor with the target's.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    interactions
        A table with ``ligand`` and ``receptor`` (or liana's ``ligand_complex`` and ``receptor_complex``), or a list
        of such pairs. Subunits are joined by ``_``. The other columns of :func:`stged.datasets.cellchatdb` are used
        if they are there. By default all of CellChatDB.
    organism
        ``"human"`` or ``"mouse"``, for CellChatDB. By default mouse if most symbols are written like ``Col1a1``.
    cell_types
        The types to compare; by default all. Each is tested against the others, so the choice changes the result.
    neighbors_only
        Test only pairs of types that share a spot or lie in neighboring ones.
    min_spots
        Leave out the types that fewer spots hold.
    n_permutations
        How often the types' labels are shuffled, within slides.
    alpha
        The adjusted p-value below which a signal is called.
    gene_symbols
        The ``var`` column with the genes' symbols. By default the fit's, or else ``var_names``.
    layer
        Where the raw counts are, if they have moved since the fit. Only the paper's model needs them again.
    cache_dir
        The folder for downloads, as in :func:`stged.datasets.cellchatdb`.
    random_state
        The seed of the permutations.
    n_jobs
        Threads; by default all cores. The result does not depend on it.
    library_key
        The ``obs`` column that names the slides; by default the fit's.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.
    copy
        Return a copy instead of writing to ``data``.

    Returns
    -------
    ``None``, or the copy. The table is stored in ``uns[key]["results"]``; :func:`stged.get.communication` reads it.

    Examples
    --------
    >>> st.tl.communication(adata)
    >>> st.get.communication(adata, sources="Fibroblasts").query("significant")
    >>> st.pl.communication(adata, kind="network")
    """
    check_integer("min_spots", min_spots, 1)
    check_integer("n_permutations", n_permutations, 20, _MOST_PERMUTATIONS)
    check_integer("random_state", random_state, 0)
    check_number("alpha", alpha, 0, 1, above=True)
    check_flag("neighbors_only", neighbors_only)
    data, adata = writable(data, table_key, copy=copy)
    fit = read_fit(adata, key)
    types = _common_types(fit, cell_types, min_spots)
    slides = read_libraries(adata, library_key or fit.library_key).codes.astype(np.int64)
    columns = gene_columns(fit, gene_symbols)
    if interactions is None:
        organism = read_organism(organism, columns)
        interactions = cellchatdb(organism, cache_dir=cache_dir)
    elif organism is not None:
        check_organism(organism)
    given = read_pairs(interactions, "interactions")
    pairs, roles, genes = measured_pairs(given, columns)
    if len(lost := given["interaction"].drop(pairs.index)):
        # Some of a whole database are always missing. One of a few that the user typed may be a slip.
        (warn if len(given) <= _TYPED_PAIRS else info)(
            f"Not tested, since the fit lacks a gene of each: {listed(lost)}."
        )
    warn_without_counts(fit)
    if len(pairs) * len(types) ** 2 > _MOST_LINKS:
        raise ValueError(
            f"{len(pairs):,} pairs between {len(types)} types are over {_MOST_LINKS:,} tests. "
            "Pass fewer interactions or cell_types."
        )

    chosen = [fit.index(name) for name in types]
    rows = {name: type_counts(fit, name, genes) for name in fit.cell_types}
    in_spots = _test_mixed_spots(fit, rows, genes, slides, layer)[:, chosen]
    counts, totals = zip(*(rows[name] for name in types), strict=True)
    leaked = leaked_genes(fit, genes, dict(zip(types, counts, strict=True)))
    allowed = (roles.ligand @ leaked == 0)[:, :, None] & (roles.receptor @ leaked == 0)[:, None, :]
    if neighbors_only:
        allowed &= are_in_contact(fit.present[:, chosen], fit.graph, slides)
    depth = CELL_DEPTH * fit.params["n_genes"]
    cells = cell_like_rows(counts, totals, [slides[fit.spots(name)] for name in types], depth)
    del rows, counts  # as large as the pooled rows, which the permutations copy
    (pair, source, target), prob, permuted = find_links(
        *cells, roles, allowed, n_permutations=n_permutations, random_state=random_state, n_jobs=n_jobs
    )
    sent, received = best_subunit(roles.ligand, in_spots), best_subunit(roles.receptor, in_spots)
    pval = np.clip(2 * np.minimum(sent[pair, source], received[pair, target]), permuted, 1)

    table = pairs[["interaction", "pathway", "ligand", "receptor"]].astype("category").iloc[pair]
    table.insert(0, "source", pd.Categorical.from_codes(source, types))
    table.insert(1, "target", pd.Categorical.from_codes(target, types))
    table = table.assign(prob=prob, pval=pval, padj=false_discovery_control(pval))
    table["significant"] = table["padj"] < alpha
    table = table.sort_values(["significant", "prob"], ascending=False)
    info(f"{table['significant'].sum():,} of {len(table):,} tested signals are significant, from {len(pairs):,} pairs")
    params = {
        "organism": organism,
        "cell_types": types,
        "neighbors_only": neighbors_only,
        "n_permutations": n_permutations,
        "alpha": alpha,
        "random_state": random_state,
    }
    write_results(fit, "communication", {None: Result(params, {"signals": table})})
    return data if copy else None


def _common_types(fit: Fit, cell_types: Sequence[str] | None, min_spots: int) -> list[str]:
    sizes = {name: len(fit.spots(name)) for name in fit.select(cell_types)}
    common = [name for name, size in sizes.items() if size >= min_spots]
    if len(common) < 2:
        raise ValueError(
            f"Communication compares two or more types that min_spots={min_spots} spots hold, and found "
            f"{listed(common)}. Lower min_spots, or pass more cell_types."
        )
    if rare := [name for name in sizes if name not in common]:
        (info if cell_types is None else warn)(f"Fewer than min_spots={min_spots} spots hold {listed(rare)}: left out.")
    return common


def measured_pairs(pairs: pd.DataFrame, columns: Mapping[str, int]) -> tuple[pd.DataFrame, Roles, np.ndarray]:
    """Keep the pairs whose subunits are all stored. Returns them, their roles, and the columns that the roles index."""
    known = {symbol_key(name): column for name, column in columns.items()}
    names = {role: [subunits(name, known) for name in pairs[role]] for role in ("ligand", "receptor", *COFACTORS)}
    kept = [
        i
        for i, sides in enumerate(zip(names["ligand"], names["receptor"], strict=True))
        if all(side and all(gene in known for gene in side) for side in sides)
    ]
    if not kept:
        raise ValueError(
            f"No pair has all its genes among the {len(known):,} that the fit stored. These are named like "
            f"{listed(list(columns)[:3])}, the ligands like {listed(pairs['ligand'].unique()[:3])}. "
            "A small panel may hold no pair. Otherwise check organism or interactions, or pass the var column of "
            "symbols as gene_symbols."
        )
    genes = np.unique([known[gene] for lists in names.values() for i in kept for gene in lists[i] if gene in known])
    position = {column: i for i, column in enumerate(genes.tolist())}
    members = {
        role: [[position[known[gene]] for gene in lists[i] if gene in known] for i in kept]
        for role, lists in names.items()
    }
    return pairs.iloc[kept], Roles.from_lists(members, len(genes)), genes


def _test_mixed_spots(
    fit: Fit,
    rows: Mapping[str, tuple[sp.csr_matrix, np.ndarray]],
    genes: np.ndarray,
    slides: np.ndarray,
    layer: str | None,
) -> np.ndarray:
    """Genes x all types: whether a gene rises with a type's share. The count model's types add up to the spots."""
    shares = fit.proportions.to_numpy(float)
    if fit.has_counts:
        to_spots = sp.identity(len(slides), np.float32, "csc")
        summed = sum(to_spots[:, fit.spots(name)].tocsr() @ counts for name, (counts, _) in rows.items())
        counts = with_unreported(summed, fit.total_counts.to_numpy(), fit.unreported, mean_profiles(fit)[genes])
    else:
        counts = read_raw_counts(fit, layer)[:, genes]
    totals = fit.spot_totals.to_numpy() * fit.present.any(1)
    return rises_with_share(counts, totals, shares, _INFLUENCE_MARGIN * fit.influence.to_numpy(float)[genes], slides)
