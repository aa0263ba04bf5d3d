"""A table whose matrices are left on disk, and whose own methods do not write over the file that it reads."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
from anndata import AnnData

from .on_disk import ANNOTATIONS, annotations, matrices, open_group, table_folder, update_table

_CHUNK_ENTRIES = 2**24


@dataclass
class _Origin:
    root: Path
    folder: Path  # the table's: in a SpatialData store, not the root
    matrices: dict[str, Any]
    raw: Any
    changed_at: dict[str, int]  # per matrix
    saved: set[str]  # the matrices that the store holds now

    def is_at(self, path: Any) -> bool:
        return isinstance(path, str | os.PathLike) and Path(path).resolve() in (self.root, self.folder)


class OpenTable(AnnData):
    """An AnnData whose ``X`` and layers are Dask arrays that read from a store. So are its subsets and copies."""

    _origin: _Origin

    def __getitem__(self, index: Any) -> Any:
        return self._pass_on(super().__getitem__(index))

    def copy(self, *args: Any, **kwargs: Any) -> AnnData:
        """Copy the annotations. The matrices still read from the store."""
        return self._pass_on(super().copy(*args, **kwargs))

    def _pass_on(self, derived: Any) -> Any:
        if isinstance(derived, AnnData):  # an index can also give a vector
            derived.__class__ = OpenTable
            derived._origin = self._origin
        return derived

    def write_h5ad(self, filename: Any = None, *args: Any, **kwargs: Any) -> None:
        """Write an h5ad file, but not the one that the matrices are read from."""
        if self._origin.is_at(filename):
            raise ValueError(f"X and the layers are still read from {filename}. Write to a new path.")
        super().write_h5ad(filename, *args, **kwargs)

    write = write_h5ad

    def write_zarr(self, store: Any, *args: Any, **kwargs: Any) -> None:
        """Write a Zarr store. AnnData would empty the table's own store before reading it, so that one is updated."""
        origin = self._origin
        if not origin.is_at(store):
            plain = object.__new__(AnnData)  # anndata's writer refuses a subclass
            plain.__dict__ = self.__dict__
            return plain.write_zarr(store, *args, **kwargs)
        now = matrices(self)
        changed = {name: matrix for name, matrix in now.items() if matrix is not origin.matrices.get(name)}
        same_shape = all(matrix.shape == self.shape for matrix in origin.matrices.values())
        if changed.keys() & origin.matrices.keys() or self.raw is not origin.raw or not same_shape:
            raise ValueError(
                f"This is a subset or a copy, or X, raw or a layer has changed, and it still reads from {store}. "
                "Write to a new path."
            )
        for name in origin.matrices.keys() & now.keys():
            _unchanged(None, origin.folder / name, origin.changed_at[name])
        if origin.folder != origin.root:
            from spatialdata.models import TableModel

            TableModel().validate(self)  # a name that SpatialData refuses would make the whole store unreadable
        update_table(origin.root, origin.folder, annotations(self) | changed, remove=origin.saved - now.keys())
        origin.saved = set(now)
        return None


def origin_of(table: AnnData) -> Path | None:
    """Return the file or store that an opened table reads from."""
    return table._origin.root if isinstance(table, OpenTable) else None


def open_table(path: Path, table_key: str | None) -> AnnData:
    """Load a table's annotations, and leave its matrices on disk."""
    root = path.resolve()
    folder = table_folder(root, table_key)
    group = open_group(folder) if folder.is_dir() else h5py.File(folder, "r")
    if "obs" not in group or "var" not in group:
        raise ValueError(f"{path} holds no AnnData: it has no obs or var.")
    changed_at = {}

    def lazy(name: str) -> Any:
        source = folder / name if folder.is_dir() else folder
        array, changed_at[name] = _in_chunks(group[name]), source.stat().st_mtime_ns
        return array.map_blocks(_unchanged, source, changed_at[name], meta=array._meta)

    slots = {name: ad.io.read_elem(group[name]) for name in ANNOTATIONS if name in group}
    if "X" in group:
        slots["X"] = lazy("X")
    if "layers" in group:
        slots["layers"] = {name: lazy(f"layers/{name}") for name in sorted(group["layers"])}
    if "raw" in group and "X" in getattr(group["raw"], "keys", tuple)():
        raw = group["raw"]
        slots["raw"] = {"X": lazy("raw/X")} | {n: ad.io.read_elem(raw[n]) for n in ("var", "varm") if n in raw}
    table = OpenTable(**slots)
    table._origin = _Origin(root, folder, matrices(table), table.raw, changed_at, set(matrices(table)))
    return table


def _unchanged(block: Any, source: Path, changed_at: int) -> Any:
    """Pass a block on. Zarr reads a matrix that was removed as zeros, and one that was replaced as if it were not."""
    if not source.exists() or source.stat().st_mtime_ns != changed_at:
        raise OSError(f"{source} was replaced or removed after it was opened. Open the result again.")
    return block


def _in_chunks(element: Any) -> Any:
    """Wrap a matrix in Dask, in chunks of bounded size."""
    if element.attrs.get("encoding-type") != "csr_matrix":
        return ad.experimental.read_elem_lazy(element)
    n_rows = int(element.attrs["shape"][0])
    rows = max(min(n_rows * _CHUNK_ENTRIES // max(element["data"].shape[0], 1), n_rows), 1)
    return ad.experimental.read_elem_lazy(element, chunks=(rows, -1))
