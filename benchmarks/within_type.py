"""Subpopulations, pseudotime and gene programs: what they recover, and what they find in noise.

python benchmarks/within_type.py [planted] [shuffled] [poisson] [pdac]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import data_folder, markdown, module, read_case
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import stged as st

PROGRAMS = ["interferon", "hypoxia", "lipid"]


def deconvolved(spots, reference, proportions="proportions", **options):
    return st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions=proportions, copy=True, **options)


def common_types(fit, least=30):
    sizes = (st.get.proportions(fit) > 0.051).sum().sort_values(ascending=False)
    return list(sizes.index[sizes >= least])


def unsplit(spots, fit, cell_type):
    """The spots that hold a type, as if all their counts were that type's."""
    mixed = spots[st.get.expression(fit, cell_type).obs_names].copy()
    st.tl.deconvolve(mixed, proportions=pd.DataFrame({cell_type: 1.0}, index=mixed.obs_names))
    return mixed


def recovery(fit_of):
    fit = fit_of("Tumor cells")
    st.tl.subpopulations(fit, "Tumor cells")
    obs = st.get.expression(fit, "Tumor cells").obs.dropna(subset="true_subpopulation")
    row = {"Subpopulations, ARI": adjusted_rand_score(obs["true_subpopulation"], obs["subpopulation"])}

    fit = fit_of("Fibroblasts")
    st.tl.pseudotime(fit, "Fibroblasts", root_genes=fit.var_names[fit.var["state"] == "gradient down"])
    obs = st.get.expression(fit, "Fibroblasts").obs
    row["Gradient, Spearman"] = obs["pseudotime"].corr(obs["true_gradient"], "spearman")

    fit = fit_of("Macrophages")
    st.tl.gene_programs(fit, "Macrophages")
    found = st.get.gene_programs(fit, "Macrophages").groupby("program")["gene"].agg(set)
    obs, overlaps, correlations = st.get.expression(fit, "Macrophages").obs, [], []
    for name in PROGRAMS:
        genes = set(fit.var_names[fit.var["state"] == name])
        jaccard = found.map(lambda members, genes=genes: len(members & genes) / len(members | genes))
        overlaps.append(jaccard.max() if len(found) else 0)
        correlations.append(obs[f"program_{jaccard.idxmax()}"].corr(obs[f"true_{name}"]) if overlaps[-1] else 0)
    return row | {
        "Programs found, of 3": len(found),
        "Their genes, Jaccard": np.mean(overlaps),
        "Their scores, Pearson": np.mean(correlations),
    }


def planted():
    rows = []
    for seed in range(3):
        spots, reference = st.datasets.simulated(random_state=seed)
        true = deconvolved(spots, reference)
        fits = {
            "True proportions": true,
            "Own proportions": deconvolved(spots, reference, None),
            "The paper's model": deconvolved(spots, reference, model="least_squares"),
        }
        rows += [{"": name} | recovery(lambda _, fit=fit: fit) for name, fit in fits.items()]
        rows.append({"": "Mixed spots"} | recovery(partial(unsplit, spots, true)))
    return pd.DataFrame(rows).groupby("", sort=False).mean()


def shuffled():
    rows = {}
    for path in sorted((data_folder() / "cases").glob("*_shuffled")):
        spots, reference, _ = read_case(path.name)
        for source, proportions in {"true": "proportions", "outside": "estimated", "own": None}.items():
            fit, information, split = deconvolved(spots, reference, proportions), [], 0
            for cell_type in common_types(fit):
                st.tl.subpopulations(fit, cell_type)
                labels = st.get.subpopulations(fit, cell_type, kind="spots").set_index("spot")["subpopulation"]
                others = spots.obsm["proportions"].loc[labels.index].drop(columns=cell_type, errors="ignore")
                information.append(adjusted_mutual_info_score(others.idxmax(axis=1), labels))
                split += labels.nunique() > 1
            rows[f"{path.name}, {source} proportions"] = {
                "Types": len(information),
                "Split": split,
                "Mean AMI": np.mean(information),
                "Largest AMI": max(information),
            }
    return pd.DataFrame(rows.values(), index=list(rows))


