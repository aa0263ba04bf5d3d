"""A text file that holds a table of numbers with named rows and columns."""

import csv
import gzip
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from io import StringIO

import numpy as np
import pandas as pd

from .._logging import listed, warn

MAX_CHARACTERS = 10**9
_SEPARATORS = "\t;, "
_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? ?%?")
_SPOT_COLUMN = re.compile(
    r"(cell|spot|bin)[ _.]?(id|name|barcode)s?|barcodes?|spots?|obs_names|row.?names?", re.IGNORECASE
)
_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+|index|id", re.IGNORECASE)


def read_numbers(path: str | os.PathLike[str], header: list[str] | None = None) -> pd.DataFrame:
    """Return the file's columns of numbers, indexed by its column of names. ``header`` is for a file that has none."""
    name = os.fspath(path)
    try:
        with (gzip.open if name.lower().endswith(".gz") else open)(name, "rt", encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than the limit of {MAX_CHARACTERS:,} characters.")
        return _parse(unicodedata.normalize("NFC", text), header)
    except (UnicodeDecodeError, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"Cannot read {name!r} as UTF-8 text ({error}). Save the table as UTF-8 CSV.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {name!r}: {error}") from None


def _parse(text: str, header: list[str] | None) -> pd.DataFrame:
    separator = _separator(text)
    header, lines, rows = _split(text, separator, header)
    columns = list(zip(*rows, strict=True))
    if {"first_type", "second_type"} <= set(header):
        raise ValueError("it holds RCTD's doublet calls, not a column per cell type. Write results$weights instead.")
    is_text = [_is_text(column) for column in columns]
    at = _name_column(header, columns, is_text)
    names = pd.Index([cell.strip() for cell in columns[at]])
    numbers, labels, left_out = [], [], []
    for position, (label, column) in enumerate(zip(header, columns, strict=True)):
        if position == at or _is_row_numbers(column) or not (label or any(map(str.strip, column))):
            continue
        if is_text[position]:
            left_out.append(label)
        elif not label:
            raise ValueError(
                f"column {position + 1} has no name. The table needs one header line that names each type."
            )
        else:
            numbers.append(_numbers(column, label, lines, decimal_comma=separator != ","))
            labels.append(label)
    if not numbers:
        raise ValueError("it has no column of numbers. Fields must be separated by commas, tabs, semicolons or spaces.")
    if (bad := names.duplicated() | (names == "")).any():
        raise ValueError(
            f"the row name {names[bad][0]!r} in line {lines[bad.argmax()]} is empty or a duplicate. "
            "The table needs one row per spot and one column per cell type."
        )
    if left_out:
        warn(f"The columns {listed(left_out)} hold text, and are left out.")
    table = pd.DataFrame(np.column_stack(numbers), index=names, columns=labels)
    return table.iloc[:-1] if names[-1].lower() in ("total", "sum", "grand total") else table


def _separator(text: str) -> str:
    """Choose the separator that cuts the most numbers out of the last lines."""
    lines = text[-20_000:].split("\n")

    def numbers(separator: str) -> int:
        return sum(bool(_NUMBER.fullmatch(cell.strip(' "'))) for line in lines for cell in line.split(separator))

    return max(_SEPARATORS, key=numbers)


def _split(text: str, separator: str, header: list[str] | None) -> tuple[list[str], list[int], list[list[str]]]:
    """Return the header, and the line number and cells of each row below it, all of one width."""
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)
    found = [
        (reader.line_num, row) for row in reader if any(map(str.strip, row)) and not row[0].startswith(("```", "# "))
    ]
    width = Counter(len(row) for _, row in reversed(found)).most_common(1)[0][0] if found else 0
    start = next((i for i, (_, row) in enumerate(found) if not _is_title(row, width)), len(found))
    if header:
        found.insert(start, (0, header))
    if len(found) < start + 2:
        raise ValueError("it is empty, or has no rows below its header.")
    header = [cell.strip() for cell in found[start][1]]
    lines, rows = [line for line, _ in found[start + 1 :]], [row for _, row in found[start + 1 :]]
    for line, row in zip(lines, rows, strict=True):
        if len(row) != width:
            raise ValueError(
                f"line {line} has {len(row)} fields where most have {width}. "
                "If a name contains the separator, write the file with quotes."
            )
    while (len(header) < width or not header[-1]) and not any(row[-1].strip() for row in rows):
        width, header, rows = width - 1, header[:-1] if not header[-1] else header, [row[:-1] for row in rows]
    if len(header) == width - 1:
        header = ["", *header]  # R's write.table has no field above the row names
    if len(header) != width:
        raise ValueError(
            f"the header in line {found[start][0]} has {len(header)} fields, but the rows have {width}. "
            "If a name contains the separator, write the file with quotes."
        )
    if all(_NUMBER.fullmatch(cell) for cell in header[1:]) and any(cell.startswith(("0.", "0,")) for cell in header):
        raise ValueError(f"line {found[start][0]} holds numbers, not a header that names the cell types.")
    return header, lines, rows


def _is_title(row: list[str], width: int) -> bool:
    filled = sum(bool(cell.strip()) for cell in row)
    comment = row[0].startswith("#") and len(row) != width
    return comment or row[0].startswith("sep=") or filled < min(2, width - 1)


def _is_text(column: Sequence[str]) -> bool:
    """Whether a column holds words, not numbers with a few faults or with a unit."""
    cells = [cell for cell in map(str.strip, column[:200]) if cell.lower() not in _MISSING | {"nan"}]
    numeric = sum(bool(_NUMBER.fullmatch(cell) or re.match(r"\W{0,2}\d*[.,]\d+(\s|$)", cell)) for cell in cells)
    return numeric < len(cells) / 2


def _is_row_numbers(column: Sequence[str]) -> bool:
    cells = (cell.strip().removesuffix(".0") for cell in column)
    first = next(cells)
    return (
        len(column) > 2 and first in ("0", "1") and all(cell == str(i) for i, cell in enumerate(cells, int(first) + 1))
    )


def _name_column(header: list[str], columns: list[tuple[str, ...]], is_text: list[bool]) -> int:
    """Find the spots' names. DWLS has them in ``cell_ID``, after a column of row numbers."""
    named = [i for i, label in enumerate(header) if _SPOT_COLUMN.fullmatch(label)]
    text = [i for i, column in enumerate(columns) if is_text[i] and (i == 0 or len(set(column)) == len(column))]
    unnamed = [0] if _UNNAMED.fullmatch(header[0]) or _is_row_numbers(columns[0]) else []
    candidates = [0] if is_text[0] and unnamed else [*named, *text, *unnamed]
    if not candidates:
        raise ValueError("it has no column of spot names. Write it with row names, so that spots match by name.")
    return candidates[0]


def _numbers(column: Sequence[str], label: str, lines: list[int], *, decimal_comma: bool) -> np.ndarray:
    try:
        values = np.array(column, dtype=np.float64)
        if not np.isinf(values).any():
            return values
    except ValueError:
        pass
    decimal_comma = decimal_comma and not any("." in cell for cell in column)
    values = np.full(len(column), np.nan)
    for row, cell in enumerate(map(str.strip, column)):
        if _NUMBER.fullmatch(cell) and (decimal_comma or "," not in cell):
            values[row] = float(cell.replace(",", ".").rstrip("% ")) / (100 if cell.endswith("%") else 1)
        elif cell.lower() not in _MISSING and cell.lower() != "nan":
            raise ValueError(
                f"line {lines[row]} has {cell!r} in column {label!r}, where a number like 0.25, or NA, is expected."
            )
    return values
