import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as hs

from stged._inputs.counts import as_csr, check_counts, read_counts


def normalized(counts, total=1e4):
    return counts / counts.sum(1, keepdims=True) * total


def decontaminated(counts):
    return counts * np.random.default_rng(0).uniform(0.7, 1, counts.shape)


def without_soup(counts):
    return np.maximum(counts - 0.05 * np.outer(counts.sum(1), counts.sum(0) / counts.sum()), 0)


@pytest.mark.parametrize(
    ("container", "dtype"),
    [
        (np.asarray, "float64"),
        (np.asfortranarray, "float16"),
        (np.asarray, ">i4"),
        (sp.csc_matrix, "int64"),
        (sp.csr_array, "uint16"),
        (sp.csc_array, "float32"),
    ],
)
def test_containers_and_dtypes(spots, container, dtype):
    dense = spots.X.toarray()
    spots.X = container(dense.astype(dtype))
    counts = read_counts(spots, None)
    assert type(counts) is sp.csr_matrix
    np.testing.assert_array_equal(counts.toarray(), dense)


def test_dense_input_gives_the_clean_result(spots, reference, assert_clean):
    spots.X, reference.X = spots.X.toarray().astype(np.float32), reference.X.toarray().astype(np.float32)
    assert_clean(spots, reference)


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.csr_array])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_canonical_csr_is_not_copied(spots, container, index_dtype):
    matrix = container(spots.X)
    matrix.indices, matrix.indptr = matrix.indices.astype(index_dtype), matrix.indptr.astype(index_dtype)
    counts = as_csr(matrix)
    assert np.shares_memory(counts.data, matrix.data)
    assert np.shares_memory(counts.indices, matrix.indices)


@given(hs.lists(hs.tuples(hs.integers(0, 5), hs.integers(0, 3)), min_size=1, max_size=12))
def test_unsorted_duplicate_and_zero_entries_are_cleaned_in_a_copy(entries):
    indices, data = np.array(entries, np.int32).T
    matrix = sp.csr_matrix((data.copy(), indices.copy(), [0, len(data)]), shape=(1, 6))
    counts = as_csr(matrix)
    expected = np.bincount(indices, data, 6)
    assert counts.indices.tolist() == np.flatnonzero(expected).tolist()
    assert counts.data.tolist() == expected[expected > 0].tolist()
    assert (matrix.indices.tolist(), matrix.data.tolist()) == (indices.tolist(), data.tolist())


def test_views(spots, reference, assert_clean):
    assert_clean(spots[np.arange(spots.n_obs)], reference[::-1, ::-1])


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_backed(spots, reference, assert_clean, tmp_path, container):
    backed = []
    for name, adata in {"spots": spots, "reference": reference}.items():
        adata.X = container(adata.X.toarray())
        adata.write_h5ad(tmp_path / f"{name}.h5ad")
        backed.append(ad.read_h5ad(tmp_path / f"{name}.h5ad", backed="r"))
    assert_clean(*backed)
    assert (read_counts(backed[0][10:20], None).toarray() == as_csr(spots.X)[10:20].toarray()).all()


@pytest.mark.parametrize("slot", ["counts", "raw"])
def test_counts_in_a_layer_or_raw(spots, reference, assert_clean, deconvolved, slot):
    for adata in (spots, reference):
        if slot == "raw":
            adata.raw = adata.copy()
        else:
            adata.layers[slot] = adata.X
        adata.X = np.log1p(normalized(adata.X.toarray()))
    assert_clean(spots, reference, layer=slot, reference_layer=slot)
    with pytest.raises(ValueError, match=f"adata.X looks log-normalized.* layer='{slot}'"):
        deconvolved(spots, reference, reference_layer=slot)
    with pytest.raises(ValueError, match=f"reference.X looks log-normalized.* reference_layer='{slot}'"):
        deconvolved(spots, reference, layer=slot)


