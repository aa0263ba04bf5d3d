"""Accuracy and speed of st.tl.proportions beside TACCO and FlashDeconv, and st.tl.ensemble beside EnDecon.

python benchmarks/proportions.py [cases] [sections] [expression] [ensemble] [speed] [--write]
"""

import importlib.util
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import CASES, chosen, data_folder, markdown, module, publish, read_case, read_data, seconds
from _proportion_cases import new_cases
from scipy.spatial import KDTree

import stged as st

PUBLISHED = ["CARD", "SpatialDWLS", "RCTD", "cell2location", "SPOTlight", "Stereoscope"]


def ours(spots, reference):
    st.tl.proportions(spots, reference, cell_type_key="cell_type")
    return st.get.proportions(spots)


def tacco(spots, reference):
    import tacco

    return tacco.tl.annotate(spots, reference, "cell_type", verbose=0, assume_valid_counts=True)


def flashdeconv(spots, reference):
    import flashdeconv

    flashdeconv.tl.deconvolve(spots, reference, cell_type_key="cell_type")
    return spots.obsm["flashdeconv"]


METHODS = {"stged": ours} | {
    name: method
    for name, method in [("TACCO", tacco), ("FlashDeconv", flashdeconv)]
    if importlib.util.find_spec(method.__name__)
}


def prepared(*tables):
    """Copy the inputs into the form that every method takes."""
    copies = [table.copy() for table in tables]
    for table in copies:
        table.X = sp.csr_matrix(table.X, dtype=np.float32)
    copies[1].obs["cell_type"] = copies[1].obs["cell_type"].astype(str).astype("category")
    return copies


def estimates(spots, reference):
    for name, method in METHODS.items():
        yield name, method(*prepared(spots, reference)).reindex(spots.obs_names).fillna(0).rename(columns=str)


def rmse(estimate, truth):
    return float(np.sqrt((estimate.sub(truth, fill_value=0).to_numpy() ** 2).mean()))


def with_mean(rows):
    table = pd.DataFrame(rows).T.astype(float)
    return pd.concat([table, table.mean().to_frame("Mean").T])


def cases():
    for title, group in [("five cases", ((n, *read_case(n)[:2]) for n in CASES)), ("further cases", new_cases())]:
        errors, absent = {}, {}
        for case, spots, reference in group:
            truth = spots.obsm["proportions"]
            for name, estimate in estimates(spots, reference):
                errors.setdefault(case, {})[name] = rmse(estimate, truth)
                if len(extra := estimate.columns.difference(truth.columns)):
                    absent.setdefault(case, {})[name] = estimate[extra].sum(axis=1).mean()
        yield f"RMSE, {title}", with_mean(errors)
    yield "Share given to types that the tissue lacks", with_mean(absent)


def xenium_fractions(spots, radius=50):
    cells = read_data("xenium_breast")
    cells = cells[cells.obs["cell_type_major"] != "Unlabeled"]
    labels = pd.get_dummies(cells.obs["cell_type_major"].astype(str)).astype(float)
    near = KDTree(cells.obsm["spatial"]).query_ball_point(spots.obsm["spatial"], radius)
    return pd.DataFrame([labels.iloc[rows].mean() for rows in near], index=spots.obs_names).dropna()


