"""From sparse rows to the solver's dense blocks of genes, and from its solutions to one sparse layer per type.

A type's layer has the spots' own pattern of nonzeros in the rows that hold it, so each value's place is known before
it is solved, and threads write straight into the result.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from ..._lanes import WIDTH
from ..._parallel import kernel, pieces, thread_map
from .scale import Expression
from .solver import Problem, Solver

_GENES_PER_TASK = 8 * WIDTH
_u = np.uint64  # as in scale.py


class Layers:
    """The layers while they are filled. Each of ``tasks`` is a run of kept genes that one thread can work on."""

    def __init__(self, expression: Expression, problem: Problem, kept: np.ndarray, stored: np.ndarray) -> None:
        self._expression, self._spots, self._kept, self._stored = expression, problem.spots, kept, stored
        genes = np.flatnonzero(kept)
        self.tasks = [genes[part] for part in pieces(len(genes), _GENES_PER_TASK)]
        self._lanes = ((np.cumsum(kept) - 1) % WIDTH).astype(np.uint8)

        # Per spot and task, how many entries of its row come before the task, and how many of those are stored
        bounds = np.array([task[0] for task in self.tasks] + [len(kept)])
        self._before = np.zeros((len(self._spots), 2, len(bounds)), np.int32)
        pattern = expression.indices, expression.indptr
        thread_map(
            lambda part: _count_before(*pattern, self._spots[part], bounds, stored, self._before[part]),
            pieces(len(self._spots), 1024),
            expression.n_jobs,
        )
        holders = np.repeat(np.arange(len(self._spots)), np.diff(problem.first_pair))
        self._types = []
        for k in range(len(problem.reference_weights)):
            pairs = np.flatnonzero(problem.types == k)
            pairs = pairs[np.argsort(self._spots[holders[pairs]])]
            starts = np.append(0, np.cumsum(self._before[holders[pairs], 1, -1], dtype=np.int64))
            self._types.append((pairs, holders[pairs], starts, np.empty(starts[-1], np.float32)))

    def blocks(self, task: int, solver: Solver) -> Iterator[np.ndarray]:
        """Put each block of a task into ``solver.y`` and yield its genes, then take the solution from ``solver.f``."""
        source = self._expression
        read = source.indptr[self._spots] + self._before[:, 0, task]
        ends, written = source.indptr[1:][self._spots], self._before[:, 1, task].astype(np.int64)
        lanes, sizes = np.empty((len(read), WIDTH + 1), np.uint8), np.empty(len(read), np.int64)
        for part in pieces(len(self.tasks[task]), WIDTH):
            genes = self.tasks[task][part]
            solver.y[:] = 0
            about_genes = self._lanes, self._kept, self._stored, source.caps
            _read(source.values, source.indices, read, ends, genes[-1], *about_genes, solver.y, lanes, sizes)
            yield genes
            for target in self._types:
                _write(solver.f, lanes, sizes, written, *target)
            written += sizes

    def finish(self) -> list[sp.csr_matrix]:
        """Add the column indices and drop the values that came out as zero."""
        source = self._expression
        del source.values  # makes room for the indices

        def layer(k: int) -> sp.csr_matrix:
            _, holders, starts, values = self._types[k]
            rows, indptr = self._spots[holders], np.zeros(len(source.indptr), np.int64)
            indptr[rows + 1] = np.diff(starts)
            columns = np.empty(len(values) + 1, np.int32)
            _write_columns(source.indices, source.indptr, rows, self._stored, columns)
            matrix = sp.csr_matrix((values, columns[:-1], indptr.cumsum()), (len(indptr) - 1, source.n_genes))
            if values.min(initial=1) == 0:
                matrix.eliminate_zeros()
            return matrix

        return thread_map(layer, range(len(self._types)), source.n_jobs)


@kernel
def _count_before(
    indices: np.ndarray, indptr: np.ndarray, rows: np.ndarray, bounds: np.ndarray, stored: np.ndarray, out: np.ndarray
) -> None:
    """Count each row's entries, and its stored ones, below each of the ``bounds``."""
    for j in range(len(rows)):
        p, end, n_stored = _u(indptr[rows[j]]), _u(indptr[rows[j] + 1]), 0
        for task in range(len(bounds)):
            while p < end and indices[p] < bounds[task]:
                n_stored += stored[_u(indices[p])]
                p += _u(1)
            out[j, 0, task], out[j, 1, task] = p - _u(indptr[rows[j]]), n_stored


@kernel
def _read(
    values: np.ndarray,
    indices: np.ndarray,
    cursors: np.ndarray,
    ends: np.ndarray,
    last_gene: int,
    lane_of: np.ndarray,
    kept: np.ndarray,
    stored: np.ndarray,
    caps: np.ndarray,
    y: np.ndarray,
    lanes: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Advance each row past ``last_gene``, copy its capped values to ``y``, and list the lanes to store."""
    for j in range(len(cursors)):
        p, end, size = _u(cursors[j]), _u(ends[j]), _u(0)
        while p < end and indices[p] <= last_gene:
            i = _u(indices[p])
            if kept[i]:
                y[j, lane_of[i]] = values[p] if values[p] < caps[i] else caps[i]
                lanes[j, size] = lane_of[i]
                size += _u(stored[i])
            p += _u(1)
        cursors[j], sizes[j] = p, size


@kernel
def _write(
    f: np.ndarray,
    lanes: np.ndarray,
    sizes: np.ndarray,
    written: np.ndarray,
    pairs: np.ndarray,
    holders: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
) -> None:
    """Append the listed lanes of one type's solutions to its rows."""
    for row in range(len(pairs)):
        j, pair = _u(holders[row]), _u(pairs[row])
        start = _u(starts[row] + written[j])
        for entry in range(_u(sizes[j])):
            values[start + entry] = f[pair, lanes[j, entry]]


@kernel
def _write_columns(
    indices: np.ndarray, indptr: np.ndarray, rows: np.ndarray, stored: np.ndarray, columns: np.ndarray
) -> None:
    """List the stored genes of each of the ``rows`` in ``columns``, which has one entry to spare."""
    target = _u(0)
    for j in rows:
        for p in range(_u(indptr[j]), _u(indptr[j + 1])):
            gene = indices[p]
            columns[target] = gene
            target += _u(stored[_u(gene)])