def test_raw_with_more_genes_is_cut_to_the_spots_genes(spots):
    spots.raw = spots.copy()
    columns = [7, 3, 200]
    np.testing.assert_array_equal(read_counts(spots[:, columns], "raw").toarray(), spots.X.toarray()[:, columns])
    spots.var_names = ["new", *spots.var_names[1:]]
    with pytest.raises(ValueError, match="raw lacks 'new'"):
        read_counts(spots, "raw")


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda x: np.log1p(normalized(x)), "log-normalized"),
        (lambda x: np.log1p(normalized(x, 1e6))[:, :150], "log-normalized"),
        (lambda x: np.log1p(normalized(x, np.median(x.sum(1))))[:, :150], "log-normalized"),
        (lambda x: np.log2(1 + normalized(x))[:, :150], "log-normalized"),
        (np.log1p, "log-normalized"),
        (lambda x: np.log1p(normalized(decontaminated(x))), "log-normalized"),
        (lambda x: np.log1p(normalized(decontaminated(x)))[:, :150], "log-normalized"),
        (lambda x: np.log1p(normalized(x))[:1], "log-normalized"),
        (normalized, "normalized"),
        (lambda x: normalized(x, 1), "normalized"),
        (lambda x: normalized(x, np.median(x.sum(1)))[:, :150], "normalized"),
        (lambda x: normalized(x, 500)[:, :150], "normalized"),
        (np.sqrt, "square-rooted"),
        (lambda x: x / x.std(0), "scaled"),
        (lambda x: (x - x.mean(0)) / x.std(0), "negative"),
        (lambda x: np.where(x == x.max(), np.nan, x), "NaN"),
        (lambda x: np.where(x == x.max(), np.inf, x), "infinite"),
        (lambda x: x * 1e12, "limit"),
        (lambda x: x * 0, "no counts"),
    ],
)
def test_other_values_are_never_read_as_counts(spots, transform, message):
    values = transform(spots.X.toarray().astype(float)).astype(np.float32)
    adata = ad.AnnData(values, layers={"umi": np.ones(values.shape, int), "other": values})
    with pytest.raises(ValueError, match=f"adata.X .*{message}.*: layer='umi'.$"):
        read_counts(adata, None)


@pytest.mark.parametrize("depth", [1, 0.02])
@pytest.mark.parametrize(
    "transform",
    [
        decontaminated,
        without_soup,
        lambda x: x * 0.9,
        lambda x: np.where(x > 4, np.minimum(x, 20) - 0.3, x),
        lambda x: x * np.linspace(0.6, 1, len(x))[:, None],
        lambda x: x * np.linspace(0.6, 1, x.shape[1]),
        lambda x: np.expm1(np.log1p(x.astype(np.float32))),
    ],
)
def test_fractional_counts_are_accepted(spots, transform, depth):
    values = transform(np.random.default_rng(0).binomial(spots.X.toarray().astype(int), depth))
    np.testing.assert_array_equal(check_counts(values).toarray(), values)


def test_fractional_counts_are_deconvolved(spots, reference, deconvolved, clean):
    spots.X, reference.X = decontaminated(spots.X.toarray()), decontaminated(reference.X.toarray())
    for cell_type, layer in deconvolved(spots, reference).items():
        assert np.corrcoef(layer.ravel(), clean[cell_type].ravel())[0, 1] > 0.97


@pytest.mark.parametrize("name", ["st_pdac_a", "visium_hippocampus", "merfish_mpoa", "ref_lymph_node"])
def test_real_data_are_told_apart(shared, name):
    counts = ad.read_h5ad(shared / "data" / f"{name}.h5ad").X[:150].toarray().astype(float)
    for fractional in (decontaminated(counts), without_soup(counts), counts * 0.9):
        assert check_counts(fractional.astype(np.float32)).nnz == np.count_nonzero(fractional)
    for total in (1e4, np.median(counts.sum(1))):
        with pytest.raises(ValueError, match="log-normalized"):
            check_counts(np.log1p(normalized(counts, total))[:, ::2].astype(np.float32))


def test_scanpys_note_of_a_logarithm_decides_only_for_small_fractions(spots):
    spots.uns["log1p"] = {}
    spots.X = decontaminated(spots.X.toarray())
    assert read_counts(spots, None).nnz == np.count_nonzero(spots.X)
    spots.X = np.minimum(spots.X, 9)
    with pytest.raises(ValueError, match="log-normalized"):
        read_counts(spots, None)


def test_an_empty_block_passes_but_an_unknown_or_empty_slot_does_not(spots):
    assert check_counts(sp.csr_matrix((3, 4))).shape == (3, 4)
    with pytest.raises(KeyError, match="layer='raw' names nothing"):
        read_counts(spots, "raw")
    with pytest.raises(ValueError, match="empty"):
        read_counts(spots[:0], None)
    with pytest.raises(ValueError, match=r"X is None.*layer='counts'"):
        read_counts(ad.AnnData(obs=spots.obs, var=spots.var, layers={"counts": spots.X}), None)
