"""Finding a table in an h5ad file or a Zarr store, and writing its elements."""

import shutil
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import zarr
from anndata import AnnData

from .._files import is_zarr, scratch_beside, swap_in
from .._inputs.table import choose_table

ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def table_folder(path: Path, table_key: str | None) -> Path:
    """Find the table in an h5ad file, an AnnData store or a SpatialData store."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if not (is_zarr(path) or (path.is_file() and h5py.is_hdf5(path))):
        raise ValueError(f"{path} is neither an h5ad file nor a Zarr store.")
    if path.is_file():
        with h5py.File(path, "r") as file:
            if "obs" not in file:
                raise ValueError(f"{path} holds no AnnData. For Space Ranger's .h5 file, pass its folder to stged run.")
    if (path / "tables").is_dir():
        names = sorted(folder.name for folder in (path / "tables").iterdir() if is_zarr(folder))
        return path / "tables" / choose_table(names, table_key)
    if table_key is not None:
        raise ValueError(f"table_key={table_key!r} is for a SpatialData store, and {path} has no tables. Leave it out.")
    return path


def open_group(folder: Path, mode: Any = "r") -> Any:
    """Open a Zarr group as it is now, whatever a consolidated listing says."""
    return zarr.open_group(folder, mode=mode, use_consolidated=False)


def annotated_elements(path: Path, table: AnnData) -> Any:
    """Open what a SpatialData's table annotates, if the coordinates can only come from there."""
    if "spatial" in table.obsm or not (path / "tables").is_dir():
        return table
    import spatialdata

    return spatialdata.read_zarr(path, selection=("shapes", "labels", "points"))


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
        for path, value in elements.items():
            parent, _, name = path.rpartition("/")
            if path in ("obs", "var"):  # missing text would be written as "nan"
                gaps = [column for column, text in value.items() if text.dtype == object and text.hasnans]
                value = value.astype(dict.fromkeys(gaps, "category"))
            ad.io.write_elem(group.require_group(parent) if parent else group, name, value)


def update_table(root: Path, folder: Path, elements: Mapping[str, Any], remove: Iterable[str]) -> None:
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
