"""CellChat's ligand-receptor database."""

from pathlib import Path

import pandas as pd

from .._inputs.organism import check_organism
from ._download import Folder, Remote, fetch, parse_once, read_r

_URL = "https://raw.githubusercontent.com/jinworks/CellChat/75253cd0c9e68410e6e721a6d3a0419a1d7e358f/data"
FILES = {
    "human": Remote(f"{_URL}/CellChatDB.human.rda", "582e99db2bb1b1e05c0364553893d804952bd007fef870720a9cc659a7bd3ad8"),
    "mouse": Remote(f"{_URL}/CellChatDB.mouse.rda", "dd59b19646e546b3ed41f394ad2cf64cf44f3d3fcfbb58ac176f0fe1322f9413"),
}
_GENE_COLUMNS = {  # ours: CellChat's, and its table of the names that stand for several genes
    "ligand": ("ligand", "complex"),
    "receptor": ("receptor", "complex"),
    "agonists": ("agonist", "cofactor"),
    "antagonists": ("antagonist", "cofactor"),
    "coactivators": ("co_A_receptor", "cofactor"),
    "coinhibitors": ("co_I_receptor", "cofactor"),
}


def cellchatdb(organism: str = "human", *, cache_dir: Folder = None) -> pd.DataFrame:
    """Load CellChatDB v2, by Suoqin Jin and colleagues (GPL-3). The first call downloads 1.5 MB.

    Parameters
    ----------
    organism
        ``"human"`` or ``"mouse"``.
    cache_dir
        The folder for downloads. By default the environment variable ``STGED_CACHE``, or else the user's cache.

    Returns
    -------
    A row per pair, with ``interaction``, ``pathway``, ``annotation`` (the kind of signaling), and the genes of the
    ``ligand``, the ``receptor``, and its ``agonists``, ``antagonists``, ``coactivators`` and ``coinhibitors``.
    Several genes are joined by ``_``.

    Examples
    --------
    >>> pairs = st.datasets.cellchatdb("mouse")
    >>> st.tl.communication(adata, interactions=pairs[pairs["annotation"] == "Secreted Signaling"])
    """
    remote = FILES[check_organism(organism)]
    return parse_once(remote, fetch([remote], cache_dir)[0], _read)


def _read(path: Path) -> pd.DataFrame:
    (database,) = read_r(path).values()
    pairs = database["interaction"]
    columns = {
        "interaction": pairs["interaction_name"].tolist(),
        "pathway": pairs["pathway_name"].tolist(),
        "annotation": pairs["annotation"].tolist(),
    }
    members = {
        kind: {name: "_".join(filter(None, row)) for name, *row in database[kind].fillna("").itertuples()}
        for kind in ("complex", "cofactor")
    }
    for ours, (theirs, kind) in _GENE_COLUMNS.items():
        columns[ours] = [members[kind].get(name, name) for name in pairs[theirs]]
    return pd.DataFrame(columns)
