from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some
from scipy.stats import pearsonr

from stged._models.rows import Rows
from stged._stats.microenvironment import elastic_net_screen, strata
from stged._stats.microenvironment.glmnet import CrossValidation
from stged._stats.microenvironment.refit import Refit
from stged._stats.microenvironment.scores import host_scores


@pytest.mark.parametrize(("thresh", "tolerance"), [(1e-7, 2e-3), (1e-14, 2e-4)])
def test_elastic_net_matches_cv_glmnet(thresh, tolerance):
    data, expected = (pd.read_csv(Path(__file__).parent / "glmnet" / f"{name}.csv") for name in ("input", "expected"))
    expected = expected[np.isclose(expected["thresh"], thresh, atol=0)]
    x, y = data.filter(like="x.").to_numpy(), data.filter(like="y.").to_numpy()
    coefficients, lambdas = CrossValidation(x, data["fold"].to_numpy() - 1).fit(y)
    in_r = expected.filter(regex=r"^b").to_numpy()
    assert 10 < in_r.any(1).sum() < 40
    np.testing.assert_allclose(lambdas, expected["lambda"], rtol=1e-6)
    np.testing.assert_allclose(coefficients, in_r, atol=tolerance)
    np.testing.assert_array_equal(coefficients != 0, np.abs(in_r) > 1e-12)


def distance_covariance(x, y):
    a, b = (np.abs(v[:, None] - v) for v in (x, y))
    return ((a - a.mean(0) - a.mean(1, keepdims=True) + a.mean()) * b).sum()


@given(some.integers(0, 1000), some.integers(15, 50), some.integers(1, 3))
def test_correlations_follow_their_definitions(seed, n, n_slides):
    rng = np.random.default_rng(seed)
    x, slides = rng.dirichlet(np.ones(4), n)[:, :3].round(1), np.arange(n) % n_slides
    y = rng.poisson(0.5 + 3 * x[:, :1], (n, 4)).astype(float)
    table = elastic_net_screen(sp.csr_matrix(y), x, slides, np.arange(n) % 5, 1)
    for row in table.itertuples():
        pairs = [(x[slides == s, row.neighbor], y[slides == s, row.gene]) for s in range(n_slides)]
        xy, xx, yy = (sum(distance_covariance(p[a], p[b]) for p in pairs) for a, b in [(0, 1), (0, 0), (1, 1)])
        assert row.distance_correlation**2 == pytest.approx(xy / np.sqrt(xx * yy), abs=1e-9)
        pearson = pearsonr(*np.hstack([[a - a.mean(), b - b.mean()] for a, b in pairs]))
        assert row.pearson == pytest.approx(pearson.statistic, abs=1e-9)
        assert n_slides > 1 or row.pval == pytest.approx(pearson.pvalue)


def test_elastic_net_ignores_differences_between_slides():
    rng, slides = np.random.default_rng(0), np.arange(200) % 2
    x, noise = rng.random((200, 2)) + slides[:, None], rng.random((200, 30))
    plain, shifted, pooled = (
        elastic_net_screen(sp.csr_matrix(noise + shift * slides[:, None]), x, codes, np.arange(200) // 40, 1)["effect"]
        for shift, codes in [(0, slides), (3, slides), (3, 0 * slides)]
    )
    assert not plain.any()
    assert not shifted.any()
    assert pooled.all()


def test_elastic_net_on_constant_and_lone_values():
    x = np.column_stack([np.linspace(0, 1, 30), np.full(30, 0.1)])
    y = np.column_stack([np.full(30, 0.7), np.zeros(30), np.arange(30) == 3, 2 * x[:, 0]])
    table = elastic_net_screen(sp.csr_matrix(y), x, np.zeros(30, int), np.arange(30) % 5, 1)
    assert np.isfinite(table).all(axis=None)
    assert list(table["gene"].unique()) == [0, 2, 3]
    np.testing.assert_allclose(table["effect"], [0, 0, 0, 0, 2, 0], atol=0.07)


@given(some.integers(0, 1000))
def test_scores_match_weighted_least_squares(seed):
    rng = np.random.default_rng(seed)
    exposures, signatures = (rng.gamma(2, 1, shape).astype(np.float32) for shape in [(60, 3), (3, 70)])
    model = Refit(exposures, signatures, rng.uniform(0.05, 1, 70).astype(np.float32))
    mean, is_host, x = exposures @ signatures, rng.random(60) < 0.6, rng.random((60, 4))
    counts, bounds = rng.poisson(mean), np.array([0, 7, 8, 30, 45, 60])
    rows = Rows(sp.csr_matrix(counts), np.arange(60))
    sums = host_scores(rows, model, np.arange(70), np.arange(70), 1, is_host, x, bounds, 1)
    nuisance = np.column_stack([exposures, exposures[:, 1] * is_host])
    for g in (0, 69):
        root = (mean[:, g] + model.dispersions[g] * exposures @ signatures[:, g] ** 2 + 0.02)[:, None] ** -0.5
        both = root * np.column_stack([counts[:, g], nuisance[:, -1:] * signatures[1, g] * x])
        both -= root * nuisance @ np.linalg.lstsq(root * nuisance, both)[0]
        r, z = both[:, :1], both[:, 1:]
        u, i = np.add.reduceat(z * r, bounds[:-1]), np.add.reduceat(z * z, bounds[:-1])
        scatter = np.stack([u * u, u * i, i * i], -1).sum(0)
        for found, expected in zip(
            sums, [u.sum(0), i.sum(0), z[:, :2].T @ z[:, :2], np.diag(z[:, :2].T @ z[:, 2:]), scatter], strict=True
        ):
            np.testing.assert_allclose(found[g], expected, rtol=2e-3, atol=2e-3)


def test_strata_keep_slides_apart_and_patches_whole(monkeypatch):
    monkeypatch.setattr(strata, "_STRATUM_SPOTS", 150)
    line, rng = sp.diags([1.0, 1.0], [-1, 1], (400, 400)), np.random.default_rng(0)
    slides = np.repeat([0, 1, 2], [400, 100, 5])
    patch = strata.patches(sp.block_diag([line, line.tocsr()[:100, :100], np.zeros((5, 5))], "csr"), rng)
    assert pd.Series(np.arange(505)).groupby(patch).agg(np.ptp).between(0, 12).all()
    groups = strata.strata(slides, patch, rng)
    assert [set(slides[spots]) for spots in groups] == [{0}, {0}, {0}, {1}]
    np.testing.assert_array_equal(np.sort(np.concatenate(groups)), np.arange(500))
    assert sum(len(set(patch[spots])) for spots in groups) == len(set(patch[:500]))
    assert all((np.diff(patch[spots]) >= 0).all() for spots in groups)
