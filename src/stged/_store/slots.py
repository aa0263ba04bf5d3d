"""Safe keys, and writing several slots as one step.

A slot is named ``"<attribute>/<key>"``, such as ``"obs/stged_misfit"``.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import __version__
from .._inputs.options import check_type

FORMAT_VERSION = 1
_LONGEST_KEY = 80  # a key becomes a file name in a Zarr store


def safe_keys(names: Iterable[str]) -> list[str]:
    """Make names into keys that h5ad, Zarr and SpatialData accept, and that differ in more than case."""
    keys: list[str] = []
    taken = {"zarr.json"}
    for name in names:
        text = unicodedata.normalize("NFKD", name.replace("+", "pos"))
        text = "".join(c if c.isascii() else _spelled(c) for c in text)
        stem = re.sub(r"[^A-Za-z0-9.-]+", "_", text)[:_LONGEST_KEY].strip("_.") or "type"
        key, repeat = stem, 1
        while key.lower() in taken:
            repeat += 1
            key = f"{stem}_{repeat}"
        taken.add(key.lower())
        keys.append(key)
    return keys


def check_key(key: str) -> None:
    """Refuse a ``key_added`` that a writer would."""
    if not isinstance(key, str) or safe_keys([key]) != [key]:
        raise ValueError(
            f"key_added={key!r} cannot be saved. Use letters, digits and '_': {safe_keys([str(key)])[0]!r}."
        )


def _spelled(character: str) -> str:
    name = unicodedata.name(character, "")
    return name.split()[-1].lower() if name.startswith("GREEK") else ""


def text_array(values: Iterable[object]) -> np.ndarray:
    """Hold strings in the one form that every writer takes, also when there are none."""
    return np.array([str(value) for value in values], dtype=object)


def storable(value: Any) -> Any:
    """Prepare a value for ``uns``, which takes no ``None``, tuple or Index."""
    if isinstance(value, Mapping):
        return {key: storable(item) for key, item in value.items() if item is not None}
    if isinstance(value, pd.DataFrame):
        return storable_frame(value.reset_index(drop=True))
    if isinstance(value, list | tuple | pd.Index | pd.Series | np.ndarray):
        array = np.asarray(value)
        return array if array.dtype.kind in "biuf" else text_array(array)
    return value


def storable_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Make text columns categorical: that form also writes when it is empty or has missing values."""
    text = [name for name, dtype in frame.dtypes.items() if dtype.kind == "O" and dtype != "category"]
    return frame.astype(dict.fromkeys(text, "category"))


def header() -> dict[str, Any]:
    """Start a record in ``uns``."""
    return {"format_version": FORMAT_VERSION, "version": __version__}


def read_record(adata: AnnData, key: str) -> Mapping[str, Any] | None:
    """Return the record that this package wrote to ``uns[key]``, if there is one."""
    record = adata.uns.get(check_type("key", key, str))
    if not isinstance(record, Mapping) or "format_version" not in record:
        return None
    if record["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"uns[{key!r}] has format version {record['format_version']}, written by stged "
            f"{record.get('version', 'of unknown version')}. This is stged {__version__}, which reads version "
            f"{FORMAT_VERSION}. Upgrade stged."
        )
    return record


def has(adata: AnnData, slot: str) -> bool:
    """Whether a slot is filled."""
    return _get(adata, slot) is not None


def check_free(adata: AnnData, slots: Iterable[str], own: Collection[str]) -> None:
    """Refuse to write over a slot that is not among ``own``."""
    for slot in slots:
        if slot not in own and has(adata, slot):
            attribute, key = slot.split("/")
            raise ValueError(
                f"adata.{attribute}[{key!r}] exists and is not part of the result that this call replaces. "
                "Delete or rename it, or choose another key_added."
            )


def replace(adata: AnnData, old: Collection[str], new: Mapping[str, Any]) -> None:
    """Remove the ``old`` slots and write the ``new`` ones. After a failure or an interrupt, all is as it was."""
    check_free(adata, new, old)
    changes = dict.fromkeys(old) | dict(new)
    before = {slot: _get(adata, slot) for slot in changes}
    try:
        _set_all(adata, changes)
    except BaseException:
        _set_all(adata, before)
        raise


def _get(adata: AnnData, slot: str) -> Any:
    attribute, key = slot.split("/")
    return getattr(adata, attribute).get(key)


def _set_all(adata: AnnData, values: Mapping[str, Any]) -> None:
    for slot, value in values.items():
        attribute, key = slot.split("/")
        if value is not None:
            getattr(adata, attribute)[key] = value
        elif key in getattr(adata, attribute):
            del getattr(adata, attribute)[key]
