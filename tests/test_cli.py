import json
import subprocess
import sys

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread, imsave

import stged as st
from stged.cli import main

RUN = ["run", "spots.h5ad", "-r", "reference.h5ad", "-k", "cell_type", "-p", "proportions"]


@pytest.fixture(scope="module")
def small():
    spots, reference = st.datasets.simulated(n_spots=120, n_genes=320)
    fit = st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", copy=True)
    return spots, reference, st.get.expression(fit, "Fibroblasts").X.toarray()


@pytest.fixture
def folder(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small[0].copy().write_h5ad("spots.h5ad")
    small[1].copy().write_h5ad("reference.h5ad")
    small[0].obsm["proportions"].to_csv("shares.csv")
    return tmp_path


def fibroblasts(path):
    adata = ad.read_zarr(path) if path.endswith(".zarr") else ad.read_h5ad(path)
    return st.get.expression(adata, "Fibroblasts").X.toarray()


def test_demo_keeps_earlier_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stged_demo.png").write_text("mine")
    assert main(["demo"]) == 0
    assert capsys.readouterr().out.split() == ["stged_demo_2.h5ad", "stged_demo_2.png"]
    assert (tmp_path / "stged_demo.png").read_text() == "mine"
    assert fibroblasts("stged_demo_2.h5ad").any()
    assert imread("stged_demo_2.png").std() > 0.05


@pytest.mark.parametrize(("output", "proportions"), [("out.h5ad", "shares.csv"), ("out.zarr", "proportions")])
def test_run_gives_the_library_s_result(small, folder, output, proportions):
    assert main([*RUN[:-1], proportions, "-o", output]) == 0
    np.testing.assert_allclose(fibroblasts(output), small[2], atol=1e-4)
    assert (folder / "out.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("positions", "separator"),
    [(name, separator) for name in ("tissue_positions.csv", "tissue_positions_list.csv") for separator in ",;"]
    + [("tissue_positions.parquet", None)],
)
def test_run_reads_space_ranger(small, folder, positions, separator, monkeypatch):
    monkeypatch.setattr("stged._commands._save", lambda axes, path: path.touch())
    spots = small[0]
    (spatial := folder / "outs" / "spatial").mkdir(parents=True)
    with h5py.File(folder / "outs" / "filtered_feature_bc_matrix.h5", "w") as file:
        names = np.array(spots.var_names, "S")
        arrays = {"data": spots.X.data.astype(np.int32), "indices": spots.X.indices, "indptr": spots.X.indptr}
        arrays |= {"barcodes": np.array(spots.obs_names, "S"), "shape": spots.shape[::-1]}
        features = {"id": names, "name": names, "feature_type": np.full(len(names), b"Gene Expression")}
        for name, values in (arrays | {f"features/{k}": v for k, v in features.items()}).items():
            file[f"matrix/{name}"] = values
    x, y = spots.obsm["spatial"].T
    table = pd.DataFrame({"barcode": spots.obs_names, "in_tissue": 1, "array_row": 0, "array_col": 0})
    table = table.assign(pxl_row_in_fullres=y, pxl_col_in_fullres=x)[::-1]
    if positions.endswith("parquet"):
        table.to_parquet(spatial / positions)
    else:
        table.to_csv(spatial / positions, index=False, header="list" not in positions, sep=separator)
    imsave(spatial / "tissue_lowres_image.png", np.ones((20, 20, 3)))
    factors = {"tissue_lowres_scalef": 0.01, "spot_diameter_fullres": 55}
    (spatial / "scalefactors_json.json").write_text(json.dumps(factors))

    assert main(["run", "outs", *RUN[2:-1], "shares.csv", "-o", "outs/result.h5ad"]) == 0
    np.testing.assert_allclose(fibroblasts("outs/result.h5ad"), small[2], atol=1e-4)
    result = ad.read_h5ad("outs/result.h5ad")
    np.testing.assert_allclose(result.obsm["spatial"], spots.obsm["spatial"])
    assert result.uns["spatial"]["slide"]["images"]["lowres"].shape[:2] == (20, 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*RUN, "-o", "spots.h5ad", "--overwrite"], "the input"),
        ([*RUN, "-o", "out.csv"], ".h5ad or .zarr"),
        ([*RUN, "-o", "out.h5ad", "--figure", "taken.png"], "--overwrite"),
        ([*RUN, "-o", "out.zarr", "-k", "celltype"], "cell_type"),
        ([*RUN, "-o", "out.h5ad", "-p", "gone.csv"], "gone.csv"),
        (["run", "gone.h5ad", *RUN[2:], "-o", "out.h5ad"], "gone.h5ad does not exist"),
        (["run", "shares.csv", *RUN[2:], "-o", "out.zarr"], "neither an h5ad file nor"),
        (["run", ".", *RUN[2:], "-o", "out.h5ad"], "Space Ranger"),
    ],
)
def test_errors_take_one_line_and_leave_nothing(folder, capsys, arguments, message):
    (folder / "taken.png").write_text("mine")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("stged: error: ")
    assert message in line
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_an_interrupt_while_drawing_leaves_no_result(folder, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("stged._commands._save", interrupt)
    before = set(folder.iterdir())
    assert main([*RUN, "-o", "out.zarr"]) == 130
    assert set(folder.iterdir()) == before


def test_wrong_usage_exits_with_2(capsys):
    with pytest.raises(SystemExit) as stop:
        main(["run", "spots.h5ad"])
    assert stop.value.code == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_import_and_help_load_nothing_heavy():
    code = "import sys, stged.cli; print(sorted({'anndata', 'numba', 'scanpy', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_errors_name_the_option_and_a_key_may_hold_a_dot(small, folder, capsys):
    assert main([*RUN[:4], "-o", "out.h5ad"]) == 1
    assert "--cell-type-key must name" in capsys.readouterr().err
    spots = small[0].copy()
    spots.obsm["rctd.weights"] = spots.obsm.pop("proportions")
    spots.write_h5ad("spots.h5ad")
    assert main([*RUN[:-1], "rctd.weights", "-o", "out.h5ad"]) == 0
    np.testing.assert_allclose(fibroblasts("out.h5ad"), small[2], atol=1e-4)
