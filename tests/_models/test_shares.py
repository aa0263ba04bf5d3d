import numpy as np
from hypothesis import given
from hypothesis import strategies as some

from stged._models.shares import as_rna_shares, unit


@given(some.integers(0, 1000))
def test_cell_sizes_are_recovered_from_rna_shares(seed):
    rng = np.random.default_rng(seed)
    fractions = rng.dirichlet(np.ones(4), 2000)
    shares = unit(fractions * rng.lognormal(0, 0.7, 4))
    np.testing.assert_allclose(as_rna_shares(fractions, shares), shares, atol=0.01)
