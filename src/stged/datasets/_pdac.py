"""The pancreatic tumor of the STged paper."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ._download import Folder, Remote, fetch, parse, read_r

_GEO = "https://ftp.ncbi.nlm.nih.gov/geo"
_CARD = "https://raw.githubusercontent.com/YMa-lab/CARD/2d64b91abb5cdd0c7f576b1c5d4727c84e7c93a0/data"
FILES = [
    Remote(f"{_GEO}/samples/GSM3036nnn/GSM3036911/suppl/GSM3036911_PDAC-A-ST1-filtered.txt.gz"),
    Remote(f"{_GEO}/series/GSE111nnn/GSE111672/suppl/GSE111672_PDAC-A-indrop-filtered-expMat.txt.gz"),
    Remote(f"{_CARD}/Figure4A_layer_annote.RData", "0b0c649e9f74cf657ffd4db155e7c58f385dbd9b74cdeac4dfcdbb199b21b322"),
]
_SPOT_PITCH = 200.0  # micrometers


def pdac(*, cache_dir: Folder = None) -> tuple[AnnData, AnnData]:
    """Load a section of a pancreatic ductal adenocarcinoma, and single cells of the same tumor.

    This is PDAC-A of Moncada and colleagues (2020), GEO series GSE111672. The regions are the annotation that is
    distributed with CARD (Ma and Zhou, 2022). The first call downloads three files.

    Parameters
    ----------
    cache_dir
        The folder for downloads. By default the environment variable ``STGED_CACHE``, or else the user's cache.

    Returns
    -------
    spots
        Counts of 428 spots, with ``obsm["spatial"]`` in micrometers, the positions on the array in ``obs["array_x"]``
        and ``obs["array_y"]``, and ``obs["region"]``, which two spots lack.
    reference
        Counts of single cells, with their authors' labels in ``obs["cell_type"]``.

    Examples
    --------
    >>> spots, reference = st.datasets.pdac()
    >>> st.tl.deconvolve(spots, reference, cell_type_key="cell_type")
    """
    readers = (_read_spots, _read_cells, _read_regions)
    spots, reference, regions = map(parse, FILES, fetch(FILES, cache_dir), readers)
    spots.obs["region"] = pd.Categorical(regions.reindex(spots.obs_names))
    return spots, reference


def _read_spots(path: Path) -> AnnData:
    counts, names, var = _read_counts(path)
    positions = np.array([name.split("x") for name in names]).astype(int)
    obs = pd.DataFrame(positions, index=names, columns=["array_x", "array_y"])
    return AnnData(counts, obs=obs, var=var, obsm={"spatial": positions * _SPOT_PITCH})


def _read_cells(path: Path) -> AnnData:
    counts, labels, var = _read_counts(path)
    if len(set(labels)) == len(labels):
        raise ValueError("its columns are not named by cell type")
    obs = pd.DataFrame({"cell_type": pd.Categorical(labels)}, index=[f"cell{i + 1}" for i in range(len(labels))])
    return AnnData(counts, obs=obs, var=var)


def _read_counts(path: Path) -> tuple[sp.csr_matrix, list[str], pd.DataFrame]:
    """Read a genes x columns table whose column names may repeat."""
    names = pd.read_csv(path, sep="\t", header=None, nrows=1).iloc[0, 1:].tolist()
    table = pd.read_csv(path, sep="\t", header=None, skiprows=1, index_col=0, na_filter=False)
    # A spreadsheet turned MARC1 and MARCH1 into "1-Mar", and likewise "2-Mar". The first of each is kept.
    table = table[~table.index.duplicated()]
    return sp.csr_matrix(table.to_numpy(np.float32).T), names, pd.DataFrame(index=table.index.tolist())


def _read_regions(path: Path) -> pd.Series:
    table = read_r(path)["layer_manual_PDAC"]
    return pd.Series(list(map(str, table["Region"])), index=list(map(str, table.index)))
