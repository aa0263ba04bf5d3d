"""Files that are downloaded once, or copied into the cache folder by hand."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, TypeVar

import pandas as pd
import pooch

from .. import __version__

T = TypeVar("T")
Folder: TypeAlias = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Remote:
    """A file at a pinned address."""

    url: str
    sha256: str | None = None

    @property
    def name(self) -> str:
        """The file's name, on the server and in the cache."""
        return self.url.rsplit("/", 1)[1]


def fetch(remotes: list[Remote], cache_dir: Folder) -> list[Path]:
    """Return the files' paths in the cache, after downloading those that are missing."""
    folder = Path(cache_dir or os.environ.get("STGED_CACHE") or pooch.os_cache("stged")).expanduser().resolve()
    paths = [folder / remote.name for remote in remotes]
    for remote, path in zip(remotes, paths, strict=True):
        if path.exists():
            if remote.sha256 and pooch.file_hash(str(path)) != remote.sha256:
                raise _damaged(remote, path, f"its SHA-256 is not {remote.sha256}")
            continue
        try:
            # pooch writes to a temporary name, and renames the file once it is complete and its hash is right.
            pooch.retrieve(remote.url, remote.sha256, remote.name, folder, progressbar=True)
        except (OSError, ValueError) as error:
            missing = "".join(f"\n  {other.url}" for other in remotes if not (folder / other.name).exists())
            raise OSError(
                f"Could not download {remote.name} ({type(error).__name__}). Without internet, fetch{missing}\n"
                f"elsewhere and copy into {folder}, keeping the names. To use another folder, pass cache_dir or set "
                "the environment variable STGED_CACHE."
            ) from error
    return paths


def parse(remote: Remote, path: Path, reader: Callable[[Path], T]) -> T:
    """Read a fetched file. Where no hash is pinned, this is what finds a truncated or wrong one."""
    try:
        return reader(path)
    except (MemoryError, PermissionError, ImportError):
        raise
    except Exception as error:
        raise _damaged(remote, path, f"{type(error).__name__}: {str(error)[:200]}") from error


def parse_once(remote: Remote, path: Path, reader: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
    """Read a file that is slow to parse. The table is kept in memory and, if the folder is writable, beside it."""
    status = path.stat()
    return _parsed(remote, path, reader, f"{status.st_size}-{status.st_mtime_ns}").copy()


@lru_cache(maxsize=4)
def _parsed(remote: Remote, path: Path, reader: Callable[[Path], pd.DataFrame], stamp: str) -> pd.DataFrame:
    saved = path.parent / "parsed" / f"{path.name}-{stamp}-{__version__}.parquet"
    with suppress(OSError, ValueError):
        return pd.read_parquet(saved)
    table = parse(remote, path, reader)
    with suppress(OSError):
        saved.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=saved.parent) as scratch:
            table.to_parquet(Path(scratch, saved.name), use_dictionary=False)
            Path(scratch, saved.name).replace(saved)
    return table


def read_r(path: Path) -> Any:
    """Read an .rds file's object, or an .rda file's objects by name."""
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rdata")  # a tibble is read as a data frame, with a warning
        return rdata.read_rda(path) if path.suffix != ".rds" else rdata.read_rds(path)


def _damaged(remote: Remote, path: Path, reason: str) -> ValueError:
    return ValueError(
        f"{path} is truncated or is not the expected file ({reason}). Delete it to download it again, or replace it "
        f"with {remote.url}"
    )
