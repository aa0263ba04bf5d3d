"""Communication: agreement with CellChat, calls against the truth and in noise, and the chain on a tumor.

STGED_TEST_DATA=folder python benchmarks/communication.py
"""

import os
import tempfile
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from _common import data_folder, filled_cache, markdown, module, read_case, read_data
from scipy.stats import false_discovery_control

import stged as st
from stged._inputs.interactions import read_pairs
from stged._stats.cellchat import SortedColumns, find_links, probabilities
from stged.tl._communication import measured_pairs

MIN_ROWS = 10
KEYS = ["source", "target", "interaction"]


def measured(adata, pairs):
    return measured_pairs(read_pairs(pairs, "pairs"), {name: i for i, name in enumerate(adata.var_names)})


def agreement():
    cells = ad.read_h5ad(data_folder() / "resources/cellchat_input.h5ad")
    expected = pd.read_csv(data_folder() / "resources/cellchat_expected.csv.gz")
    pairs, roles, genes = measured(cells, st.datasets.cellchatdb())
    values = sp.csr_matrix(cells.X, dtype=float)[:, genes]
    levels = SortedColumns(values / values.max()).trimeans(cells.obs["group"].astype(int).to_numpy(), 8)
    links = pd.Index(pairs["interaction"]).get_indexer(expected["name"]), expected["source"], expected["target"]
    error = np.abs(probabilities(roles, levels, links) - expected["prob"]).max()
    print(f"Largest difference from {len(expected):,} probabilities of R CellChat: {error:.1e}\n")


def plain_calls(adata, labels, types, organism):
    """CellChat's model and permutation test alone, on rows of whole counts."""
    labels = pd.Series(np.asarray(labels, str))
    kept = (labels.isin(types) & (labels.map(labels.value_counts()) >= MIN_ROWS)).to_numpy()
    pairs, roles, genes = measured(adata, st.datasets.cellchatdb(organism))
    counts = sp.csr_matrix(adata.X, dtype=float)[kept]
    totals = np.maximum(np.asarray(counts.sum(1)).ravel(), 1)
    values = (sp.diags(np.median(totals) / totals, format="csr") @ counts[:, genes]).log1p()
    codes, names = pd.factorize(labels[kept], sort=True)
    allowed = np.ones((len(pairs), len(names), len(names)), bool)
    options = {"n_permutations": 100, "random_state": 0, "n_jobs": None}
    links, _, pvals = find_links(values, codes, np.zeros_like(codes), roles, allowed, **options)
    pair, source, target = (part[false_discovery_control(pvals) < 0.05] for part in links)
    return set(zip(names[source], names[target], pairs["interaction"].iloc[pair], strict=True))


def fitted(spots, reference, proportions, **options):
    return st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions=proportions, copy=True, **options)


def our_calls(adata, **options):
    st.tl.communication(adata, **options)
    return set(st.get.communication(adata).query("significant")[KEYS].itertuples(index=False, name=None))


def main_types(adata):
    return st.get.proportions(adata).idxmax(axis=1)


def accuracy():
    spots, reference = read_data("st_pdac_a"), read_data("ref_pdac_a_allgenes")
    cases = {name: read_case(name) for name in ("breast", "nsclc", "bulb")} | {
        "st_pdac_a": (spots, reference, reference)
    }
    rows = {}
    for name, (spots, reference, truth) in cases.items():
        organism = "mouse" if name == "bulb" else "human"
        given = {"TACCO": "proportions"} if name == "st_pdac_a" else {"true": "proportions", "outside": "estimated"}
        for origin, key in (given | {"own": None}).items():
            adata = fitted(spots, reference, key)
            sizes = [table.obs["cell_type"].value_counts() for table in (truth, st.get.expression(adata))]
            types = sorted(set.intersection(*(set(size.index[size >= MIN_ROWS]) for size in sizes)))
            expected = plain_calls(truth, truth.obs["cell_type"], types, organism)
            row = {"types": len(types), "true calls": len(expected)}
            ours, main = our_calls(adata, cell_types=types), plain_calls(spots, main_types(adata), types, organism)
            for method, calls in {"stged": ours, "main type": main}.items():
                row[f"{method}: precision"] = len(calls & expected) / max(len(calls), 1)
                row[f"{method}: F1"] = 2 * len(calls & expected) / (len(calls) + len(expected))
            rows[name, origin] = row
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["section", "proportions"])
    print(markdown(table, 2), end="\n\n")


