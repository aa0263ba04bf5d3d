"""The AnnData behind a tool's ``data`` argument."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from anndata import AnnData

from .._logging import listed

if TYPE_CHECKING:
    from spatialdata import SpatialData

Data: TypeAlias = "AnnData | SpatialData"


def read_table(data: Data, table_key: str | None) -> AnnData:
    """Return ``data`` itself, or a SpatialData's table. Its only table needs no ``table_key``."""
    if isinstance(data, AnnData):
        if table_key is not None:
            raise ValueError(f"table_key={table_key!r} is for a SpatialData, but data is an AnnData. Leave it out.")
        return data
    name = _table_name(data, table_key)  # first, because it refuses what is no SpatialData
    return data.tables[name]


def writable(data: Data, table_key: str | None, *, copy: bool) -> tuple[Data, AnnData]:
    """Return the object that a tool writes to, and its table. A SpatialData's copy shares its other elements."""
    table = read_table(data, table_key)
    if not copy:
        if table.isbacked and table.is_view:
            raise ValueError("data is a subset of a backed file and cannot be written to. Pass copy=True.")
        return data, table
    table = table.to_memory(copy=True) if table.isbacked else table.copy()
    if isinstance(data, AnnData):
        return table, table
    elements = {name: element for _, name, element in data.gen_elements()} | {_table_name(data, table_key): table}
    return type(data).init_from_elements(elements, attrs=dict(data.attrs)), table


def choose_table(names: list[str], table_key: str | None) -> str:
    """Pick among a SpatialData's tables."""
    if table_key is None and len(names) == 1:
        return names[0]
    if table_key is None or table_key not in names:
        raise KeyError(f"table_key={table_key!r} names no table of this SpatialData. Its tables: {listed(names)}.")
    return table_key


def _table_name(data: Data, table_key: str | None) -> str:
    if not hasattr(data, "tables"):
        raise TypeError(f"data must be an AnnData or a SpatialData, not {type(data).__name__}.")
    return choose_table(list(data.tables), table_key)
