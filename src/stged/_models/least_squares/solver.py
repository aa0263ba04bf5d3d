"""The minimizer of the paper's objective, for ``WIDTH`` genes at a time.

For each gene, over f >= 0 at the (spot j, type k) pairs present:

    sum_j (y_j - sum_k v_jk f_jk)^2 + sum_k a_k sum_{edges jj'} w_jj' (f_jk - f_j'k)^2 + sum_jk b_k (f_jk - u_k)^2

Given its neighbors, a spot's optimum is f_k = max(0, c_k + v_k r) / d_k, where r = y - sum_k v_k f_k is its residual,
c_k = b_k u_k + a_k sum_j' w f_j'k and d_k = b_k + a_k sum_j' w. That is one convex, piecewise linear equation in r,
which Newton's method solves. Sweeps over the spots replace d by a smaller e and add (e - d) f to c. This
over-relaxation leaves the optimum where it is, and converges for any e > d / 2.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._lanes import block, load, maximum, spread, store, total, where_positive
from ..._parallel import kernel

MAX_SWEEPS = 2000
_TOLERANCE = 8e-3  # roughly the largest error that is left, in log counts per million
_SMALLEST_DIAGONAL = 1e-4  # makes a spot's step unique where both weights are zero


class Problem(NamedTuple):
    """What all genes share. Spots are reordered so that neighbors are close in memory; pairs follow their spots."""

    spots: np.ndarray  # the row of the input
    first_pair: np.ndarray  # per spot
    types: np.ndarray  # per pair, as are the next five
    shares: np.ndarray  # v
    diagonal: np.ndarray  # d
    inverse: np.ndarray  # 1 / e
    inertia: np.ndarray  # e - d
    first_edge: np.ndarray
    neighbors: np.ndarray  # per edge, the other pair
    edge_weights: np.ndarray  # a w
    reference_weights: np.ndarray  # b, per type
    tolerance: float  # of the largest change in a sweep


def build_problem(
    shares: np.ndarray, graph: sp.csr_matrix, graph_weights: np.ndarray, reference_weights: np.ndarray
) -> Problem:
    """Lay out the unknowns, which are the positive ``shares`` (spots x types), and the edges between them."""
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    spots = order[shares[order].any(1)]
    shares, graph = shares[spots], graph[spots][:, spots]
    rows, types = np.nonzero(shares)
    by_type = [np.flatnonzero(types == k) for k in range(shares.shape[1])]
    blocks = [graph[rows[pairs]][:, rows[pairs]] * weight for pairs, weight in zip(by_type, graph_weights, strict=True)]
    position = np.argsort(np.concatenate(by_type))
    edges = sp.block_diag(blocks, "csr", np.float32)[position][:, position]
    edges.eliminate_zeros()
    pull = edges @ np.ones(len(types))
    diagonal = pull + reference_weights[types]
    # Young's optimal factor, for a Jacobi iteration that contracts by the graph's share of the diagonal
    contraction = np.quantile(pull / np.maximum(diagonal, _SMALLEST_DIAGONAL), 0.9)
    factor = min(2 / (1 + np.sqrt(1 - contraction**2)), 1.85)
    relaxed = np.maximum(np.where(pull > 0, diagonal / factor, diagonal), _SMALLEST_DIAGONAL)
    return Problem(
        spots.astype(np.uint32),
        np.searchsorted(rows, np.arange(len(spots) + 1)).astype(np.uint32),
        types.astype(np.uint32),
        shares[rows, types].astype(np.float32),
        diagonal.astype(np.float32),
        (1 / relaxed).astype(np.float32),
        (relaxed - diagonal).astype(np.float32),
        edges.indptr.astype(np.uint32),
        edges.indices.astype(np.uint32),
        edges.data,
        reference_weights.astype(np.float32),
        float(_TOLERANCE * min(2 - factor, 0.4)),
    )


class Solver:
    """One thread's arrays. Fill ``y``, ``u`` and each type's ``start``, call :meth:`solve`, read the others."""

    def __init__(self, problem: Problem) -> None:
        n_spots, n_types = len(problem.spots), len(problem.reference_weights)
        self.problem = problem
        self.y, self.u, self.start, self.f = (
            block(n_spots),
            block(n_types),
            block(n_types),
            block(len(problem.types)),
        )
        self.own_signal, self.all_signal = block(n_types), block(n_types)
        self._residuals, self._pulls, self._largest = block(n_spots), block(n_types), block(1)

    def solve(self, misfit_sums: np.ndarray) -> tuple[int, float]:
        """Return the number of sweeps and the violation that is left, and add to both parts of each spot's misfit."""
        np.exp(self.y, out=self._residuals)
        _start(self.problem, self.y, self.u, self.start, self.f, self._residuals, misfit_sums)
        for sweeps in range(1, MAX_SWEEPS + 1):
            # One Newton step from the last sweep's residual is nearly always exact. Hard problems get more.
            repeats = 0 if sweeps < 30 else 2
            _sweep(self.problem, self.y, self.u, self.f, self._residuals, self._pulls, repeats, self._largest)
            if self._largest.max() <= self.problem.tolerance:
                break
        self.own_signal[:] = self.all_signal[:] = 0
        _assess(self.problem, self.y, self.u, self.f, self.own_signal, self.all_signal, self._largest)
        return sweeps, float(self._largest.max())


