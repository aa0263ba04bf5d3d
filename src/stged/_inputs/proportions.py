"""Other tools' proportions, matched by name to the spots and to the reference's types."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse

from .._logging import listed, warn
from .._models.shares import unit
from .._store import proportions as stored
from .._store import safe_keys
from .columns import is_whole_spot, type_columns
from .names import as_names, check_type_count, match_names, read_rename

# Least squares without bounds leaves small negative weights. More than this share of a spot is something else.
_NEGATIVE_SHARE = 0.1


def read_proportions(
    adata: AnnData,
    proportions: Any,
    *,
    known_types: Sequence[str] | None = None,
    cell_types: Sequence[Any] | None = None,
    rename: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """Return ``adata``'s spots x types, with rows that sum to 1, or to 0 for a skipped spot.

    ``proportions`` is a key of ``obsm``, a table, or an array whose columns ``cell_types`` names. ``known_types`` are
    the reference's names after ``rename``: columns resolve to them and come in their order, before any others.
    """
    table = _spot_table(adata, proportions, cell_types)
    known, new_names = list(known_types) if known_types is not None else [], read_rename(rename)
    table = type_columns(table, "proportions", keep=[*known, *new_names])
    check_type_count(table.shape[1], "proportions")
    names = _resolve_types(as_names(table.columns), known, new_names)
    values = table.to_numpy(np.float64, na_value=np.nan)
    order = [name for name in known if name in names]
    others = [name for name in dict.fromkeys(names) if name not in order]
    if known and not order:
        raise ValueError(
            f"proportions and the reference share no cell type. proportions has {listed(others)}, the reference "
            f"{listed(known)}. Map one set of names to the other with rename, or pass no reference."
        )
    if known and others:
        warn(
            f"The reference lacks {listed(others)}, whose expression is learned from the spots alone. Its types "
            f"without proportions: {listed(name for name in known if name not in order)}. rename can pair them."
        )
    order += others
    shares = unit(_weights(values, adata.obs_names) @ (np.array(names)[:, None] == np.array(order)))
    return pd.DataFrame(shares, index=adata.obs_names, columns=order)


def _spot_table(adata: AnnData, proportions: Any, cell_types: Sequence[Any] | None) -> pd.DataFrame:
    """Return a table with a row for each spot, NaN where the proportions lack it."""
    if isinstance(proportions, str):
        if proportions.startswith("stds_cell_abundance"):
            raise ValueError(
                f"obsm[{proportions!r}] holds cell2location's standard deviations (stds), not abundances. "
                "Pass proportions='q05_cell_abundance_w_sf' or 'means_cell_abundance_w_sf'."
            )
        proportions = stored.read_proportions(adata, proportions)
    if hasattr(proportions, "to_memory"):
        proportions = proportions.to_memory()
    if isinstance(proportions, pd.DataFrame):
        if cell_types is not None:
            raise ValueError(
                "cell_types names the columns of a bare array, but proportions is a table with its own names. "
                "Leave it out, or change names with rename."
            )
        return _align(proportions, adata.obs_names)
    if len(getattr(proportions, "shape", ())) != 2:
        raise TypeError(
            f"proportions must be a key of obsm, a DataFrame or a 2-D array, not this {type(proportions).__name__}."
        )
    if cell_types is None or isinstance(cell_types, str):
        raise ValueError("proportions is an array without names. List the types of its columns in cell_types.")
    names = as_names(cell_types)
    check_type_count(len(names), "cell_types")
    shape = (adata.n_obs, len(names))
    if proportions.shape not in (shape, shape[::-1]):
        raise ValueError(f"proportions has shape {proportions.shape}, but spots x cell_types is {shape}.")
    values = proportions.toarray() if issparse(proportions) else np.asarray(proportions)
    return pd.DataFrame(values if values.shape == shape else values.T, columns=names)


def _align(table: pd.DataFrame, spots: pd.Index) -> pd.DataFrame:
    if table.index.equals(spots):
        return table
    if isinstance(table.index, pd.RangeIndex) and table.shape[1] > 1 and table.dtypes.iloc[0].kind == "O":
        table = table.set_index(table.columns[0])  # a file read without index_col
    distinct = as_names(spots.unique())
    labels = [pd.Index(as_names(axis)) for axis in table.axes]
    matches = [match_names(distinct, axis.unique().tolist())[0] for axis in labels]
    axis = int((matches[1] >= 0).sum() > (matches[0] >= 0).sum())
    table, names, rows = table.T if axis else table, labels[axis], matches[axis]
    if names.equals(spots):
        return table
    # Unnamed spots are numbered from 0 by anndata and from 1 by R, so equal numbers are different spots.
    one_off = (
        (distinct[0], distinct[-1]) == ("0", str(len(spots) - 1)) and "0" not in names and str(len(spots)) in names
    )
    if (rows < 0).all() or one_off:
        raise ValueError(
            f"The spot names of proportions do not match adata.obs_names. Its rows are like {listed(labels[0][:3])}"
            f", its columns like {listed(labels[1][:3])}, and the spots like {listed(spots[:3])}. Spots are matched "
            "by name: if you know that the order is the same, set proportions.index = adata.obs_names."
        )
    for where, index in (("adata.obs_names", spots), ("proportions", names)):
        if not index.is_unique:
            raise ValueError(
                f"{where} has duplicate spot names ({listed(index[index.duplicated()].unique(), 3)}), so spots cannot "
                "be matched by name. Make them unique on both sides, or store the table in adata.obsm and pass its key."
            )
    check_type_count(table.shape[1], "proportions")
    return table.reset_index(drop=True).reindex(rows)


def _resolve_types(columns: list[str], known: list[str], new_names: dict[str, str]) -> list[str]:
    """Give each column its final name."""
    targets = list(dict.fromkeys([*new_names, *known]))
    positions, ambiguous = match_names(columns, targets)
    for column, position in zip(columns, positions, strict=True):
        # R numbers the second of two names that it has made the same.
        twin = f"{column}.1"
        if position >= 0 and column != targets[position] and twin in columns and positions[columns.index(twin)] < 0:
            ambiguous[twin] = [targets[position]]
    if ambiguous:
        column, options = next(iter(ambiguous.items()))
        raise ValueError(
            f"The columns {listed(ambiguous)} of proportions are ambiguous: {column!r} could be {listed(options)}, and "
            "several names have the same form once R has changed them. Give each its real name with rename."
        )
    by_key = dict(zip(safe_keys(known), known, strict=True))  # as in obsm["stged_proportions"]
    names = [targets[i] if i >= 0 else by_key.get(column, column) for column, i in zip(columns, positions, strict=True)]
    if unused := [old for old, new in new_names.items() if old not in names and new not in known]:
        warn(f"rename has {listed(unused)}, which neither proportions nor the reference has.")
    return [new_names.get(name, name) for name in names]


def _weights(values: np.ndarray, spots: pd.Index) -> np.ndarray:
    """Return finite weights of zero or more, with a row of zeros for each spot that is skipped."""
    if np.isinf(values).any():
        raise ValueError(f"proportions has infinite values, in the spots {listed(spots[np.isinf(values).any(1)], 3)}.")
    missing = np.isnan(values)
    weights = np.where(values > 0, values, 0)
    totals, negative = weights.sum(1), -np.where(values < 0, values, 0).sum(1)
    if (wrong := negative > _NEGATIVE_SHARE * np.maximum(totals, np.median(totals))).any():
        raise ValueError(
            f"proportions has negative values (minimum {np.nanmin(values):.3g}) in spots {listed(spots[wrong], 3)}. "
            "Pass fractions or abundances; if these are unconstrained weights, use proportions.clip(lower=0)."
        )
    if (negative > 1e-3 * totals).any():
        warn(f"Small negative proportions (minimum {np.nanmin(values):.3g}) are read as zero.")
    # A blank is a zero where the rest of the row is already whole, or where no spot has the type.
    weights[missing[:, ~missing.all(0)].any(1) & ~is_whole_spot(totals)] = 0
    skipped = ~weights.any(1)
    if skipped.all():
        raise ValueError("proportions is zero or NaN in every spot. If NaN means absent, use proportions.fillna(0).")
    if skipped.any():
        warn(
            f"{skipped.sum():,} of {len(spots):,} spots are skipped, because their proportions are missing, NaN or all "
            f"zero: {listed(spots[skipped], 3)}."
        )
    return weights
