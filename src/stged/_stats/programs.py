"""Groups of genes that vary together across the tissue within one type."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.cluster.hierarchy import cut_tree, fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import chdtrc

from .._models.shares import unit
from .states import States

_FDR = 0.05
_LEAST_EXPLAINED = 0.04  # of a gene's variance
_LEAST_CHANGE = 0.1  # standard deviation of the explained part, relative to the gene's mean
_LEAST_SIGNAL = 1  # explained variance summed over a program's genes: its score is then more signal than noise
_CUT = 0.5  # the least mean correlation at which two groups of genes are one program


@dataclass(frozen=True)
class Programs:
    """The genes of all programs, in the order of the dendrogram's leaves, and the spots' scores."""

    genes: pd.DataFrame  # program (from 0), gene (a position), explained, pval, padj
    correlation: np.ndarray  # genes x genes
    tree: np.ndarray  # as scipy's linkage gives it
    scores: np.ndarray  # spots x programs


def find_programs(states: States, n_programs: int | None, n_genes: int, min_genes: int) -> Programs:
    """Cluster the variable genes by the spatially weighted correlation of their fitted values, and score the spots."""
    residuals = states.residuals
    table, to_foreign, to_own, effects = _variable_genes(states, n_genes)
    genes, n_foreign = table["gene"].to_numpy(), to_foreign.shape[1]
    nothing = Programs(
        table[:0].assign(program=0), np.zeros((0, 0)), np.zeros((0, 4)), np.zeros((len(residuals.weights), 0))
    )
    if len(genes) < min_genes:
        return nothing
    foreign_effects, own_effects = effects[:n_foreign], effects[n_foreign:]
    parts = [(block @ to_own, block[:, genes] - block @ to_foreign @ foreign_effects) for block in residuals.blocks()]
    components, values = (np.vstack(part) for part in zip(*parts, strict=True))
    fitted = own_effects.T @ weighted_covariance(components, residuals.data.graph) @ own_effects
    spread = np.sqrt(np.maximum(fitted.diagonal(), 1e-30))
    distances = np.clip(1 - fitted / np.outer(spread, spread), 0, 2).astype(float)

    labels = _modules(_tree(distances), table["explained"].to_numpy(), n_programs, min_genes)
    kept = np.flatnonzero(labels >= 0)
    if not len(kept):
        return nothing
    tree = _tree(distances[np.ix_(kept, kept)])
    leaves = leaves_list(tree)
    kept, children = kept[leaves], tree[:, :2]
    children[children < len(kept)] = np.argsort(leaves)[children[children < len(kept)].astype(int)]
    programs = labels[kept]

    members = unit(np.eye(programs.max() + 1, dtype=np.float32)[programs].T).T
    probes = -to_foreign @ (foreign_effects[:, kept] @ members)
    probes[genes[kept]] += members
    scores = states.scores(probes)[0]
    standardized = values[:, kept] / values[:, kept].std(0)
    correlation = weighted_covariance(standardized, residuals.data.graph)
    return Programs(
        table.iloc[kept].assign(program=programs), correlation, tree, (scores - scores.mean(0)) / scores.std(0)
    )


def weighted_covariance(values: np.ndarray, graph: sp.csr_matrix) -> np.ndarray:
    """Return X'WX / n, symmetrized, where W gives half its weight to the spot and half to its neighbors, if any."""
    centered = values - values.mean(0)
    degrees = np.ravel(graph.sum(1))
    weights = graph + sp.diags(np.where(degrees > 0, degrees, 1))
    weights = (sp.diags(1 / np.ravel(weights.sum(1))) @ weights).astype(values.dtype)
    products = centered.T @ (weights @ centered)
    return (products + products.T) / 2 / len(values)


def _variable_genes(states: States, n_genes: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Test each gene for following the type's own components, after those of other types.

    Also return the probes that give both kinds, made orthonormal, and their effects on the variable genes.
    """
    from scipy.stats import false_discovery_control

    residuals, n_foreign = states.residuals, states.foreign.shape[1]
    probes, n_spots = np.hstack([states.foreign, states.own]), len(residuals.sample)
    components, triangle = np.linalg.qr(residuals.matrix @ probes)
    probes = probes @ np.linalg.inv(triangle)
    effects = components.T @ residuals.matrix
    unexplained = np.maximum(n_spots - (effects**2).sum(0), 1e-3 * n_spots) * (residuals.scale > 0)
    # A gene's own noise is part of the components, and must not count as agreement with them.
    squares = _without(effects - probes.T * unexplained, residuals.amount_errors()) ** 2
    own, foreign = squares[n_foreign:].sum(0), squares[:n_foreign].sum(0)
    # A few stray counts in the spots where a component is extreme would otherwise pass for agreement.
    observed = (components**2).T @ (residuals.matrix - components @ effects) ** 2
    variances = np.maximum(observed, unexplained / (n_spots - residuals.basis.shape[1]) + 1e-12)
    statistic = (squares / variances)[n_foreign:].sum(0)
    pvals = chdtrc(max(states.own.shape[1], 1), statistic.astype(float))
    table = pd.DataFrame({"gene": np.arange(len(own)), "explained": np.minimum(own / n_spots, 1), "pval": pvals})
    table["padj"] = false_discovery_control(pvals)
    least_change = _LEAST_CHANGE if residuals.data.are_counts else 0
    is_large = own > least_change**2 * residuals.scale**2 * (residuals.weights[residuals.sample] ** 2).sum()
    table = table[(table["padj"] < _FDR) & is_large & (own > np.maximum(foreign, _LEAST_EXPLAINED * n_spots))]
    to_states = np.linalg.inv(triangle)[n_foreign:, n_foreign:] @ effects[n_foreign:, table["gene"]]
    patterns = states.scores(states.own)[0][residuals.sample] @ to_states
    table = table[residuals.follows(patterns, table["gene"].to_numpy()) > 0].nlargest(n_genes, "explained")
    return table, probes[:, :n_foreign], probes[:, n_foreign:], effects[:, table["gene"]]


def _without(effects: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Take from each row of effects what an error in the types' amounts explains.

    A strong program makes the fit overrate its type, which shifts every other gene a little. The regression is robust,
    so that the program's own genes do not steer it.
    """
    left = effects.copy()
    for row, effect in zip(left, effects, strict=True):
        for _ in range(10):
            weights = 1 / np.sqrt(1 + (row / 2) ** 2)
            row[:] = effect - errors @ np.linalg.lstsq(errors * weights[:, None], effect * weights)[0]
    return left


def _tree(distances: np.ndarray) -> np.ndarray:
    return linkage(squareform(distances, checks=False), "average")


def _modules(tree: np.ndarray, explained: np.ndarray, n_programs: int | None, min_genes: int) -> np.ndarray:
    """Cut the tree at a fixed height, or at the highest that gives ``n_programs``.

    Programs are numbered from the strongest. Genes of small or weak groups get -1.
    """
    cuts = [fcluster(tree, 1 - _CUT, "distance")] if n_programs is None else cut_tree(tree).T[::-1]
    most = 0
    for labels in cuts:
        signal = np.bincount(labels, explained)
        is_large = (np.bincount(labels) >= min_genes) & (signal >= (_LEAST_SIGNAL if n_programs is None else 0))
        if n_programs in (None, is_large.sum()):
            return np.where(is_large, np.argsort(np.argsort(-signal * is_large)), -1)[labels]
        most = max(most, int(is_large.sum()))
    raise ValueError(
        f"n_programs={n_programs}, but the {len(tree) + 1} variable genes form at most {most} groups of "
        f"min_genes={min_genes} or more. Lower either, or leave n_programs out."
    )