@kernel
def _start(
    p: Problem, y: np.ndarray, u: np.ndarray, start: np.ndarray, f: np.ndarray, r: np.ndarray, sums: np.ndarray
) -> None:
    """Set f to its type's start. Given exp(y) in ``r``, add each spot's x / (1 + VU) and x to ``sums``; clear ``r``."""
    for j in range(len(y)):
        expected, x = spread(1), load(r, j) - spread(1)
        for pair in range(p.first_pair[j], p.first_pair[j + 1]):
            store(f, pair, load(start, p.types[pair]))
            expected += spread(p.shares[pair]) * load(u, p.types[pair])
        store(r, j, spread(0))
        sums[0, j] += total(x / expected)
        sums[1, j] += total(x)


@kernel
def _sweep(
    p: Problem, y: np.ndarray, u: np.ndarray, f: np.ndarray, r: np.ndarray, c: np.ndarray, repeats: int, out: np.ndarray
) -> None:
    """Move each spot in turn to its relaxed optimum, and write each gene's largest change to ``out``.

    Row k of ``c`` is scratch for c_k / e_k.
    """
    zero = rise = fall = spread(0)
    for j in range(len(y)):
        first, last = p.first_pair[j], p.first_pair[j + 1]
        residual, rest, slope = load(r, j), load(y, j), spread(1)
        for pair in range(first, last):
            k = p.types[pair]
            pull = spread(p.reference_weights[k]) * load(u, k) + spread(p.inertia[pair]) * load(f, pair)
            for edge in range(p.first_edge[pair], p.first_edge[pair + np.uint32(1)]):
                pull += spread(p.edge_weights[edge]) * load(f, p.neighbors[edge])
            pull, gain = pull * spread(p.inverse[pair]), spread(p.shares[pair] * p.inverse[pair])
            store(c, k, pull)
            share = where_positive(pull + gain * residual, spread(p.shares[pair]))
            rest, slope = rest - share * pull, slope + share * gain
        residual = rest / slope
        for _ in range(repeats):
            rest, slope = load(y, j), spread(1)
            for pair in range(first, last):
                pull, gain = load(c, p.types[pair]), spread(p.shares[pair] * p.inverse[pair])
                share = where_positive(pull + gain * residual, spread(p.shares[pair]))
                rest, slope = rest - share * pull, slope + share * gain
            residual = rest / slope
        store(r, j, residual)
        for pair in range(first, last):
            value = maximum(load(c, p.types[pair]) + spread(p.shares[pair] * p.inverse[pair]) * residual, zero)
            before = load(f, pair)
            rise, fall = maximum(value - before, rise), maximum(before - value, fall)
            store(f, pair, value)
    store(out, 0, maximum(rise, fall))


@kernel
def _assess(
    p: Problem, y: np.ndarray, u: np.ndarray, f: np.ndarray, own: np.ndarray, everyone: np.ndarray, out: np.ndarray
) -> None:
    """Write each gene's largest |min(f, gradient / curvature)| to ``out``, and sum v f by type where y > 0."""
    zero = violation = spread(0)
    for j in range(len(y)):
        observed, fitted = load(y, j), zero
        for pair in range(p.first_pair[j], p.first_pair[j + 1]):
            fitted += spread(p.shares[pair]) * load(f, pair)
        for pair in range(p.first_pair[j], p.first_pair[j + 1]):
            k, share, value = p.types[pair], p.shares[pair], load(f, pair)
            descent = spread(share) * (observed - fitted) + spread(p.reference_weights[k]) * load(u, k)
            descent -= spread(p.diagonal[pair]) * value
            for edge in range(p.first_edge[pair], p.first_edge[pair + np.uint32(1)]):
                descent += spread(p.edge_weights[edge]) * load(f, p.neighbors[edge])
            step = maximum(descent * spread(np.float32(1) / (share * share + p.diagonal[pair])), zero - value)
            violation = maximum(maximum(step, zero - step), violation)
            store(own, k, load(own, k) + where_positive(observed, spread(share) * value))
            store(everyone, k, load(everyone, k) + where_positive(observed, fitted))
    store(out, 0, violation)