def noise():
    """Counts in which no gene belongs to a type, fitted with the real reference."""
    cases = {name: read_case(name)[:2] for name in ("breast", "nsclc")} | {"st_pdac_a": module("workloads").pdac()}
    slides = ad.concat(dict.fromkeys("abcdefghi", cases["breast"][0]), label="slide", index_unique="-")
    cases["breast, 9 slides"] = slides, cases["breast"][1]
    rows, rng = {}, np.random.default_rng(0)
    for name, (spots, reference) in cases.items():
        counts = sp.csr_matrix(spots.X, dtype=float).toarray()
        poisson = rng.poisson(np.outer(counts.sum(1), counts.sum(0)) / counts.sum())
        for kind, drawn in {"Poisson": poisson, "permuted": rng.permuted(counts, axis=0)}.items():
            spots.X, row = sp.csr_matrix(drawn), {}
            for origin, key in {"given": "proportions", "own": None}.items():
                adata = fitted(spots, reference, key, library_key="slide" if "slide" in spots.obs else None)
                split = st.get.expression(adata)
                split.X, labels = split.layers["counts"], split.obs["cell_type"]
                row[f"{origin}: stged"] = len(our_calls(adata))
                row[f"{origin}: CellChat alone"] = len(plain_calls(split, labels, labels.unique(), "human"))
            rows[name, kind] = row
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis(["section", "noise"])), end="\n\n")


def control():
    """Fibroblasts have no PECAM1. They send collagen, and endothelial cells signal to each other by PECAM1."""
    pdac, breast, visium = module("workloads").pdac(), read_case("breast")[:2], module("workloads").visium_crop()
    rows = {}
    for name, section, fibroblasts, endothelium in [
        ("st_pdac_a", pdac, "Fibroblasts", "Endothelial_cells"),
        ("visium_breast", visium, "CAFs", "Endothelial"),
        ("breast", breast, "CAFs", "Endothelial"),
    ]:
        for origin, key in {"given": "proportions", "own": None}.items():
            adata = fitted(*section, key)
            calls = our_calls(adata, min_spots=1)
            pecam = {(source, target) for source, target, pair in calls if pair == "PECAM1_PECAM1"}
            collagen = [source for source, _, pair in calls if pair.startswith("COL1A1_")]
            rows[name, origin] = {
                "PECAM1, fibroblasts with endothelium": len(
                    pecam & {(fibroblasts, endothelium), (endothelium, fibroblasts)}
                ),
                "PECAM1, within endothelium": len(pecam & {(endothelium, endothelium)}),
                "COL1A1 from fibroblasts": collagen.count(fibroblasts),
                "other senders of COL1A1": ", ".join(sorted(set(collagen) - {fibroblasts})),
            }
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis(["section", "proportions"])), end="\n\n")


def chain():
    """From genes to ligands, for the sender and receiver with the most genes."""
    rows = {}
    for origin, key in {"TACCO": "proportions", "own": None}.items():
        adata = fitted(*module("workloads").pdac(), key)
        st.tl.communication(adata)
        for method, options in {"counts": {}, "elastic net": {"method": "elastic_net"}}.items():
            st.tl.microenvironment_genes(adata, **options)
            tested = st.get.microenvironment_genes(adata)
            receiver, sender = tested.groupby(["cell_type", "neighbor"])["significant"].sum().idxmax()
            tested = tested[(tested["cell_type"] == receiver) & (tested["neighbor"] == sender)]
            terms = st.tl.enrichment(tested.loc[tested["significant"], "gene"], universe=tested["gene"])
            signals = st.get.communication(adata, sources=sender, targets=receiver)
            st.tl.ligand_targets(adata, sender, receiver)
            ligands = st.get.ligand_targets(adata, sender, receiver)
            rows[origin, method] = {
                "sender": sender,
                "receiver": receiver,
                "genes": tally(tested["gene"], tested["significant"]),
                "GO terms": tally(terms["term"], terms["padj"] < 0.05),
                "signals": tally(signals["interaction"], signals["significant"]),
                "ligands": tally(ligands["ligand"], ligands["padj"] < 0.05),
            }
    print(markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis(["proportions", "gene test"])), end="\n\n")


def tally(names, called):
    return f"{called.sum()} of {len(names)}" + "".join(f" ({name})" for name in names[called].head(1))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["STGED_CACHE"] = filled_cache(cache)
        for part in (agreement, accuracy, noise, control, chain):
            part()
