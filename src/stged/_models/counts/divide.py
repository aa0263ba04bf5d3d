"""Dividing each count among the types of its spot."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from ..._parallel import kernel
from .kernels import TINY
from .neighbors import local_signatures


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    """Turn an integer into a pointer. A kernel cannot take a list of layers without compiling anew in each process."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(address), generate


@kernel
def _parts(
    y: np.ndarray,
    places: np.ndarray,
    exposures: np.ndarray,
    noise: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
    parts: np.ndarray,
    ratio: np.ndarray,
) -> None:
    """Find one spot's counts per type, as ``parts * ratio``.

    First in proportion to the expected counts m_k. Then once more with each m_k moved toward the type's part x_k, by
    ``(1 + c x_k) / (1 + c m_k)`` for its squared coefficient of variation c: a surprise goes to who can vary most.
    """
    one = np.float32(1)
    phi, total = np.empty(len(y), np.float32), np.empty(len(y), np.float32)
    for p in range(len(y)):
        phi[p] = dispersions[places[p]]
        total[p] = TINY
    for k in range(len(exposures)):
        exposure = exposures[k]
        if exposure > 0:
            for p in range(len(y)):
                parts[k, p] = signatures[k, places[p]]
            for p in range(len(y)):
                parts[k, p] *= exposure
                total[p] += parts[k, p]
    for p in range(len(y)):
        ratio[p] = y[p] / total[p]
        total[p] = TINY
    for k in range(len(exposures)):
        spread = noise[k]
        if exposures[k] > 0:
            for p in range(len(y)):
                cm = spread * phi[p] * parts[k, p]
                parts[k, p] *= (one + cm * ratio[p]) / (one + cm)
                total[p] += parts[k, p]
    for p in range(len(y)):
        ratio[p] = y[p] / total[p]


@kernel
def divide(
    rows: tuple[np.ndarray, ...],
    exposures: np.ndarray,
    noise: np.ndarray,
    present: np.ndarray,
    place_of: np.ndarray,
    signatures: np.ndarray,
    dispersions: np.ndarray,
    panel_signatures: np.ndarray,
    around: tuple[np.ndarray, ...],
    alpha: float,
    stored_genes: np.ndarray,
    data_addresses: np.ndarray,
    index_addresses: np.ndarray,
    index_type: Any,
    total_counts: np.ndarray,
    gene_sums: np.ndarray,
) -> None:
    """Divide some spots' counts, and write each reported type's row at its address in that type's layer.

    ``signatures`` and ``dispersions`` have gene i at ``place_of[i]``, the panel first. ``signatures`` is scratch: each
    spot writes its graph term over the panel. An ``alpha`` of zero stands for no graph term.
    """
    data, genes, starts, ends = rows
    longest = 0
    for j in range(len(starts)):
        longest = max(longest, ends[j] - starts[j])
    parts, ratio = np.empty((len(signatures), longest), np.float32), np.empty(longest, np.float32)
    y, places, kept = np.empty(longest, np.float32), np.empty(longest, np.uint32), np.empty(longest, np.uint32)
    for j in range(len(starts)):
        values, columns = data[starts[j] : ends[j]], genes[starts[j] : ends[j]]
        n, n_kept = len(values), 0
        for p in range(n):
            y[p] = values[p]
            places[p] = place_of[np.uint32(columns[p])]
            kept[np.uint32(n_kept)] = p
            n_kept += stored_genes[np.uint32(columns[p])]
        if alpha > 0:
            local_signatures(around, j, exposures[j], panel_signatures, alpha, signatures)
        _parts(y[:n], places, exposures[j], noise[j], signatures, dispersions, parts, ratio)
        for k in range(len(signatures)):
            if not present[j, k]:
                continue
            x, sums, total = parts[k], gene_sums[k], 0.0
            for p in range(n):
                x[p] *= ratio[p]
                total += x[p]
            total_counts[j, k] = total
            for p in range(n):
                sums[np.uint32(columns[p]), 0] += x[p]
                sums[np.uint32(columns[p]), 1] += y[p]
            out = numba.carray(_pointer(data_addresses[j, k]), n_kept, np.float32)
            out_genes = numba.carray(_pointer(index_addresses[j, k]), n_kept, index_type)
            if n_kept == n:
                for p in range(n):
                    out[p] = x[p]
                    out_genes[p] = columns[p]
            else:
                for p in range(n_kept):
                    out[p] = x[kept[p]]
                    out_genes[p] = columns[kept[p]]
