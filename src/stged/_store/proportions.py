"""Tables of proportions: safe column names in ``obsm[key]``, the real ones in ``uns[key]``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._logging import listed
from .fit import is_concatenated
from .slots import check_key, header, read_record, replace, safe_keys, storable


def proportion_slots(adata: AnnData, key: str, table: pd.DataFrame, details: Mapping[str, Any]) -> dict[str, Any]:
    """Lay out a table that has a row per spot and real names for columns."""
    keys = safe_keys(table.columns)
    return {
        f"obsm/{key}": pd.DataFrame(table.to_numpy(), index=adata.obs_names, columns=keys),
        f"uns/{key}": header() | storable({"cell_types": table.columns, "keys": keys, **details}),
    }


def owned_proportion_slots(adata: AnnData, key: str) -> list[str]:
    """Name the slots under ``key`` if they hold proportions that this package wrote."""
    record = read_record(adata, key)
    return [f"obsm/{key}", f"uns/{key}"] if record is not None and "model" not in record else []


def holds_proportions(adata: AnnData, key: str, table: pd.DataFrame) -> bool:
    """Whether this package has stored the same table under ``key``."""
    if key not in adata.obsm or not owned_proportion_slots(adata, key):
        return False
    stored = read_proportions(adata, key)
    return list(stored.columns) == list(table.columns) and np.allclose(stored, table, atol=1e-6)


def write_proportions(adata: AnnData, key: str, table: pd.DataFrame, details: Mapping[str, Any]) -> None:
    """Store proportions (a row per spot, zeros for a skipped one) with the ``details`` of how they were made."""
    check_key(key)
    fit_key = key.removesuffix("_proportions")
    old = owned_proportion_slots(adata, key)
    if fit_key != key and is_concatenated(adata, fit_key):
        old = [*old, f"obsm/{key}"]
    elif fit_key != key and read_record(adata, fit_key) is not None and key in adata.obsm:
        if holds_proportions(adata, key, table):
            return
        raise ValueError(
            f"obsm[{key!r}] holds the proportions that the stored fit used, and the new ones differ. "
            "Store them under another key_added, then pass that key to st.tl.deconvolve as proportions."
        )
    replace(adata, old, proportion_slots(adata, key, table, details))


def read_proportions(adata: AnnData, key: str) -> Any:
    """Return ``obsm[key]``; a table that this package stored comes under its real names."""
    record = read_record(adata, key)
    if key not in adata.obsm:
        raise KeyError(f"adata.obsm has no {key!r}. It has: {listed(adata.obsm)}.")
    table = adata.obsm[key]
    if record is None or not isinstance(table, pd.DataFrame):
        return table
    return table.rename(columns=dict(zip(record["keys"], record["cell_types"], strict=True)))


def read_ensemble_weights(adata: AnnData, key: str) -> pd.DataFrame:
    """Return the weights that were stored with an ensemble's proportions."""
    record = read_record(adata, key)
    if record is None or "weights" not in record:
        raise KeyError(f"No ensemble is stored under {key!r}. Run st.tl.ensemble first, or pass its key_added as key.")
    return record["weights"].astype({"estimate": object}).reset_index(drop=True)
