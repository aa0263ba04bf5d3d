"""Results of the downstream tools, stored with the fit that they came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .fit import Fit
from .slots import has, replace, storable, storable_frame, text_array

_WHOLE_FIT = "_all"  # no type's key starts with an underscore


@dataclass(frozen=True)
class Result:
    """What one run of a tool found, for one type or for the whole fit.

    Names of parameters, tables and columns are the tool's own. The user's names appear only as values.
    """

    params: Mapping[str, Any] = field(default_factory=dict)  # scalars, and lists of numbers or strings
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # the index is not kept
    obs: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row per spot that holds the type
    obsm: Mapping[str, np.ndarray] = field(default_factory=dict)  # floats, the same rows


def write_results(fit: Fit, tool: str, results: Mapping[str | None, Result], stale: Iterable[str] = ()) -> None:
    """Store a tool's results by type, or under ``None`` for the whole fit, each in place of the one before.

    The same types' results of the ``stale`` tools, which were made from the ones before, are removed.
    """
    adata = fit.adata
    record = dict(adata.uns[fit.key])  # a subset shares its parent's nested dicts, so none is changed in place
    entries = {name: dict(record.get("results", {}).get(name, {})) for name in (tool, *stale)}
    old = [f"uns/{fit.key}"]
    new: dict[str, Any] = {}
    for cell_type, result in results.items():
        scope = _scope(fit, cell_type)
        slots = _spot_slots(fit, cell_type, result) if cell_type is not None else {}
        old += [slot for by_type in entries.values() if scope in by_type for slot in by_type.pop(scope)["slots"]]
        new |= slots
        entries[tool][scope] = storable({"params": result.params, "tables": result.tables, "slots": text_array(slots)})
    record["results"] = {**record.get("results", {}), **entries}
    replace(adata, old, new | {f"uns/{fit.key}": record})


def _spot_slots(fit: Fit, cell_type: str, result: Result) -> dict[str, Any]:
    """Spread a type's rows over all spots, missing where it is absent."""
    spots, n_obs, suffix = fit.spots(cell_type), fit.adata.n_obs, fit.type_key(cell_type)
    slots = {}
    for name, column in storable_frame(result.obs).items():
        slots[f"obs/{fit.key}_{name}_{suffix}"] = column.set_axis(spots).reindex(range(n_obs)).array
    for name, values in result.obsm.items():
        spread = np.full((n_obs, values.shape[1]), np.nan, np.float32)
        spread[spots] = values
        slots[f"obsm/{fit.key}_{name}_{suffix}"] = spread
    return slots


def read_result(fit: Fit, tool: str, cell_type: object = None) -> Result:
    """Load a tool's result, or say which call makes it. Tables are copies, with text as plain strings."""
    entry = _entries(fit, cell_type).get(tool)
    if entry is None:
        subject, argument = ("", "") if cell_type is None else (f" for {cell_type!r}", f", {cell_type!r}")
        raise KeyError(f"No result of {tool} is stored{subject}. Run st.tl.{tool}(data{argument}) first.")
    params, tables = entry.get("params", {}), {name: _plain(table) for name, table in entry.get("tables", {}).items()}
    if cell_type is None:
        return Result(params, tables)
    spots, obs, obsm = fit.spots(cell_type), {}, {}
    for slot in entry["slots"]:
        attribute, key = slot.split("/")
        name = key.removeprefix(f"{fit.key}_").removesuffix(f"_{fit.type_key(cell_type)}")
        if attribute == "obs":
            column = fit.adata.obs[key]  # the user may have named or merged groups
            obs[name] = (column.astype("category") if name == "subpopulation" else column).array[spots]
        else:
            obsm[name] = np.asarray(fit.adata.obsm[key])[spots]
    return Result(params, tables, pd.DataFrame(obs, index=fit.adata.obs_names[spots]), obsm)


def results_of(fit: Fit, cell_type: object) -> list[str]:
    """Name the tools that have a result for a type, or for the whole fit with ``None``."""
    return list(_entries(fit, cell_type))


def _entries(fit: Fit, cell_type: object) -> dict[str, Any]:
    """Find the results by tool. One whose columns the user has deleted is no longer there."""
    scope, tools = _scope(fit, cell_type), fit.adata.uns[fit.key].get("results", {})
    entries = {tool: by_type[scope] for tool, by_type in tools.items() if scope in by_type}
    return {tool: entry for tool, entry in entries.items() if all(has(fit.adata, slot) for slot in entry["slots"])}


def _scope(fit: Fit, cell_type: object) -> str:
    return _WHOLE_FIT if cell_type is None else fit.type_key(cell_type)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    text = [name for name, dtype in table.dtypes.items() if dtype == "category"]
    return table.astype(dict.fromkeys(text, object)).reset_index(drop=True)
