"""Other tools' files."""

import os

import pandas as pd

from ._inputs.columns import is_transposed, type_columns
from ._inputs.delimited import read_numbers

__all__ = ["read_proportions"]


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
