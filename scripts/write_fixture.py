"""Write tests/data/format_<version>.h5ad, with every tool's results, and what later releases must read from it.

python scripts/write_fixture.py
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stged as st
from stged._store import FORMAT_VERSION

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stored_results import digest

path = Path(__file__).parents[1] / "tests" / "data" / f"format_{FORMAT_VERSION}.h5ad"
if path.exists():
    sys.exit(f"{path.name} exists, and a fixture is never rewritten.")

adata, reference = st.datasets.simulated(n_spots=300, n_genes=320)
inputs = {"cell_type_key": "cell_type", "rename": {"T cells": "T/NK cells (CD8+)"}}
st.pp.spatial_graph(adata)
st.tl.proportions(adata, reference, **inputs, key_added="own")
st.tl.ensemble(adata, ["own", "proportions"], rename=inputs["rename"])
st.tl.deconvolve(adata, reference, **inputs, model="least_squares", genes=adata.var_names[:10], key_added="paper")
st.tl.microenvironment_genes(adata, "Fibroblasts", method="elastic_net", key="paper")
st.tl.deconvolve(adata, reference, **inputs, proportions="proportions")
st.tl.subpopulations(adata, "Tumor cells")
st.tl.region_enrichment(adata)
st.tl.region_enrichment(adata, "Tumor cells")
st.tl.pseudotime(adata, "Fibroblasts", root_position=(0, 0))
st.tl.fates(adata, "Fibroblasts")
st.tl.gene_programs(adata, "Macrophages")
st.tl.microenvironment_genes(adata)

markers = {name: genes.index[:4] for name, genes in adata.var.groupby("marker_of", observed=True)}
pairs = list(zip(markers["Tumor cells"], markers["T cells"], strict=True))
prior = pd.DataFrame(np.random.default_rng(0).random((adata.n_vars, 4)), adata.var_names, markers["Tumor cells"])
st.tl.communication(adata, interactions=pairs)
responding = adata.var_names[adata.var["state"] == "neighbor"]
st.tl.ligand_targets(adata, "Tumor cells", "T/NK cells (CD8+)", genes=responding, prior=prior, network=pairs)

path.parent.mkdir(exist_ok=True)
adata.write_h5ad(path, compression="gzip")
path.with_suffix(".json").write_text(json.dumps(digest(adata), indent=1) + "\n")
