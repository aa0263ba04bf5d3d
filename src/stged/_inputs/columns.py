"""Which columns of another tool's table are cell types, and under what names."""

import re
from collections.abc import Collection

import pandas as pd

from .._logging import listed
from .names import as_names

# cell2location's summaries of its posterior, as it names them now and as it did before version 0.05.
_PREFIX = re.compile(r"(means?|q\d+|stds|sd)_?(cell_abundance_w_sf_|(?:spot|nUMI)_factors_?)(?=.)")
# SPOTlight's residual, Stereoscope's noise and DestVI's spare types.
_NO_TYPE = re.compile(r"res_ss|noise_term|additional_\d+")


def type_columns(table: pd.DataFrame, source: str, keep: Collection[str] = ()) -> pd.DataFrame:
    """Keep the columns that are cell types, without cell2location's prefix. Those in ``keep`` stay as they are."""
    names = as_names(table.columns)
    prefixes = {i: found for i, name in enumerate(names) if name not in keep and (found := _PREFIX.match(name))}
    if prefixes:
        usable = {i: found for i, found in prefixes.items() if found[1] not in ("stds", "sd")}
        summaries = sorted({found[0] for found in usable.values()})
        if not summaries:
            raise ValueError(
                f"{source} holds cell2location's standard deviations (stds), not abundances. Use its q05 or means table."
            )
        if len(summaries) > 1:
            raise ValueError(f"{source} mixes cell2location's {listed(summaries)}. Keep the columns of one of them.")
        columns = {i: names[i][found.end() :] for i, found in usable.items()}
    else:
        position = {"x", "y"} if {"x", "y"} <= set(names) else set()
        columns = {i: n for i, n in enumerate(names) if n in keep or not (_NO_TYPE.fullmatch(n) or n in position)}
    table = table.iloc[:, list(columns)].set_axis(list(columns.values()), axis=1).infer_objects()
    if 0 in table.shape:
        raise ValueError(f"{source} has {len(table)} spots and {table.shape[1]} cell types.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(f"{source} has duplicate columns {listed(repeated)}, which is ambiguous. Name each type once.")
    if text := [name for name, dtype in table.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(f"{source} must hold only numbers, but the columns {listed(text)} do not. Drop them.")
    return table
