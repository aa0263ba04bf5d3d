"""The objects that hold spots with their truth."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._models.shares import unit
from .._store import write_proportions


def spots_and_truth(
    rows: sp.csr_matrix,
    n_cells: np.ndarray,
    cell_types: pd.Index,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    coordinates: np.ndarray,
) -> tuple[AnnData, AnnData]:
    """Lay out counts that have a row for each nonzero entry of ``n_cells`` (spots x types), and their sums by spot."""
    spot, cell_type = np.nonzero(n_cells)
    rows = rows.astype(np.float32, copy=False).sorted_indices()
    to_spots = sp.csr_matrix((np.ones(len(spot), np.float32), (spot, np.arange(len(spot)))))
    spots = AnnData((to_spots @ rows).sorted_indices(), obs=obs, var=var.copy())
    spots.obsm["spatial"] = coordinates
    fractions = pd.DataFrame(unit(n_cells), index=obs.index, columns=cell_types)
    if any("/" in name for name in cell_types):  # h5ad and Zarr refuse it in a column's name
        write_proportions(spots, "proportions", fractions, {})
    else:
        spots.obsm["proportions"] = fractions
    labels = row_labels(spot, cell_type, obs.index, cell_types).assign(n_cells=n_cells[spot, cell_type])
    return spots, AnnData(rows, obs=labels, var=var[[]])


def row_labels(spot: np.ndarray, cell_type: np.ndarray, spots: pd.Index, cell_types: pd.Index) -> pd.DataFrame:
    """Make the ``obs`` of rows that each stand for a spot and a type."""
    return pd.DataFrame(
        {"spot": pd.Categorical.from_codes(spot, spots), "cell_type": pd.Categorical.from_codes(cell_type, cell_types)},
        index=np.arange(len(spot)).astype(str),
    )
