"""Writing a deconvolution to an AnnData."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .fit import read_fit
from .proportions import holds_proportions, owned_proportion_slots, proportion_slots
from .slots import header, read_record, replace, safe_keys, storable


@dataclass(frozen=True)
class NewFit:
    """What a model hands over to be stored. Types are in the order of ``proportions``' columns."""

    model: str
    params: Mapping[str, Any]
    convergence: Mapping[str, Any]
    proportions: pd.DataFrame  # spots x types; zeros for a skipped spot
    layers: list[Any]  # per type, spots x genes, in memory or on disk
    signatures: np.ndarray  # types x genes
    count_share: np.ndarray  # types x genes
    stored_genes: np.ndarray  # per gene, whether the layers hold it
    misfit: np.ndarray
    spot_totals: np.ndarray
    graph: sp.csr_matrix
    reference: np.ndarray | None = None  # types x genes, the reference's summed counts
    coordinates: np.ndarray | None = None  # only if the table itself has none
    total_counts: np.ndarray | None = None  # spots x types; this and the next only from a model that splits counts
    target_sums: np.ndarray | None = None  # per type, the total that its layer is normalized to


def write_fit(adata: AnnData, key: str, fit: NewFit) -> None:
    """Store a fit in place of the one under ``key`` and of all results made from that one."""
    keys = safe_keys(fit.proportions.columns)
    slots = {f"layers/{name}": layer for name, layer in zip(layer_keys(key, fit.proportions), fit.layers, strict=True)}
    slots |= proportion_slots(adata, f"{key}_proportions", fit.proportions, {})
    if holds_proportions(adata, f"{key}_proportions", fit.proportions):  # keep the record of how they were made
        slots[f"uns/{key}_proportions"] = adata.uns[f"{key}_proportions"]
    for name, values in {
        "signatures": fit.signatures,
        "count_share": fit.count_share,
        "reference": fit.reference,
    }.items():
        if values is not None:
            slots[f"varm/{key}_{name}"] = pd.DataFrame(values.T, index=adata.var_names, columns=keys, dtype=np.float32)
    slots[f"var/{key}_stored"] = fit.stored_genes
    slots[f"obs/{key}_misfit"] = fit.misfit
    slots[f"obs/{key}_spot_counts"] = fit.spot_totals
    slots[f"obsp/{key}_connectivities"] = fit.graph
    params = dict(fit.params)
    if fit.coordinates is not None:
        params["spatial_key"] = f"{key}_spatial"
        slots[f"obsm/{key}_spatial"] = fit.coordinates
    if fit.total_counts is not None:
        slots[f"obsm/{key}_total_counts"] = pd.DataFrame(fit.total_counts, index=adata.obs_names, columns=keys)
        slots[f"obs/{key}_unassigned"] = np.maximum(fit.spot_totals - fit.total_counts.sum(1), 0)
    record = {
        "model": fit.model,
        "params": params,
        "convergence": fit.convergence,
        "cell_types": fit.proportions.columns,
        "keys": keys,
        "target_sums": fit.target_sums,
        "slots": [*slots, f"uns/{key}"],
        "results": {},
    }
    replace(adata, fit_slots(adata, key), slots | {f"uns/{key}": header() | storable(record)})


def fit_slots(adata: AnnData, key: str) -> list[str]:
    """Name the slots that a new fit under ``key`` replaces."""
    old = read_fit(adata, key).slots if "model" in (read_record(adata, key) or {}) else []
    return old + owned_proportion_slots(adata, f"{key}_proportions")


def layer_keys(key: str, cell_types: Iterable[str]) -> list[str]:
    """Name the layers of a fit."""
    return [f"{key}_{name}" for name in safe_keys(cell_types)]
