"""NicheNet's ligand activity: how well a ligand's regulatory potential picks out a set of genes."""

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import false_discovery_control, rankdata

_GENES_PER_STRATUM = 20


def activities(potential: np.ndarray, is_target: np.ndarray, ligands: np.ndarray) -> pd.DataFrame:
    """Score the columns ``ligands`` of ``potential`` (genes x all ligands) as predictors of ``is_target``.

    Some genes are targets of nearly every ligand. So the p-value compares each responding gene only with genes to
    which the other ligands give a like potential.
    """
    scaled = potential / np.maximum(np.abs(potential).sum(0), np.finfo(float).tiny)
    total, n_targets, rows = scaled.sum(1), is_target.sum(), []
    for ligand in ligands:
        scores, prevalence = potential[:, ligand], is_target.mean()
        if not np.ptp(scores):
            rows.append((0.5, prevalence, 0.0, 0.0, 1.0))  # chance, where the trapezoid would give over one half
            continue
        auroc = (rankdata(scores)[is_target].mean() - (n_targets + 1) / 2) / (len(scores) - n_targets)
        aupr = _aupr(scores, is_target)
        strata = rankdata((scaled[:, ligand] - total).astype(np.float32), method="min") // _GENES_PER_STRATUM
        pval = _stratified_rank_test(scores, is_target, strata.astype(np.int64))
        rows.append((auroc, aupr, aupr - prevalence, np.corrcoef(scores, is_target)[0, 1], pval))
    table = pd.DataFrame(rows, columns=["auroc", "aupr", "aupr_corrected", "pearson", "pval"], dtype=float)
    return table.assign(padj=false_discovery_control(table["pval"]))


def _stratified_rank_test(scores: np.ndarray, is_target: np.ndarray, strata: np.ndarray) -> float:
    """Return van Elteren's one-sided p-value that the targets score higher within strata."""
    sizes, hits = np.bincount(strata), np.bincount(strata, is_target)
    ranks = pd.Series(scores).groupby(strata).rank().to_numpy() / (sizes[strata] + 1) - 0.5
    variance = np.sum(hits * (sizes - hits) / np.maximum(sizes * (sizes - 1), 1) * np.bincount(strata, ranks**2))
    return float(ndtr(-ranks[is_target].sum() / np.sqrt(variance))) if variance else 1.0


def _aupr(scores: np.ndarray, is_target: np.ndarray) -> float:
    """Integrate precision over recall by trapezoids, from a precision of 1. Genes that tie enter together."""
    order = np.argsort(-scores)
    cuts = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    found = np.cumsum(is_target[order])[cuts]
    return float(np.trapezoid(np.append(1, found / (cuts + 1)), np.append(0, found / found[-1])))


def is_top_target(potential: np.ndarray, n_targets: int) -> np.ndarray:
    """Mark each column's ``n_targets`` largest values and those that tie with them. Zero is no potential."""
    cutoff = np.sort(potential, axis=0)[-min(n_targets, len(potential))]
    return (potential >= cutoff) & (potential > 0)
