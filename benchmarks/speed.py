"""Time and peak memory of st.tl.deconvolve beside TACCO's split_observations, for docs/performance.md.

python benchmarks/speed.py [--write] [peers startup]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _common import chosen, markdown, module, publish, seconds
from _measure import gib, isolated, peak_memory

REPEATS = 3
CALLS = {
    "count model": {"proportions": "proportions"},
    "count model, own proportions": {},
    "paper's model": {"proportions": "proportions", "model": "least_squares"},
}


def time_stged(workload, options, repeats=REPEATS):
    """Return the median time of warm calls, their peak memory, and the size of input and output."""
    import stged as st

    st.tl.deconvolve(*module("workloads").visium_crop(), cell_type_key="cell_type", genes="KRT8", **options)
    spots, reference = getattr(module("workloads"), workload)()
    times = []
    with peak_memory() as peak:
        for _ in range(repeats):
            spots.layers = {}
            times.append(seconds(lambda: st.tl.deconvolve(spots, reference, cell_type_key="cell_type", **options)))
    size = gib(spots.X, reference.X, *(spots.layers[key] for key in spots.layers if key))
    return float(np.median(times)), peak.gib, size


def time_tacco(workload):
    """Time the split alone, warm: the profiles are made beforehand."""
    import tacco
    from joblib.externals.loky import get_reusable_executor

    def prepared(name):
        spots, reference = getattr(module("workloads"), name)()
        genes = spots.var_names.intersection(reference.var_names)
        spots, labels = spots[:, genes].copy(), reference.obs["cell_type"].to_numpy()
        spots.X = spots.X.astype(np.float32)
        means = reference[:, genes].to_df().groupby(labels, observed=True).mean().T[spots.obsm["proportions"].columns]
        spots.varm["proportions"] = means / means.sum()
        return spots

    tacco.tl.split_observations(prepared("pdac")[:50].copy(), "proportions", verbose=0)
    spots = prepared(workload)
    with peak_memory() as peak:
        elapsed = seconds(lambda: tacco.tl.split_observations(spots, "proportions", verbose=0))
    get_reusable_executor().shutdown(kill_workers=True)  # TACCO's idle workers would hold this process for minutes
    return elapsed, peak.gib, np.nan


def peers():
    isolated(time_stged, "visium_crop", {}, 1)  # compiles, which takes memory of its own
    rows = {}
    for workload in ("pdac", "visium", "hd"):
        if workload == "hd":
            rows["`hd`, count model, own proportions"] = [*isolated(time_stged, "hd", {}, 1), np.nan]
            continue
        peer = isolated(time_tacco, workload)
        for name, options in CALLS.items():
            ours = isolated(time_stged, workload, options)
            rows[f"`{workload}`, {name}"] = [*ours, peer[0] / ours[0]]
        rows[f"`{workload}`, TACCO"] = [*peer, np.nan]
    columns = ["seconds", "peak GiB", "input + output GiB", "times faster than TACCO"]
    publish("performance", "peers", markdown(pd.DataFrame(rows, index=columns).T, 2))


def startup():
    def fresh(setup, statement, **environment):
        code = f"import time; {setup}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        run = subprocess.run(
            [sys.executable, "-W", "ignore", "-c", code],
            env=os.environ | environment,
            cwd=Path(__file__).resolve().parent,
            capture_output=True,
            check=True,
        )
        return float(run.stdout)

    load = "import stged as st, _common; spots, reference = _common.module('workloads').pdac()"
    rows = {
        "`import scanpy`": fresh("pass", "import scanpy"),
        "`import stged`, after `import anndata`": fresh("import anndata", "import stged"),
    }
    for name, options in CALLS.items():
        call = f"st.tl.deconvolve(spots, reference, cell_type_key='cell_type', **{options})"
        with tempfile.TemporaryDirectory() as cache:
            rows[f"`pdac`, {name}: first call ever"] = fresh(load, call, NUMBA_CACHE_DIR=cache)
            rows[f"`pdac`, {name}: first call of a later process"] = fresh(load, call, NUMBA_CACHE_DIR=cache)
    publish("performance", "startup", markdown(pd.Series(rows, name="seconds").to_frame(), 2))


if __name__ == "__main__":
    for part in chosen(["peers", "startup"]):
        globals()[part]()
