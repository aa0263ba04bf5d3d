import sys

import numpy as np
import pytest

import stged as st

TYPE = "Fibroblasts"


def test_a_root_in_the_middle_gives_two_fates_and_one_at_an_end_gives_one(fitted):
    pytest.importorskip("cellrank")
    st.tl.pseudotime(fitted, TYPE, root_position=(1500, 1300))
    st.tl.fates(fitted, TYPE)
    obs, table = st.get.expression(fitted, TYPE).obs, st.get.fates(fitted, TYPE)
    np.testing.assert_allclose(obs["fate_0"] + obs["fate_1"], 1, atol=1e-6)
    assert abs(obs["fate_0"].corr(obs["true_gradient"])) > 0.8
    assert table["terminal"].sum() == obs["terminal_state"].notna().sum() > 0
    np.testing.assert_allclose(table.query("terminal")["probability"], 1)
    panel = st.pl.fates(fitted, TYPE)[1]
    np.testing.assert_allclose(panel.collections[-1].get_array(), obs["fate_1"])
    with pytest.raises(ValueError, match="n_fates=50"):
        st.tl.fates(fitted, TYPE, n_fates=50)

    st.tl.pseudotime(fitted, TYPE, root_genes=fitted.var_names[fitted.var["state"] == "gradient down"])
    assert "fate_1" not in st.get.expression(fitted, TYPE).obs
    st.tl.fates(fitted, TYPE)
    assert set(st.get.fates(fitted, TYPE)["probability"]) == {1}


def test_without_cellrank_the_error_says_how_to_install_it(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "cellrank", None)
    with pytest.raises(ImportError, match=r'pip install "stged\[cellrank\]"'):
        st.tl.fates(fitted, TYPE)
