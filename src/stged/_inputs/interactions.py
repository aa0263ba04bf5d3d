"""Ligand-receptor pairs: CellChatDB's, liana's, NicheNet's or the user's own."""

from collections.abc import Collection, Container, Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._logging import listed
from .names import symbol_key

Pairs: TypeAlias = pd.DataFrame | Iterable[tuple[str, str]]

COFACTORS = ["agonists", "antagonists", "coactivators", "coinhibitors"]
# A result of liana has both of the first two, and its "ligand" is then only one subunit.
_PAIR_COLUMNS = [["ligand_complex", "receptor_complex"], ["ligand", "receptor"], ["from", "to"]]


def read_pairs(pairs: Pairs, argument: str) -> pd.DataFrame:
    """Return distinct pairs with ``interaction``, ``pathway``, ``ligand``, ``receptor`` and the cofactors, as text."""
    if not isinstance(pairs, pd.DataFrame):
        rows = list(pairs) if isinstance(pairs, Iterable) else [pairs]
        if not all(isinstance(row, tuple | list) and len(row) == 2 for row in rows):
            raise TypeError(f"{argument} must be a table or a list of (ligand, receptor), not {str(pairs)[:60]!r}.")
        pairs = pd.DataFrame(rows, columns=["ligand", "receptor"])
    found = next((names for names in _PAIR_COLUMNS if set(names) <= set(pairs.columns)), None)
    if found is None:
        raise ValueError(f"{argument} needs the columns 'ligand' and 'receptor', and has {listed(pairs.columns)}.")
    table = pairs.reindex(columns=["interaction", "pathway", *found, *COFACTORS]).astype(object)
    table = table.where(table.notna(), "").map(lambda name: str(name).strip())
    table = table.set_axis(["interaction", "pathway", "ligand", "receptor", *COFACTORS], axis=1)
    blank = ((table["ligand"] == "") | (table["receptor"] == "")).sum()
    if blank or table.empty:
        raise ValueError(f"{argument} has {len(table)} pairs, of which {blank} lack a ligand or a receptor.")
    table = table.drop_duplicates(["interaction", "ligand", "receptor"], ignore_index=True)
    table["interaction"] = table["interaction"].mask(
        table["interaction"] == "", table["ligand"] + " - " + table["receptor"]
    )
    table["pathway"] = table["pathway"].mask(table["pathway"] == "", table["ligand"])
    return table


def subunits(name: str, genes: Container[str]) -> list[str]:
    """Split a name into its genes, by their keys, unless all of it is one of ``genes``."""
    name = symbol_key(name)
    return [name] if name in genes else list(filter(None, name.split("_")))


def read_prior(prior: pd.DataFrame, symbols: Collection[str]) -> pd.DataFrame:
    """Check a table of target genes x ligands, and keep the ligands among ``symbols``."""
    if not isinstance(prior, pd.DataFrame):
        raise TypeError(f"prior must be a DataFrame of target genes x ligands, not a {type(prior).__name__}.")
    if prior.index.has_duplicates or prior.columns.has_duplicates:
        raise ValueError("prior names a target or a ligand twice. It needs a row per target and a column per ligand.")
    if prior.shape[1] > len(prior):
        raise ValueError(
            f"prior has {len(prior):,} rows of target genes and {prior.shape[1]:,} columns of ligands, so it looks "
            "transposed. Pass prior.T."
        )
    known = {symbol_key(name) for name in symbols}
    targets, ligands = (pd.Index(list(map(str, names)), dtype=object) for names in prior.axes)
    is_known = [symbol_key(name) in known for name in ligands]
    if not any(is_known) or known.isdisjoint(symbol_key(name) for name in targets):
        raise ValueError(
            f"prior must have genes of the fit ({listed(list(symbols)[:3])}) as its rows ({listed(targets[:3])}) and "
            f"as its columns ({listed(ligands[:3])}). "
            "Check organism, or pass the var column of symbols as gene_symbols."
        )
    values = prior.loc[:, is_known]
    if any(dtype.kind not in "biuf" for dtype in values.dtypes) or not np.isfinite(values.to_numpy(float)).all():
        raise ValueError("prior must hold finite numbers only. Fill missing potentials with 0.")
    return pd.DataFrame(values.to_numpy(float), index=targets, columns=ligands[is_known])
