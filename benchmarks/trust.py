"""Whether plain scanpy is safe on the results, markers land in their types, and a missing type stands out.

python benchmarks/trust.py [--write]
"""

import tempfile
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp
from _common import CASES, markdown, module, publish, read_case
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_mutual_info_score, roc_auc_score

import stged as st

ARGS = {"cell_type_key": "cell_type", "proportions": "proportions"}
COMMON = 100  # spots
MARKERS = {"pdac": ["PRSS1", "KRT8", "COL1A1"], "visium_crop": ["KRT8", "COL1A1", "PTPRC"]}


def plain_scanpy(adata, cell_type):
    rows = st.get.expression(adata, cell_type)
    sc.pp.highly_variable_genes(rows, n_top_genes=2000)
    sc.pp.pca(rows, n_comps=30)
    sc.pp.neighbors(rows)
    sc.tl.leiden(rows, flavor="igraph", n_iterations=2)
    found = {"Spearman of PC1 with total counts": abs(spearmanr(rows.obsm["X_pca"][:, 0], rows.obs["total_counts"])[0])}
    if "region" in rows.obs:
        known = rows.obs["region"].notna()
        found["adjusted mutual information with regions"] = adjusted_mutual_info_score(
            rows.obs["region"][known], rows.obs["leiden"][known]
        )
    return found


def by_common_type(adata):
    types = [name for name, n in (st.get.proportions(adata) > 0.05).sum().items() if n >= COMMON]
    return pd.DataFrame([plain_scanpy(adata, name) for name in types], index=types)


def poisson_twin(adata, reference):
    """Draw counts from a fit's amounts of RNA and its signatures, and fit those."""
    means = adata.obsm["stged_total_counts"].to_numpy() @ adata.varm["stged_signatures"].to_numpy().T
    twin = ad.AnnData(sp.csr_matrix(np.random.default_rng(0).poisson(means)), adata.obs[["region"]], adata.var[[]])
    twin.obsm = {key: adata.obsm[key] for key in ("spatial", "proportions")}
    return st.tl.deconvolve(twin, reference, **ARGS, copy=True)


def top_types(adata, genes):
    rows = st.get.expression(adata, target_sum=1e4)
    means = sc.get.obs_df(rows, [*genes, "cell_type"]).groupby("cell_type", observed=True).mean()
    return means.idxmax().rename("highest mean in").to_frame()


def missing_type_aucs(case):
    """Remove each of the six commonest types in turn, and see whether its spots have the higher misfit."""
    spots, reference, _ = read_case(case)
    truth, aucs = spots.obsm["proportions"], []
    for name in truth.mean().nlargest(6).index:
        judged = ((truth[name] >= 0.5) | (truth[name] == 0)).to_numpy()
        if (truth[name] >= 0.5).sum() >= 5 and (truth[name] == 0).sum() >= 5:
            fit = st.tl.deconvolve(
                spots, reference[reference.obs["cell_type"] != name], cell_type_key="cell_type", copy=True
            )
            aucs.append(roc_auc_score(truth[name][judged] > 0, fit.obs["stged_misfit"][judged].fillna(0)))
    return {"types removed": len(aucs), "mean AUC": np.mean(aucs), "lowest": min(aucs), "highest": max(aucs)}


def main():
    warnings.simplefilter("ignore")
    found = {}
    for name, genes in MARKERS.items():
        adata, reference = getattr(module("workloads"), name)()
        st.tl.deconvolve(adata, reference, **ARGS)
        with tempfile.TemporaryDirectory() as folder:
            adata.write_h5ad(Path(folder) / "result.h5ad")
            adata = ad.read_h5ad(Path(folder) / "result.h5ad")
        print(f"\n## markers on {name}\n\n{markdown(top_types(adata, genes))}")
        found[f"`{name}`"] = by_common_type(adata)
        if name == "pdac":
            found["`pdac`, noise"] = by_common_type(poisson_twin(adata, reference))
    table = {name: rows.apply(lambda c: f"{c.mean():.3f} ({c.max():.3f})") for name, rows in found.items()}
    publish("reading", "scanpy", markdown(pd.DataFrame(table).T))
    table = pd.DataFrame([missing_type_aucs(case) for case in CASES[1:]], index=CASES[1:])
    publish("reading", "misfit", markdown(table, 2))


if __name__ == "__main__":
    main()
