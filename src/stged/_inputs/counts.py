"""Raw counts from any slot and container, and the tests that tell them from normalized values."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse, vstack

from .._logging import listed
from .._parallel import pieces

MAX_COUNT = 2**32
_SAMPLE_ROWS = 200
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
    if _is_raw(adata, layer):
        return adata.raw.X, adata.raw.var
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise ValueError(f"{name}.X is None. {_advice(adata, layer, argument)}")
    return matrix, adata.var


def check_counts(
    block: Any, adata: AnnData | None = None, layer: str | None = None, *, name: str = "adata", argument: str = "layer"
) -> csr_matrix:
    """Return a matrix, or a block of its rows, as canonical CSR, and refuse it unless it holds counts.

    A block may be all zeros. With ``adata``, the error names the slot that does hold counts.
    """
    counts = as_csr(block)
    if problem := _problem(counts):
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


def is_whole(values: np.ndarray) -> bool:
    """Whether all values are integers, up to the rounding that undoing a logarithm leaves."""
    return values.dtype.kind in "iu" or bool(np.allclose(values, np.rint(values), rtol=1e-5, atol=0))


def is_constant(totals: np.ndarray) -> bool:
    """Whether rows were scaled to one total."""
    return len(totals) > 1 and bool(np.ptp(totals) <= 1e-3 * totals.max())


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
        assert adata is not None
        matrix = adata.X if slot is None else count_slot(adata, slot)[0]
        if slot != layer and matrix is not None:
            counts = as_csr(matrix[:_SAMPLE_ROWS])
            if counts.nnz and not _problem(counts):
                found.append((not is_whole(counts.data), f"{argument}={slot!r}"))
    if not found:
        return f"Raw counts are needed: put them in a layer and name it with {argument}."
    return "Pass the raw counts: " + " or ".join(text for rank, text in found if rank == min(found)[0]) + "."


def _problem(counts: csr_matrix) -> str | None:
    """Say why a matrix does not hold counts. Every value's range is checked, and the pattern of a sample of rows."""
    if not counts.nnz:
        return None
    values = counts.data
    low = values.min()
    high = 0 if values.dtype.kind in "iu" and values.itemsize <= 4 else values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        return "has NaN or infinite values"
    if low < 0:
        return f"has negative values (minimum {low:.3g}), so it looks scaled"
    if high > MAX_COUNT:
        return f"has a value of {high:.3g}, and the limit for a count is {MAX_COUNT:,}"
    if values.dtype.kind in "iu":
        return None
    filled = np.flatnonzero(np.diff(counts.indptr))
    sample = counts[filled[:: -(-len(filled) // _SAMPLE_ROWS)]].astype(np.float64)
    if is_whole(sample.data) or not (scale := _transformation(sample)):
        return None
    return f"looks {scale} (maximum {high:.3g}, not integers)"


def _transformation(sample: csr_matrix) -> str | None:
    """Tell transformed counts from the fractional ones that removing ambient RNA leaves."""
    rows = np.split(sample.data, sample.indptr[1:-1])
    levels = [distinct[:4] for row in rows if len(distinct := np.unique(row)) >= 3]
    several, small = len(rows) >= 5, sample.data.max() < 30
    for base in (np.e, 2, 10) if small else ():
        if several and is_constant(np.array([(base**row - 1).sum() for row in rows])):
            return "log-normalized"
        if _count_steps([base**level - 1 for level in levels]).size > len(levels) / 2 > 0:
            # Tiny values are as evenly spaced before the exponential as after it.
            return "log-normalized" if _count_steps(levels).size <= len(levels) / 2 else "normalized"
    if several and is_constant(np.array([row.sum() for row in rows])):
        return "normalized to a fixed total"
    steps = _count_steps(levels)
    if steps.size > max(len(levels) / 2, 4):
        # Each row is counts times a factor. Removing contamination never gives a factor above 1.
        low, high = np.quantile(steps, [0.2, 0.8])
        return "normalized by size factors" if high > max(1.02, 1.02 * low) else None
    return _by_spread(sample, small) if len(rows) >= 30 else None


def _count_steps(levels: list[np.ndarray]) -> np.ndarray:
    """Return the step of each row whose smallest values are whole multiples of one step."""
    steps = []
    for level in levels:
        step = np.diff(level, prepend=0).min()
        multiples = level / step
        if multiples[-1] < 50 and np.abs(multiples - np.rint(multiples)).max() < 0.01:
            steps.append(step)
    return np.array(steps)


def _by_spread(sample: csr_matrix, small: bool) -> str | None:
    """Judge by the genes' variances, which for counts are at least their means."""
    common = sample.getnnz(0) >= 0.2 * sample.shape[0]
    if common.sum() < 10:
        return None
    values = sample[:, common].toarray()
    mean, variance = values.mean(0), values.var(0)
    if np.mean(np.abs(np.sqrt(variance) - 1) < 0.2) > 0.9 and np.quantile(mean, 0.95) > 2 * np.quantile(mean, 0.05):
        return "scaled to unit variance"
    top = np.argsort(mean)[-10:]
    return "log-normalized" if small and np.median(variance[top] / mean[top]) < 0.3 < mean[top[0]] / 5 else None