def sections():
    breast, rows = read_data("ref_breast_wu"), {name: {} for name in METHODS}
    spots = read_data("st_her2_H1")
    for name, estimate in estimates(spots, breast):
        rows[name]["st_her2_H1: mean share of B cells"] = estimate["B-cells"].mean()
        invasive = estimate[spots.obs["region"] == "invasive cancer"].filter(like="Epithelial").sum(axis=1)
        rows[name]["st_her2_H1: mean share of epithelial cells in invasive cancer"] = invasive.mean()
    spots = read_data("visium_breast")
    xenium = xenium_fractions(spots)
    for name, estimate in estimates(spots, breast):
        estimate["B-cells"] += estimate.pop("Plasmablasts")
        rows[name]["visium_breast: mean share of B cells and plasmablasts"] = estimate["B-cells"].mean()
        rows[name]["visium_breast: mean correlation with Xenium"] = estimate.corrwith(xenium).fillna(0).mean()
        rows[name]["visium_breast: RMSE against Xenium"] = rmse(estimate.loc[xenium.index], xenium)
    spots = read_data("st_pdac_a")
    for name, estimate in estimates(spots, read_data("ref_pdac_a_allgenes")):
        cancer = estimate.filter(like="Cancer")
        present = {"a cancer clone": (cancer > 0.05).any(axis=1), "acinar cells": estimate["Acinar_cells"] > 0.05}
        for cell_type, holds in present.items():
            for region in ("Pancreatic", "Cancer"):
                share = holds[spots.obs["region"] == region].mean()
                rows[name][f"st_pdac_a: spots of the {region.lower()} region with {cell_type}"] = share
    for name, estimate in estimates(read_data("visium_hippocampus"), read_data("ref_hippocampus")):
        rows[name]["visium_hippocampus: mean share of newborn neurons"] = estimate["Neurogenesis"].mean()
    yield "Real sections", pd.DataFrame(rows).astype(float)


def expression():
    score, rows = module("score").score, {}
    for case in CASES:
        spots, reference, _ = read_case(case)
        st.tl.deconvolve(spots, reference, cell_type_key="cell_type")
        rows[case] = score(data_folder() / "cases" / case, st.get.expression(spots))
    yield "The count model with its own proportions", with_mean(rows)[["variation", "misassigned", "false_rows"]]


def straddling_mean(ranked, weights):
    """The rule that gives the published result: the mean of the weighted median and the next value below it."""
    median = (weights.cumsum(0) > 0.5).argmax(0)[None]
    return (np.take_along_axis(ranked, median, 0) + np.take_along_axis(ranked, (median - 1).clip(0), 0))[0] / 2


def ensemble():
    spots = read_case("paper_cortex")[0]
    truth, published = spots.obsm["proportions"], spots.obsm["published_EnDecon"]
    keys = {name: f"published_{name}" for name in PUBLISHED}
    st.tl.ensemble(spots, keys)
    with mock.patch("stged._models.ensemble._weighted_median", straddling_mean):
        st.tl.ensemble(spots, keys, key_added="straddling")
    tables = {name: spots.obsm[key] for name, key in keys.items()} | {
        "st.tl.ensemble": st.get.proportions(spots, "stged_ensemble"),
        "The same with the published median rule": st.get.proportions(spots, "straddling"),
        "Published EnDecon": published,
    }
    weights = spots.uns["stged_ensemble"]["weights"].set_index("estimate")["weight"]
    rows = {
        name: {
            "Weight": weights.get(name),
            "RMSE": rmse(table, truth),
            "Mean difference from published": (table - published).abs().to_numpy().mean(),
            "Largest": (table - published).abs().to_numpy().max(),
        }
        for name, table in tables.items()
    }
    yield "Ensemble on paper_cortex", pd.DataFrame(rows).T.astype(float)


def speed():
    workloads = module("workloads")
    list(estimates(*workloads.visium_crop()))  # compiles what each method compiles
    visium, rows = workloads.visium(), {}
    for name, method in METHODS.items():
        inputs = prepared(*visium)
        rows[name] = {"visium": min(seconds(lambda m=method, x=inputs: m(*x)) for _ in range(3))}
    del visium, inputs
    hd = workloads.hd()
    rows["stged"]["hd"] = seconds(lambda: ours(*hd))
    publish("performance", "proportions", markdown(pd.DataFrame(rows).T, 2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (cases, sections, expression, ensemble)}
    for name in chosen([*parts, "speed"]):
        if name == "speed":
            speed()
            continue
        for heading, result in parts[name]():
            publish("proportions", heading, markdown(result))
