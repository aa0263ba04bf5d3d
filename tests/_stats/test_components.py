import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as some

from stged._stats.components import components_above_noise


def chain(n):
    return sp.diags([np.ones(n - d) for d in (1, 2, 3, 1, 2, 3)], [1, 2, 3, -1, -2, -3], format="csr")


def found(matrix, rng, n_covariates=1, graph=None, ignored=None):
    basis = np.linalg.qr(rng.normal(size=(len(matrix), n_covariates)))[0].astype(np.float32)
    matrix = (matrix - basis @ (basis.T @ matrix)).astype(np.float32)
    ignored = np.zeros((matrix.shape[1], 0), np.float32) if ignored is None else ignored
    return components_above_noise(matrix, basis, ignored, chain(len(matrix)) if graph is None else graph, rng)[0]


@settings(max_examples=10)
@given(some.integers(30, 150), some.integers(2, 200), some.integers(0, 1000))
def test_uneven_noise_has_no_components(n_rows, n_columns, seed):
    rng = np.random.default_rng(seed)
    spread = np.outer(rng.lognormal(0, 0.4, n_rows), rng.lognormal(0, 0.4, n_columns))
    assert found(spread * rng.normal(size=spread.shape), rng, n_rows // 6).shape == (n_columns, 0)


def test_columns_that_are_smooth_but_unrelated_have_none():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 200))
    assert found(noise + 0.05 * chain(300) @ noise, rng).shape[1] == 0


def test_a_planted_axis_is_found_unless_ignored():
    rng = np.random.default_rng(0)
    axis = np.repeat([0.25, 0], [16, 84]).astype(np.float32)
    matrix = rng.normal(size=(200, 100)) + 3 * np.outer(rng.normal(size=200), axis)
    assert np.abs(axis @ found(matrix, rng)) == pytest.approx([1], abs=0.05)
    assert found(matrix, rng, ignored=axis[:, None]).shape[1] == 0


def test_a_faint_pattern_is_found_only_with_the_graph():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(300, 200)) + np.outer(np.sin(np.arange(300) / 15), np.full(200, 0.09))
    assert found(matrix, rng).shape[1] == 1
    assert found(matrix, rng, graph=sp.csr_matrix((300, 300))).shape[1] == 0
