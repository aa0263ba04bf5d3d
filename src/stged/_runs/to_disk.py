"""A deconvolution whose result is a new Zarr store."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import zarr
from anndata import AnnData

from .._files import check_output, copy_folder, staged
from .._inputs.counts import check_counts, count_slot, read_counts
from .._inputs.table import choose_table, read_table
from .._store import fit_slots, write_fit
from .._store.on_disk import (
    ANNOTATIONS,
    annotated_elements,
    annotations,
    matrices,
    open_group,
    table_folder,
    update_table,
    write_elements,
)
from .._store.open_table import open_table, origin_of
from .disk import OnDisk, check_block, stored_counts
from .plan import Options, Plan
from .run import run

_FIRST_ROWS = 500


def run_to_disk(
    data: Any,
    plan_for: Callable[[Any, AnnData], Plan],
    options: Options,
    output: str | os.PathLike[str],
    *,
    overwrite: bool,
    table_key: str | None,
    n_jobs: int | None,
) -> AnnData:
    """Copy ``data`` to a hidden store, add the layers block by block, then the annotations, and only then name it."""
    if options.model != "counts":
        raise ValueError(f'model="{options.model}" ties all spots together and runs only in memory. Leave out output.')
    output = Path(output).expanduser()
    if output.suffix == ".h5ad":
        raise ValueError(f"output is written as a Zarr store, so name it {output.with_suffix('.zarr')}.")
    path = Path(data).expanduser().resolve() if isinstance(data, str | os.PathLike) else None
    given = read_table(data, table_key) if path is None else open_table(path, table_key)
    origins = [path, given.filename, getattr(data, "path", None), origin_of(given)]
    check_output(output, [Path(p) for p in origins if p], overwrite=overwrite, option="overwrite=True")
    check_counts(count_slot(given, options.layer)[0][:_FIRST_ROWS], given, options.layer)
    plan = plan_for(data if path is None else annotated_elements(path, given), given)
    replaced = [slot for slot in fit_slots(given, options.key_added) if slot.startswith("layers/")]

    with staged(output) as store:
        folder = _copy(data if path is None else path, given, table_key, store, replaced)
        source = OnDisk(
            stored_counts(_by_rows(given, options.layer, folder, store.with_name(f"{store.name}.rows"))),
            folder / "layers",
            n_jobs,
        )
        list(source.run(check_block, [(spots, options.layer) for spots in source.blocks], "Checking counts"))
        fit = run(source, plan)
        table = AnnData(**{name: slot.copy() for name, slot in annotations(given).items()})
        write_fit(table, options.key_added, fit)
        update_table(store, folder, annotations(table), remove=[])
    return open_table(output, table_key)


def _copy(data: Any, table: AnnData, table_key: str | None, store: Path, replaced: list[str]) -> Path:
    """Copy all but the table's annotations and the old fit's layers, and return the table's folder in the copy.

    Without its annotations no reader takes the copy for an AnnData, however the run ends.
    """
    left_out = [*ANNOTATIONS, *replaced]
    if isinstance(data, Path) and data.is_dir():
        original = table_folder(data, table_key)
        copy_folder(data, store, [original / name for name in left_out])
        folder = store / original.relative_to(data)
    elif isinstance(data, Path | AnnData):
        group = zarr.open_group(store, mode="w", attributes={"encoding-type": "anndata", "encoding-version": "0.1.0"})
        elements = {name: matrix for name, matrix in matrices(table).items() if name not in left_out}
        write_elements(group, {"layers": {}} | elements | ({} if table.raw is None else {"raw": table.raw}))
        folder = store
    else:
        data.write(store, update_sdata_path=False)
        folder = store / "tables" / choose_table(list(data.tables), table_key)
        for name in left_out:
            shutil.rmtree(folder / name, ignore_errors=True)
    if not (folder / "layers").is_dir():
        write_elements(open_group(folder, "r+"), {"layers": {}})
    return folder


def _by_rows(table: AnnData, layer: str | None, folder: Path, scratch: Path) -> Path:
    """Find the counts in the copy. Those in ``.raw`` or stored by column are loaded once, and set aside by row."""
    name = "X" if layer is None else f"layers/{layer}"
    group = open_group(folder)
    if name in group and group[name].attrs.get("encoding-type") != "csc_matrix":
        return folder / name
    write_elements(zarr.open_group(scratch, mode="w"), {"X": read_counts(table, layer)})
    return scratch / "X"