def poisson():
    spots, reference = module("workloads").pdac()
    fit = deconvolved(spots, reference)
    amounts, profiles = fit.obsm["stged_total_counts"].to_numpy(), fit.varm["stged_signatures"].to_numpy().T
    amounts = amounts * (np.ravel(spots.X.sum(1)) / amounts.sum(1))[:, None]
    spots.X = sp.csr_matrix(np.random.default_rng(0).poisson(amounts @ profiles).astype(np.float32))
    spots.obsm["drawn"] = pd.DataFrame(amounts, spots.obs_names, st.get.proportions(fit).columns)
    fits = {
        "True proportions": deconvolved(spots, reference, "drawn"),
        "Outside proportions": deconvolved(spots, reference),
        "Own proportions": deconvolved(spots, reference, None),
        "Outside, with a needless graph term": deconvolved(spots, reference, graph_weight=0.1),
        "The paper's model": deconvolved(spots, reference, model="least_squares"),
    }
    return pd.DataFrame([findings(fit) for fit in fits.values()], index=list(fits))


def findings(fit):
    """Count the types in which each tool finds anything."""
    counts = dict.fromkeys(["Types", "With subpopulations", "With a pseudotime", "With programs"], 0)
    for cell_type in common_types(fit):
        st.tl.subpopulations(fit, cell_type)
        st.tl.gene_programs(fit, cell_type)
        counts["Types"] += 1
        counts["With subpopulations"] += (
            st.get.subpopulations(fit, cell_type, kind="spots")["subpopulation"].nunique() > 1
        )
        counts["With programs"] += len(st.get.gene_programs(fit, cell_type)) > 0
        try:
            st.tl.pseudotime(fit, cell_type)
            counts["With a pseudotime"] += 1
        except ValueError as error:
            if "no variable genes" not in str(error):
                raise
    return counts


def pdac():
    spots, reference = module("workloads").pdac()
    ductal = {name: "Ductal" for name in reference.obs["cell_type"].unique() if name.startswith("Ductal")}
    rows = {}
    for source, proportions in {"own": None, "TACCO": "proportions"}.items():
        fit = deconvolved(spots, reference, proportions)
        found = [annotated(fit, cell_type) for cell_type in common_types(fit, 100)]
        found.append(annotated(deconvolved(spots, reference, proportions, rename=ductal), "Ductal"))
        rows |= {f"{source}: {name}": row for clusters in found for name, row in clusters.items()}
    return pd.DataFrame(rows.values(), index=list(rows))


def annotated(fit, cell_type):
    """Describe each subpopulation by its markers, its most enriched region and its best GO term."""
    st.tl.subpopulations(fit, cell_type)
    st.tl.region_enrichment(fit, cell_type, region_key="region")
    markers, regions = st.get.subpopulations(fit, cell_type), st.get.region_enrichment(fit, cell_type)
    rows = {}
    for name, spots in st.get.subpopulations(fit, cell_type, kind="spots").groupby("subpopulation", observed=True):
        genes = markers["gene"][markers["subpopulation"] == name]
        region = regions[regions["subpopulation"] == name].nlargest(1, "score").query("padj < 0.05")
        terms = st.tl.enrichment(genes).query("padj < 0.05")["term"]
        rows[f"{cell_type}, {name}"] = {
            "Spots": len(spots),
            "Markers": ", ".join(genes[:4]),
            "Enriched in": "".join(region["region"]),
            "Best GO term": "".join(terms[:1]),
        }
    return rows


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "No root was given|The reference has")
    parts = {part.__name__: part for part in (planted, shuffled, poisson, pdac)}
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}\n\n{markdown(parts[name]())}", flush=True)
