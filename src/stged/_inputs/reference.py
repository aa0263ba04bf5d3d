"""The reference, cells or a table of means, as counts summed by type on the spots' genes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._logging import listed, warn
from .._parallel import kernel
from .counts import as_csr, check_counts, count_slot, is_constant, is_whole
from .genes import pair_genes
from .names import MAX_CELL_TYPES, as_names, check_type_count, match_names, read_rename

WEAK_CELLS = 2
# What a table of means counts as where it does not say.
_ASSUMED_CELLS, _ASSUMED_DEPTH = 1000, 3000
_UNLABELLED = ("", "nan", "<NA>")


@dataclass(frozen=True)
class Reference:
    """A reference on the spots' genes.

    Attributes
    ----------
    cell_types
        The types' names.
    summed
        Types x genes: counts summed over the type's cells, zero for a gene that the reference lacks.
    measured
        Which genes the reference has.
    n_cells
        Cells per type: 0 for a type that the reference lacks, 1,000 where a table of means does not say.
    sized
        Whether ``summed / n_cells`` is on the scale of a cell's counts.
    counts, row_types, gene_pairs
        The cells as given, each one's type or -1, and the map from their genes to the spots'. A table has no ``counts``.
    """

    cell_types: list[str]
    summed: np.ndarray
    measured: np.ndarray
    n_cells: np.ndarray
    sized: bool
    counts: csr_matrix | None
    row_types: np.ndarray
    gene_pairs: csr_matrix

    @property
    def cell_sizes(self) -> np.ndarray | None:
        """Counts per cell on the shared genes, if known. A type without counts gets the others' median."""
        sizes = self.summed.sum(1) / np.maximum(self.n_cells, 1)
        return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0])) if self.sized and sizes.any() else None

    @property
    def weak(self) -> np.ndarray:
        """Which types rest on two cells or fewer, or on no counts."""
        return (self.n_cells <= WEAK_CELLS) | ~self.summed.any(1)

    @property
    def labels(self) -> np.ndarray:
        """The type of each row of ``cells``."""
        return self.row_types[self.row_types >= 0]

    @cached_property
    def cells(self) -> csr_matrix | None:
        """Labelled cells x the spots' genes, or ``None`` for a table of means."""
        return None if self.counts is None else as_csr(self.counts[self.row_types >= 0] @ self.gene_pairs)

    @cached_property
    def cell_totals(self) -> np.ndarray | None:
        """The counts of each row of ``cells``, over all the reference's genes."""
        if self.counts is None:
            return None
        return np.asarray(self.counts.sum(1), dtype=np.float64).ravel()[self.row_types >= 0]

    def select(self, cell_types: Sequence[str]) -> "Reference":
        """Keep these types, in this order. One that the reference lacks gets no cells and a row of zeros."""
        names = list(cell_types)
        rows = pd.Index(self.cell_types).get_indexer(pd.Index(names))
        new_types = np.append(pd.Index(names).get_indexer(pd.Index(self.cell_types)), -1)
        return replace(
            self,
            cell_types=names,
            summed=self.summed[rows] * (rows >= 0)[:, None],
            n_cells=self.n_cells[rows] * (rows >= 0),
            row_types=new_types[self.row_types],
        )


def read_reference(
    reference: AnnData | pd.DataFrame,
    adata: AnnData,
    *,
    cell_type_key: str | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
) -> Reference:
    """Read labelled cells or a table of means. Of the spots, only ``var`` is used."""
    if isinstance(reference, pd.DataFrame):
        if layer is not None:
            raise ValueError(f"reference_layer={layer!r} is for an AnnData, but reference is a table. Leave it out.")
        reference, cell_type_key = _table_as_anndata(reference, adata), "cell_type"
    if not isinstance(reference, AnnData):
        raise TypeError(f"reference must be an AnnData or a DataFrame of means, not {type(reference).__name__}.")
    matrix, var = count_slot(reference, layer, name="reference", argument="reference_layer")
    labels = _label_column(reference, cell_type_key)
    row_types, cell_types = read_labels(labels, rename)
    pairs = pair_genes(var, adata.var, gene_symbols)
    means = as_csr(matrix) if labels.is_unique else None
    if means is not None and ("n_cells" in reference.obs or not is_whole(means.data)):
        counts, (rows, weights, sized) = None, _means_as_counts(means, reference)
    else:
        counts = rows = check_counts(matrix, reference, layer, name="reference", argument="reference_layer")
        weights, sized = np.ones(reference.n_obs), True
    summed, n_cells = sum_by_type(rows, row_types, len(cell_types), weights)
    summed = np.ascontiguousarray(summed @ pairs)
    if not summed.any():
        raise ValueError("The reference has no counts in the genes that it shares with the spots.")
    result = Reference(cell_types, summed, pairs.getnnz(0) > 0, n_cells, sized, counts, row_types, pairs)
    if result.weak.any():
        warn(
            f"The reference has {WEAK_CELLS} cells or fewer, or no counts, of "
            f"{listed(np.array(cell_types)[result.weak])}, so these signatures are weak. "
            "rename can merge such a type with a related one."
        )
    return result


