"""More cases with known proportions, made from the labelled cells in the data folder."""

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import read_data

import stged as st


def labelled(name, key="cell_type", without=(), rename=None):
    cells = read_data(name)
    cells.obs["cell_type"] = cells.obs[key].astype(str).replace(rename or {})
    return cells[cells.obs[key].notna() & ~cells.obs["cell_type"].isin(without)].copy()


def lacking(cells, *cell_types):
    return cells[~cells.obs["cell_type"].isin(cell_types)].copy()


def binned(cells, size):
    return st.evaluate.bin_cells(cells, cell_type_key="cell_type", bin_size=size)[0]


def split(cells, share, rng):
    """Set aside a share of each type, and at least one cell, as the reference."""
    aside = np.zeros(cells.n_obs, bool)
    for rows in cells.obs.groupby("cell_type").indices.values():
        aside[rng.choice(rows, max(int(share * len(rows)), 1), replace=False)] = True
    return cells[~aside].copy(), cells[aside].copy()


def mixed(cells, cells_per_spot, rng, side=20, regions=5):
    """Draw dissociated cells into a grid of spots. Types are log-normally common, and differ between stripes."""
    pools = list(cells.obs.groupby("cell_type").indices.values())
    common = rng.lognormal(0, 1, len(pools))
    stripes = rng.dirichlet(6 * common / common.sum(), regions) + 0.003
    rows, places = [], []
    for spot in range(side**2):
        shares = rng.dirichlet(10 * stripes[spot * regions // side**2])
        for cell_type in rng.choice(len(pools), 1 + rng.poisson(cells_per_spot - 1), p=shares):
            rows.append(rng.choice(pools[cell_type]))
            places.append(np.add(divmod(spot, side), 0.5))
    obs = pd.DataFrame({"cell_type": cells.obs["cell_type"].to_numpy()[rows]}, index=np.arange(len(rows)).astype(str))
    return binned(ad.AnnData(cells.X[rows], obs, cells.var[[]], obsm={"spatial": np.array(places)}), 1)


def on_other_platform(cells, gene_spread, type_spread, rng):
    """Scale the counts by a log-normal factor per gene, and by another per gene and type."""
    codes, counts = pd.factorize(cells.obs["cell_type"])[0], sp.coo_matrix(cells.X)
    factors = rng.lognormal(0, gene_spread, cells.n_vars) * rng.lognormal(
        0, type_spread, (codes.max() + 1, cells.n_vars)
    )
    counts.data = np.floor(counts.data * factors[codes[counts.row], counts.col] + rng.random(counts.nnz))
    return ad.AnnData(counts.tocsr(), cells.obs, cells.var)


def thinned(spots, depth, rng):
    spots.X.data = rng.binomial(spots.X.data.astype(int), depth / np.median(spots.X.sum(1).A1)).astype(np.float32)
    spots.X.eliminate_zeros()
    return spots[spots.X.getnnz(1) > 0].copy()


def with_ambient(spots, share, rng):
    """Add the same expected counts to every spot: a share of the median spot's, with the tissue's mean profile."""
    totals = spots.X.sum(0).A1
    mean = share * np.median(spots.X.sum(1).A1) * totals / totals.sum()
    spots.X = sp.csr_matrix(spots.X + sp.csr_matrix(rng.poisson(mean, spots.shape)))
    return spots


def new_cases():
    """Yield each case's name, spots and reference."""
    rng = np.random.default_rng(1)
    merfish = labelled("merfish_mpoa", without=["Ambiguous"])
    preoptic = labelled("ref_mpoa_scrna", without=["Ambiguous", "Unstable"])
    yield "MERFISH, 30 um", binned(merfish, 30), preoptic
    yield "MERFISH, 150 um", binned(merfish, 150), preoptic
    yield "MERFISH without 2 types", binned(lacking(merfish, "Astrocyte", "Ependymal"), 75), preoptic
    yield "MERFISH with ambient RNA", with_ambient(binned(merfish, 60), 0.3, rng), preoptic
    yield "scRNA-seq, MERFISH reference", mixed(lacking(preoptic, "Fibroblast", "Macrophage"), 12, rng), merfish

    xenium = labelled("xenium_breast", "cell_type_major", without=["Unlabeled"])
    breast = labelled("ref_breast_wu", rename={"Plasmablasts": "B-cells"})
    yield "Xenium, 90 um", binned(xenium, 90), breast
    yield "Xenium without 2 types", binned(lacking(xenium, "T-cells", "Cancer Epithelial"), 70), breast
    yield "Xenium, 40 um, 100 counts", thinned(binned(xenium, 40), 100, rng), breast

    unclear = ["Unlabeled", "T_Cell_&_Tumor_Hybrid", "Stromal_&_T_Cell_Hybrid"]
    tissue, reference = split(labelled("xenium_breast", without=unclear), 0.25, rng)
    yield "Xenium, 16 types, own cells", binned(tissue, 70), on_other_platform(reference, 0.7, 0, rng)
    rare = ["Ependymal", "Neural Stem", "Neuroblast", "unannotated"]
    tissue, reference = split(labelled("seqfishplus_cortex", without=rare), 0.25, rng)
    yield "seqFISH+, own cells", binned(tissue, 45), on_other_platform(reference, 0.7, 0.3, rng)

    for name, source, absent, cells_per_spot in [
        ("Lymph node", "ref_lymph_node", ["Endo", "B_Plasma"], 15),
        ("Hippocampus", "ref_hippocampus", ["Ependymal", "Denate", "Endothelial_Tip"], 5),
        ("Breast", "ref_breast_wu", ["Plasmablasts", "PVL"], 10),
        ("Pancreas", "ref_pdac_a_allcells", ["Acinar_cells", "Cancer_clone_B"], 20),
    ]:
        tissue, reference = split(labelled(source), 0.5, rng)
        spots = mixed(lacking(tissue, *absent), cells_per_spot, rng)
        yield f"{name} scRNA-seq, mixed", spots, on_other_platform(reference, 1, 0.5, rng)
