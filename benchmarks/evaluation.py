"""How closely st.evaluate follows the data folder's scorer, and what st.evaluate.benchmark says of a Xenium section."""

import pandas as pd
from _common import CASES, data_folder, markdown, module, read_case, read_data

import stged as st


def agreement():
    scorer, rows = module("score"), {}
    for case in CASES:
        spots, reference, truth = read_case(case)
        options = {"cell_type_key": "cell_type", "proportions": "estimated"}
        estimates = {
            "counts": st.get.expression(st.tl.deconvolve(spots, reference, copy=True, **options)),
            "regression": st.evaluate.baseline(spots, reference, method="regression", **options),
        }
        for method, estimate in estimates.items():
            expected = pd.Series(scorer.score(data_folder() / "cases" / case, estimate))
            rows[case, method] = (st.evaluate.score(estimate, spots, truth) - expected).abs()
    return pd.DataFrame(rows).max(axis=1).map("{:.0e}".format).to_frame("largest difference")


def papers_baselines():
    spots, reference, truth = read_case("paper_cortex")
    methods = ["mixed_spot", "reference_means", "regression", "ratio_split"]
    scores = st.evaluate.compare(
        spots, reference, truth, cell_type_key="cell_type", methods=methods, proportions="true"
    )
    return scores.loc["true", ["pcc"]].assign(paper=[0.322, 0.155, 0.234, 0.289])


def xenium():
    scores = st.evaluate.benchmark(read_data("xenium_breast"), cell_type_key="cell_type_major", bin_size=50)
    return scores.drop(columns=["cosine", "rmse", "jsd"])


if __name__ == "__main__":
    for table in (agreement, papers_baselines, xenium):
        print(markdown(table()), end="\n\n")
