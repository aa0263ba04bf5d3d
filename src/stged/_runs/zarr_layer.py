"""A CSR matrix in a Zarr store that many workers fill at once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import zarr

from .._store.on_disk import open_group

CHUNK = 2**19  # entries


@dataclass(frozen=True)
class Remnant:
    """Entries of a block that share their chunk with another block's."""

    array: Path
    start: int
    values: np.ndarray

    def write(self) -> None:
        """Put them in. Only one process may do so at a time."""
        zarr.open_array(self.array, mode="r+")[self.start : self.start + len(self.values)] = self.values


def create_layer(path: Path, lengths: np.ndarray, n_genes: int) -> np.ndarray:
    """Lay out a layer whose rows have these lengths, and return where each starts."""
    indptr = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
    index_type = np.int32 if indptr[-1] < 2**31 else np.int64
    attributes = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [len(lengths), n_genes]}
    group = open_group(path.parent, "r+").create_group(path.name, attributes=attributes)
    # Several times faster than the default, Zstandard, which gains little on these values. It is version 2's default.
    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle") if group.metadata.zarr_format == 3 else "auto"
    for name, dtype in {"data": np.float32, "indices": index_type}.items():
        group.create_array(name, shape=(int(indptr[-1]),), chunks=(CHUNK,), dtype=dtype, compressors=codec)
    group.create_array("indptr", data=indptr.astype(index_type))
    return indptr


def write_block(path: Path, start: int, block: sp.csr_matrix) -> list[Remnant]:
    """Write the chunks that lie wholly in a block, and return the rest. Doing it again changes nothing."""
    first = min(-start % CHUNK, block.nnz)
    last = first + (block.nnz - first) // CHUNK * CHUNK
    remnants = []
    for name, values in {"data": block.data, "indices": block.indices}.items():
        if last > first:
            zarr.open_array(path / name, mode="r+")[start + first : start + last] = values[first:last]
        ends = {start: values[:first], start + last: values[last:]} if last else {start: values}
        remnants += [Remnant(path / name, at, part.copy()) for at, part in ends.items() if len(part)]
    return remnants
