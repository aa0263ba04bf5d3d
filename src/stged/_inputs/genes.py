"""Finding genes by name, and pairing the reference's genes with the spots'."""

import re
from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._logging import info, listed, warn
from .names import as_names, match_names

_VERSIONED_ID = re.compile(r"(ENS[A-Z]*G\d+)\.\d+")
_RIBOSOMAL_OR_MITOCHONDRIAL = re.compile(r"RP[LS](\d+[AXY]?|P\d|A)|MT[-._].+", re.IGNORECASE)
_FEWEST_SHARED = 10


def gene_positions(adata: AnnData, genes: str | Iterable[str]) -> np.ndarray:
    """Return the columns of ``genes``, in the order given. A name that several columns have gives each of them.

    They are among ``var_names``, or else all in one column of ``var``, such as the symbols beside Ensembl ids.
    """
    wanted = as_names(genes if pd.api.types.is_list_like(genes) else [genes])
    if not wanted:
        raise ValueError("genes is empty. Name at least one of adata.var_names.")
    if not len(adata.var_names):
        raise KeyError(f"adata has no genes, so it lacks {listed(wanted)}. Check how it was subset.")
    positions, missing = adata.var_names.get_indexer_non_unique(pd.Index(wanted))
    if len(missing):
        for symbols in _name_columns(adata.var)[1:]:
            positions, lacking = pd.Index(as_names(symbols)).get_indexer_non_unique(pd.Index(wanted))
            if not len(lacking):
                return positions
        unknown = list(dict.fromkeys(wanted[i] for i in missing))
        names = as_names(adata.var_names.unique())
        similar = [names[i] for i in match_names(unknown, names)[0] if i >= 0]
        hint = f"Did you mean {listed(similar)}?" if similar else f"Its names look like {listed(names[:3])}."
        raise KeyError(f"adata.var_names lacks these genes: {listed(unknown)}. {hint}")
    return positions


def pair_genes(reference_var: pd.DataFrame, var: pd.DataFrame, gene_symbols: str | None) -> csr_matrix:
    """Return the 0/1 matrix, reference genes x spot genes, that takes counts from one to the other.

    Reference genes of one name are summed, and every spot gene of that name gets the sum.
    """
    if gene_symbols is not None and gene_symbols not in [*reference_var, *var]:
        raise KeyError(
            f"gene_symbols={gene_symbols!r} is a column of neither adata.var (it has: {listed(var)}) "
            f"nor reference.var (it has: {listed(reference_var)})."
        )
    sides = (reference_var, var)
    names = [side.get(gene_symbols, side.index) for side in sides]
    pairs = _pair(*names)
    smaller = min(len(side) for side in sides)
    if gene_symbols is None and _shared(pairs) < smaller / 2:
        for columns in product(*map(_name_columns, sides)):
            if any(isinstance(column, pd.Series) for column in columns):
                other = _pair(*columns)
                if _shared(other) > 2 * _shared(pairs):
                    pairs, names = other, list(columns)
                    info(f"Matching genes by reference.{_label(columns[0])} and adata.{_label(columns[1])}.")
    shared = _shared(pairs)
    found = (
        f"The reference and the spots share {shared:,} genes, of {len(reference_var):,} and {len(var):,}. "
        f"The reference's are named like {listed(list(names[0])[:3])}, the spots' like {listed(list(names[1])[:3])}."
        if shared < max(smaller / 4, 50)
        else ""
    )
    fix = "Check that both are of one species. If a column of var holds matching names, pass it as gene_symbols."
    if shared < min(_FEWEST_SHARED, smaller / 2):
        raise ValueError(f"{found} {fix}")
    if found and shared < len(var) / 2:
        warn(f"{found} Cell types are told apart by the shared genes only. {fix}")
    return pairs


def _shared(pairs: csr_matrix) -> int:
    return int(np.count_nonzero(pairs.getnnz(0)))


def _label(column: pd.Series | pd.Index) -> str:
    return f"var[{column.name!r}]" if isinstance(column, pd.Series) else "var_names"


def is_technical(var: pd.DataFrame) -> np.ndarray:
    """Mark ribosomal-protein and mitochondrial genes, by any of their names. A platform shifts each group as one."""
    marks = [[bool(_RIBOSOMAL_OR_MITOCHONDRIAL.fullmatch(str(name))) for name in names] for names in _name_columns(var)]
    return np.asarray(np.any(marks, axis=0))


def _name_columns(var: pd.DataFrame) -> list[pd.Series | pd.Index]:
    """List what could name the genes: the index, and text columns whose values mostly differ."""
    text = (column for _, column in var.items() if column.dtype.kind == "O")
    return [var.index, *(column for column in text if column.nunique() > len(var) / 2)]


def _pair(reference_names: pd.Series | pd.Index, names: pd.Series | pd.Index) -> csr_matrix:
    (reference_codes, known), (codes, wanted) = _distinct(reference_names), _distinct(names)
    matched = np.append(match_names(wanted, known)[0], -1)[codes]
    return (_indicator(reference_codes, len(known)) @ _indicator(matched, len(known)).T).tocsr()


def _distinct(names: pd.Series | pd.Index) -> tuple[np.ndarray, list[str]]:
    """Return a code per name, -1 if it is missing, and the names. An Ensembl id loses its version."""
    text = np.array([_VERSIONED_ID.sub(r"\1", n) if n[:3] == "ENS" else n for n in as_names(names)], dtype=object)
    text[np.asarray(names.isna()) | (text == "")] = None
    codes, distinct = pd.factorize(text)
    return codes, distinct.tolist()


def _indicator(codes: np.ndarray, width: int) -> csr_matrix:
    rows = np.flatnonzero(codes >= 0)
    return csr_matrix((np.ones(len(rows), np.float32), (rows, codes[rows])), shape=(len(codes), width))
