"""NicheNet's prior model."""

from pathlib import Path

import pandas as pd

from .._inputs.organism import check_organism
from ._download import Folder, Remote, fetch, parse_once, read_r

_URL = "https://zenodo.org/records/7074291/files"
FILES = {
    "human": [Remote(f"{_URL}/ligand_target_matrix_nsga2r_final.rds"), Remote(f"{_URL}/lr_network_human_21122021.rds")],
    "mouse": [
        Remote(f"{_URL}/ligand_target_matrix_nsga2r_final_mouse.rds"),
        Remote(f"{_URL}/lr_network_mouse_21122021.rds"),
    ],
}


def nichenet(organism: str = "human", *, cache_dir: Folder = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Load NicheNet v2, by Robin Browaeys and colleagues (Zenodo record 7074291). The first call is a large download.

    Parameters
    ----------
    organism
        ``"human"`` or ``"mouse"``.
    cache_dir
        The folder for downloads. By default the environment variable ``STGED_CACHE``, or else the user's cache.

    Returns
    -------
    prior
        Target genes x ligands: each ligand's potential to regulate each gene.
    network
        A row per ``ligand`` and ``receptor`` that binds it.

    Examples
    --------
    >>> prior, network = st.datasets.nichenet()
    >>> prior["TGFB1"].nlargest(10)
    """
    fetch(FILES[check_organism(organism)], cache_dir)  # so that one error names both files
    return ligand_target_prior(organism, cache_dir), ligand_receptor_network(organism, cache_dir)


def ligand_target_prior(organism: str, cache_dir: Folder) -> pd.DataFrame:
    """Load the prior alone."""
    remote = FILES[organism][0]
    return parse_once(remote, fetch([remote], cache_dir)[0], _read_prior)


def ligand_receptor_network(organism: str, cache_dir: Folder) -> pd.DataFrame:
    """Load the network alone."""
    remote = FILES[organism][1]
    return parse_once(remote, fetch([remote], cache_dir)[0], _read_network)


def _read_prior(path: Path) -> pd.DataFrame:
    matrix = read_r(path)
    targets, ligands = (matrix[axis].to_numpy().tolist() for axis in matrix.dims)
    return pd.DataFrame(matrix.to_numpy(), index=targets, columns=ligands)


def _read_network(path: Path) -> pd.DataFrame:
    table = read_r(path)
    pairs = pd.DataFrame({"ligand": table["from"].tolist(), "receptor": table["to"].tolist()})
    return pairs.drop_duplicates(ignore_index=True)
