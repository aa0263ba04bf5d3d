"""The tables of docs/accuracy.md, scored by the data folder's score.py.

python benchmarks/accuracy.py [--write] [methods ablations weights published xenium]
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import CASES, chosen, data_folder, markdown, module, publish, read_case, read_data
from scipy.spatial import KDTree

import stged as st

KEY = {"cell_type_key": "cell_type"}
PROPORTIONS = {"true": "proportions", "outside": "estimated", "own": "own"}
MODELS = {"count model": "counts", "paper's model": "least_squares"}
BASELINES = ["mixed_spot", "ratio_split", "reference_means", "regression"]
STORED = {"tacco": "TACCO (stored)", "stged_r": "authors' R package (stored)", "oracle": "oracle (stored)"}
COLUMNS = ["pcc", "variation", "leakage", "misassigned", "false_rows"]
scorer = module("score")


@cache
def case(name):
    spots, reference, _ = read_case(name)
    own = st.tl.proportions(spots, reference, **KEY, copy=True)
    spots.obsm["own"] = st.get.proportions(own)
    return spots, reference


def scored(name, rows):
    return pd.Series(scorer.score(data_folder() / "cases" / name, rows))


@cache
def fitted(name, model="counts", proportions="proportions", **options):
    """Return a fit's scores and the weights that it used."""
    fit = st.tl.deconvolve(*case(name), **KEY, model=model, proportions=proportions, copy=True, **options)
    return scored(name, st.get.expression(fit)), fit.uns["stged"]["convergence"]


def mean(scores):
    return pd.DataFrame(list(scores)).mean().reindex(COLUMNS)


def methods():
    stored = pd.read_csv(data_folder() / "cases" / "baselines.csv")
    for label, key in PROPORTIONS.items():
        rows = {name: [fitted(c, model, key)[0] for c in CASES] for name, model in MODELS.items()}
        for method in BASELINES:
            estimates = (st.evaluate.baseline(*case(c), method=method, proportions=key, **KEY) for c in CASES)
            rows[method.replace("_", " ")] = [scored(c, e) for c, e in zip(CASES, estimates, strict=True)]
        table = {name: mean(scores) for name, scores in rows.items()}
        others = stored[stored["proportions"].astype(str).str.lower() == {"outside": "estimated"}.get(label, label)]
        for method, scores in others[others["method"].isin(STORED)].groupby("method"):
            table[STORED[method]] = scores[COLUMNS].mean()
        publish("accuracy", f"{label} proportions", markdown(pd.DataFrame(table).T))
        if label == "true":
            by_case = pd.DataFrame(rows["count model"], index=CASES)[COLUMNS[:4]]
            by_case["mixed spot's variation"] = [scores["variation"] for scores in rows["mixed spot"]]
            by_case["paper's model's pcc"] = [scores["pcc"] for scores in rows["paper's model"]]
            publish("accuracy", "by case", markdown(by_case))
            cortex = pd.DataFrame({name: scores[0] for name, scores in rows.items()}).T[["pcc", "cosine", "jsd"]]
            cortex["rmse x 100,000"] = [1e5 * scores[0]["rmse"] for scores in rows.values()]
            publish("accuracy", "paper_cortex", markdown(cortex))


def ablations():
    variants = {"all terms": {}, "no graph": {"graph_weight": 0}, "no reference": {"reference_weight": 0}}
    table = {}
    for name, model in MODELS.items():
        for variant, options in variants.items():
            scores = {c: fitted(c, model, "proportions", **options)[0] for c in CASES}
            row = mean(scores.values())[COLUMNS[:4]]
            table[f"{name}, {variant}"] = {**row, "variation on preoptic": scores["preoptic"]["variation"]}
    publish("accuracy", "ablations", markdown(pd.DataFrame(table).T))


def weights():
    factors, table = [0.01, 0.1, 1, 10, 100], {}
    for (name, model), metric in zip(MODELS.items(), ["variation", "pcc"], strict=True):
        for weight in ("graph_weight", "reference_weight"):
            used = {c: float(np.mean(fitted(c, model, "proportions")[1][weight])) for c in CASES}
            table[f"{name}, {metric}: `{weight}`"] = [
                np.mean([fitted(c, model, "proportions", **{weight: factor * used[c]})[0][metric] for c in CASES])
                for factor in factors
            ]
    publish("accuracy", "weights", markdown(pd.DataFrame(table, index=[f"x {factor:g}" for factor in factors]).T))


def published():
    keys = {key.removeprefix("published_"): key for key in case("paper_cortex")[0].obsm if key.startswith("published_")}
    table = {}
    for label, key in {"true": "proportions", "own": "own", **keys}.items():
        counts, paper = (fitted("paper_cortex", model, key)[0] for model in MODELS.values())
        table[label] = {
            "count model's pcc": counts["pcc"],
            "its variation": counts["variation"],
            "paper's model's pcc": paper["pcc"],
            "false_rows": counts["false_rows"],
        }
    publish("accuracy", "published", markdown(pd.DataFrame(table).T))


def xenium():
    """Hold each type's values in a Visium spot against that type's cells within 50 micrometers on the next section."""
    spots, reference, cells = map(read_data, ["visium_breast", "ref_breast_wu", "xenium_breast"])
    genes = cells.var_names.intersection(spots.var_names)
    pairs = KDTree(spots.obsm["spatial"]).sparse_distance_matrix(KDTree(cells.obsm["spatial"]), 50)
    near = sp.csr_matrix(pairs).sign()
    table = {}
    for label, key in {"TACCO's proportions": "proportions", "own proportions": None}.items():
        fit = st.tl.deconvolve(spots, reference, **KEY, proportions=key, genes=genes, copy=True)
        found = {"count model": [], "mixed spot": []}
        for name in st.get.proportions(fit).columns.intersection(cells.obs["cell_type_major"].unique()):
            own = (cells.obs["cell_type_major"] == name).to_numpy()
            held = (st.get.proportions(fit)[name] > 0.05).to_numpy() & (near[:, own].getnnz(1) >= 3)
            if held.sum() >= 20:
                truth = (near[held][:, own] @ cells[own, genes].X).toarray()
                counts = st.get.expression(fit, name)[spots.obs_names[held], genes].layers["counts"].toarray()
                found["count model"].append(correlations(counts, truth))
                found["mixed spot"].append(correlations(spots[held, genes].X.toarray(), truth))
        for method, rows in found.items():
            values = np.array(rows)
            means = np.average(values[:, 1:], axis=0, weights=values[:, 0])
            table[f"{method}, {label}"] = [str(int(values[:, 0].sum())), *map(float, means)]
    columns = ["spot and type pairs", "profile per spot", "pattern within a type"]
    publish("accuracy", "xenium", markdown(pd.DataFrame(table, index=columns).T))


def correlations(estimate, truth):
    a, b = (np.log1p(np.median(truth.sum(1)) * scorer.unit(x)) for x in (estimate, truth))
    profile = np.nanmean([np.corrcoef(x, y)[0, 1] for x, y in zip(a, b, strict=True)])
    a, b = (x - x.mean(0) - x.mean(1, keepdims=True) + x.mean() for x in (a, b))
    return len(a), profile, np.corrcoef(a.ravel(), b.ravel())[0, 1]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in chosen(["methods", "ablations", "weights", "published", "xenium"]):
        globals()[part]()
