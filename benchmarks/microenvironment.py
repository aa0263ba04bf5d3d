"""False calls, recall and speed of st.tl.microenvironment_genes.

    python benchmarks/microenvironment.py [false] [recall] [real] [speed] [--write]

Needs the benchmark extra, for outside proportions of new bins, and for speed Rscript with glmnet.
"""

import contextlib
import io
import subprocess
import tempfile
import time
import warnings
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import chosen, markdown, publish, read_case, read_data

import stged as st
from stged._stats.microenvironment import elastic_net_screen

CELLS = {"breast": ("xenium_breast", "cell_type_major"), "preoptic": ("merfish_mpoa", "cell_type")}
BINS = {"breast": (40, 55, 90), "preoptic": (45, 60, 100)}  # the middle one is the case's own
SOURCES = {"true": "proportions", "outside": "estimated", "own": None}
PLANTINGS = 6


def calls(spots, reference, source, methods=("counts",)):
    fitted = st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions=SOURCES[source], copy=True)
    for method in methods:
        st.tl.microenvironment_genes(fitted, method=method)
        yield st.get.microenvironment_genes(fitted)


def outside(spots, reference):
    """Estimate as the cases do: the mean of TACCO and FlashDeconv."""
    import tacco
    from flashdeconv import FlashDeconv

    means = pd.DataFrame(reference.to_df()).groupby(reference.obs["cell_type"], observed=True).mean()
    plain, cells = (ad.AnnData(a.X.astype(np.float32), obs=a.obs, var=a.var) for a in (spots, reference))
    with contextlib.redirect_stdout(io.StringIO()):
        first = tacco.tl.annotate(plain, cells, "cell_type").reindex(spots.obs_names).fillna(0)[list(means.index)]
    means = means.reindex(columns=spots.var_names, fill_value=0).to_numpy()
    return (first + FlashDeconv().fit_transform(spots.X.toarray(), means, spots.obsm["spatial"])) / 2


@cache
def shuffled(tissue, bin_size, copies=1):
    """Bin the tissue's cells anew, shuffled within types. Copies lie side by side and are shuffled together."""
    like, reference, _ = read_case(tissue)
    name, key = CELLS[tissue]
    cells = read_data(name)
    cells = cells[cells.obs[key].isin(like.obsm["proportions"].columns), like.var_names]
    xy = np.asarray(cells.obsm["spatial"], float)
    cells = ad.concat([cells] * copies, index_unique="-")
    cells.obsm["spatial"] = np.concatenate([xy + np.array([100 * bin_size * i, 0]) for i in range(copies)])
    spots, truth = st.evaluate.bin_cells(cells, cell_type_key=key, bin_size=bin_size, shuffle=True, random_state=7)
    spots.obsm["estimated"] = outside(spots, reference)
    return spots, reference, truth


def false_calls():
    rows = {}
    for tissue, (small, usual, large) in BINS.items():
        tissues = {
            f"`{tissue}_shuffled`": read_case(f"{tissue}_shuffled"),
            **{f"{tissue}, {size} µm": shuffled(tissue, size) for size in (small, usual, large)},
            f"{tissue}, ten copies": shuffled(tissue, usual, 10),
        }
        for name, (spots, reference, _) in tissues.items():
            row = rows[name] = {"spots": f"{spots.n_obs:,}"}
            found = {source: list(calls(spots, reference, source, ("counts", "elastic_net"))) for source in SOURCES}
            for i, method in enumerate(["test", "elastic net"]):
                for source in SOURCES:
                    row[f"{method}, {source}"] = 100 * found[source][i].groupby("gene")["significant"].any().mean()
    return markdown(pd.DataFrame(rows).T, 1)


