"""The genes that mark a type's subpopulations."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._parallel import kernel, pieces
from .ranks import rank_sum_test
from .residuals import MOSTLY_OWN, Residuals

_LEAST_LOG2_FOLD_CHANGE = 0.25
_FDR = 0.05
_LEAST_Z = 2


def find_markers(
    values: sp.csr_matrix, labels: np.ndarray, residuals: Residuals, count_share: np.ndarray, n_jobs: int | None
) -> pd.DataFrame:
    """Return the genes that are higher in a cluster than in the rest, and not because of a neighbor or a covariate."""
    table = _test_clusters(values, labels, n_jobs)
    is_higher = (table["log2_fold_change"] > _LEAST_LOG2_FOLD_CHANGE) & (table["score"] > 0) & (table["padj"] < _FDR)
    is_own = np.tile(count_share > MOSTLY_OWN, (labels.max() + 1, 1))  # all that is known of a weakly expressed gene
    for cluster, candidates in enumerate(is_higher.to_numpy().reshape(is_own.shape)):
        columns = np.flatnonzero(candidates[residuals.genes])
        scores = residuals.follows(labels[residuals.sample, None] == cluster, columns)
        is_own[cluster, residuals.genes[columns]] = scores > _LEAST_Z
    return table[is_higher & is_own.ravel()].sort_values(["subpopulation", "score"], ascending=[True, False])


def _test_clusters(values: sp.csr_matrix, labels: np.ndarray, n_jobs: int | None) -> pd.DataFrame:
    """Test each cluster against the rest on log values. A row per cluster and gene, both given by position."""
    from scipy.stats import false_discovery_control

    n_clusters, n_genes = labels.max() + 1, values.shape[1]
    test = rank_sum_test(values, labels, n_clusters, n_jobs)
    sums, detected = np.zeros((2, n_clusters, n_genes))
    for spots in pieces(len(labels), 200):
        rows = values[spots]
        _add_by_cluster(np.expm1(rows.data), rows.indices, rows.indptr, labels[spots], sums, detected)
    sizes = np.bincount(labels)[:, None]
    rest = np.maximum(len(labels) - sizes, 1)
    floor = 0.01 * sums.sum(0) / len(labels) + 1e-12
    padj, tested = np.ones_like(test.pvals), detected.any(0)
    padj[:, tested] = false_discovery_control(test.pvals[:, tested], axis=1)
    columns = {
        "subpopulation": np.repeat(np.arange(n_clusters), n_genes),
        "gene": np.tile(np.arange(n_genes), n_clusters),
        "score": test.scores,
        "log2_fold_change": np.log2((sums / sizes + floor) / ((sums.sum(0) - sums) / rest + floor)),
        "pval": test.pvals,
        "padj": padj,
        "fraction": detected / sizes,
        "fraction_rest": (detected.sum(0) - detected) / rest,
    }
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


@kernel
def _add_by_cluster(
    levels: np.ndarray,
    genes: np.ndarray,
    bounds: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    detected: np.ndarray,
) -> None:
    for spot in range(len(labels)):
        for entry in range(bounds[spot], bounds[spot + 1]):
            sums[labels[spot], genes[entry]] += levels[entry]
            detected[labels[spot], genes[entry]] += levels[entry] > 0
