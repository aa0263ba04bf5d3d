"""The paper's model from counts to layers: its filters, its signatures and its rules for the two weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from ..._lanes import WIDTH
from ..._logging import warn
from ..._parallel import thread_count, thread_map
from ..shares import unit
from .layers import Layers
from .scale import Expression
from .solver import MAX_SWEEPS, Solver, build_problem

if TYPE_CHECKING:
    from ..._inputs.reference import Reference

_WORKING_BYTES = 700 * 2**20  # for the solvers of all threads


@dataclass(frozen=True)
class LeastSquaresFit:
    """The minimizer of the paper's objective, in log1p counts per million."""

    layers: list[sp.csr_matrix]  # per type, spots x genes
    signatures: np.ndarray  # types x genes, zero for the genes that the filters dropped
    count_share: np.ndarray  # types x genes
    stored_genes: np.ndarray
    misfit: np.ndarray  # per spot, the mean of 1 / (1 + VU) over its counts: high if they are in unexpected genes
    convergence: dict[str, Any]


def fit_least_squares(
    counts: sp.csr_matrix,
    proportions: np.ndarray,
    present: np.ndarray,
    graph: sp.csr_matrix,
    reference: Reference | None,
    *,
    graph_weight: float | np.ndarray | None,
    reference_weight: float | np.ndarray | None,
    min_counts: float = 0,
    stored_genes: np.ndarray,
    n_jobs: int | None,
) -> LeastSquaresFit:
    """Fit every gene that passes the paper's filters, and return the layers of the ``stored_genes`` among them."""
    shares = unit(np.where(present, proportions, 0.0))
    used, n_types = shares.sum(1) > 0, shares.shape[1]
    graph = _between(graph, used)
    spots = Expression(counts, used, n_jobs)
    kept = spots.common_genes if reference is None else spots.common_genes & reference.measured
    if not kept.any():
        raise ValueError(
            'model="least_squares" fits the genes that 1% of the spots hold and that the reference, if any, measures, '
            'and there is none. Use model="counts".'
        )
    signatures = np.zeros((n_types, len(kept)))
    if reference is not None:
        signatures = _reference_signatures(reference, kept, min_counts, n_jobs)
    spots.rescale(kept)
    cross, squares = spots.moments(shares)
    gram = shares.T @ shares
    _estimate_missing(signatures, gram, cross)

    if graph_weight is None:
        error = max(squares + np.sum(signatures * (gram @ signatures - 2 * cross)), 0)
        graph_weight = _graph_weight(error, signatures, shares > 0, graph)
    if reference_weight is None:
        reference_weight = 0.1 * signatures[:, kept].std()
    weights = [np.full(n_types, weight, float) for weight in (graph_weight, reference_weight)]
    problem = build_problem(shares, graph, *weights)
    layers = Layers(spots, problem, kept, stored_genes & kept)
    count_share = np.zeros(signatures.shape, np.float32)
    # Sweeps are slowest to move a type's level as a whole, so they start from the best f that is flat within types.
    anchors = np.diag(weights[1] * (shares > 0).sum(0) + 1e-3)
    start = np.maximum(np.linalg.solve(gram + anchors, cross + anchors @ signatures), 0)

    def solve(task: int) -> tuple[np.ndarray, np.ndarray]:
        solver, misfit_sums, outcomes = Solver(problem), np.zeros((2, len(problem.spots)), np.float32), []
        for genes in layers.blocks(task, solver):
            for target, source in ((solver.u, signatures), (solver.start, start)):
                target[:, : len(genes)], target[:, len(genes) :] = source[:, genes], 0
            outcomes.append(solver.solve(misfit_sums))
            count_share[:, genes] = (solver.own_signal / np.maximum(solver.all_signal, 1e-30))[:, : len(genes)]
        return misfit_sums, np.max(outcomes, axis=0)

    bytes_per_thread = 4 * WIDTH * (len(problem.types) + 3 * len(problem.spots))
    threads = min(thread_count(n_jobs), max(_WORKING_BYTES // bytes_per_thread, 1))
    sums, outcomes = zip(*thread_map(solve, range(len(layers.tasks)), threads, "Deconvolving"), strict=True)
    sweeps, violation = np.max(outcomes, axis=0)
    if sweeps >= MAX_SWEEPS:
        warn(
            f"The least squares fit stopped after {MAX_SWEEPS} sweeps, {violation:.1e} from its optimality conditions. "
            f"Raise reference_weight (now {weights[1].min():.2g}) or lower graph_weight (now {weights[0].max():.2g})."
        )
    misfit = np.full(len(used), np.nan)
    unexpected, everything = np.sum(sums, axis=0)
    misfit[problem.spots] = unexpected / np.maximum(everything, 1)
    convergence = {
        "graph_weight": weights[0],
        "reference_weight": weights[1],
        "sweeps": int(sweeps),
        "violation": float(violation),
        "converged": bool(sweeps < MAX_SWEEPS),
    }
    return LeastSquaresFit(layers.finish(), signatures, count_share, stored_genes & kept, misfit, convergence)


def _between(graph: sp.csr_matrix, used: np.ndarray) -> sp.csr_matrix:
    """Keep the edges between two different spots that are used."""
    edges = sp.coo_matrix(graph)
    keep = used[edges.row] & used[edges.col] & (edges.row != edges.col)
    return sp.csr_matrix((edges.data[keep].astype(float), (edges.row[keep], edges.col[keep])), graph.shape)


def _reference_signatures(reference: Reference, kept: np.ndarray, min_counts: float, n_jobs: int | None) -> np.ndarray:
    """Average the reference by type on the paper's scale."""
    if reference.cells is None or reference.labels is None or reference.cell_totals is None:
        return np.log1p(1e6 * unit(reference.summed * kept))
    used = (reference.cell_totals >= min_counts) & (reference.cell_totals > 0)
    if not used.any():
        raise ValueError(
            f"min_counts={min_counts} leaves no cell of the reference, whose deepest has "
            f"{reference.cell_totals.max(initial=0):g} counts. Lower min_counts."
        )
    cells = Expression(reference.cells, used, n_jobs)
    cells.rescale(kept)
    members = (np.arange(len(reference.summed))[:, None] == reference.labels) & used
    return cells.moments(unit(members.astype(float)).T)[0]


def _estimate_missing(signatures: np.ndarray, gram: np.ndarray, cross: np.ndarray) -> None:
    """Fill the empty rows of U by nonnegative least squares of Y on V, given the others.

    Each such type gets one imagined pure spot with the tissue's mean, so a type that the spots cannot tell from
    another still has one solution.
    """
    missing, mean = np.flatnonzero(~signatures.any(1)), cross.sum(0) / gram.sum()
    signatures[missing] = mean
    for _ in range(500):
        change = 0.0
        for k in missing:
            descent = cross[k] - gram[k] @ signatures + mean - signatures[k]
            step = np.maximum(descent / (gram[k, k] + 1), -signatures[k])
            signatures[k] += step
            change = max(change, np.abs(step).max())
        if change < 1e-3:
            break


def _graph_weight(error: float, signatures: np.ndarray, present: np.ndarray, graph: sp.csr_matrix) -> float:
    """Return a tenth of the data term over the graph term, both at f = u with absent types at zero."""
    sizes = (signatures**2).sum(1)
    roughness = sizes @ (present * (graph @ ~present)).sum(0)
    if roughness == 0:  # every type is everywhere, and the paper's rule divides by zero: count all of a type's edges
        roughness = sizes @ (present * (graph @ present)).sum(0) / 2
    return float(0.1 * error / roughness) if roughness > 0 else 0.0
