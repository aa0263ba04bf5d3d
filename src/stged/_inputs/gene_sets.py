"""Lists of genes, and named sets of them from a GMT file, a mapping or a table."""

import gzip
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from .._logging import listed

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame


def read_gene_list(genes: Iterable[str], argument: str) -> list[str]:
    """Return the distinct names of a list, Series, Index or set. One string is one gene."""
    if isinstance(genes, pd.DataFrame) or not isinstance(genes, Iterable):
        hint = ' Pass its column of genes, such as table["gene"].' if isinstance(genes, pd.DataFrame) else ""
        raise TypeError(f"{argument} must be a list of gene names, not a {type(genes).__name__}.{hint}")
    names = pd.Series([genes] if isinstance(genes, str) else list(genes), dtype=object).dropna()
    return [name for name in dict.fromkeys(str(name).strip() for name in names) if name]


def read_gene_sets(gene_sets: GeneSets) -> pd.DataFrame:
    """Return a row per set and gene, with the columns ``term``, ``id`` and ``gene``."""
    if isinstance(gene_sets, pd.DataFrame):
        if not {"term", "gene"} <= set(gene_sets.columns):
            raise ValueError(f"gene_sets needs the columns 'term' and 'gene', and has {listed(gene_sets.columns)}.")
        table = gene_sets.reindex(columns=["term", "id", "gene"], fill_value="").dropna(subset=["term", "gene"])
    elif isinstance(gene_sets, Mapping):
        table = _long((str(term), "", genes) for term, genes in gene_sets.items())
    elif isinstance(gene_sets, str | os.PathLike):
        table = _long(_read_gmt(Path(gene_sets).expanduser()))
    else:
        raise TypeError(f"gene_sets must be a GMT file's path, a mapping or a table, not a {type(gene_sets).__name__}.")
    if table.empty:
        raise ValueError("gene_sets holds no gene.")
    return table


def _long(sets: Iterable[tuple[str, str, Iterable[str]]]) -> pd.DataFrame:
    rows = [(term, note, gene) for term, note, genes in sets for gene in read_gene_list(genes, f"gene_sets[{term!r}]")]
    return pd.DataFrame(rows, columns=["term", "id", "gene"])


def _read_gmt(path: Path) -> list[tuple[str, str, list[str]]]:
    """Read lines of a name, a description and genes, separated by tabs."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            lines = [[_unquoted(field.strip()) for field in line.split("\t")] for line in file]
    except (UnicodeError, EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is not a GMT file of tab-separated UTF-8 text: {error}.") from error
    sets: dict[str, tuple[str, str, list[str]]] = {}
    for number, fields in enumerate(lines, 1):
        if not any(fields):
            continue
        if len(fields) < 2 or not fields[0]:
            raise ValueError(
                f"Line {number} of {path} starts with {fields[0][:60]!r}. "
                "A GMT line has a name, a description and genes, separated by tabs."
            )
        entry = (fields[0], fields[1], fields[2:])
        if sets.setdefault(fields[0], entry) != entry:
            raise ValueError(f"Line {number} of {path} names a second set {fields[0]!r}. Rename or remove one.")
    return list(sets.values())


def _unquoted(field: str) -> str:
    """GMT has no quoting, so a quote is text, unless a spreadsheet has put the whole field in them."""
    return field[1:-1].replace('""', '"').strip() if len(field) > 1 and field[0] == field[-1] == '"' else field
