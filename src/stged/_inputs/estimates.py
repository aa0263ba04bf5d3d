"""Several estimates of the proportions, matched by name to the spots and to one another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._logging import listed, warn
from .._models.shares import unit
from .names import check_type_count, match_names, read_rename
from .proportions import read_proportions

MOST_ESTIMATES = 100


def read_estimates(
    adata: AnnData, estimates: Any, rename: Mapping[Any, Any] | None
) -> tuple[np.ndarray, list[str], list[str]]:
    """Return estimates x spots x types, the estimates' names and the types'. A skipped spot's row is zero."""
    new_names = read_rename(rename)
    tables = {name: _read(adata, name, estimate, new_names) for name, estimate in _named(estimates).items()}
    # The table that R has changed least gives the types their names.
    by_spelling = sorted(tables, key=lambda name: np.mean([c.count(".") + c.startswith("X") for c in tables[name]]))
    cell_types: list[str] = []
    for name in by_spelling:
        columns = list(tables[name].columns)
        positions, ambiguous = match_names(columns, cell_types)
        if ambiguous:
            raise ValueError(
                f"The columns {listed(ambiguous)} of the estimate {name!r} could each stand for several types of the "
                "other estimates. Give each its real name with rename."
            )
        if cell_types and (positions < 0).all():
            raise ValueError(
                f"The estimate {name!r} shares no cell type with the others. It has {listed(columns)}, and they have "
                f"{listed(cell_types)}. Map one set of names to the other with rename."
            )
        tables[name].columns = [cell_types[i] if i >= 0 else own for own, i in zip(columns, positions, strict=True)]
        cell_types += [own for own, i in zip(columns, positions, strict=True) if i < 0]
    check_type_count(len(cell_types), "estimates")
    for name, table in tables.items():
        if missing := [cell_type for cell_type in cell_types if cell_type not in table]:
            warn(f"The estimate {name!r} lacks {listed(missing)}, which it votes as zero. rename can pair types.")
    values = [table.reindex(columns=cell_types, fill_value=0).to_numpy(np.float64) for table in tables.values()]
    return unit(np.array(values)), list(tables), cell_types


def _named(estimates: Any) -> dict[str, Any]:
    if isinstance(estimates, Mapping):
        pairs = [(str(name), estimate) for name, estimate in estimates.items()]
    elif isinstance(estimates, Sequence | pd.Index) and not isinstance(estimates, str):
        pairs = [(item if isinstance(item, str) else f"estimate {i + 1}", item) for i, item in enumerate(estimates)]
    else:
        raise TypeError(
            f"estimates must be a list or a mapping of obsm keys and DataFrames, not a {type(estimates).__name__}."
        )
    if not 2 <= len(pairs) <= MOST_ESTIMATES:
        raise ValueError(f"estimates must hold from 2 to {MOST_ESTIMATES} estimates, not {len(pairs)}.")
    names = pd.Index([name for name, _ in pairs])
    if not names.is_unique:
        raise ValueError(f"estimates names {listed(names[names.duplicated()].unique())} more than once.")
    return dict(pairs)


def _read(adata: AnnData, name: str, estimate: Any, new_names: dict[str, str]) -> pd.DataFrame:
    stored = adata.obsm.get(estimate) if isinstance(estimate, str) else estimate
    if isinstance(stored, np.ndarray):
        raise TypeError(f"The estimate {name!r} is an array without names. Pass a DataFrame with a column per type.")
    try:
        table = read_proportions(adata, estimate)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In the estimate {name!r}: {error}") from None
    columns, renamed = list(table.columns), list(new_names.values())
    positions = match_names(columns, list(new_names))[0]
    table.columns = [renamed[i] if i >= 0 else column for column, i in zip(columns, positions, strict=True)]
    return table if table.columns.is_unique else table.T.groupby(level=0, sort=False).sum().T
