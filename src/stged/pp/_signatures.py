"""The reference as a table of per-type means."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._inputs.options import check_column
from .._inputs.signatures import read_types


def signatures(
    reference: AnnData,
    *,
    cell_type_key: str,
    layer: str | None = None,
    gene_symbols: str | None = None,
    rename: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """Compute each cell type's mean counts per cell.

    The count model needs no more of a reference than this. Look at the table, drop genes or types, and pass it to
    :func:`stged.tl.deconvolve` as ``reference``: unchanged, it gives the same result as the cells.

    Parameters
    ----------
    reference
        Single cells or nuclei with raw counts.
    cell_type_key
        The column of ``reference.obs`` that holds the cell types. Unlabelled cells are left out.
    layer
        The layer that holds the counts, or ``"raw"`` for ``reference.raw``. By default ``X``.
    gene_symbols
        The column of ``reference.var`` that names the table's genes. By default ``var_names``.
    rename
        New names for some cell types. Types that get the same name are merged.

    Returns
    -------
    Cell types x genes. ``attrs["n_cells"]`` maps each type to its number of cells, which tells the model how far to
    trust its means. A CSV file does not hold ``attrs``: add them as a column named ``n_cells`` before writing one.

    Examples
    --------
    >>> spots, reference = st.datasets.simulated()
    >>> table = st.pp.signatures(reference, cell_type_key="cell_type")
    >>> table = table.loc[:, ~table.columns.str.startswith("MT-")]
    >>> st.tl.deconvolve(spots, table, proportions="proportions")
    """
    cells = read_types(reference, cell_type_key=cell_type_key, layer=layer, rename=rename, argument="layer")
    cells.warn_of_unused_names()
    genes = cells.var.index
    if gene_symbols is not None:
        symbols = check_column("gene_symbols", gene_symbols, cells.var, "reference.var")
        genes = pd.Index(np.where(symbols.isna(), genes, symbols.astype(str)))
    table = pd.DataFrame(cells.summed / cells.n_cells[:, None], index=cells.cell_types, columns=genes)
    table.attrs["n_cells"] = dict(zip(cells.cell_types, cells.n_cells.tolist(), strict=True))
    return table
