"""The cost of reading inputs, and the spatial graph beside squidpy's builders. Run: python benchmarks/inputs.py"""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
from _common import markdown, module, read_data

from stged._inputs.coordinates import read_layout
from stged._inputs.counts import read_counts
from stged._inputs.proportions import read_proportions
from stged._inputs.reference import read_reference


def cpu_seconds(call, repeats=2):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def import_seconds(name):
    """CPU time of an import in a fresh process that has already loaded anndata and numba."""
    code = f"import anndata, numba, time; t = time.process_time(); import {name}; print(time.process_time() - t)"
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)


def reading(spots, reference):
    from squidpy.gr.neighbors import GridBuilder

    return {
        "counts": cpu_seconds(lambda: read_counts(spots, None)),
        "reference": cpu_seconds(lambda: read_reference(reference, spots, cell_type_key="cell_type")),
        "proportions": cpu_seconds(lambda: read_proportions(spots, "proportions")),
        "layout and graph": cpu_seconds(lambda: read_layout(spots, spots)),
        "squidpy's GridBuilder": cpu_seconds(lambda: GridBuilder(n_neighs=6).build(spots.obsm["spatial"])),
    }


def graph_errors(name):
    """Count the edges that differ from those of the section's array positions."""
    from squidpy.gr.neighbors import GridBuilder, RadiusBuilder

    spots = read_data(name)
    if hexagonal := "array_row" in spots.obs:
        ideal = spots.obs[["array_col", "array_row"]].to_numpy(float) * [0.5, np.sqrt(0.75)]
    else:
        ideal = spots.obs[["array_x", "array_y"]].to_numpy(float)
    truth = RadiusBuilder(radius=1.1 if hexagonal else 1.5).build(ideal)[0]
    theirs = GridBuilder(n_neighs=6 if hexagonal else 8).build(np.asarray(spots.obsm["spatial"], float))[0]
    return {
        "true edges": truth.count_nonzero() // 2,
        "wrong or missing, stged": (read_layout(spots, spots).graph != truth).nnz // 2,
        "wrong or missing, GridBuilder": (theirs.maximum(theirs.T) != truth).nnz // 2,
    }


if __name__ == "__main__":
    sections = ["visium_breast", "visium_hippocampus", "visium_lymph_node", "st_her2_H1", "st_pdac_a"]
    print(markdown(pd.DataFrame({name: graph_errors(name) for name in sections}).T), end="\n\n")
    imports = {name: import_seconds(name) for name in ("scipy.spatial", "squidpy.gr.neighbors")}
    print(markdown(pd.Series(imports, name="CPU seconds to import").to_frame()), end="\n\n")
    workloads = module("workloads")
    print("CPU seconds\n")
    print(markdown(pd.DataFrame({name: reading(*getattr(workloads, name)()) for name in ("visium", "hd")})))
