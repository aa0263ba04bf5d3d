"""Which columns of another tool's table are cell types, and under what names."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from .._logging import listed, warn
from .names import MAX_CELL_TYPES, as_names

SIGNATURE_PREFIX = "means_per_cluster_mu_fg_"  # of the columns of cell2location's reference signatures

# cell2location's summaries of its posterior, as its current and its first versions name them.
_PREFIX = re.compile(
    rf"(means?|q\d+|stds|sd)_?(cell_abundance_w_sf_|spot_factors_?)({SIGNATURE_PREFIX})?(?=.)", re.IGNORECASE
)
# SPOTlight's residual, Stereoscope's noise, DestVI's spare types, and the columns of Space Ranger's positions.
_NO_TYPE = re.compile(
    r"res_ss|noise_term|additional_\d+|Unnamed: \d+|in_tissue|array_(row|col)|image(row|col)|pxl_(row|col)_in_fullres"
)


def type_columns(table: pd.DataFrame, source: str, keep: Collection[str] = ()) -> pd.DataFrame:
    """Keep the columns that are cell types, without cell2location's prefix. Those in ``keep`` stay as they are."""
    columns = _type_names(as_names(table.columns), source, set(keep))
    table = table.iloc[:, list(columns)].set_axis(list(columns.values()), axis=1).infer_objects()
    if 0 in table.shape:
        raise ValueError(f"{source} has {len(table)} spots and {table.shape[1]} cell types.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(f"{source} has duplicate columns {listed(repeated)}, which is ambiguous. Name each type once.")
    if text := [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(f"{source} must hold only numbers, but the columns {listed(text)} do not. Drop them.")
    if extra := [name for name in _beside_fractions(table) if name not in keep]:
        warn(f"The columns {listed(extra)} of {source} are left out, as they do not look like cell types.")
    return table.drop(columns=extra)


def is_transposed(table: pd.DataFrame) -> bool:
    """Whether a table is plainly types x spots, judged without the spots' names."""
    if any(_PREFIX.match(name) for name in table.index[:MAX_CELL_TYPES]):
        return True
    # Tangram's scores can sum to 1 over the spots, so sums alone do not tell.
    wide = table.shape[1] > table.shape[0]
    whole = [_all_whole(table.sum(axis=axis).to_numpy()) for axis in (0, 1)]
    return wide and (table.shape[1] > MAX_CELL_TYPES or (whole[0] and not whole[1]))


def is_whole_spot(totals: np.ndarray) -> np.ndarray:
    """Mark the totals that are 1, or 100 percent, up to rounding."""
    return np.isclose(totals, 1, rtol=0.01) | np.isclose(totals, 100, rtol=0.01)


def _all_whole(totals: np.ndarray) -> bool:
    return bool(is_whole_spot(totals[totals > 0]).all())


def _type_names(names: list[str], source: str, keep: set[str]) -> dict[int, str]:
    """Map the positions of the columns that name a type to that name."""
    prefixes = {i: found for i, name in enumerate(names) if name not in keep and (found := _PREFIX.match(name))}
    if not prefixes:
        return {i: name for i, name in enumerate(names) if name in keep or not _NO_TYPE.fullmatch(name)}
    usable = {i: found for i, found in prefixes.items() if found[1].lower() not in ("stds", "sd")}
    summaries = sorted({found[1] for found in usable.values()})
    if not summaries:
        raise ValueError(
            f"{source} holds cell2location's standard deviations (stds), not abundances. Use its q05 or means table."
        )
    if len(summaries) > 1:
        raise ValueError(f"{source} mixes cell2location's {listed(summaries)}. Keep the columns of one of them.")
    columns = {i: names[i][found.end() :] for i, found in usable.items()}
    return columns | {i: name for i, name in enumerate(names) if name in keep and name not in columns.values()}


def _beside_fractions(table: pd.DataFrame) -> list[str]:
    """Name the columns that are coordinates, a total, or large numbers beside fractions that sum to 1 without them."""
    values = np.nan_to_num(table.to_numpy(np.float64, na_value=np.nan), posinf=0, neginf=0)
    if _all_whole(values.sum(1)):
        return []
    names = table.columns.str.lower()
    extra = names.isin(["x", "y", "z"]) & ("x" in names and "y" in names)
    total = names.isin(["total", "sum"])
    if total.any() and np.allclose(values[:, total][:, 0], values[:, ~(extra | total)].sum(1), rtol=0.01):
        extra |= total
    small = ~extra & (values.max(0) <= 1.01)
    whole = np.isclose(values[:, small].sum(1), 1, rtol=0.01)
    if whole.mean() > 0.9 and whole.sum() > 5 and small.sum() > 1:
        extra = ~small
    return [] if extra.all() else list(table.columns[extra])
