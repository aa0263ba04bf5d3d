import anndata as ad
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import stged as st


def test_the_graph_is_stored_as_squidpy_expects_and_is_the_fits_own(tissue, fitted, tmp_path):
    import squidpy as sq

    spots = st.pp.spatial_graph(tissue[0], copy=True)
    assert not tissue[0].obsp
    spots.write_h5ad(tmp_path / "spots.h5ad")
    spots = ad.read_h5ad(tmp_path / "spots.h5ad")
    graph, points = spots.obsp["spatial_connectivities"], spots.obsm["spatial"]
    assert (graph != fitted.obsp["stged_connectivities"]).nnz == 0
    np.testing.assert_allclose(spots.obsp["spatial_distances"].toarray(), cdist(points, points) * graph.toarray())
    assert list(spots.uns["spatial_neighbors"]["params"]["layouts"]) == ["hexagonal"]
    spots.obs["all"] = np.full(spots.n_obs, "spot")
    spots.obs["all"] = spots.obs["all"].astype("category")
    assert sq.gr.centrality_scores(spots, "all", score="average_clustering", copy=True).iloc[0, 0] > 0.39


@pytest.mark.parametrize("layout", ["hexagonal", "square"])
def test_grids_match_squidpys_builders_edge_for_edge(layout):
    from squidpy.gr.neighbors import GridBuilder, RadiusBuilder

    row, column = np.divmod(np.random.default_rng(0).permutation(900)[:850], 30)
    points = np.c_[column + row % 2 / 2, row * np.sqrt(0.75)] if layout == "hexagonal" else np.c_[column, row] * 1.0
    builder = GridBuilder(n_neighs=6) if layout == "hexagonal" else RadiusBuilder(radius=1.5)
    spots = ad.AnnData(np.ones((850, 1)), obsm={"spatial": points})
    st.pp.spatial_graph(spots)
    assert (spots.obsp["spatial_connectivities"] != builder.build(points)[0]).nnz == 0


def test_another_graph_is_replaced_only_on_request(tissue):
    spots = tissue[0]
    st.pp.spatial_graph(spots)
    st.pp.spatial_graph(spots)
    spots.obsp["spatial_connectivities"] *= 2
    with pytest.raises(ValueError, match="overwrite=True"):
        st.pp.spatial_graph(spots)
    st.pp.spatial_graph(spots, key_added="second")
    assert (spots.obsp["spatial_connectivities"].max(), spots.obsp["second_connectivities"].max()) == (2, 1)
    st.pp.spatial_graph(spots, overwrite=True)
    assert spots.obsp["spatial_connectivities"].max() == 1
    with pytest.raises(ValueError, match="key_added='a/b'"):
        st.pp.spatial_graph(spots, key_added="a/b")
