import hashlib
import os
import signal

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp

import stged as st
from stged._runs import disk, zarr_layer

ARGS = {"cell_type_key": "cell_type", "proportions": "proportions", "library_key": "library_id"}


@pytest.fixture(scope="module")
def cohort():
    spots, reference = st.datasets.simulated(n_spots=150, n_genes=320, n_slides=2)
    spots = spots[np.random.default_rng(0).permutation(spots.n_obs)].copy()
    return spots, reference, st.tl.deconvolve(spots, reference, **ARGS, copy=True)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(disk, "BLOCK_SPOTS", 110)


def assert_same_fit(found, expected):
    for name in st.get.proportions(expected):
        a, b = (st.get.expression(adata, name) for adata in (found, expected))
        assert list(a.obs_names) == list(b.obs_names)
        np.testing.assert_allclose(a.X.toarray(), b.X.toarray(), rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(a.obs[["total_counts", "misfit"]], b.obs[["total_counts", "misfit"]], rtol=1e-5)
        np.testing.assert_allclose(a.var["count_share"], b.var["count_share"], rtol=1e-4)


def digest(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [(file, hashlib.sha1(file.read_bytes()).digest()) for file in files if file.is_file()]


@pytest.mark.parametrize("form", ["zarr", "h5ad", "memory", "dense", "csc", "raw"])
def test_equals_the_result_in_memory(cohort, tmp_path, monkeypatch, form):
    monkeypatch.setattr(zarr_layer, "CHUNK", 8000)
    spots, reference, expected = cohort
    spots, path, layer = spots.copy(), tmp_path / "spots", None
    if form in ("dense", "csc"):
        spots.X = spots.X.toarray() if form == "dense" else spots.X.tocsc()
    if form == "raw":
        spots.raw, layer = spots.copy(), "raw"
        spots.X = spots.X.log1p()
    (spots.write_h5ad if form in ("h5ad", "raw") else spots.write_zarr)(path)
    before = digest(path)
    data = spots if form == "memory" else path
    result = st.tl.deconvolve(data, reference, **ARGS, layer=layer, output=tmp_path / "out.zarr")
    assert_same_fit(result, expected)
    whole = ad.read_zarr(tmp_path / "out.zarr")
    assert_same_fit(whole, expected)
    assert (sp.csr_matrix(whole.X) != sp.csr_matrix(spots.X)).nnz == 0
    assert digest(path) == before
    assert "stged" not in spots.uns
    assert sorted(item.name for item in tmp_path.iterdir()) == ["out.zarr", "spots"]


def test_own_proportions_and_some_genes(cohort, tmp_path):
    spots, reference, _ = cohort
    args = ARGS | {"proportions": None, "genes": spots.var_names[::7]}
    result = st.tl.deconvolve(spots, reference, **args, output=tmp_path / "out.zarr")
    assert_same_fit(result, st.tl.deconvolve(spots, reference, **args, copy=True))


def test_a_killed_worker_changes_nothing(cohort, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    spots, reference, expected = cohort
    write, marker = disk._write, tmp_path / "killed"

    def write_then_die(*args):
        remnants = write(*args)
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return remnants

    monkeypatch.setattr(disk, "_write", write_then_die)
    with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        result = st.tl.deconvolve(spots, reference, **ARGS, output=tmp_path / "out.zarr")
    assert marker.exists()
    assert_same_fit(result, expected)


def test_a_failed_run_leaves_the_old_output_and_nothing_else(cohort, tmp_path, monkeypatch):
    spots, reference, expected = cohort
    expected.copy().write_zarr(tmp_path / "out.zarr")
    before = digest(tmp_path)

    def fail(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr(disk, "write_block", fail)
    with pytest.raises(OSError, match="No space"):
        st.tl.deconvolve(spots, reference, **ARGS, output=tmp_path / "out.zarr", overwrite=True)
    assert digest(tmp_path) == before


def test_refuses_outputs_that_would_destroy_something(cohort, tmp_path):
    spots, reference, _ = cohort
    spots.copy().write_zarr(tmp_path / "spots.zarr")
    (tmp_path / "thesis").mkdir()
    (tmp_path / "taken.zarr").touch()
    for output, overwrite, message in [
        ("spots.zarr", True, "the input"),
        ("spots.zarr/inside.zarr", True, "the input"),
        (".", True, "the input"),
        ("thesis", True, "not a Zarr store"),
        ("taken.zarr", False, "overwrite=True"),
        ("nowhere/out.zarr", False, "does not exist"),
        ("out.h5ad", False, "out.zarr"),
    ]:
        with pytest.raises((ValueError, OSError), match=message):
            st.tl.deconvolve(tmp_path / "spots.zarr", reference, **ARGS, output=tmp_path / output, overwrite=overwrite)


def test_bad_values_in_a_late_block_are_refused(cohort, tmp_path):
    spots, reference = st.datasets.simulated(n_spots=600, n_genes=320)
    spots.X = spots.X.astype(np.float32)
    spots.X.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        st.tl.deconvolve(spots, reference, **ARGS | {"library_key": None}, output=tmp_path / "out.zarr")
    assert not list(tmp_path.iterdir())


def test_a_new_fit_of_a_stored_result_drops_the_old_layers(cohort, tmp_path):
    _, reference, expected = cohort
    expected.copy().write_zarr(tmp_path / "old.zarr")
    merged = {"T cells": "Lymphocytes", "B cells": "Lymphocytes"}
    st.tl.deconvolve(tmp_path / "old.zarr", reference, **ARGS, rename=merged, output=tmp_path / "new.zarr")
    layers = set(ad.read_zarr(tmp_path / "new.zarr").layers)
    assert "stged_Lymphocytes" in layers
    assert "stged_T_cells" not in layers


def test_one_type_is_read_alone_and_results_are_saved_in_place(cohort, tmp_path):
    spots, reference, expected = cohort
    path = tmp_path / "out.zarr"
    result = st.tl.deconvolve(spots, reference, **ARGS, output=path)
    st.tl.subpopulations(result, "Tumor cells")
    result.write_zarr(path)
    again = st.io.open_result(path)
    assert_same_fit(again, expected)
    again.write_zarr(tmp_path / "new.zarr")
    assert_same_fit(ad.read_zarr(tmp_path / "new.zarr"), expected)
    assert st.get.expression(again, "Tumor cells").obs["subpopulation"].notna().all()

    for chunk in (path / "layers" / "stged_Fibroblasts" / "data").rglob("0"):
        chunk.write_bytes(b"damaged")
    assert st.get.expression(again, "Tumor cells").n_obs == st.get.expression(expected, "Tumor cells").n_obs
    again.X = again.X * 2
    with pytest.raises(ValueError, match="new path"):
        again.write_zarr(path)


@pytest.mark.parametrize("derive", [lambda a: a[:50], lambda a: a.copy(), lambda a: a[:, :9].copy()[::-1]])
def test_a_subset_or_copy_never_empties_the_store_that_it_reads(cohort, tmp_path, derive):
    spots, reference, expected = cohort
    path = tmp_path / "out.zarr"
    derived = derive(st.tl.deconvolve(spots, reference, **ARGS, output=path))
    before = digest(path)
    with pytest.raises(ValueError, match="new path"):
        derived.write_zarr(path)
    assert digest(path) == before
    derived.write_zarr(tmp_path / "new.zarr")
    derived.write_h5ad(tmp_path / "new.h5ad")
    for saved in (ad.read_zarr(tmp_path / "new.zarr"), ad.read_h5ad(tmp_path / "new.h5ad"), derived.to_memory()):
        assert_same_fit(saved, derive(expected))


@pytest.fixture
def result(cohort, tmp_path):
    spots = cohort[0].copy()
    spots.layers["counts"] = spots.X.copy()
    spots.obs["note"] = np.array(["edge", np.nan], object)[np.arange(spots.n_obs) % 2]
    return st.tl.deconvolve(spots, cohort[1], **ARGS, layer="counts", output=tmp_path / "out.zarr")


def test_layers_and_missing_text_are_kept(cohort, result):
    assert_same_fit(result, cohort[2])
    assert (result.layers["counts"].compute() != cohort[0].X).nnz == 0
    assert result.obs["note"].isna().sum() == result.n_obs // 2


def test_a_renamed_layer_is_never_saved_as_zeros(cohort, result, tmp_path):
    result.layers["umis"] = result.layers["counts"]
    del result.layers["counts"]
    result.write_zarr(tmp_path / "out.zarr")
    with pytest.raises(OSError, match="Open the result again"):
        result.write_zarr(tmp_path / "out.zarr")
    assert (ad.read_zarr(tmp_path / "out.zarr").layers["umis"] != cohort[0].X).nnz == 0


def test_a_result_whose_store_was_replaced_neither_reads_nor_saves(cohort, result, tmp_path):
    path = tmp_path / "out.zarr"
    st.tl.deconvolve(*cohort[:2], **ARGS, output=path, overwrite=True)
    before = digest(path)
    for call in (lambda: st.get.expression(result, "T cells"), lambda: result.write_zarr(path)):
        with pytest.raises(OSError, match="Open the result again"):
            call()
    assert digest(path) == before


def test_a_new_raw_is_not_dropped_in_silence(result, tmp_path):
    result.raw = result.to_memory()
    with pytest.raises(ValueError, match="new path"):
        result.write_zarr(tmp_path / "out.zarr")


@pytest.mark.parametrize("method", ["write", "write_h5ad"])
def test_an_opened_h5ad_is_not_written_over(cohort, tmp_path, method):
    path = tmp_path / "result.h5ad"
    cohort[2].copy().write_h5ad(path)
    with pytest.raises(ValueError, match="new path"):
        getattr(st.io.open_result(path), method)(path)
    assert_same_fit(st.io.open_result(path), cohort[2])


def test_a_layer_that_was_saved_and_deleted_leaves_the_store(cohort, result, tmp_path):
    result.layers["extra"] = cohort[0].X
    result.write_zarr(tmp_path / "out.zarr")
    del result.layers["extra"]
    for _ in range(2):
        result.write_zarr(tmp_path / "out.zarr")
    assert "extra" not in ad.read_zarr(tmp_path / "out.zarr").layers


def test_scanpy_plots_an_opened_result(result):
    import scanpy as sc

    ax = sc.pl.embedding(result, "spatial", color="stged_misfit", show=False)
    assert len(ax.collections[0].get_offsets()) == result.n_obs
