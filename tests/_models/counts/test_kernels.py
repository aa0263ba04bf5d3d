"""Each kernel against the same formula in NumPy."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as some

from stged._models.counts import CountModel, Section, normalize_layers, split_counts
from stged._models.counts.kernels import gene_sums, spot_sums
from stged._models.counts.misfit import excess_shares
from stged._models.counts.neighbors import ring_weights
from stged._models.counts.signatures import Signatures
from stged._models.counts.sweeps import type_noise
from stged._models.rows import Rows
from stged._models.shares import is_present, unit

seeds = some.integers(0, 2**32 - 1)


def problem(seed):
    rng = np.random.default_rng(seed)
    n, k, g = rng.integers(1, 20), rng.integers(1, 5), rng.integers(1, 70)
    shares = unit(rng.random((n, k)) * (rng.random((n, k)) < 0.7) + 0.1 * (np.arange(k) == 0)).astype(np.float32)
    signatures = unit(rng.gamma(1, size=(k, g)) + 0.01).astype(np.float32)
    counts = rng.poisson(rng.gamma(1, 3, (n, g))).astype(np.float32)
    counts[:, 0] += 1
    return counts, shares, signatures, rng.uniform(0.3, 3, g).astype(np.float32)


def moments(exposures, noise, signatures, dispersions):
    m, q = exposures @ signatures, dispersions * ((noise * exposures**2) @ signatures**2)
    return m, q, 1 / (m + q)


@given(seeds)
def test_sweep_sums(seed):
    y, shares, mu, phi = problem(seed)
    exposures, noise = 100 * shares, type_noise(shares)
    m, q, r = moments(exposures, noise, mu, phi)
    observed, expected, scatter = np.zeros_like(mu), np.zeros_like(mu), np.zeros((2, len(phi)), np.float32)
    gene_sums(y, exposures, noise, mu, phi, observed, expected, scatter)
    np.testing.assert_allclose([observed, expected], [exposures.T @ (y * r), exposures.T @ (m * r)], rtol=1e-4)
    np.testing.assert_allclose(scatter, [(q * r**2 * (y - m) ** 2).sum(0), (q * r).sum(0)], rtol=1e-3, atol=1e-6)
    observed, expected = np.empty_like(shares), np.empty_like(shares)
    spot_sums(y, exposures, noise, mu, phi, observed, expected)
    np.testing.assert_allclose([observed, expected], np.array([y * r, m * r]) @ mu.T * (shares > 0), rtol=1e-4)
    excess = np.maximum(y - 5 * m - 2 * np.sqrt(m) - 1, 0).sum(1) / y.sum(1)
    np.testing.assert_allclose(excess_shares(y, exposures, mu), excess, atol=1e-5)


@given(seeds, some.sampled_from([3.0, np.inf]))
def test_split(seed, alpha):
    y, shares, mu, phi = problem(seed)
    rng, (n, g) = np.random.default_rng(seed), y.shape
    panel, stored = np.union1d([0], np.flatnonzero(rng.random(g) < 0.6)), rng.random(g) < 0.8
    edges = np.triu(rng.random((n, n)) < 0.15, 1)
    graph = (edges | edges.T).astype(np.float32)
    section = Section(shares, is_present(shares, 0.2), y.sum(1), np.zeros(n, np.int64), sp.csr_matrix(graph))
    slide = Signatures(panel, mu, phi, np.ones(len(mu), np.float32))
    model = CountModel(slide, {0: slide}, alpha, slide.on_panel()[0], n)
    split = split_counts(model, Rows(sp.csr_matrix(y), np.arange(n)), section, np.arange(n), stored, 1)

    exposures, noise = slide.exposures(y.take(panel, axis=1), section.modelled), type_noise(section.modelled)
    m, _, r = moments(exposures, noise, mu, phi)
    parts = exposures.T[:, :, None] * mu[:, None]
    if np.isfinite(alpha):
        weights = np.maximum(graph, 0.5 * (graph @ graph > 0)) * (1 - np.eye(n))
        np.testing.assert_array_equal(ring_weights(section.graph, np.arange(n)).toarray(), weights)
        parts[..., panel] *= ((alpha + weights @ (parts * y * r)) / (alpha + weights @ (parts * m * r)))[..., panel]
    spread = noise.T[:, :, None] * phi
    parts *= (1 + spread * y * parts / parts.sum(0)) / (1 + spread * parts)
    x = y * parts / parts.sum(0) * section.present.T[:, :, None]
    np.testing.assert_allclose([layer.toarray() for layer in split.layers], x * stored, rtol=1e-4, atol=1e-7)
    np.testing.assert_allclose(split.total_counts, x.sum(2).T, rtol=1e-4)
    np.testing.assert_allclose(split.gene_sums, np.stack([x.sum(1), section.present.T @ y], -1), rtol=1e-4, atol=1e-6)


def test_log1p_has_float32_precision_at_every_magnitude():
    values = np.geomspace(1e-20, 1e20, 20_001).astype(np.float32)
    layer = sp.csr_matrix(values[None])
    normalize_layers([layer], np.array([[4.0]]), np.array([2.0]), 1)
    np.testing.assert_allclose(layer.data, np.log1p(values.astype(float) / 2), rtol=1e-6)
