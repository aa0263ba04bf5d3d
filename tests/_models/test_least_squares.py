import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some
from scipy.optimize import lsq_linear, nnls

import stged as st
from stged._inputs.reference import read_reference
from stged._models.least_squares import fit, fit_least_squares, solver
from stged._models.shares import is_present, unit


class Case:
    def __init__(self, seed=0, n_spots=14, n_genes=70, n_types=3):
        rng = np.random.default_rng(seed)
        profiles = rng.gamma(0.4, 4, (n_types, n_genes))
        self.proportions = rng.dirichlet(np.full(n_types, 0.6), n_spots)
        self.counts = rng.poisson(self.proportions @ profiles * rng.gamma(2, 0.5, (n_spots, n_genes)))
        self.counts[:, 0] += 1
        edges = np.triu(rng.random((n_spots, n_spots)) < 3 / n_spots, 1) * rng.uniform(0.5, 2, (n_spots, n_spots))
        self.graph = edges + edges.T
        self.labels = np.arange(12 * n_types) % n_types
        self.cells = rng.poisson(profiles[self.labels])
        self.cells[:, 0] += 1

    @property
    def present(self):
        return is_present(self.proportions, 0.05)

    @property
    def shares(self):
        return unit(self.proportions * self.present)

    def reference(self, genes=slice(None)):
        cells = ad.AnnData(self.cells, obs=pd.DataFrame({"type": self.labels}, index=map(str, range(len(self.cells)))))
        reference = read_reference(cells[:, genes].copy(), ad.AnnData(self.counts), cell_type_key="type")
        return reference.select([str(k) for k in range(self.proportions.shape[1])])

    def fit(self, reference="cells", **options):
        everything = np.ones(self.counts.shape[1], bool)
        options = {"graph_weight": None, "reference_weight": None, "stored_genes": everything, "n_jobs": 1} | options
        reference = self.reference() if reference == "cells" else reference
        counts, graph = sp.csr_matrix(self.counts), sp.csr_matrix(self.graph)
        return fit_least_squares(counts, self.proportions, self.present, graph, reference, **options)


def on_scale(counts):
    values = np.log1p(1e6 * unit(counts.astype(float)))
    return np.minimum(values, np.quantile(values, 0.995, axis=0))


def dense(result):
    return np.stack([layer.toarray() for layer in result.layers], axis=1)


def exact(case, result, gene):
    """Minimize the objective of one gene with SciPy."""
    spots, types = np.nonzero(case.present)
    a, b = (result.convergence[name][types] for name in ("graph_weight", "reference_weight"))
    first, second = np.nonzero(np.triu(case.graph[np.ix_(spots, spots)] * (types[:, None] == types)))
    identity, y = np.eye(len(spots)), on_scale(case.counts * result.stored_genes)[:, gene]
    design = [
        (np.arange(len(y))[:, None] == spots) * case.shares[spots, types],
        np.sqrt(a[first] * case.graph[spots[first], spots[second]])[:, None] * (identity[first] - identity[second]),
        np.sqrt(b) * identity,
    ]
    target = np.concatenate([y, np.zeros(len(first)), np.sqrt(b) * result.signatures[types, gene]])
    solution = np.zeros(case.present.shape)
    solution[spots, types] = lsq_linear(np.vstack(design), target, (0, np.inf), method="bvls", tol=1e-12).x
    return solution * (y > 0)[:, None]


WEIGHTS = some.sampled_from([None, 0.02, 1.0, np.array([0.3, 0.05, 0.1])])


@given(some.integers(0, 1000), some.integers(1, 16), WEIGHTS | some.just(0.0), WEIGHTS)
def test_agrees_with_bounded_least_squares(seed, n_spots, graph_weight, reference_weight):
    case = Case(seed, n_spots)
    result = case.fit(graph_weight=graph_weight, reference_weight=reference_weight)
    assert result.convergence["violation"] < 5e-3
    for gene in np.flatnonzero(result.stored_genes)[::13]:
        np.testing.assert_allclose(dense(result)[:, :, gene], exact(case, result, gene), atol=0.03)


def test_meets_the_optimality_conditions():
    case = Case(1, n_spots=60)
    case.counts += 1  # so that no value is hidden
    case.counts[::3, 5:20] *= 300
    case.cells[case.labels > 0, :30] = 0
    case.cells[case.labels == 0, :30] *= 1000
    result = case.fit(graph_weight=0.05, reference_weight=0.1)
    f, v, y = dense(result), case.shares, on_scale(case.counts)
    residual = y - np.einsum("jk,jki->ji", v, f)
    assert (f[case.present] == 0).any()
    for k, holds in enumerate(case.present.T):
        edges = case.graph[np.ix_(holds, holds)]
        gradient = 0.05 * (np.diag(edges.sum(1)) - edges) @ f[holds, k] - v[holds, k, None] * residual[holds]
        gradient += 0.1 * (f[holds, k] - result.signatures[k])
        assert np.abs(np.minimum(f[holds, k], gradient)).max() < 1e-3
        assert not f[~holds, k].any()
        share = (v[holds, k, None] * f[holds, k]).sum(0) / (y - residual)[holds].sum(0)
        np.testing.assert_allclose(result.count_share[k], share, atol=1e-5)
    assert all(layer.has_canonical_format and layer.data.all() and layer.dtype == np.float32 for layer in result.layers)