def plant(spots, truth, rng):
    """Change a tenth of the expressed genes threefold, up or down, each in one type beside one neighbor."""
    shares, counts = spots.obsm["proportions"], truth.X.toarray().astype(int)
    together = (shares > 0.25).T.astype(int) @ (shares > 0.1)
    paired = (together >= 30) & ~np.eye(len(together), dtype=bool)
    totals = pd.DataFrame(counts).groupby(truth.obs["cell_type"].to_numpy()).sum().loc[shares.columns]
    n_cells = truth.obs.groupby("cell_type", observed=True)["n_cells"].sum()[shares.columns]
    profiles = totals.div(totals.sum(axis=1), axis=0)
    eligible = totals.ge(np.maximum(0.5 * n_cells, 100), axis=0).mul(paired.any(axis=1), axis=0)
    genes, planted = np.flatnonzero(eligible.any()), []
    for g in rng.choice(genes, len(genes) // 10, replace=False):
        host = rng.choice(eligible.index[eligible[g]])
        neighbor, sign = rng.choice(paired.columns[paired.loc[host]]), rng.choice([-1, 1])
        rows = np.flatnonzero(truth.obs["cell_type"] == host)
        fold = 3.0 ** (sign * np.minimum(shares.loc[truth.obs["spot"].iloc[rows], neighbor].to_numpy() / 0.2, 1))
        counts[rows, g] = np.floor(fold) * counts[rows, g] + rng.binomial(counts[rows, g], fold % 1)
        planted.append((host, neighbor, spots.var_names[g], sign, profiles.loc[host, g] >= profiles[g].max() / 2))
    changed = spots.copy()
    changed.X = sp.csr_matrix(pd.DataFrame(counts).groupby(truth.obs["spot"].to_numpy()).sum().loc[spots.obs_names])
    return changed, pd.DataFrame(planted, columns=["cell_type", "neighbor", "gene", "sign", "main"])


def recall():
    rng, outcomes = np.random.default_rng(0), {source: ([], []) for source in SOURCES}
    for tissue, (*_, large) in BINS.items():
        for spots, reference, truth in [read_case(f"{tissue}_shuffled"), shuffled(tissue, large)] * PLANTINGS:
            changed, planted = plant(spots, truth, rng)
            for source, (effects, called) in outcomes.items():
                (found,) = calls(changed, reference, source)
                effects.append(planted.merge(found, how="left"))
                called.append(found.loc[found["significant"], "gene"].drop_duplicates().isin(planted["gene"]))
    rows = {}
    for source, parts in outcomes.items():
        effects, called = map(pd.concat, parts)
        hit = effects["significant"].eq(True) & (np.sign(effects["effect"]) == effects["sign"])
        rows[source] = {
            "planted": str(len(effects)),
            "tested": 100 * effects["pval"].notna().mean(),
            "found": 100 * hit.mean(),
            "found, of those in a main type": 100 * hit[effects["main"]].mean(),
            "called genes that were not planted": 100 * (1 - called.mean()),
        }
    return markdown(pd.DataFrame(rows).T.rename_axis("proportions"), 0)


def real():
    """Count calls on the real arrangement. The breast tissue has 32 PVL cells, and estimates give it far more."""
    rows = {}
    for tissue in BINS:
        spots, reference, _ = read_case(tissue)
        for source in SOURCES:
            (found,) = calls(spots, reference, source)
            called = found[found["significant"]]
            rows[f"`{tissue}`, {source}"] = {
                "genes tested": found["gene"].nunique(),
                "genes called": called["gene"].nunique(),
                "calls": len(called),
                "calls with PVL": (called[["cell_type", "neighbor"]] == "PVL").any(axis=1).sum(),
            }
    return markdown(pd.DataFrame(rows).T)


def speed(n_spots=300, n_genes=10_000, n_in_r=200):
    """Time both on one thread. R fits the first ``n_in_r`` genes only, and computes no correlations."""
    rng = np.random.default_rng(0)
    x, folds = rng.dirichlet(np.full(7, 0.6), n_spots)[:, :6], rng.permutation(n_spots) % 5
    slopes = rng.normal(0, 1.5, (6, n_genes)) * (rng.random((6, n_genes)) < 0.3)
    y = np.log1p(rng.poisson(np.exp(rng.normal(0, 1, n_genes) + x @ slopes)), dtype=np.float32)
    arguments = x, np.zeros(n_spots, int), folds, 1
    elastic_net_screen(sp.csr_matrix(y[:, :5]), *arguments)
    expression, start = sp.csr_matrix(y), time.process_time()
    table = elastic_net_screen(expression, *arguments)
    ours = time.process_time() - start
    script = """
        d <- as.matrix(read.table(commandArgs(TRUE)[1])); invisible(loadNamespace("glmnet"))
        one <- function(y) {
          fit <- glmnet::cv.glmnet(d[, 2:7], y, alpha = 0.5, foldid = d[, 1])
          c(fit$lambda.1se, as.numeric(coef(fit, s = "lambda.1se"))[-1])
        }
        invisible(one(d[, 8])); time <- system.time(result <- apply(d[, -(1:7)], 2, one))
        cat(format(c(time[1] + time[2], result), digits = 12))
    """
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.column_stack([folds + 1, x, y[:, :n_in_r]]))
        output = subprocess.run(["Rscript", "-e", script, file.name], capture_output=True, text=True, check=True).stdout
    seconds, *values = map(float, output.split())
    in_r, first = np.reshape(values, (n_in_r, 7)), table[table["gene"] < n_in_r]
    same = np.isclose(first["lambda_1se"][::6], in_r[:, 0], rtol=1e-5)
    difference = np.abs(first["effect"].to_numpy().reshape(-1, 6) - in_r[:, 1:]).max()
    theirs = seconds * n_genes / n_in_r
    return (
        f"{n_spots} spots x {n_genes:,} genes, 6 neighbors, CPU seconds on one thread: {ours:.2f} with both "
        f"correlations; cv.glmnet {theirs:.0f}, scaled from {n_in_r} genes; {theirs / ours:.0f} times as fast. "
        f"The same lambda.1se for {same.sum()} of {n_in_r} genes; coefficients differ by at most {difference:.1e}."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"false": false_calls, "recall": recall, "real": real, "speed": speed}
    for name in chosen(parts):
        if name == "speed":
            publish("performance", "elastic net", speed())
        else:
            publish("microenvironment", name, parts[name]())
