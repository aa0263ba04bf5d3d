import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs

from stged._models.proportions import fit_proportions, kernels
from stged._models.proportions.composition import tissue_composition
from stged._models.proportions.model import cell_fractions
from stged._models.rows import Rows
from stged._models.shares import unit

TYPES, GENES, SPOTS = 5, 300, 400
ONE_SLIDE = np.zeros(SPOTS, int)


def world(seed=0, common=(0.4, 0.3, 0.15, 0.1, 0.05), cells=8):
    """Return true fractions, the types' profiles on the spots' platform, and a reference on another."""
    rng = np.random.default_rng(seed)
    profiles = rng.lognormal(0, 1, GENES) * rng.lognormal(0, 0.3, (TYPES, GENES))
    for k in range(TYPES):
        profiles[k, 20 * k : 20 * k + 20] *= 15
    local = unit(rng.gamma(3 * np.array(common) + 1e-12, size=(SPOTS, TYPES)))
    fractions = rng.multinomial(cells, local) / cells
    reference = rng.poisson(1e5 * unit(profiles * rng.lognormal(0, 0.7, GENES))).astype(float)
    return rng, fractions, unit(profiles), reference


def rows(counts):
    return Rows(sp.csr_matrix(counts), np.arange(len(counts)))


def fit(counts, reference, libraries=None):
    libraries = np.zeros(len(counts), int) if libraries is None else libraries
    model = fit_proportions(rows(counts), reference, np.full(len(reference), 100), libraries=libraries, n_jobs=1)
    return model, model.predict(rows(counts), libraries)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def numpy_step(counts, ambient, amounts, signatures, markers, companions, shares, zero_weight):
    shares = unit(shares * (shares @ companions.T) ** amounts[:, 2:]) + kernels.FLOOR
    exposures = amounts[:, 1:2] * shares
    m = amounts[:, :1] * ambient + exposures @ signatures
    w = np.where((counts == 0) & zero_weight, 1, 1 / (1 + m / kernels.SIZE))
    ratio = ((w * counts / m) @ markers.T) / (w @ markers.T)
    return unit(shares * ratio**1.5) + kernels.FLOOR, np.array([exposures.T @ (w * counts / m), exposures.T @ w])


@given(hs.integers(0, 1000), hs.integers(1, 6), hs.integers(1, 40))
def test_kernels_are_their_formulas(seed, types, genes):
    rng = np.random.default_rng(seed)
    counts, signatures = rng.poisson(1.5, (7, genes)), unit(rng.random((types, genes)) + 0.01)
    counts[:, 0] += 1
    amounts = rng.random((7, 3)) * [10, 100, 0.2] + [0, 1, 0]
    markers, companions = signatures * (rng.random(genes) + 0.1), rng.random((types, types)) + 0.01
    problem = [
        a.astype(np.float32) for a in (counts, unit(rng.random(genes)), amounts, signatures, markers, companions)
    ]
    start = unit(rng.random((7, types)) + 0.1).astype(np.float32)

    shares, sums = start.copy(), np.zeros((2, types, genes), np.float32)
    kernels.sweep(*problem, shares, sums)
    expected, expected_sums = numpy_step(*problem, start, zero_weight=False)
    np.testing.assert_allclose(shares, expected, rtol=1e-3)
    np.testing.assert_allclose(sums, expected_sums, rtol=1e-3)

    shares = expected = start.copy()
    for _ in range(3):
        expected = numpy_step(*problem, expected, zero_weight=True)[0]
    kernels.solve(*problem, shares, 3)
    np.testing.assert_allclose(shares, expected, rtol=1e-3, atol=1e-6)


def test_composition_is_found_through_platform_effects():
    rng, _, _, reference = world()
    mixture = np.array([0.55, 0.25, 0.15, 0.05, 0])
    totals = 1e6 * (mixture @ unit(reference)) * rng.lognormal(0, 0.3, GENES)
    np.testing.assert_allclose(tissue_composition(totals, reference, np.full(TYPES, 100)), mixture, atol=0.05)


