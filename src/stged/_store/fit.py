"""Reading a deconvolution from an AnnData."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.names import as_names
from .._logging import listed
from .._models.shares import is_present, unit
from .slots import read_record


@dataclass(frozen=True)
class Fit:
    """A stored deconvolution, read under the user's names. Rows and genes follow any subsetting of ``adata``."""

    adata: AnnData
    key: str
    record: Mapping[str, Any]

    @property
    def model(self) -> str:
        """``"counts"`` or ``"least_squares"``."""
        return str(self.record["model"])

    @property
    def params(self) -> Mapping[str, Any]:
        """The arguments of the fit. Those that were ``None`` are left out."""
        return self.record["params"]

    @cached_property
    def cell_types(self) -> list[str]:
        """Every type of the fit, also those that no spot reports."""
        return [str(name) for name in self.record["cell_types"]]

    def index(self, cell_type: object) -> int:
        """Find a type's position, or list the valid names."""
        if str(cell_type) not in self.cell_types:
            raise KeyError(f"The fit has no cell type {cell_type!r}. Its types: {listed(self.cell_types, 40)}.")
        return self.cell_types.index(str(cell_type))

    def select(self, cell_types: Any) -> list[str]:
        """Resolve one type, several, or ``None`` for all, to the fit's names."""
        if cell_types is None:
            return self.cell_types
        names = list(cell_types) if pd.api.types.is_list_like(cell_types) else [cell_types]
        if not names:
            raise ValueError(f"The list of cell types is empty. The fit's types: {listed(self.cell_types, 40)}.")
        return list(dict.fromkeys(self.cell_types[self.index(name)] for name in names))

    def type_key(self, cell_type: object) -> str:
        """Return a type's safe key."""
        return str(self.record["keys"][self.index(cell_type)])

    def layer_key(self, cell_type: object) -> str:
        """Name a type's layer."""
        return f"{self.key}_{self.type_key(cell_type)}"

    @cached_property
    def proportions(self) -> pd.DataFrame:
        """Spots x types. Rows sum to 1, or to 0 for a skipped spot."""
        table = self._by_type("obsm", "proportions")
        if not (table.to_numpy() >= 0).all():
            raise ValueError(f"obsm['{self.key}_proportions'] was edited: it has NaN or negative values. Fit again.")
        return table

    @cached_property
    def present(self) -> np.ndarray:
        """Spots x types: where each type is reported."""
        return is_present(self.proportions.to_numpy(), self.params["min_proportion"])

    def spots(self, cell_type: object) -> np.ndarray:
        """Return the positions of the spots that hold a type."""
        return np.flatnonzero(self.present[:, self.index(cell_type)])

    @property
    def has_counts(self) -> bool:
        """Whether the model splits counts. The paper's model does not."""
        return "target_sums" in self.record

    @property
    def total_counts(self) -> pd.DataFrame:
        """Spots x types: each type's counts over all genes of the fit, zero where it is absent."""
        self._require_counts()
        return self._by_type("obsm", "total_counts")

    def values(self, cell_type: object, genes: np.ndarray | list[int] | None = None) -> sp.csr_matrix:
        """Load a type's layer, or the genes at some positions, for the spots that hold it, as a new matrix."""
        layer = self._slot("layers", self.type_key(cell_type))
        if hasattr(layer, "compute"):
            layer = layer.compute()
        elif hasattr(layer, "to_memory"):
            layer = layer.to_memory()
        layer = sp.csr_matrix(layer)
        return (layer if genes is None else layer[:, genes])[self.spots(cell_type)]

    def counts(self, cell_type: object, genes: np.ndarray | None = None) -> sp.csr_matrix:
        """Turn :meth:`values` back into counts."""
        totals, k = self.total_counts.to_numpy(), self.index(cell_type)
        counts = self.values(cell_type, genes)
        factors = (totals[self.spots(cell_type), k] / self.record["target_sums"][k]).astype(np.float32)
        np.expm1(counts.data, out=counts.data)
        counts.data *= np.repeat(factors, np.diff(counts.indptr))
        return counts

    @property
    def signatures(self) -> pd.DataFrame:
        """Genes x types: the mean profiles of the fit."""
        return self._by_type("varm", "signatures")

    @property
    def count_share(self) -> pd.DataFrame:
        """Genes x types: the share of a gene's counts that a type accounts for in the spots that hold it."""
        return self._by_type("varm", "count_share")

    @cached_property
    def reference(self) -> pd.DataFrame | None:
        """Genes x types: the reference's summed counts, if the fit had one."""
        return self._by_type("varm", "reference") if f"{self.key}_reference" in self.adata.varm else None

    @property
    def reference_profiles(self) -> pd.DataFrame | None:
        """Genes x types: the same as shares of each type's counts, shrunk a little toward the other types'."""
        return None if self.reference is None else self._by_type("varm", "reference_profiles")

    @property
    def influence(self) -> pd.DataFrame:
        """Genes x types: how far a gene's fraction of a spot moves an estimate of the type's share."""
        return self._by_type("varm", "influence")

    @property
    def stored_genes(self) -> np.ndarray:
        """Per gene, whether the layers hold it."""
        return self._slot("var", "stored").to_numpy(bool)

    @property
    def misfit(self) -> pd.Series:
        """Per spot, how badly the model fits."""
        return self._slot("obs", "misfit")

    @property
    def spot_totals(self) -> pd.Series:
        """Per spot, its counts over all genes of the fit."""
        return self._slot("obs", "spot_counts")

    @property
    def unassigned(self) -> pd.Series:
        """Per spot, the counts that no reported type took."""
        self._require_counts()
        return self._slot("obs", "unassigned")

    @property
    def unreported(self) -> np.ndarray:
        """Spots x types: the unassigned counts, shared among the types under the cutoff by their proportions."""
        return unit(self.proportions.to_numpy(float) * ~self.present) * self.unassigned.to_numpy()[:, None]

    @property
    def graph(self) -> sp.csr_matrix:
        """Spots x spots: the symmetric graph of the fit. No edge joins two slides."""
        return sp.csr_matrix(self._slot("obsp", "connectivities"))

    @property
    def spatial_key(self) -> str | None:
        """The ``obsm`` key of the coordinates. A fit on the user's own graph may have none."""
        return self.params.get("spatial_key")

    @property
    def library_key(self) -> str | None:
        """The ``obs`` column that names the slides, if the fit had one."""
        return self.params.get("library_key")

    @property
    def slots(self) -> list[str]:
        """The slots of the fit itself and of every result made from it."""
        results = (result for tool in self.record.get("results", {}).values() for result in tool.values())
        return [str(slot) for record in (self.record, *results) for slot in record["slots"]]

    def own_columns(self, attribute: str) -> list[str]:
        """Name the columns of ``obs`` or ``var`` that are the user's, not any fit's."""
        records = {key: record for key, record in self.adata.uns.items() if isinstance(record, Mapping)}
        fits = [
            Fit(self.adata, key, record)
            for key, record in records.items()
            if {"format_version", "slots"} <= set(record)
        ]
        slots = {slot for fit in fits for slot in fit.slots}
        return [column for column in getattr(self.adata, attribute) if f"{attribute}/{column}" not in slots]

    def _require_counts(self) -> None:
        if not self.has_counts:
            raise ValueError(f'This needs counts per type, and model="{self.model}" has none. Use model="counts".')

    def _slot(self, attribute: str, name: str) -> Any:
        holder, key = getattr(self.adata, attribute), f"{self.key}_{name}"
        if key not in holder:
            raise KeyError(f"adata.{attribute}[{key!r}] of the stored fit is gone. Run st.tl.deconvolve again.")
        return holder[key]

    def _by_type(self, attribute: str, name: str) -> pd.DataFrame:
        return self._slot(attribute, name)[list(self.record["keys"])].set_axis(self.cell_types, axis=1)


def is_concatenated(adata: AnnData, key: str) -> bool:
    """Whether some spots carry another fit than the one in ``uns``, as ``anndata.concat`` leaves them."""
    record = read_record(adata, key) or {}
    if not all(f"{key}_{name}" in adata.obs for name in ("fit", "misfit", "spot_counts")):
        return False
    return not set(as_names(adata.obs[f"{key}_fit"].unique())) <= {str(record.get("id"))}


def read_fit(adata: AnnData, key: str) -> Fit:
    """Open the fit that was stored under ``key``."""
    record = read_record(adata, key)
    if is_concatenated(adata, key):
        raise KeyError(
            f"adata.uns has no fit under {key!r} that covers all spots, as after concatenating fitted objects "
            "or clearing uns. Separate fits cannot be compared: run st.tl.deconvolve on the whole, with library_key."
        )
    if record is None or "model" not in record:
        raise KeyError(f"adata.uns has no fit under {key!r}. Run st.tl.deconvolve first, or pass its key_added as key.")
    return Fit(adata, key, record)
