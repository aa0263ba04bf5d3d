"""Labelled cells or a table of means, as counts summed by type on their own genes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._logging import listed, warn
from .._parallel import kernel
from .columns import SIGNATURE_PREFIX
from .counts import as_csr, check_counts, count_slot
from .names import MAX_CELL_TYPES, as_names, check_type_count, match_names, read_rename
from .scale import is_constant, is_whole

WEAK_CELLS = 2
# What a table of means counts as where it does not say.
_ASSUMED_CELLS, _ASSUMED_DEPTH = 1000, 3000
_UNLABELLED = ("", "nan", "<NA>")


@dataclass(frozen=True)
class TypeCounts:
    """A reference on the genes in ``var``. :class:`~.reference.Reference` describes the other fields."""

    cell_types: list[str]
    summed: np.ndarray
    n_cells: np.ndarray
    sized: bool
    counts: csr_matrix | None
    row_types: np.ndarray
    var: pd.DataFrame
    unused_names: list[str]  # the keys of ``rename`` that name no label

    def warn_of_unused_names(self) -> None:
        """Report a slip in ``rename``, where it can be meant for nothing but the reference."""
        if self.unused_names:
            warn(
                f"rename has {listed(self.unused_names)}, which the reference lacks. It has {listed(self.cell_types)}."
            )


def read_types(
    reference: AnnData, *, cell_type_key: str | None, layer: str | None, rename: Mapping[Any, Any] | None, argument: str
) -> TypeCounts:
    """Sum cells by type. One row per type, with ``obs["n_cells"]`` or with fractions, is a table of means."""
    if not isinstance(reference, AnnData):
        raise TypeError(f"reference must be an AnnData of labelled cells, not {type(reference).__name__}.")
    matrix, var = count_slot(reference, layer, name="reference", argument=argument)
    labels = _label_column(reference, cell_type_key)
    row_types, cell_types = read_labels(labels, rename)
    unused_names = sorted(set(read_rename(rename)) - set(as_names(labels.unique())) - set(cell_types))
    means = as_csr(matrix) if labels.is_unique else None
    if means is not None and ("n_cells" in reference.obs or not is_whole(means.data)):
        counts, (rows, weights, sized) = None, _means_as_counts(means, reference.obs.get("n_cells"))
    else:
        counts = rows = check_counts(matrix, reference, layer, name="reference", argument=argument)
        weights, sized = np.ones(reference.n_obs), True
    summed = np.zeros((len(cell_types), len(var)))
    _add_rows(rows.indptr, rows.indices, rows.data, row_types, weights, summed)
    if not summed.any():
        raise ValueError("The reference's labelled cells have no counts.")
    n_cells = np.rint(np.bincount(row_types + 1, weights, len(cell_types) + 1)[1:]).astype(np.int64)
    if weak := [
        name for name, n, row in zip(cell_types, n_cells, summed, strict=True) if n <= WEAK_CELLS or not row.any()
    ]:
        warn(
            f"The reference has {WEAK_CELLS} cells or fewer, or no counts, of {listed(weak)}, so these signatures are "
            "weak. rename can merge such a type with a related one."
        )
    return TypeCounts(cell_types, summed, n_cells, sized, counts, row_types, var, unused_names)


def read_labels(labels: pd.Series, rename: Mapping[Any, Any] | None = None) -> tuple[np.ndarray, list[str]]:
    """Return each row's type, or -1 if it is unlabelled, and the names of the types in use, in category order."""
    categorical = pd.Categorical(labels).remove_unused_categories()
    new_names = read_rename(rename)
    names = [new_names.get(name, name) for name in as_names(categorical.categories)]
    cell_types = [name for name in dict.fromkeys(names) if name.strip() not in _UNLABELLED]
    check_type_count(len(cell_types), f"obs[{labels.name!r}]")
    if not cell_types:
        raise ValueError(f"obs[{labels.name!r}] labels no cell. Pass another column as cell_type_key.")
    return np.append(pd.Index(cell_types).get_indexer(pd.Index(names)), -1)[categorical.codes], cell_types


