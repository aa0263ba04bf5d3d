"""Counts in memory, worked on by threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
import scipy.sparse as sp

from .._logging import progress
from .._models.counts import CountModel, Section, Split, normalize_layers, split_counts, target_sums
from .._models.rows import Rows

R = TypeVar("R")

_WORKING_BYTES = 2**28


@dataclass(frozen=True)
class InMemory:
    """A CSR matrix of counts. Tasks run one after another, each on all threads."""

    counts: sp.csr_matrix
    n_jobs: int | None

    @property
    def blocks(self) -> list[np.ndarray]:
        """All spots, as one block."""
        return [np.arange(self.counts.shape[0])]

    def read(self, spots: np.ndarray) -> Rows:
        """Point at some spots' counts."""
        return Rows(self.counts, spots)

    def run(self, function: Callable[..., R], tasks: Sequence[tuple[Any, ...]], description: str) -> Iterator[R]:
        """Call a function for each task."""
        return (function(self, *task) for task in (progress(tasks, description) if len(tasks) > 1 else tasks))

    def prepare_layers(self, lengths: np.ndarray, present: np.ndarray, keys: list[str], n_genes: int) -> None:
        """Refuse layers that cannot fit, before anything is fitted or allocated."""
        entries = lengths @ present
        needed, free = int(entries.sum()) * (8 if entries.max() < 2**31 else 12), available_memory()
        if needed + _WORKING_BYTES > free:
            raise MemoryError(
                f"The result would take {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB of memory is available. "
                'Write it to disk block by block with output="result.zarr", store fewer genes with genes=, '
                "or report fewer types per spot with a higher min_proportion."
            )

    def split(self, model: CountModel, section: Section, stored_genes: np.ndarray) -> Split:
        """Divide all counts into normalized layers."""
        (spots,) = self.blocks
        split = split_counts(model, self.read(spots), section, spots, stored_genes, self.n_jobs)
        normalize_layers(
            split.layers, split.total_counts, target_sums(split.total_counts, section.present), self.n_jobs
        )
        return split


def available_memory() -> int:
    """Find the bytes that this process can still take, within the limits of a container or a cluster job."""
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(address_space - used.vms)
        free += [limit - used.rss for limit in _control_group_limits()]
    return max(min(free), 0)


def _control_group_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups and their parents, in versions 2 and 1."""
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (Path(path), *Path(path).parents):
            file = Path(f"/sys/fs/cgroup/{controller}{group}", name)
            if file.is_file() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)
