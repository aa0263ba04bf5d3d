import numpy as np
import pytest

import stged as st


@pytest.fixture(scope="session")
def _section():
    spots, reference = st.datasets.simulated(n_spots=80, n_genes=320)
    return spots, reference[::3].copy()


@pytest.fixture
def spots(_section):
    return _section[0].copy()


@pytest.fixture
def reference(_section):
    return _section[1].copy()


@pytest.fixture(scope="session")
def deconvolved():
    """Deconvolve, and return each type's layer."""

    def run(data, reference, **options):
        options = {"cell_type_key": "cell_type", "proportions": "proportions", "n_jobs": 1} | options
        result = st.tl.deconvolve(data, reference, copy=True, **options)
        table = result.tables["table"] if hasattr(result, "tables") else result
        return {t: table.layers[st.get.layer_key(table, t)].toarray() for t in st.get.proportions(table)}

    return run


@pytest.fixture(scope="session")
def clean(_section, deconvolved):
    return deconvolved(*_section)


@pytest.fixture(scope="session")
def assert_clean(clean, deconvolved):
    """Assert that these inputs give the clean input's result, with its types renamed by ``names``."""

    def check(data, reference, names=None, **options):
        result = deconvolved(data, reference, **options)
        expected = {(names or {}).get(t, t): layer for t, layer in clean.items()}
        assert set(result) == set(expected)
        for cell_type, layer in expected.items():
            np.testing.assert_allclose(result[cell_type], layer, atol=2e-3)

    return check
