import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import stged as st

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real sections and cases. Tests that use it are skipped without it."""
    folder = os.environ.get("STGED_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STGED_TEST_DATA names no folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def _tissue():
    return st.datasets.simulated()


@pytest.fixture(scope="session")
def _fitted(_tissue):
    spots, reference = _tissue
    return st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions", copy=True)


@pytest.fixture
def tissue(_tissue):
    """The simulated spots and their reference."""
    return _tissue[0].copy(), _tissue[1].copy()


@pytest.fixture
def fitted(_fitted):
    """The simulated spots, deconvolved with their true proportions."""
    return _fitted.copy()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
