"""Other tools' files, and results on disk."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ._inputs.columns import is_transposed, type_columns
from ._inputs.delimited import read_numbers

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["open_result", "read_proportions"]


def read_proportions(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read the cell type proportions that another tool wrote.

    Reads the tables of cell2location, RCTD, CARD, SPOTlight, Stereoscope, DWLS, SONAR and Tangram. Columns that are
    not cell types are left out (``res_ss``, ``noise_term``, row numbers, coordinates, text), and cell2location's
    prefixes are removed.

    Parameters
    ----------
    path
        A UTF-8 text file, gzipped if its name ends in ``.gz``, with a header and a column of spot names. Fields are
        separated by commas, tabs, semicolons or spaces, as pandas and R's ``write.csv``, ``write.csv2`` and
        ``write.table`` write them.

    Returns
    -------
    Spots x cell types, on the file's scale and with NaN for a missing value. :func:`stged.tl.deconvolve` matches the
    names to the spots and the reference, and scales each spot to sum 1.

    Examples
    --------
    >>> weights = st.io.read_proportions("rctd_weights.csv")
    >>> st.tl.deconvolve(adata, reference, cell_type_key="cell_type", proportions=weights)
    """
    table = read_numbers(path)
    return type_columns(table.T if is_transposed(table) else table, repr(os.fspath(path)))


def open_result(path: str | os.PathLike[str], *, table_key: str | None = None) -> "AnnData":
    """Open a saved result without loading its layers.

    Parameters
    ----------
    path
        An AnnData or SpatialData Zarr store, or an h5ad file.
    table_key
        The table of a SpatialData store.

    Returns
    -------
    An AnnData whose ``X`` and layers are Dask arrays. Every reader, tool and plot takes it and loads only the types
    that it needs. New results are held in memory: ``write_zarr`` to the same path saves them in place, unless
    the object is a subset or its matrices have changed. Never write over the path by another route, such as
    ``scanpy.write`` or the result of ``anndata.concat``: those empty it before they read from it.

    Examples
    --------
    >>> result = st.io.open_result("result.zarr")
    >>> st.tl.subpopulations(result, "Fibroblasts")
    >>> result.write_zarr("result.zarr")
    """
    from ._store.open_table import open_table

    return open_table(Path(path).expanduser(), table_key)
