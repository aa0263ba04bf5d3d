"""Raw counts from any slot and container."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse, vstack

from .._logging import listed
from .._parallel import pieces
from .scale import SAMPLE_ROWS, is_whole, why_not_counts

_DENSE_BLOCK = 2**24  # entries


def read_counts(adata: AnnData, layer: str | None, *, name: str = "adata", argument: str = "layer") -> csr_matrix:
    """Return the checked counts of ``adata``'s genes, sharing memory with it where possible. Never write to them."""
    matrix, var = count_slot(adata, layer, name=name, argument=argument)
    counts = check_counts(matrix, adata, layer, name=name, argument=argument)
    if not var.index.equals(adata.var_names):
        counts = as_csr(counts[:, _raw_columns(adata, name)])
    if not counts.nnz:
        raise ValueError(f"{slot_name(adata, layer, name)} holds no counts. {_advice(adata, layer, argument)}")
    return counts


def count_slot(
    adata: AnnData, layer: str | None, *, name: str = "adata", argument: str = "layer"
) -> tuple[Any, pd.DataFrame]:
    """Return the matrix that ``layer`` names, unread, and the ``var`` of its columns: ``.raw`` has its own."""
    if 0 in adata.shape:
        raise ValueError(f"{name} is empty: it has {adata.n_obs} rows and {adata.n_vars} genes.")
    slots = _slots(adata)
    if layer not in slots:
        raise KeyError(f"{argument}={layer!r} names nothing in {name}. It has: {listed(s or 'X' for s in slots)}.")
    matrix = _matrix(adata, layer)
    if matrix is None:
        raise ValueError(f"{name}.X is None. {_advice(adata, layer, argument)}")
    return matrix, adata.raw.var if _is_raw(adata, layer) else adata.var


def check_counts(
    block: Any, adata: AnnData | None = None, layer: str | None = None, *, name: str = "adata", argument: str = "layer"
) -> csr_matrix:
    """Return a matrix, or a block of its rows, as canonical CSR, and refuse it unless it holds counts.

    A block may be all zeros. With ``adata``, the error names the slot that does hold counts.
    """
    counts = as_csr(block)
    logged = adata is not None and layer is None and "log1p" in adata.uns
    if problem := why_not_counts(counts, logged=logged):
        raise ValueError(f"{slot_name(adata, layer, name)} {problem}. {_advice(adata, layer, argument)}")
    return counts


def as_csr(matrix: Any) -> csr_matrix:
    """Load any matrix as CSR with sorted indices and no duplicate or zero entries. The input is never changed."""
    if hasattr(matrix, "compute"):
        matrix = matrix.compute()
    elif hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if not issparse(matrix):
        rows = pieces(matrix.shape[0], max(_DENSE_BLOCK // max(matrix.shape[1], 1), 1))
        blocks = [csr_matrix(_numeric(np.asarray(matrix[piece]))) for piece in rows]
        return vstack(blocks, format="csr") if blocks else csr_matrix(matrix.shape)
    counts = _numeric(csr_matrix(matrix))
    if not counts.has_canonical_format or np.count_nonzero(counts.data) < counts.nnz:
        counts = counts.copy()
        counts.sum_duplicates()
        counts.eliminate_zeros()
    return counts


def slot_name(adata: AnnData | None, layer: str | None, name: str) -> str:
    """Spell a slot as the user would type it."""
    if layer is None:
        return f"{name}.X"
    return f"{name}.raw.X" if adata is not None and _is_raw(adata, layer) else f"{name}.layers[{layer!r}]"


def _numeric(matrix: Any) -> Any:
    kind, size = matrix.dtype.kind, matrix.dtype.itemsize
    if kind in "iu" or (kind == "f" and size in (4, 8)):
        return matrix if matrix.dtype.isnative else matrix.astype(matrix.dtype.newbyteorder("="))
    if kind not in "bfO":
        raise TypeError(f"Counts must be real numbers, but their dtype is {matrix.dtype}.")
    return matrix.astype(np.float32)


def _slots(adata: AnnData) -> list[str | None]:
    layers = [key for key in adata.layers if key is not None]
    return [None, *layers, *(["raw"] if adata.raw is not None and "raw" not in layers else [])]


def _is_raw(adata: AnnData, layer: str | None) -> bool:
    return layer == "raw" and "raw" not in adata.layers


def _matrix(adata: AnnData, layer: str | None) -> Any:
    return adata.X if layer is None else adata.raw.X if _is_raw(adata, layer) else adata.layers[layer]


def _raw_columns(adata: AnnData, name: str) -> np.ndarray:
    raw_names = adata.raw.var_names
    columns, missing = raw_names.get_indexer_non_unique(adata.var_names)
    if len(missing):
        raise ValueError(f"{name}.raw lacks {listed(adata.var_names[missing])}. Use {name}.raw.to_adata() instead.")
    if len(columns) > adata.n_vars:
        repeated = raw_names[raw_names.duplicated()].unique()
        raise ValueError(f"{name}.raw repeats the genes {listed(repeated)}. Use {name}.raw.to_adata() instead.")
    return columns


def _advice(adata: AnnData | None, layer: str | None, argument: str) -> str:
    found = []
    for slot in _slots(adata) if adata is not None else []:
        if slot != layer and (matrix := _matrix(adata, slot)) is not None:
            counts = as_csr(matrix[:SAMPLE_ROWS])
            if counts.nnz and not why_not_counts(counts):
                found.append((not is_whole(counts.data), f"{argument}={slot!r}"))
    if not found:
        return f"Raw counts are needed: put them in a layer and name it with {argument}."
    return "Pass the raw counts: " + " or ".join(text for rank, text in found if rank == min(found)[0]) + "."