def read_labels(labels: pd.Series, rename: Mapping[Any, Any] | None) -> tuple[np.ndarray, list[str]]:
    """Return each row's type, or -1 if it is unlabelled, and the names of the types in use, in category order."""
    categorical = pd.Categorical(labels).remove_unused_categories()
    new_names = read_rename(rename)
    names = [new_names.get(name, name) for name in as_names(categorical.categories)]
    cell_types = [name for name in dict.fromkeys(names) if name.strip() not in _UNLABELLED]
    check_type_count(len(cell_types), f"reference.obs[{labels.name!r}]")
    if not cell_types:
        raise ValueError(f"reference.obs[{labels.name!r}] labels no cell. Pass another column as cell_type_key.")
    return np.append(pd.Index(cell_types).get_indexer(pd.Index(names)), -1)[categorical.codes], cell_types


def label_column(reference: AnnData, cell_type_key: str | None) -> pd.Series:
    """Return the column of ``obs`` that holds the cell types."""
    if cell_type_key not in reference.obs:
        text = [name for name, dtype in reference.obs.dtypes.items() if dtype.kind != "f"]
        message = f"cell_type_key must name the column of reference.obs that holds cell types, not {cell_type_key!r}."
        raise (ValueError if cell_type_key is None else KeyError)(f"{message} Candidates: {listed(text, 20)}.")
    return reference.obs[cell_type_key]


def sum_by_type(
    counts: csr_matrix, row_types: np.ndarray, n_types: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each type's summed counts and number of cells, where a row stands for ``weights`` cells."""
    summed = np.zeros((n_types, counts.shape[1]))
    _add_rows(counts.indptr, counts.indices, counts.data, row_types, weights, summed)
    return summed, np.rint(np.bincount(row_types + 1, weights, n_types + 1)[1:]).astype(np.int64)


@kernel
def _add_rows(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, types: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """out[types[row]] += weights[row] * counts[row]."""
    for row in range(len(types)):
        if types[row] >= 0:
            target, weight = out[types[row]], weights[row]
            for entry in range(indptr[row], indptr[row + 1]):
                target[indices[entry]] += weight * data[entry]


def _label_column(reference: AnnData, cell_type_key: str | None) -> pd.Series:
    """Without a key, the rows of a table of means are named by ``obs["cell_type"]`` or else by ``obs_names``."""
    if cell_type_key is None and "n_cells" in reference.obs and reference.n_obs <= MAX_CELL_TYPES:
        return reference.obs.get("cell_type", reference.obs_names.to_series())
    return label_column(reference, cell_type_key)


def _means_as_counts(means: csr_matrix, reference: AnnData) -> tuple[csr_matrix, np.ndarray, bool]:
    """Return means on the scale of a cell's counts, the cells behind each, and whether that scale is the table's."""
    if not np.isfinite(means.data).all() or (means.data < 0).any():
        raise ValueError("The reference's means have NaN, infinite or negative values. Pass means of raw counts.")
    means = means.astype(np.float64)
    totals = np.asarray(means.sum(1)).ravel()
    normalized = is_constant(totals[totals > 0]) or totals.max() < 2
    if not normalized and means.max() < 30:
        undone = np.asarray(means.expm1().sum(1)).ravel()
        if "log1p" in reference.uns and means.max() < 10 or (len(totals) > 2 and is_constant(undone)):
            raise ValueError("The reference's means look log-normalized. Pass means of raw counts, or the cells.")
    n_cells = np.full(len(totals), float(_ASSUMED_CELLS))
    given = "n_cells" in reference.obs and reference.obs["n_cells"].notna().any()
    if given:
        n_cells = pd.to_numeric(reference.obs["n_cells"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if not (np.isfinite(n_cells) & (n_cells >= 1)).all():
            raise ValueError(f"The reference's n_cells must be 1 or more for each type, not {listed(n_cells)}.")
    if sized := given and not normalized:
        return means, n_cells, bool(sized)
    return means.multiply(_ASSUMED_DEPTH / np.where(totals > 0, totals, 1)[:, None]).tocsr(), n_cells, False


def _table_as_anndata(table: pd.DataFrame, adata: AnnData) -> AnnData:
    """Lay out a table of means as types x genes, whichever way it came."""
    known_cells = table.attrs.get("n_cells", {})
    genes = as_names(adata.var_names.unique())
    shared = [(match_names(as_names(axis.unique()), genes)[0] >= 0).sum() for axis in table.axes]
    if (shared[0], table.shape[0]) > (shared[1], table.shape[1]):
        table = table.T
    check_type_count(len(table), "The table of means given as reference")
    if text := [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(
            f"A table of means must hold only numbers, with names in its index, but {listed(text)} do not."
        )
    names = as_names(table.index)
    if len(set(names)) < len(names):
        raise ValueError(f"The table of means repeats the types {listed(table.index[table.index.duplicated()])}.")
    n_cells = pd.Series([known_cells.get(name, np.nan) for name in names], dtype=float)
    if "n_cells" in table:
        n_cells, table = table["n_cells"], table.drop(columns="n_cells")
    elif n_cells.notna().any():
        n_cells = n_cells.fillna(n_cells.median())  # rows that the user added to st.pp.signatures' table, or renamed
    obs = pd.DataFrame({"cell_type": pd.Categorical(names, names), "n_cells": n_cells.to_numpy()}, index=names)
    means = AnnData(table.to_numpy(np.float64, na_value=np.nan), obs=obs)
    means.var_names = as_names(table.columns)
    return means
