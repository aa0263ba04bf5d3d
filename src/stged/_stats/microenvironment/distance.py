"""Distance covariances of sparse, nonnegative columns y with a few dense ones x, without any spots x spots matrix.

n^2 dCov^2 = sum_ij a_ij b_ij - 2 sum_i a_i b_i / n + sum a sum b / n^2, where a_ij = |x_i - x_j|, b_ij is the same
for y, and a_i and b_i are their row sums. As b_ij = y_i + y_j - 2 min(y_i, y_j), only the nonzero y need a visit.
"""

import numpy as np

from ..._parallel import kernel


class Distances:
    """The columns x of one slide. All results are n^2 times the squared distance covariance or variance."""

    def __init__(self, x: np.ndarray) -> None:
        self._x = np.ascontiguousarray(x.T)
        ordered = np.sort(self._x, axis=1)
        self._ranks = self._x.argsort(1).argsort(1)
        row_sums, self.variances = _row_sums_and_variances(ordered)
        self._row_sums = np.take_along_axis(row_sums, self._ranks, axis=1)

    def with_columns(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariances (columns of ``y`` x columns of x) and the variances of ``y``."""
        y = np.ascontiguousarray(y.T)
        order = y.argsort(1)
        ordered = np.take_along_axis(y, order, axis=1)
        row_sums, variances = _row_sums_and_variances(ordered)
        n, covariances = y.shape[1], np.outer(row_sums.sum(1), self._row_sums.sum(1)) / y.shape[1] ** 2
        np.put_along_axis(row_sums, order, row_sums.copy(), axis=1)
        covariances += 2 * (y - row_sums / n) @ self._row_sums.T
        _subtract_minima(self._x, self._ranks, ordered, order, covariances)
        return covariances, variances


def _row_sums_and_variances(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, totals = ordered.shape[1], ordered.sum(1, keepdims=True)
    row_sums = ordered * (2 * np.arange(1, n + 1) - n) + totals - 2 * ordered.cumsum(1)
    return row_sums, 2 * n**2 * ordered.var(1) - 2 * (row_sums**2).sum(1) / n + (row_sums.sum(1) / n) ** 2


@kernel
def _subtract_minima(x: np.ndarray, ranks: np.ndarray, ordered: np.ndarray, order: np.ndarray, out: np.ndarray) -> None:
    """Subtract 2 sum_ij a_ij min(y_i, y_j), going down through y. A Fenwick tree counts and sums the x seen."""
    n = x.shape[1]
    tree = np.empty((n + 1, 2))
    for g in range(len(ordered)):
        for column in range(len(x)):
            for node in range(n + 1):
                tree[node, 0] = tree[node, 1] = 0
            total = result = 0.0
            for seen in range(n):
                y, i = ordered[g, n - 1 - seen], order[g, n - 1 - seen]
                if y <= 0:
                    break
                value, node, count_below, sum_below = x[column, i], ranks[column, i], 0.0, 0.0
                while node > 0:
                    count_below += tree[node, 0]
                    sum_below += tree[node, 1]
                    node &= node - 1
                node = ranks[column, i] + 1
                while node <= n:
                    tree[node, 0] += 1
                    tree[node, 1] += value
                    node += node & -node
                result += y * (value * (2 * count_below - seen) + total - 2 * sum_below)
                total += value
            out[g, column] -= 4 * result