def test_signatures_weights_and_misfit_follow_their_formulas():
    case = Case(2, n_spots=450)
    result = case.fit()
    kept = (case.counts > 0).mean(0) >= 0.01
    np.testing.assert_array_equal(result.stored_genes, kept)
    y, cells = on_scale(case.counts[:, kept]), on_scale(case.cells[:, kept])
    u = np.array([cells[case.labels == k].mean(0) for k in range(3)])
    np.testing.assert_allclose(result.signatures[:, kept], u, atol=1e-4)
    crossing = np.array([case.graph[np.ix_(holds, ~holds)].sum() for holds in case.present.T])
    expected = 0.1 * ((y - case.shares @ u) ** 2).sum() / ((u**2).sum(1) @ crossing)
    np.testing.assert_allclose(result.convergence["graph_weight"], expected, rtol=1e-4)
    np.testing.assert_allclose(result.convergence["reference_weight"], 0.1 * u.std(), rtol=1e-4)
    np.testing.assert_allclose(result.misfit, (unit(np.expm1(y)) / (1 + case.shares @ u)).sum(1), rtol=1e-4)


@pytest.mark.parametrize("graph_weight", [0, 0.05])
def test_without_the_reference_term(graph_weight):
    case = Case(3, n_spots=30)
    result = case.fit(graph_weight=graph_weight, reference_weight=0)
    assert result.convergence["converged"]
    # The minimizer need not be unique, but its mixture is.
    for gene in (0, 7, 69):
        mixtures = ((case.shares * f).sum(1) for f in (dense(result)[:, :, gene], exact(case, result, gene)))
        np.testing.assert_allclose(*mixtures, atol=0.01)


def test_signatures_come_from_the_spots_where_the_reference_has_none():
    case = Case(4, n_spots=200)
    y, gene = on_scale(case.counts * ((case.counts > 0).mean(0) >= 0.01)), 3
    y, mean = y[:, gene], y[:, gene].mean()
    expected = nnls(np.vstack([case.shares, np.eye(3)]), np.append(y, [mean] * 3))[0]
    np.testing.assert_allclose(case.fit(None).signatures[:, gene], expected, atol=0.01)

    case.labels[case.labels == 2] = 0
    u = case.fit().signatures[:, gene]
    rest, v = y - case.shares[:, :2] @ u[:2], case.shares[:, 2]
    assert u[2] == pytest.approx(max((v @ rest + mean) / (v @ v + 1), 0), abs=1e-3)


def test_table_of_means():
    case = Case(5, n_spots=40)
    means = pd.DataFrame(case.cells[:3] + 0.5, index=list("012"), columns=map(str, range(70)))
    result = case.fit(read_reference(means, ad.AnnData(case.counts)))
    expected = np.log1p(1e6 * unit(means.to_numpy() * result.stored_genes))
    np.testing.assert_allclose(result.signatures, expected, atol=1e-6)


def test_skipped_spots_take_no_part():
    case, smaller = Case(6, n_spots=30), Case(6, n_spots=30)
    case.proportions[:5] = 0
    smaller.counts, smaller.proportions, smaller.graph = case.counts[5:], case.proportions[5:], case.graph[5:, 5:]
    result = case.fit()
    np.testing.assert_allclose(dense(result)[5:], dense(smaller.fit()), atol=0.01)
    assert not dense(result)[:5].any()
    np.testing.assert_array_equal(np.isnan(result.misfit), np.arange(30) < 5)


def test_stored_genes_and_threads_change_no_value():
    case = Case(7, n_spots=40, n_genes=1300)
    wanted = np.arange(1300) % 3 == 0
    reference = case.reference(slice(0, 1200))
    whole, part = case.fit(reference), case.fit(reference, stored_genes=wanted, n_jobs=2)
    assert not whole.stored_genes[1200:].any()
    np.testing.assert_array_equal(part.stored_genes, whole.stored_genes & wanted)
    np.testing.assert_array_equal(dense(part), dense(whole) * wanted)
    np.testing.assert_array_equal(part.misfit, whole.misfit)
    np.testing.assert_allclose(dense(whole)[:, :, 1197], exact(case, whole, 1197), atol=0.02)


def test_min_counts_drops_reference_cells():
    case = Case(8)
    cutoff = np.median(case.cells.sum(1))
    result, deep = case.fit(min_counts=cutoff), case.cells.sum(1) >= cutoff
    with pytest.raises(ValueError, match="Lower min_counts"):
        case.fit(min_counts=1e6)
    case.cells, case.labels = case.cells[deep], case.labels[deep]
    np.testing.assert_allclose(result.signatures, case.fit().signatures, atol=1e-5)


def test_one_type_everywhere_gets_a_finite_graph_weight():
    case = Case(9, n_types=1)
    result = case.fit()
    assert 0 < result.convergence["graph_weight"][0] < 1
    np.testing.assert_allclose(dense(result)[:, :, 0], exact(case, result, 0), atol=0.01)


def test_warns_when_it_stops_early(monkeypatch):
    for module in (fit, solver):
        monkeypatch.setattr(module, "MAX_SWEEPS", 2)
    with pytest.warns(UserWarning, match="Raise reference_weight"):
        assert not Case().fit(graph_weight=5).convergence["converged"]


def test_misfit_marks_a_missing_type(tissue):
    spots, reference = tissue
    shares = spots.obsm["proportions"]
    options = {"cell_type_key": "cell_type", "proportions": shares.drop(columns="B cells"), "model": "least_squares"}
    st.tl.deconvolve(spots, reference[reference.obs["cell_type"] != "B cells"], **options)
    misfit = spots.obs["stged_misfit"]
    assert misfit[shares["B cells"] > 0.4].median() > misfit[shares["B cells"] == 0].quantile(0.95)