def table_as_anndata(table: pd.DataFrame, genes: pd.Index) -> AnnData:
    """Lay out a table of means as types x genes. The genes are the axis that has more of ``genes``, or the longer."""
    known_cells = table.attrs.get("n_cells", {})
    wanted = as_names(genes.unique())
    shared = [(match_names(as_names(axis.unique()), wanted)[0] >= 0).sum() for axis in table.axes]
    if (shared[0], table.shape[0]) > (shared[1], table.shape[1]):
        table = table.T
    check_type_count(len(table), "The table of means given as reference")
    if any(dtype.kind not in "biuf" for dtype in set(table.dtypes)):
        raise ValueError("The table of means given as reference must hold only numbers, with the names in its index.")
    names = pd.Index([name.removeprefix(SIGNATURE_PREFIX) for name in as_names(table.index)])
    if names.has_duplicates:
        raise ValueError(
            f"The table of means given as reference repeats the types {listed(names[names.duplicated()])}."
        )
    n_cells = pd.Series(np.append(list(known_cells.values()), np.nan)[match_names(list(names), list(known_cells))[0]])
    if "n_cells" in table:
        n_cells, table = table["n_cells"], table.drop(columns="n_cells")
    elif known_cells and n_cells.hasnans:
        warn(
            f"attrs['n_cells'] of the table of means lacks {listed(names[n_cells.isna()])}, so a typical number of "
            "cells is assumed. Add them there, or rename types with rename."
        )
        n_cells = n_cells.fillna(np.median(list(known_cells.values())))
    obs = pd.DataFrame({"cell_type": pd.Categorical(names, names), "n_cells": n_cells.to_numpy()}, index=names)
    means = AnnData(table.to_numpy(np.float64, na_value=np.nan), obs=obs)
    means.var_names = as_names(table.columns)
    return means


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
    """Return the labels. Without a key, a table of means has them in ``obs["cell_type"]`` or in ``obs_names``."""
    if cell_type_key is None and "n_cells" in reference.obs and reference.n_obs <= MAX_CELL_TYPES:
        return reference.obs.get("cell_type", reference.obs_names.to_series())
    if cell_type_key not in list(reference.obs):
        columns = [name for name, dtype in reference.obs.dtypes.items() if dtype.kind != "f"]
        message = f"cell_type_key must name the column of reference.obs that holds cell types, not {cell_type_key!r}."
        message += " A table of means needs none if it is a DataFrame." if not columns else ""
        raise (ValueError if cell_type_key is None else KeyError)(f"{message} Candidates: {listed(columns, 20)}.")
    return reference.obs[cell_type_key]


def _means_as_counts(means: csr_matrix, cells: pd.Series | None) -> tuple[csr_matrix, np.ndarray, bool]:
    """Return means on the scale of a cell's counts, the cells behind each, and whether that scale is the table's."""
    if not np.isfinite(means.data).all() or (means.data < 0).any():
        raise ValueError("The reference's means have NaN, infinite or negative values. Pass means of raw counts.")
    means = means.astype(np.float64)
    totals = np.asarray(means.sum(1)).ravel()
    normalized = is_constant(totals[totals > 0]) or totals.max() < 2
    if not normalized and means.max() < 30 and len(totals) > 2 and is_constant(np.asarray(means.expm1().sum(1))):
        raise ValueError("The reference's means look log-normalized. Pass means of raw counts, or the cells.")
    # Means of logarithms keep no exact trace. But a cell with this many counts has genes with more than 10 of them.
    if not normalized and means.shape[1] > 2000 and 2 < means.max() < 10 and np.median(totals) > 1000:
        warn(f"The reference's means look log-normalized (maximum {means.max():.3g}). They must be means of counts.")
    n_cells = np.full(len(totals), float(_ASSUMED_CELLS))
    if cells is not None and cells.notna().any():
        n_cells = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
        if not (np.isfinite(n_cells) & (n_cells >= 1)).all():
            raise ValueError(f"The reference's n_cells must be 1 or more for each type, not {listed(cells)}.")
        if not normalized:
            return means, n_cells, True
    return means.multiply(_ASSUMED_DEPTH / np.where(totals > 0, totals, 1)[:, None]).tocsr(), n_cells, False
