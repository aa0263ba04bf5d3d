import anndata as ad
import numpy as np
import pandas as pd
import pytest

from stged._inputs.genes import gene_positions, pair_genes
from stged._inputs.reference import read_reference

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")


def to_ensembl(adata, version=""):
    adata.var["symbol"] = adata.var_names
    adata.var_names = [f"ENSG{i:011}{version}" for i in range(adata.n_vars)]


def test_another_order_and_case(spots, reference, assert_clean):
    reference.var_names = reference.var_names.str.capitalize()
    assert_clean(spots, reference[:, np.random.default_rng(0).permutation(reference.n_vars)])


def test_names_changed_by_r(spots, reference, assert_clean):
    spots.var_names = [f"MT-CO{i}" if i % 2 else f"{i}Rik" for i in range(spots.n_vars)]
    reference.var_names = [f"MT.CO{i}" if i % 2 else f"X{i}Rik" for i in range(spots.n_vars)]
    assert_clean(spots, reference[:, ::-1])


@pytest.mark.parametrize("gene_symbols", [None, "symbol"])
@pytest.mark.parametrize("side", [0, 1])
def test_ensembl_ids_on_one_side(spots, reference, assert_clean, side, gene_symbols):
    to_ensembl((spots, reference)[side])
    assert_clean(spots, reference[:, ::-1], gene_symbols=gene_symbols)


def test_ensembl_versions_are_ignored(spots, reference):
    to_ensembl(spots, ".3")
    to_ensembl(reference, ".12")
    np.testing.assert_array_equal(pair_genes(reference.var[[]], spots.var[[]], None).toarray(), np.eye(spots.n_vars))


def test_duplicates_are_summed_in_the_reference_and_shared_in_the_spots():
    pairs = pair_genes(pd.DataFrame(index=list("ABAC")), pd.DataFrame(index=list("BBDA")), None)
    np.testing.assert_array_equal(np.array([1, 10, 100, 1000]) @ pairs, [10, 10, 0, 101])


def test_duplicates_are_deconvolved(spots, reference, assert_clean):
    halves = reference[:, :5].copy()
    halves.X = halves.X.toarray() // 2
    reference.X = reference.X.toarray()
    reference.X[:, :5] -= halves.X
    assert_clean(spots, ad.concat([reference, halves], axis=1, merge="first"))


def test_missing_symbols_match_nothing():
    var = pd.DataFrame({"symbol": ["A", None, "", "B"]}, index=list("wxyz"))
    np.testing.assert_array_equal(pair_genes(var, var, "symbol").toarray(), np.diag([1, 0, 0, 1]))


def test_genes_that_the_reference_lacks_are_kept(spots, reference, deconvolved):
    read = read_reference(reference[:, 40:], spots, cell_type_key="cell_type")
    assert read.measured.tolist() == [False] * 40 + [True] * 280
    assert not read.summed[:, :40].any()
    stored = sum(deconvolved(spots, reference[:, 40:]).values())
    np.testing.assert_array_equal(stored[:, :40] > 0, spots.X[:, :40].toarray() > 0)


def test_little_overlap(spots, reference, deconvolved):
    reference.var_names = [name if i < 30 else f"other{i}" for i, name in enumerate(reference.var_names)]
    with pytest.warns(UserWarning, match="share 30 genes"):
        deconvolved(spots, reference)
    with pytest.raises(ValueError, match=r"share 3 genes.*gene_symbols"):
        deconvolved(spots, reference[:, 27:])
    with pytest.raises(KeyError, match="gene_symbols='name'"):
        deconvolved(spots, reference, gene_symbols="name")


def test_gene_positions():
    adata = ad.AnnData(var=pd.DataFrame(index=["A", "MT-CO3", "A", "B"]))
    assert gene_positions(adata, "B").tolist() == [3]
    assert gene_positions(adata, ["B", "A"]).tolist() == [3, 0, 2]
    with pytest.raises(KeyError, match=r"'mt.co3', 'Z'. Did you mean 'MT-CO3'"):
        gene_positions(adata, ["A", "mt.co3", "Z"])
    with pytest.raises(ValueError, match="empty"):
        gene_positions(adata, [])
