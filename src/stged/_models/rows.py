"""Rows of a count matrix, read in place by kernels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import scipy.sparse as sp

from .._parallel import kernel

R = TypeVar("R")


@dataclass(frozen=True)
class Rows:
    """Some rows of a CSR matrix with sorted indices, without a copy of them."""

    matrix: sp.csr_matrix
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: slice | np.ndarray) -> "Rows":
        return Rows(self.matrix, self.positions[which])

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The values, their genes, and each row's start and end in both."""
        indptr = self.matrix.indptr
        starts, ends = indptr[self.positions].astype(np.int64), indptr[self.positions + 1].astype(np.int64)
        return self.matrix.data, self.matrix.indices, starts, ends

    def dense(self, genes: np.ndarray) -> np.ndarray:
        """Return the counts of some genes as a float32 array."""
        columns = np.full(self.matrix.shape[1], len(genes), np.uint32)
        columns[genes] = np.arange(len(genes))
        out = np.empty((len(self), len(genes)), np.float32)
        _fill(*self.arrays, columns, genes.min(), genes.max() + 1, out)
        return out

    def lengths(self, genes: np.ndarray) -> np.ndarray:
        """Count each row's entries among the genes of a mask."""
        _, indices, starts, ends = self.arrays
        return ends - starts if genes.all() else _count_marked(indices, starts, ends, genes)

    def gene_totals(self) -> np.ndarray:
        """Sum each gene over the rows."""
        totals = np.zeros(self.matrix.shape[1])
        _add_by_gene(*self.arrays, totals)
        return totals

    def spot_totals(self) -> np.ndarray:
        """Sum each row."""
        totals = np.empty(len(self))
        data, _, starts, ends = self.arrays
        _add_by_spot(data, starts, ends, totals)
        return totals


class Reader(Protocol):
    """Counts in memory or on disk, as a task sees them."""

    @property
    def n_jobs(self) -> int | None:
        """The threads that one task may use."""

    def read(self, spots: np.ndarray) -> Rows:
        """Return the counts of the spots at some sorted positions."""


class Source(Protocol):
    """Counts, and the way to run tasks on them."""

    def run(self, function: Callable[..., R], tasks: Sequence[tuple[Any, ...]], description: str) -> Iterator[R]:
        """Yield ``function(reader, *task)`` for each task, in order. It may run in another process."""


@kernel
def first_at_least(genes: np.ndarray, start: int, end: int, gene: int) -> int:
    """Find where ``gene`` belongs in the sorted ``genes[start:end]``."""
    while start < end:
        middle = (start + end) >> 1
        if genes[middle] < gene:
            start = middle + 1
        else:
            end = middle
    return start


@kernel
def _fill(
    data: np.ndarray,
    genes: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    columns: np.ndarray,
    low: int,
    high: int,
    out: np.ndarray,
) -> None:
    """Write each count to its gene's column. The genes that are not wanted share a spare one, to spare a branch."""
    width = out.shape[1]
    row = np.zeros(width + 1, np.float32)
    for j in range(len(starts)):
        start = first_at_least(genes, starts[j], ends[j], low)
        for p in range(np.uint64(start), np.uint64(first_at_least(genes, start, ends[j], high))):
            row[columns[np.uint32(genes[p])]] = data[p]
        for i in range(width):
            out[j, i] = row[i]
            row[i] = 0


@kernel
def _add_by_gene(data: np.ndarray, genes: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray) -> None:
    for j in range(len(starts)):
        for p in range(np.uint64(starts[j]), np.uint64(ends[j])):
            totals[np.uint32(genes[p])] += data[p]


@kernel
def _add_by_spot(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, totals: np.ndarray) -> None:
    for j in range(len(starts)):
        values, total = data[starts[j] : ends[j]], 0.0
        for p in range(len(values)):
            total += values[p]
        totals[j] = total


@kernel
def _count_marked(genes: np.ndarray, starts: np.ndarray, ends: np.ndarray, marked: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(starts), np.int64)
    for j in range(len(starts)):
        length = 0
        for p in range(np.uint64(starts[j]), np.uint64(ends[j])):
            length += marked[np.uint32(genes[p])]
        lengths[j] = length
    return lengths
