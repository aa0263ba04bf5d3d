"""The reference, cells or a table of means, as counts summed by type on the spots' genes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .counts import as_csr
from .genes import is_technical, pair_genes
from .signatures import WEAK_CELLS, read_types, table_as_anndata


@dataclass(frozen=True)
class Reference:
    """A reference on the spots' genes.

    Attributes
    ----------
    cell_types
        The types' names.
    summed
        Types x genes: counts summed over the type's cells, zero for a gene that the reference lacks.
    measured
        Which genes the reference has.
    technical
        Which are ribosomal or mitochondrial.
    n_cells
        Cells per type: 0 for a type that the reference lacks, 1,000 where a table of means does not say.
    sized
        Whether ``summed / n_cells`` is on the scale of a cell's counts.
    counts, row_types, gene_pairs
        The cells as given, or ``None`` for a table; each one's type or -1; and the map from their genes to the spots'.
    """

    cell_types: list[str]
    summed: np.ndarray
    measured: np.ndarray
    technical: np.ndarray
    n_cells: np.ndarray
    sized: bool
    counts: csr_matrix | None
    row_types: np.ndarray
    gene_pairs: csr_matrix

    @property
    def cell_sizes(self) -> np.ndarray | None:
        """Counts per cell on the shared genes, if known. A type without counts gets the others' median."""
        sizes = self.summed.sum(1) / np.maximum(self.n_cells, 1)
        return np.where(sizes > 0, sizes, np.median(sizes[sizes > 0])) if self.sized and sizes.any() else None

    @property
    def weak(self) -> np.ndarray:
        """Which types rest on two cells or fewer, or on no counts."""
        return (self.n_cells <= WEAK_CELLS) | ~self.summed.any(1)

    @property
    def labels(self) -> np.ndarray:
        """The type of each row of ``cells``."""
        return self.row_types[self.row_types >= 0]

    @cached_property
    def cells(self) -> csr_matrix | None:
        """Labelled cells x the spots' genes, or ``None`` for a table of means."""
        return None if self.counts is None else as_csr(self.counts[self.row_types >= 0] @ self.gene_pairs)

    @cached_property
    def cell_totals(self) -> np.ndarray | None:
        """The counts of each row of ``cells``, over all the reference's genes."""
        if self.counts is None:
            return None
        return np.asarray(self.counts.sum(1), dtype=np.float64).ravel()[self.row_types >= 0]

    def select(self, cell_types: Sequence[str]) -> "Reference":
        """Keep these types, in this order. One that the reference lacks gets no cells and a row of zeros."""
        names = list(cell_types)
        rows = pd.Index(self.cell_types).get_indexer(pd.Index(names))
        new_types = np.append(pd.Index(names).get_indexer(pd.Index(self.cell_types)), -1)
        return replace(
            self,
            cell_types=names,
            summed=self.summed[rows] * (rows >= 0)[:, None],
            n_cells=self.n_cells[rows] * (rows >= 0),
            row_types=new_types[self.row_types],
        )


def read_reference(
    reference: AnnData | pd.DataFrame,
    adata: AnnData,
    *,
    cell_type_key: str | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
    with_proportions: bool = False,
) -> Reference:
    """Read labelled cells or a table of means. Of the spots, only ``var`` is used.

    ``with_proportions`` says that ``rename`` may also hold the names of a table of proportions.
    """
    if isinstance(reference, pd.DataFrame):
        if layer is not None:
            raise ValueError(f"reference_layer={layer!r} is for an AnnData, but reference is a table. Leave it out.")
        reference, cell_type_key = table_as_anndata(reference, adata.var_names), "cell_type"
    types = read_types(reference, cell_type_key=cell_type_key, layer=layer, rename=rename, argument="reference_layer")
    if not with_proportions:
        types.warn_of_unused_names()
    pairs = pair_genes(types.var, adata.var, gene_symbols)
    summed = np.ascontiguousarray(types.summed @ pairs)
    if not summed.any():
        raise ValueError("The reference has no counts in the genes that it shares with the spots.")
    measured = pairs.getnnz(0) > 0
    technical = is_technical(adata.var) | (is_technical(types.var) @ pairs > 0)
    return Reference(
        types.cell_types, summed, measured, technical, types.n_cells, types.sized, types.counts, types.row_types, pairs
    )
