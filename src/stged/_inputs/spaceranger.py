"""Space Ranger's output for Visium and for one bin size of Visium HD, whose positions squidpy does not read."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._logging import listed
from .delimited import read_numbers

_COUNTS = "*filtered_feature_bc_matrix.h5"
_COLUMNS = ["in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]


def read_spaceranger(folder: Path) -> AnnData:
    """Read the counts, positions and tissue images of an ``outs`` folder, in squidpy's layout."""
    import scanpy as sc
    from matplotlib.image import imread

    if (folder / "outs").is_dir():
        folder = folder / "outs"
    if sizes := sorted(folder.glob("binned_outputs/square_*")):
        raise ValueError(f"{folder} holds several bin sizes. Name one of them: {listed(sizes)}.")
    counts = _only(folder, _COUNTS)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        adata = sc.read_10x_h5(counts)
    adata.var_names_make_unique()
    positions = _positions(folder / "spatial")
    if len(missing := adata.obs_names.difference(positions.index)):
        raise ValueError(f"The tissue positions in {folder / 'spatial'} lack the barcodes {listed(missing, 3)}.")
    positions = positions.loc[adata.obs_names]
    adata.obs = positions.filter(_COLUMNS[:3]).dropna(axis=1).astype(np.int64).set_axis(adata.obs_names)
    adata.obsm["spatial"] = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy(np.float64)
    images = {size: folder / "spatial" / f"tissue_{size}_image.png" for size in ("hires", "lowres")}
    if (factors := folder / "spatial" / "scalefactors_json.json").is_file():
        slide = {
            "images": {size: imread(file) for size, file in images.items() if file.is_file()},
            "scalefactors": json.loads(factors.read_bytes()),
        }
        adata.uns["spatial"] = {"slide": slide}
    return adata


def _positions(folder: Path) -> pd.DataFrame:
    """Read the positions by barcode: Parquet from Visium HD, else CSV, with a header since Space Ranger 2."""
    file = _only(folder, "tissue_positions.*", "tissue_positions_list.csv")
    if file.suffix == ".parquet":
        return pd.read_parquet(file).set_index("barcode")
    has_header = b"barcode" in file.read_bytes().lower()  # whatever the name says: people rename it for older readers
    table = read_numbers(file, header=None if has_header else ["barcode", *_COLUMNS])
    table.columns = table.columns.str.lower().str.replace(" ", "_")
    if lacking := [name for name in _COLUMNS[3:] if name not in table]:
        raise ValueError(f"{file} lacks Space Ranger's columns {listed(lacking)}. It has {listed(table)}.")
    return table


def _only(folder: Path, *patterns: str) -> Path:
    """Find the one file that the first matching pattern names."""
    for pattern in patterns:
        files = sorted(file for file in folder.glob(pattern) if not file.name.startswith("."))
        if len(files) > 1:
            raise ValueError(f"{folder} has several files named {pattern}: {listed(f.name for f in files)}. Keep one.")
        if files:
            return files[0]
    raise FileNotFoundError(f"{folder} has no {' or '.join(patterns)}, so it is not Space Ranger's output.")
