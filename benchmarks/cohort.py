"""Several slides: the cost of a run from disk, and how well pseudobulks keep a difference in its type.

python benchmarks/cohort.py [--write] [scale pseudobulk]
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from _common import chosen, markdown, module, publish, seconds
from _measure import GIB, isolated, peak_memory

import stged as st

ARGS = {"cell_type_key": "cell_type", "library_key": "library_id"}


def write_cohort(slides, path):
    module("workloads").cohort(slides)[0].write_zarr(path)


def run_from_disk(path, output):
    from distributed import Client

    crop, reference = module("workloads").visium_crop()
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**cluster) as client:
        client.run(st.tl.deconvolve, crop, reference, cell_type_key="cell_type", genes="KRT8")  # loads the kernels
        with peak_memory() as peak:
            elapsed = seconds(
                lambda: st.tl.deconvolve(path, reference, **ARGS, proportions="proportions", output=output)
            )
    return elapsed, peak.gib, sum(file.stat().st_size for file in output.rglob("*")) / GIB


def scale():
    rows = {}
    for slides in (1, 3, 10):
        with tempfile.TemporaryDirectory() as folder:
            isolated(write_cohort, slides, Path(folder, "cohort.zarr"))
            elapsed, peak, size = isolated(run_from_disk, Path(folder, "cohort.zarr"), Path(folder, "result.zarr"))
        rows[slides] = {"seconds": elapsed, "per slide": elapsed / slides, "peak GiB": peak, "GiB on disk": size}
    publish("scale", "slides", markdown(pd.DataFrame(rows).T.rename_axis("slides"), 1))


def pseudobulk():
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    spots, reference = st.datasets.simulated(n_slides=8)
    planted, rows = (spots.var["state"] == "condition").to_numpy(), {}
    for label, proportions in {"true": "proportions", "own": None}.items():
        st.tl.deconvolve(spots, reference, **ARGS, proportions=proportions)
        for name in st.get.proportions(spots):
            model = DeseqDataSet(adata=st.get.pseudobulk(spots, name), design="~condition", quiet=True, n_cpus=1)
            model.deseq2()
            test = DeseqStats(model, contrast=["condition", "treated", "control"], quiet=True, n_cpus=1)
            test.summary()
            called = (test.results_df["padj"] < 0.05).to_numpy()
            rows.setdefault(name, {}).update(
                {
                    f"log2 change, {label} proportions": float(np.mean(test.results_df["log2FoldChange"][planted])),
                    f"called of {planted.sum()}, {label}": str(called[planted].sum()),
                    f"other genes called, {label}": str(called[~planted].sum()),
                }
            )
    publish("scale", "pseudobulk", markdown(pd.DataFrame(rows).T, 2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in chosen(["scale", "pseudobulk"]):
        globals()[part]()