@pytest.mark.parametrize(("depth", "limit"), [(3000, 0.05), (150, 0.08)])
def test_planted_fractions_are_recovered(depth, limit):
    rng, fractions, profiles, reference = world()
    model, estimate = fit(rng.poisson(depth * fractions @ profiles), reference)
    assert rmse(estimate, fractions) < limit
    assert model.slides[0].level < 0.1 * depth


def test_types_that_the_tissue_lacks_are_not_reported():
    rng, fractions, profiles, reference = world(common=(0.5, 0.3, 0.2, 0, 0))
    shallow_and_generic = rng.multinomial(30, unit(reference.sum(0)))
    _, estimate = fit(
        rng.poisson(2000 * fractions @ profiles), np.vstack([reference, shallow_and_generic, 0 * profiles[0]])
    )
    assert (estimate[:, 3:] > 0.05).mean() < 0.01
    assert not estimate[:, -1].any()


def test_an_even_tissue_stays_even():
    rng, _, profiles, _ = world()
    reference = rng.poisson(1e5 * profiles).astype(float)
    mixture = np.array([0.4, 0.25, 0.15, 0.1, 0.1])
    _, estimate = fit(rng.poisson(3000 * mixture @ profiles, (SPOTS, GENES)), reference)
    np.testing.assert_allclose(estimate.mean(0), mixture, atol=0.07)
    assert estimate.std(0).max() < 0.03


def test_ambient_rna_is_found_and_not_reported_as_cells():
    rng, fractions, profiles, reference = world(cells=3)
    own = rng.lognormal(7, 0.8, (SPOTS, 1))
    model, estimate = fit(rng.poisson(own * fractions @ profiles + 400 * fractions.mean(0) @ profiles), reference)
    assert model.slides[0].level == pytest.approx(400, rel=0.3)
    assert (estimate[fractions == 0] > 0.05).mean() < 0.05


def test_slides_keep_their_real_differences_through_batch_effects():
    rng, fractions, profiles, reference = world()
    libraries = (fractions[:, 0] > np.median(fractions[:, 0])).astype(int)
    batch = rng.lognormal(0, 0.4, (2, GENES))
    model, estimate = fit(rng.poisson(3000 * fractions @ profiles * batch[libraries]), reference, libraries)
    found = np.log(model.slides[1].factors / model.slides[0].factors)
    assert np.corrcoef(found, np.log(batch[1] / batch[0])[model.genes])[0, 1] > 0.9
    for slide in (0, 1):
        np.testing.assert_allclose(
            estimate[libraries == slide].mean(0), fractions[libraries == slide].mean(0), atol=0.07
        )


def test_a_spot_does_not_depend_on_its_block():
    rng, fractions, profiles, reference = world()
    counts, libraries = rng.poisson(500 * fractions @ profiles), rng.integers(0, 2, SPOTS)
    model, whole = fit(counts, reference, libraries)
    some = rng.permutation(SPOTS)[:37]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(rows(counts[some]), libraries[some]), whole[some]
    )
    on_new_slide = model.predict(rows(counts), ONE_SLIDE + 7)
    assert rmse(on_new_slide, whole) < 0.02


@given(
    hs.integers(0, 1000),
    hs.sampled_from([1, 2, 60]),
    hs.integers(1, 4),
    hs.integers(1, 5),
    hs.sampled_from([1e-3, 1, 1e6]),
)
def test_tiny_and_extreme_input_gives_fractions(seed, spots, types, genes, scale):
    rng = np.random.default_rng(seed)
    counts, reference = rng.poisson(1, (spots, genes)), rng.poisson(1, (types, genes)).astype(float)
    counts[:, 0] += 1
    reference[0, 0] += 1
    _, estimate = fit(counts * scale, reference)
    assert (estimate >= 0).all()
    np.testing.assert_allclose(estimate.sum(1), 1, rtol=1e-5)


def test_reported_fractions_drop_noise_and_keep_many_equal_types():
    noisy = cell_fractions(np.array([[0.6, 0.398, 0.002]]), np.ones(1))[0]
    assert noisy[2] == 0
    assert noisy[0] > noisy[1] > 0.39
    np.testing.assert_allclose(cell_fractions(np.ones((1, 50)), np.ones(1)), 0.02)
