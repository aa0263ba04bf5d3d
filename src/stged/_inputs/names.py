"""Names of cell types, spots and genes, and how they match after another tool has changed them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._logging import listed

MAX_CELL_TYPES = 500

_PUNCTUATION = re.compile(r"[\W_]")
_NEUTRAL = "._ "


def as_name(value: object) -> str:
    """Write a label as text. Cluster 3 is ``"3"``, also where a missing label has made its column float."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def as_names(values: Iterable[object]) -> list[str]:
    """Write labels as text."""
    values = values.tolist() if isinstance(values, pd.Index | pd.Series) else values
    return [value if type(value) is str else as_name(value) for value in values]


def symbol_key(symbol: str) -> str:
    """Spell a gene's symbol so that it matches whatever its case, also after R has made ``HLA-DRA`` ``HLA.DRA``."""
    return symbol.upper().replace(".", "-")


def read_rename(rename: Mapping[Any, Any] | None) -> dict[str, str]:
    """Check a mapping from old to new type names."""
    if rename is None:
        return {}
    if not isinstance(rename, Mapping | pd.Series):
        raise TypeError(f"rename must map old cell type names to new ones, but it is a {type(rename).__name__}.")
    if unnamed := [old for old, new in rename.items() if not np.isscalar(new) or pd.isna(new) or new == ""]:
        raise ValueError(f"rename must give each type one new name, but does not for {listed(unnamed)}.")
    return {as_name(old): as_name(new) for old, new in rename.items()}


def check_type_count(count: int, where: str) -> None:
    """Refuse more types than any annotation has: such a column or axis holds something else."""
    if count > MAX_CELL_TYPES:
        raise ValueError(
            f"{where} has {count:,} cell types, and the limit is {MAX_CELL_TYPES}. "
            "Check that these are cell types, or merge them into coarser ones."
        )


def match_names(names: Sequence[str], known: Sequence[str]) -> tuple[np.ndarray, dict[str, list[str]]]:
    """Find each name among the ``known`` ones. Neither list may repeat a name.

    Equal names pair first. The rest pair if they differ only in case, or by what R's ``make.names`` and the like do:
    punctuation replaced by ``.`` or ``_``, and an ``X`` in front of a digit.

    Returns
    -------
    Each name's position in ``known``, or -1; and the names left out as ambiguous, each with what it could stand for.
    """
    lookup = {name: position for position, name in enumerate(known)}
    positions = np.array([lookup.pop(name, -1) for name in names], dtype=np.int64)
    ambiguous: dict[str, list[str]] = {}
    if not lookup or (positions >= 0).all():
        return positions, ambiguous
    free = defaultdict(list)
    for name in lookup:
        free[_skeleton(name)].append(name)
    claims = defaultdict(list)
    for row in np.flatnonzero(positions < 0).tolist():
        name = names[row]
        options = [other for other in free.get(_skeleton(name), ()) if _may_stand_for(name, other)]
        if len(options) > 1:
            options = [other for other in options if other.lower() == name.lower()] or options
        if len(options) == 1:
            claims[options[0]].append(row)
        elif options:
            ambiguous[name] = options
    for other, rows in claims.items():
        if len(rows) == 1:
            positions[rows[0]] = lookup[other]
        else:
            ambiguous |= {names[row]: [other] for row in rows}
    return positions, ambiguous


def _skeleton(name: str) -> str:
    text = _PUNCTUATION.sub(".", unicodedata.normalize("NFC", name).strip().casefold())
    return text if text[:1].isalpha() else f"x{text}"


def _may_stand_for(name: str, other: str) -> bool:
    # "CD4..T" may stand for "CD4+ T". "CD4- T" has the same skeleton, and may not.
    pairs = zip(_PUNCTUATION.findall(name.strip()), _PUNCTUATION.findall(other.strip()), strict=False)
    return all(one == two or one in _NEUTRAL or two in _NEUTRAL for one, two in pairs)
