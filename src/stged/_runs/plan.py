"""Everything that a deconvolution needs besides the counts, checked before any of them is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._inputs.coordinates import Layout, read_layout
from .._inputs.genes import gene_positions
from .._inputs.options import check_choice, check_integer, check_number
from .._inputs.proportions import read_proportions
from .._inputs.reference import Reference, read_reference
from .._inputs.table import Data
from .._logging import listed
from .._parallel import thread_count
from .._store import check_key

Weight: TypeAlias = float | Mapping[str, float] | pd.Series | None


@dataclass(frozen=True)
class Options:
    """The arguments of ``deconvolve`` that are stored with its result."""

    model: str
    cell_type_key: str | None
    layer: str | None
    reference_layer: str | None
    gene_symbols: str | None
    spatial_key: str
    library_key: str | None
    connectivity_key: str | None
    min_proportion: float
    min_counts: float
    random_state: int
    key_added: str

    def __post_init__(self) -> None:
        check_choice("model", self.model, ("counts", "least_squares"))
        check_number("min_proportion", self.min_proportion, 0, 1, below=True)
        check_number("min_counts", self.min_counts, 0)
        check_integer("random_state", self.random_state, 0, 2**63 - 1)
        check_key(self.key_added)


@dataclass(frozen=True)
class Plan:
    """Checked inputs. The reference's types, the proportions' columns and the weights are in one order."""

    options: Options
    cell_types: list[str]
    reference: Reference | None
    proportions: np.ndarray | None
    layout: Layout
    stored_genes: np.ndarray
    graph_weight: Any
    reference_weight: Any


def make_plan(
    data: Data,
    adata: AnnData,
    options: Options,
    *,
    reference: AnnData | pd.DataFrame | None,
    proportions: Any,
    cell_types: Any,
    rename: Mapping[Any, Any] | None,
    genes: Any,
    graph_weight: Weight,
    reference_weight: Weight,
    n_jobs: int | None,
) -> Plan:
    """Resolve the user's objects."""
    thread_count(n_jobs)
    if reference is None and proportions is None:
        raise ValueError("Pass a reference, proportions, or both: without either there are no cell types.")
    if proportions is None and cell_types is not None:
        raise ValueError("cell_types names the columns of an array given as proportions, and there is none.")
    cells, shares = None, None
    if reference is not None:
        cells = read_reference(
            reference,
            adata,
            cell_type_key=options.cell_type_key,
            layer=options.reference_layer,
            gene_symbols=options.gene_symbols,
            rename=rename,
            with_proportions=proportions is not None,
        )
        names = cells.cell_types
    if proportions is not None:
        table = read_proportions(
            adata, proportions, known_types=cells.cell_types if cells else None, cell_types=cell_types, rename=rename
        )
        names, shares = list(table.columns), table.to_numpy()
    layout = read_layout(
        data,
        adata,
        spatial_key=options.spatial_key,
        library_key=options.library_key,
        connectivity_key=options.connectivity_key,
    )
    stored = np.zeros(adata.n_vars, bool)
    stored[slice(None) if genes is None else gene_positions(adata, genes)] = True
    return Plan(
        options,
        names,
        cells.select(names) if cells else None,
        shares,
        layout,
        stored,
        _weight("graph_weight", graph_weight, names, options.model),
        _weight("reference_weight", reference_weight, names, options.model),
    )


def _weight(name: str, weight: Weight, cell_types: list[str], model: str) -> float | np.ndarray | None:
    if not isinstance(weight, Mapping | pd.Series):
        return None if weight is None else check_number(name, weight, 0, 1e9)
    if model == "counts":
        raise ValueError(f'{name} must be one number for model="counts". Only "least_squares" takes one per type.')
    by_name = {str(cell_type): value for cell_type, value in weight.items()}
    if missing := [cell_type for cell_type in cell_types if cell_type not in by_name]:
        raise ValueError(f"{name} must be a number, or have one for each cell type. It lacks {listed(missing)}.")
    return np.array([check_number(f"{name}[{t!r}]", by_name[t], 0, 1e9) for t in cell_types])
