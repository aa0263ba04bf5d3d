"""The time of every public function and both commands, on a small and a large section, for docs/performance.md.

python benchmarks/tools.py [--write] [functions commands]

Each section gets a process of its own, in which the functions run in the order of an analysis. So a first call includes
the imports that no earlier one needed, and reads compiled kernels and parsed knowledge bases from the disk.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _common import chosen, filled_cache, markdown, module, publish, read_data, seconds
from _measure import isolated

SECTIONS = {"pdac": ("Ductal", "Cancer_clone_A"), "visium": ("CAFs", "Endothelial")}
KEY = {"cell_type_key": "cell_type"}


def calls(workload, folder):
    import matplotlib.pyplot as plt

    import stged as st

    (spots, reference), (own, other) = getattr(module("workloads"), workload)(), SECTIONS[workload]
    spots.obs["half"] = pd.Categorical(spots.obsm["spatial"][:, 0] > np.median(spots.obsm["spatial"][:, 0]))
    spots.obsm["proportions"].to_csv(folder / "proportions.csv")
    genes = list(spots.var_names[np.argsort(-spots.X.sum(0).A1)[:200]])
    ductal = {name: "Ductal" for name in spots.obsm["proportions"] if name.startswith("Ductal")}
    cells, cache = read_data("merfish_mpoa" if workload == "pdac" else "xenium_breast"), {"cache_dir": folder}

    yield "io.read_proportions", lambda: st.io.read_proportions(folder / "proportions.csv")
    yield "pp.signatures", lambda: st.pp.signatures(reference, **KEY)
    yield "pp.spatial_graph", lambda: st.pp.spatial_graph(spots, overwrite=True)
    yield "tl.proportions", lambda: st.tl.proportions(spots, reference, **KEY, key_added="own")
    yield "tl.ensemble", lambda: st.tl.ensemble(spots, ["own", "proportions"])

    def deconvolve():
        spots.layers = {}  # as in speed.py, so that the warm call reuses the first one's memory
        st.tl.deconvolve(spots, reference, **KEY, proportions="proportions", rename=ductal)

    yield "tl.deconvolve", deconvolve
    yield "get.expression", lambda: st.get.expression(spots, own)
    yield "get.pseudobulk", lambda: st.get.pseudobulk(spots)
    yield "tl.subpopulations", lambda: st.tl.subpopulations(spots, own)
    yield "tl.region_enrichment", lambda: st.tl.region_enrichment(spots, region_key="half")
    yield "tl.pseudotime", lambda: st.tl.pseudotime(spots, own)
    yield "tl.fates", lambda: st.tl.fates(spots, own)
    yield "tl.gene_programs", lambda: st.tl.gene_programs(spots, own)
    yield "tl.enrichment", lambda: st.tl.enrichment(genes)
    yield "tl.microenvironment_genes", lambda: st.tl.microenvironment_genes(spots)
    yield "tl.communication", lambda: st.tl.communication(spots, **cache)
    yield "tl.ligand_targets", lambda: st.tl.ligand_targets(spots, own, other, genes=genes, **cache)
    arguments = {"expression": ["COL1A1"], "subpopulations": [own], "pseudotime": [own], "fates": [own]}
    arguments |= {"gene_programs": [own]}
    for name in [name for name in st.pl.__all__ if name not in ("comparison", "enrichment")]:

        def draw(name=name):
            getattr(st.pl, name)(spots, *arguments.get(name, []))
            plt.gcf().canvas.draw()
            plt.close("all")

        yield f"pl.{name}", draw
    readers = [name for name in st.get.__all__ if name not in ("expression", "pseudobulk")]
    arguments["layer_key"] = [own]
    yield "get.*", lambda: [getattr(st.get, n)(spots, *arguments.get(n, [])) for n in readers]
    yield "datasets.simulated", lambda: st.datasets.simulated(n_spots=spots.n_obs)
    yield "evaluate.benchmark", lambda: st.evaluate.benchmark(cells, **KEY, bin_size=50)


def time_functions(workload, folder):
    return {f"`{name}`": (seconds(call), seconds(call)) for name, call in calls(workload, Path(folder))}


def functions():
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        filled_cache(Path(folder))
        isolated(time_functions, "pdac", folder)  # compiles and parses
        for workload in SECTIONS:
            times = pd.DataFrame(isolated(time_functions, workload, folder)).T
            columns |= {f"`{workload}`, first": times[0], f"`{workload}`, warm": times[1]}
    publish("performance", "functions", markdown(pd.DataFrame(columns), 2))


def commands():
    rows = {}
    with tempfile.TemporaryDirectory() as folder:

        def stged(*words):
            command = [Path(sys.executable).with_name("stged"), *words]
            return seconds(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))

        rows["`stged demo`"] = stged("demo")
        for workload in SECTIONS:
            for part, name in zip(getattr(module("workloads"), workload)(), ["spots", "cells"], strict=True):
                part.write_h5ad(f"{folder}/{name}.h5ad")
            for output in ("out.h5ad", "out.zarr"):
                words = ["run", "spots.h5ad", "-r", "cells.h5ad", "-k", "cell_type", "-o", output, "--overwrite"]
                rows[f"`stged run`, `{workload}`, from h5ad to {output[4:]}"] = stged(*words)
    publish("performance", "commands", markdown(pd.Series(rows, name="seconds").to_frame(), 1))


if __name__ == "__main__":
    for part in chosen(["functions", "commands"]):
        globals()[part]()
