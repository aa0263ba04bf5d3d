import numpy as np
import pandas as pd
import pytest

import stged as st


def test_the_table_holds_each_types_mean(tissue):
    reference = tissue[1][30:].copy()
    labels = reference.obs["cell_type"].astype(str).replace({"B cells": "T cells"})
    expected = reference.to_df().astype(float).groupby(labels).mean()
    reference.raw = reference.copy()
    table = st.pp.signatures(reference[:, :10], cell_type_key="cell_type", layer="raw", rename={"B cells": "T cells"})
    pd.testing.assert_frame_equal(table.sort_index(), expected, check_names=False)
    assert table.attrs["n_cells"] == labels.value_counts().to_dict()


def test_gene_symbols_name_the_columns(tissue):
    reference = tissue[1][:, :3].copy()
    reference.var["symbol"] = ["a", None, "c"]
    table = st.pp.signatures(reference, cell_type_key="cell_type", gene_symbols="symbol")
    assert list(table) == ["a", reference.var_names[1], "c"]
    with pytest.raises(KeyError, match="gene_symbols='name'"):
        st.pp.signatures(reference, cell_type_key="cell_type", gene_symbols="name")


def test_an_edited_table_gives_the_result_of_cells_edited_alike(tissue):
    spots, reference = tissue
    table = st.pp.signatures(reference, cell_type_key="cell_type").drop(index="B cells").iloc[:, 50:]
    cells = reference[reference.obs["cell_type"] != "B cells", 50:]
    options = {"proportions": spots.obsm["proportions"].drop(columns="B cells"), "copy": True}
    fits = [
        st.tl.deconvolve(spots, table, **options),
        st.tl.deconvolve(spots, cells, cell_type_key="cell_type", **options),
    ]
    np.testing.assert_allclose(*(st.get.expression(fit).X.toarray() for fit in fits), atol=1e-4)


def test_renamed_rows_keep_their_cell_numbers_or_are_reported(tissue):
    spots, reference = tissue
    table = st.pp.signatures(reference, cell_type_key="cell_type")
    st.tl.proportions(spots, table, key_added="first")
    st.tl.proportions(spots, table.rename(index=lambda name: name.replace(" ", "_")), key_added="second")
    np.testing.assert_array_equal(spots.obsm["first"], spots.obsm["second"])
    with pytest.warns(UserWarning, match="lacks 'CAFs'"):
        st.tl.proportions(spots, table.rename(index={"Fibroblasts": "CAFs"}))
