"""A table in an h5ad file or a Zarr store, opened with its matrices left on disk."""

import os
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr
from anndata import AnnData

from .._files import is_zarr, scratch_beside, swap_in
from .._inputs.table import choose_table

ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
_CHUNK_ENTRIES = 2**24


class OpenTable(AnnData):
    """An AnnData whose ``X`` and layers are Dask arrays that read from a store. So are its subsets and copies."""

    def __getitem__(self, index: Any) -> AnnData:
        return self._pass_on(super().__getitem__(index))

    def copy(self, *args: Any, **kwargs: Any) -> AnnData:
        """Copy the annotations. The matrices still read from the store."""
        return self._pass_on(super().copy(*args, **kwargs))

    def _pass_on(self, derived: AnnData) -> AnnData:
        derived.__class__ = OpenTable
        derived.__dict__["_origin"] = self.__dict__.get("_origin")
        return derived

    def write_zarr(self, store: Any, *args: Any, **kwargs: Any) -> None:
        """Write a Zarr store. AnnData would empty the table's own store before reading it, so that one is updated."""
        origin = self.__dict__.get("_origin")
        if origin is None or not isinstance(store, str | os.PathLike) or Path(store).resolve() not in origin[:2]:
            plain = object.__new__(AnnData)  # anndata's writer refuses a subclass
            plain.__dict__ = self.__dict__
            return plain.write_zarr(store, *args, **kwargs)
        root, folder, opened = origin
        now = matrices(self)
        changed = {name: matrix for name, matrix in now.items() if matrix is not opened.get(name)}
        if changed.keys() & opened.keys() or self.shape != next(iter(opened.values())).shape:
            raise ValueError(
                f"This is a subset or a copy, or X or a layer has changed, and it still reads from {store}. "
                "Write to a new path."
            )
        update_table(root, folder, annotations(self) | changed, remove=list(opened.keys() - now.keys()))
        return None


def table_folder(path: Path, table_key: str | None) -> Path:
    """Find the table in an h5ad file, an AnnData store or a SpatialData store."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not (is_zarr(path) or (path.is_file() and h5py.is_hdf5(path))):
        raise ValueError(f"{path} is neither an h5ad file nor a Zarr store.")
    if (path / "tables").is_dir():
        names = sorted(folder.name for folder in (path / "tables").iterdir() if is_zarr(folder))
        return path / "tables" / choose_table(names, table_key)
    if table_key is not None:
        raise ValueError(f"table_key={table_key!r} is for a SpatialData store, and {path} has no tables. Leave it out.")
    return path


def open_group(folder: Path, mode: Any = "r") -> Any:
    """Open a Zarr group as it is now, whatever a consolidated listing says."""
    return zarr.open_group(folder, mode=mode, use_consolidated=False)


def open_table(path: Path, table_key: str | None) -> AnnData:
    """Load a table's annotations, and leave its matrices on disk."""
    root = path.resolve()
    folder = table_folder(root, table_key)
    group = open_group(folder) if folder.is_dir() else h5py.File(folder, "r")
    if "obs" not in group or "var" not in group:
        raise ValueError(f"{path} holds no AnnData: it has no obs or var.")
    slots = {name: ad.io.read_elem(group[name]) for name in ANNOTATIONS if name in group}
    if "X" in group:
        slots["X"] = _lazy(group["X"])
    if "layers" in group:
        slots["layers"] = {name: _lazy(group["layers"][name]) for name in sorted(group["layers"])}
    if "raw" in group and "X" in getattr(group["raw"], "keys", tuple)():
        raw = group["raw"]
        slots["raw"] = {"X": _lazy(raw["X"])} | {n: ad.io.read_elem(raw[n]) for n in ("var", "varm") if n in raw}
    table = OpenTable(**slots)
    table.__dict__["_origin"] = root, folder, matrices(table)
    return table


def annotated_elements(path: Path, table: AnnData) -> Any:
    """Open what a SpatialData's table annotates, if the coordinates can only come from there."""
    if "spatial" in table.obsm or not (path / "tables").is_dir():
        return table
    import spatialdata

    return spatialdata.read_zarr(path, selection=("shapes", "labels", "points"))


def _lazy(element: Any) -> Any:
    """Wrap a matrix in Dask, in chunks of bounded size."""
    if element.attrs.get("encoding-type") != "csr_matrix":
        return ad.experimental.read_elem_lazy(element)
    n_rows = int(element.attrs["shape"][0])
    rows = max(min(n_rows * _CHUNK_ENTRIES // max(element["data"].shape[0], 1), n_rows), 1)
    return ad.experimental.read_elem_lazy(element, chunks=(rows, -1))


def matrices(adata: AnnData) -> dict[str, Any]:
    """Return ``X`` and the layers under their paths in a store."""
    layers = {f"layers/{name}": adata.layers[name] for name in adata.layers if name is not None}
    return layers if adata.X is None else {"X": adata.X} | layers


def annotations(adata: AnnData) -> dict[str, Any]:
    """Return the slots that are held in memory."""
    return {
        name: getattr(adata, name) if name in ("obs", "var") else dict(getattr(adata, name)) for name in ANNOTATIONS
    }


def write_settings() -> Any:
    """Settle what anndata 0.12 would otherwise refuse or warn of."""
    return ad.settings.override(allow_write_nullable_strings=True, auto_shard_zarr_v3=False)


def write_elements(group: Any, elements: Mapping[str, Any]) -> None:
    """Write elements of an AnnData under their paths."""
    with write_settings():
        for name, value in elements.items():
            ad.io.write_elem(group, name, value)


def update_table(root: Path, folder: Path, elements: Mapping[str, Any], remove: list[str]) -> None:
    """Replace elements of the table in ``folder``. All are written in full before the first is swapped in."""
    with scratch_beside(root) as scratch:
        write_elements(
            zarr.open_group(scratch, mode="w", zarr_format=open_group(folder).metadata.zarr_format), elements
        )
        for name in elements:
            swap_in(scratch / name, folder / name)
    for name in remove:
        shutil.rmtree(folder / name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata|Object at .* is not recognized")
        for store in dict.fromkeys([folder, root]):
            zarr.consolidate_metadata(store)
