import numpy as np
import pytest

import stged as st


def unit(values):
    return values / values.sum(1, keepdims=True)


@pytest.mark.parametrize("method", ["mixed_spot", "reference_means", "regression", "ratio_split"])
def test_equals_its_formula(method):
    spots, reference = st.datasets.simulated(n_spots=60, n_genes=320)
    types = spots.obsm["proportions"].columns
    y, v = spots.X.toarray().astype(float), spots.obsm["proportions"].to_numpy()
    v = unit(v * (v > 0.1))
    u = unit(reference.to_df().groupby(reference.obs["cell_type"], observed=True).sum().loc[types].to_numpy(float))
    rows = st.evaluate.baseline(spots, reference, method=method, cell_type_key="cell_type", min_proportion=0.1)
    j, k = spots.obs_names.get_indexer(rows.obs["spot"]), types.get_indexer(rows.obs["cell_type"])
    assert sorted(zip(j, k, strict=True)) == list(zip(*np.nonzero(v), strict=True))

    split = y[j] * v[j, k, None] * (u[k] + 1e-12) / (v @ u + 1e-12)[j]
    medians = np.array([np.median(split[k == t].sum(1)) for t in range(len(types))])
    values, counts = {
        "mixed_spot": (np.log1p(1e6 * unit(y))[j], y[j] * v[j, k, None]),
        "reference_means": (np.log1p(1e6 * u)[k], None),
        "regression": (np.linalg.lstsq(v, np.log1p(1e6 * unit(y)))[0].clip(0)[k], None),
        "ratio_split": (np.log1p(medians[k, None] * unit(split)), split),
    }[method]
    np.testing.assert_allclose(rows.X.toarray(), values, atol=1e-3)
    assert ("counts" in rows.layers) == (counts is not None)
    if counts is not None:
        np.testing.assert_allclose(rows.layers["counts"].toarray(), counts, atol=1e-3)


def test_refusals(tissue):
    with pytest.raises(ValueError, match="needs a reference"):
        st.evaluate.baseline(tissue[0], method="ratio_split")
    with pytest.raises(ValueError, match="method must be one of"):
        st.evaluate.baseline(tissue[0], method="rctd")
