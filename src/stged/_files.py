"""Output files and folders that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def is_zarr(path: Path) -> bool:
    """Whether a path is the root of a Zarr group, of version 3 or 2."""
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def check_output(path: Path, inputs: Iterable[Path], *, overwrite: bool, option: str) -> None:
    """Refuse a path that cannot be written, or whose writing would destroy something unasked."""
    target = path.resolve()
    for source in (source.resolve() for source in inputs):
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise ValueError(f"The output {path} is, holds or lies in the input {source}. Choose another path.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder of the output, {target.parent}, does not exist.")
    if target.is_dir() and not is_zarr(target):
        raise FileExistsError(f"{path} is a folder and not a Zarr store, so it is never replaced. Choose another path.")
    if target.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another path, or replace it with {option}.")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Yield a hidden folder on the same file system, and remove it afterwards."""
    with tempfile.TemporaryDirectory(".partial", f".{path.name}.", path.parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of ``path`` only if the block succeeds."""
    path = path.resolve()
    with scratch_beside(path) as folder:
        yield folder / path.name
        swap_in(folder / path.name, path)


def swap_in(new: Path, path: Path) -> None:
    """Move a file or folder to ``path``, in place of what is there."""
    if not path.exists() or (path.is_file() and new.is_file()):
        new.replace(path)
        return
    old = path.rename(new.with_name(f"{new.name}.replaced"))
    try:
        new.rename(path)
    except BaseException:
        old.rename(path)
        raise


def copy_folder(source: Path, target: Path, without: Iterable[Path]) -> None:
    """Copy a folder's contents but not their permissions, so that the copy of a read-only store can be written."""
    skipped = set(without)
    for folder, subfolders, files in os.walk(source, followlinks=True):
        here = Path(folder)
        subfolders[:] = [name for name in subfolders if here / name not in skipped]
        (target / here.relative_to(source)).mkdir()
        for name in files:
            shutil.copyfile(here / name, target / here.relative_to(source) / name)
