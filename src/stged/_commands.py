"""What ``stged demo`` and ``stged run`` do. Each returns the paths that it wrote."""

from itertools import count
from pathlib import Path
from typing import Any

import anndata as ad
import matplotlib
from anndata import AnnData

from . import datasets, io, pl, tl
from ._files import check_output, is_zarr, staged
from ._inputs.coordinates import read_coordinates
from ._inputs.spaceranger import read_spaceranger
from ._inputs.table import read_table
from ._store.on_disk import annotated_elements, table_folder, write_settings

matplotlib.use("agg")

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_TABLES = (".csv", ".tsv", ".txt", ".gz")  # another name that no file has is taken for a key of obsm


def demo() -> list[Path]:
    """Deconvolve the simulated tissue. Earlier files are kept: the new ones get the next free number."""
    stems = ("stged_demo" if n == 1 else f"stged_demo_{n}" for n in count(1))
    pairs = ((Path(f"{stem}.h5ad"), Path(f"{stem}.png")) for stem in stems)
    output, figure = next(pair for pair in pairs if not any(path.exists() for path in pair))
    adata, reference = datasets.simulated()
    tl.deconvolve(adata, reference, cell_type_key="cell_type")
    genes = [adata.var_names[adata.var["state"] == state][0] for state in ("gradient up", "clone A", "hypoxia")]
    with staged(output) as new_output, staged(figure) as new_figure:
        _save(pl.expression(adata, genes, cell_types=["Fibroblasts", "Tumor cells", "Macrophages"]), new_figure)
        _write(adata, new_output)
    return [output, figure]


def run(
    spots: str,
    reference: str | None,
    proportions: str | None,
    output: str,
    figure: str | None,
    overwrite: bool,
    table_key: str | None,
    **options: Any,
) -> list[Path]:
    """Deconvolve files. Both outputs appear only once both are complete."""
    source, target = Path(spots), Path(output)
    picture = Path(figure) if figure else target.with_suffix(".png")
    if target.suffix not in (".h5ad", ".zarr"):
        raise ValueError(f"--output must end in .h5ad or .zarr, and {output} does not.")
    if picture.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(f"--figure must end in one of {', '.join(_FIGURE_SUFFIXES)}, and {picture} does not.")
    is_spaceranger = source.is_dir() and not is_zarr(source)
    is_file = proportions is not None and (Path(proportions).is_file() or Path(proportions).suffix.lower() in _TABLES)
    inputs = [Path(p) for p in (None if is_spaceranger else spots, reference, proportions if is_file else None) if p]
    check_output(target, inputs, overwrite=overwrite, option="--overwrite")
    check_output(picture, [*inputs, target], overwrite=overwrite, option="--overwrite")

    options["proportions"] = io.read_proportions(str(proportions)) if is_file else proportions
    options["reference"] = None if reference is None else _read(Path(reference), None)
    with staged(target) as new_target, staged(picture) as new_picture:
        if target.suffix == ".zarr" and options["model"] == "counts":
            data = read_spaceranger(source) if is_spaceranger else source
            adata = tl.deconvolve(data, **options, table_key=table_key, output=new_target)
        elif target.suffix == ".zarr" and (source / "tables").is_dir():
            import spatialdata

            data = spatialdata.read_zarr(source)
            tl.deconvolve(data, **options, table_key=table_key)
            data.write(new_target)
            adata = read_table(data, table_key)
        else:
            adata = read_spaceranger(source) if is_spaceranger else _read(source, table_key)
            tl.deconvolve(adata, **options)
            _write(adata, new_target)
        _save(pl.summary(adata), new_picture)
    return [target, picture]


def _read(path: Path, table_key: str | None) -> AnnData:
    """Load a table whole. One whose coordinates are those of a SpatialData's element gets them in ``obsm``."""
    folder = table_folder(path, table_key)
    adata = ad.read_zarr(folder) if folder.is_dir() else ad.read_h5ad(folder)
    if (elements := annotated_elements(path, adata)) is not adata:
        adata.obsm["spatial"] = read_coordinates(elements, adata)
    return adata


def _write(adata: AnnData, path: Path) -> None:
    with write_settings():
        (adata.write_h5ad if path.suffix == ".h5ad" else adata.write_zarr)(path)


def _save(axes: Any, path: Path) -> None:
    axes[0].figure.savefig(path, dpi=150, bbox_inches="tight")
