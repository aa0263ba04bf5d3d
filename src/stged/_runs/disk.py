"""Counts in a Zarr store, worked on block by block with Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import anndata as ad
import dask
import numpy as np
import scipy.sparse as sp
import zarr

from .._inputs.counts import as_csr, check_counts
from .._logging import progress
from .._models.counts import CountModel, Section, Split, normalize_layers, split_counts, target_sums
from .._models.rows import Rows
from .._parallel import pieces, thread_count
from .._store.on_disk import open_group
from .memory import available_memory
from .zarr_layer import Remnant, create_layer, write_block

R = TypeVar("R")

BLOCK_ENTRIES, BLOCK_SPOTS = 10_000_000, 50_000
_TASK_BYTES = 1.5 * 2**30  # about what a block takes with its neighbors and its layers
_TASKS_PER_THREAD = 6  # results wait in memory until their whole wave of tasks is done


@dataclass(frozen=True)
class StoredCounts:
    """What a task gets: the way to a matrix, dense or CSR, and the rows at which its blocks start."""

    path: Path
    bounds: np.ndarray
    n_jobs: int = 1

    def load(self, rows: slice) -> Any:
        """Read consecutive rows as they are stored."""
        element = open_group(self.path.parent)[self.path.name]
        return (element if isinstance(element, zarr.Array) else ad.io.sparse_dataset(element))[rows]

    def read(self, spots: np.ndarray) -> Rows:
        """Read the spots at some sorted positions, holding at most one block's other rows at a time."""
        parts = []
        for wanted in np.split(spots, np.searchsorted(spots, self.bounds[1:-1])):
            if len(wanted):
                span = self.load(slice(int(wanted[0]), int(wanted[-1]) + 1))
                parts.append(as_csr(span if span.shape[0] == len(wanted) else span[wanted - wanted[0]]))
        return Rows(parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr"), np.arange(len(spots)))


@dataclass
class OnDisk:
    """Stored counts, and the folder that gets the layers. Tasks run on the user's Dask client, or else on threads."""

    counts: StoredCounts
    layers_folder: Path
    n_jobs: int | None
    layers: dict[Path, np.ndarray] = field(default_factory=dict)  # each one's indptr

    @property
    def blocks(self) -> list[np.ndarray]:
        """Runs of consecutive spots."""
        return [np.arange(start, stop) for start, stop in pairwise(self.counts.bounds)]

    def run(self, function: Callable[..., R], tasks: Sequence[tuple[Any, ...]], description: str) -> Iterator[R]:
        """Call a function for each task, a wave at a time."""
        client = getattr(dask.base.get_scheduler(), "__self__", None)
        if hasattr(client, "nthreads"):
            threads, options = max(sum(client.nthreads().values()), 1), {}  # type: ignore[union-attr]
        else:
            threads = max(min(thread_count(self.n_jobs), int(available_memory() / _TASK_BYTES)), 1)
            options = {"num_workers": threads}
        for wave in progress(pieces(len(tasks), threads * _TASKS_PER_THREAD), description):
            calls = [dask.delayed(partial(function, self.counts, *task), pure=False)() for task in tasks[wave]]
            # A task carries its block's proportions and graph, which no other task needs.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "10GB"}):
                results = dask.compute(*calls, **options)
            yield from results

    def prepare_layers(self, lengths: np.ndarray, present: np.ndarray, keys: list[str], n_genes: int) -> None:
        """Lay out the layers in the store."""
        for key, holds in zip(keys, present.T, strict=True):
            self.layers[self.layers_folder / key] = create_layer(self.layers_folder / key, lengths * holds, n_genes)

    def split(self, model: CountModel, section: Section, stored_genes: np.ndarray) -> Split:
        """Divide all counts twice: a layer is normalized to its type's median total, which the first pass finds."""
        blocks = []
        for spots, around, own in map(section.around, self.blocks):
            slides = {slide: model.slides[slide] for slide in np.unique(around.libraries[around.usable]).tolist()}
            blocks.append((replace(model, slides=slides), spots, around, own))
        totals, misfits, gene_sums = [], [], np.zeros(())
        for split in self.run(_split, [(*block, np.zeros_like(stored_genes)) for block in blocks], "Totals"):
            totals.append(split.total_counts)
            misfits.append(split.misfit)
            gene_sums = gene_sums + split.gene_sums
        total_counts = np.vstack(totals)
        targets = target_sums(total_counts, section.present)
        tasks = [
            (*block, stored_genes, targets, {path: int(indptr[row]) for path, indptr in self.layers.items()})
            for block, row in zip(blocks, self.counts.bounds, strict=False)
        ]
        for remnants in self.run(_write, tasks, "Writing layers"):
            for remnant in remnants:
                remnant.write()
        layers = [ad.io.sparse_dataset(open_group(path)) for path in self.layers]
        return Split(layers, total_counts, np.concatenate(misfits), gene_sums)


def stored_counts(path: Path) -> StoredCounts:
    """Cut a stored matrix into blocks of bounded size."""
    element = open_group(path.parent)[path.name]
    dense = isinstance(element, zarr.Array)
    entries = np.arange(element.shape[0] + 1) * element.shape[1] if dense else element["indptr"][:].astype(np.int64)
    load = (entries / BLOCK_ENTRIES + np.arange(len(entries)) / BLOCK_SPOTS)[:-1].astype(np.int64)
    return StoredCounts(path, np.append(np.flatnonzero(np.diff(load, prepend=-1)), len(load)))


def check_block(counts: StoredCounts, spots: np.ndarray, layer: str | None) -> None:
    """Refuse a block that does not hold counts."""
    check_counts(counts.load(slice(int(spots[0]), int(spots[-1]) + 1)), layer=layer)


def _split(
    counts: StoredCounts, model: CountModel, spots: np.ndarray, section: Section, own: np.ndarray, genes: np.ndarray
) -> Split:
    return split_counts(model, counts.read(spots), section, own, genes, counts.n_jobs)


def _write(
    counts: StoredCounts,
    model: CountModel,
    spots: np.ndarray,
    section: Section,
    own: np.ndarray,
    genes: np.ndarray,
    targets: np.ndarray,
    starts: dict[Path, int],
) -> list[Remnant]:
    split = _split(counts, model, spots, section, own, genes)
    normalize_layers(split.layers, split.total_counts, targets, counts.n_jobs)
    blocks = zip(starts.items(), split.layers, strict=True)
    return [remnant for (path, start), layer in blocks for remnant in write_block(path, start, layer)]
