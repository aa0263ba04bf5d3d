"""Writing a deconvolution to an AnnData."""

import re
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._models.shares import influence, reference_profiles
from .fit import is_concatenated, read_fit
from .proportions import holds_proportions, owned_proportion_slots, proportion_slots
from .slots import header, read_record, replace, safe_keys, storable

_PSEUDOCOUNT = 0.5  # so that a reference's type of few cells neither claims nor denies a rare gene
_SLOTS = {
    "obs": ["fit", "misfit", "spot_counts", "unassigned"],
    "obsm": ["proportions", "total_counts", "spatial"],
    "obsp": ["connectivities"],
    "var": ["stored"],
    "varm": ["signatures", "count_share", "influence", "reference", "reference_profiles"],
}
_RESULTS = r"subpopulation|pseudotime|terminal_state|(fate|program)_\d+|X_umap|X_states"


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
    for name, values in _gene_tables(fit).items():
        slots[f"varm/{key}_{name}"] = pd.DataFrame(values.T, index=adata.var_names, columns=keys, dtype=np.float32)
    fit_id = zlib.crc32(fit.signatures.tobytes() + fit.proportions.to_numpy().tobytes())
    slots[f"obs/{key}_fit"] = np.full(adata.n_obs, fit_id)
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
        "id": fit_id,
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


def _gene_tables(fit: NewFit) -> dict[str, np.ndarray]:
    """Types x genes. What takes all genes to work out is stored too, so that a subset of them gives the same result."""
    profiles = np.expm1(fit.signatures) if fit.total_counts is None else fit.signatures
    tables = {"signatures": fit.signatures, "count_share": fit.count_share}
    tables["influence"] = influence(profiles, fit.proportions.to_numpy(float))
    if fit.reference is not None:
        tables |= {"reference": fit.reference, "reference_profiles": reference_profiles(fit.reference, _PSEUDOCOUNT, 0)}
    return tables


def fit_slots(adata: AnnData, key: str) -> list[str]:
    """Name the slots that a new fit under ``key`` replaces."""
    if is_concatenated(adata, key):
        return _leftovers(adata, key)
    old = read_fit(adata, key).slots if "model" in (read_record(adata, key) or {}) else []
    return old + owned_proportion_slots(adata, f"{key}_proportions")


def _leftovers(adata: AnnData, key: str) -> list[str]:
    """Name what concatenation may have kept of earlier fits, whose own lists of slots are gone."""
    types = list(adata.obsm.get(f"{key}_proportions", []))
    slots = [f"uns/{name}" for name in (key, f"{key}_proportions") if read_record(adata, name) is not None]
    slots += [f"{attribute}/{key}_{name}" for attribute, names in _SLOTS.items() for name in names]
    slots += [f"layers/{key}_{name}" for name in types]
    result = re.compile(f"{re.escape(key)}_({_RESULTS})_({'|'.join(map(re.escape, types))})")
    by_spot = ((attribute, str(name)) for attribute in ("obs", "obsm") for name in getattr(adata, attribute))
    return slots + [f"{attribute}/{name}" for attribute, name in by_spot if result.fullmatch(name)]


def layer_keys(key: str, cell_types: Iterable[str]) -> list[str]:
    """Name the layers of a fit."""
    return [f"{key}_{name}" for name in safe_keys(cell_types)]
