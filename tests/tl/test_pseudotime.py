import numpy as np
import pytest

import stged as st

TYPE = "Fibroblasts"


def agreement(adata):
    obs = st.get.expression(adata, TYPE).obs
    return obs["pseudotime"].corr(obs["true_gradient"], "spearman")


@pytest.mark.parametrize("kind", ["spot", "subpopulation", "region", "position", "genes"])
def test_each_kind_of_root_gives_the_gradient_its_direction(fitted, kind):
    fitted.obs["side"] = np.where(fitted.obsm["spatial"][:, 0] < 800, "left", "right")
    root = {
        "spot": fitted.obs["true_gradient"].idxmin(),
        "region": "left",
        "position": (0, 1300),
        "genes": fitted.var_names[fitted.var["state"] == "gradient down"][:3],
    }.get(kind)
    if kind == "subpopulation":
        st.tl.subpopulations(fitted, TYPE)
        root = (
            st.get.expression(fitted, TYPE).obs.groupby("subpopulation", observed=True)["true_gradient"].mean().idxmin()
        )
    st.tl.pseudotime(fitted, TYPE, region_key="side", **{f"root_{kind}": root})
    table = st.get.pseudotime(fitted, TYPE)
    assert agreement(fitted) > 0.85
    assert table.attrs == {"root": table["spot"][table["pseudotime"].idxmin()], "root_kind": kind}
    assert table["pseudotime"].agg(["min", "max"]).tolist() == [0, 1]


def test_without_a_root_the_direction_is_called_arbitrary(fitted):
    with pytest.warns(UserWarning, match="arbitrary") as caught:
        st.tl.pseudotime(fitted, TYPE)
    assert caught[0].filename == __file__
    assert abs(agreement(fitted)) > 0.9
    trends = st.get.pseudotime(fitted, TYPE, kind="trends")[:30]
    planted = fitted.var["log2_fold_change"][trends["gene"]]
    np.testing.assert_array_equal(np.sign(trends["correlation"] * agreement(fitted)), np.sign(planted))


def test_a_position_needs_its_slide(fitted):
    fitted.obs["slide"] = np.where(np.arange(fitted.n_obs) % 2, "a", "b")
    with pytest.raises(KeyError, match="library_id"):
        st.tl.pseudotime(fitted, TYPE, root_position=(0, 0), library_key="slide")
    for slide in "ab":
        st.tl.pseudotime(fitted, TYPE, root_position=(0, 0), library_key="slide", library_id=slide)
        assert fitted.obs["slide"][st.get.pseudotime(fitted, TYPE).attrs["root"]] == slide


@pytest.mark.parametrize(
    ("cell_type", "options", "error", "message"),
    [
        ("B cells", {}, ValueError, "no more than noise"),
        ("Tumor cells", {"n_neighbors": 2}, ValueError, "disconnected"),
        (TYPE, {"root_spot": "spot1", "root_region": "stroma"}, ValueError, "one root"),
        (TYPE, {"root_region": "moon"}, KeyError, "root_region='moon'"),
        (TYPE, {"root_position": (1, np.nan)}, ValueError, "2 finite coordinates"),
        (TYPE, {"root_genes": []}, ValueError, "empty"),
    ],
)
def test_refusals_change_nothing(fitted, cell_type, options, error, message):
    columns = list(fitted.obs)
    with pytest.raises(error, match=message):
        st.tl.pseudotime(fitted, cell_type, **options)
    assert list(fitted.obs) == columns
