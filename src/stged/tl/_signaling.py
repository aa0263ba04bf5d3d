"""What communication and ligand activity both read from a fit."""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from .._inputs.names import symbol_key
from .._inputs.options import check_column
from .._stats.signaling import detection_rate, is_leaked
from .._store import Fit


def gene_columns(fit: Fit, gene_symbols: str | None) -> dict[str, int]:
    """Map the symbols of the stored genes to their columns. Of two that differ only in case, the first counts."""
    var = fit.adata.var
    if gene_symbols is not None:
        check_column("gene_symbols", gene_symbols, var, "adata.var")
    column = gene_symbols or fit.params.get("gene_symbols")
    names = var.get(column, var.index).tolist()
    first: dict[str, int] = {}
    for i in np.flatnonzero(fit.stored_genes).tolist():
        first.setdefault(symbol_key(str(names[i])), i)
    return {str(names[i]): i for i in first.values()}


def type_counts(fit: Fit, cell_type: str, genes: np.ndarray) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return a type's counts of some genes, and its totals, in the spots that hold it.

    The paper's model has no counts. Its values per million are applied to the type's share of the spot's total.
    """
    spots = fit.spots(cell_type)
    if fit.has_counts:
        return fit.counts(cell_type, genes), fit.total_counts[cell_type].to_numpy()[spots]
    totals = (fit.spot_totals * fit.proportions[cell_type]).to_numpy()[spots]
    return sp.diags(totals / 1e6, format="csr") @ fit.values(cell_type, genes).expm1(), totals


def mean_profiles(fit: Fit) -> np.ndarray:
    """Genes x types: the fit's signatures on a linear scale."""
    signatures = fit.signatures.to_numpy(float)
    return signatures if fit.has_counts else np.expm1(signatures)


def leaked_genes(fit: Fit, genes: np.ndarray, counts: Mapping[str, sp.csr_matrix]) -> np.ndarray:
    """Genes x the types of ``counts``: the genes that a type may owe to another, also to one that is not reported."""
    columns = [fit.index(name) for name in counts]
    detected = np.zeros((len(genes), len(fit.cell_types)))
    detected[:, columns] = np.column_stack([detection_rate(rows) for rows in counts.values()])
    profiles = fit.reference_profiles
    reference = None if profiles is None else profiles.to_numpy(float)[genes]
    levels, count_share = mean_profiles(fit)[genes], fit.count_share.to_numpy()[genes]
    return is_leaked(levels, count_share, detected, reference, fit.proportions.to_numpy())[:, columns]
