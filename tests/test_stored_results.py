"""What any release stored opens, whole, in this one."""

import json
from pathlib import Path

import anndata as ad
import pytest
from stored_results import digest

import stged as st
from stged._store import FORMAT_VERSION

DATA = Path(__file__).parent / "data"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_result_reads_as_it_was_written(version):
    adata = ad.read_h5ad(DATA / f"format_{version}.h5ad")
    expected, found = json.loads((DATA / f"format_{version}.json").read_text()), digest(adata)
    for name, value in expected.items():
        assert found[name] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-4)), name

    stored = st.get.subpopulations(adata, "Tumor cells", kind="spots")["subpopulation"]
    st.tl.subpopulations(adata, "Tumor cells")
    again = st.get.subpopulations(adata, "Tumor cells", kind="spots")["subpopulation"]
    assert again.nunique() == stored.nunique() == 3
