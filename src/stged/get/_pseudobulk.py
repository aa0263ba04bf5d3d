from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.coordinates import read_libraries
from .._inputs.options import check_integer
from .._inputs.table import Data, read_table
from .._store import read_fit


def pseudobulk(
    data: Data,
    cell_type: str | Sequence[str] | None = None,
    *,
    library_key: str | None = None,
    min_spots: int = 10,
    key: str = "stged",
    table_key: str | None = None,
) -> AnnData:
    """Sum each cell type's counts by sample, to compare conditions with slides as the replicates.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit of the count model.
    cell_type
        One type, several, or ``None`` for all.
    library_key
        The ``obs`` column that names the samples: by default the fit's slides. Name the patient here where one gave
        several slides.
    min_spots
        Leave out a sample in which fewer spots hold the type.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A row per sample and type. ``X`` holds the sums, rounded to integers. ``obs`` has ``"sample"``, ``"cell_type"``,
    ``"n_spots"`` and every column of yours that is constant within each sample, such as the condition.
    ``layers["count_share"]`` is the share of each gene's counts that the type accounts for in its spots, on all
    slides. A change in a gene that another type dominates is most likely that type's.

    Examples
    --------
    >>> bulk = st.get.pseudobulk(adata, "Fibroblasts")
    >>> pydeseq2.dds.DeseqDataSet(adata=bulk, design="~condition").deseq2()
    """
    fit = read_fit(read_table(data, table_key), key)
    check_integer("min_spots", min_spots, 1)
    types = fit.select(cell_type)
    samples = read_libraries(fit.adata, library_key or fit.library_key)
    stored, n_samples = fit.stored_genes, len(samples.categories)

    sums, rows = [], []
    for name in types:
        codes = samples.codes[fit.spots(name)]
        members = sp.csr_matrix(
            (np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))), (n_samples, len(codes))
        )
        n_spots = np.bincount(codes, minlength=n_samples)
        kept = np.flatnonzero(n_spots >= min_spots)
        sums.append((members[kept] @ fit.counts(name)).toarray()[:, stored])
        rows.append(pd.DataFrame({"sample": kept, "cell_type": name, "n_spots": n_spots[kept]}))
    obs = pd.concat(rows, ignore_index=True)
    if obs.empty:
        raise ValueError(f"No sample has {min_spots} spots that hold the types asked for. Lower min_spots.")

    by_sample = fit.adata.obs[fit.own_columns("obs")].groupby(samples.codes)
    constant = by_sample.nunique(dropna=False).max().loc[lambda n: n == 1].index.difference(obs.columns, sort=False)
    obs = obs.join(by_sample[list(constant)].first(), on="sample")
    obs["sample"] = samples.categories.astype(str)[obs["sample"]]
    obs.index = pd.Index(obs["sample"] + ":" + obs["cell_type"]).rename(None)
    obs = obs.astype({"sample": "category", "cell_type": "category"})
    var = fit.adata.var.loc[stored, fit.own_columns("var")].copy()
    share = fit.count_share.loc[stored, obs["cell_type"]].to_numpy().T
    return AnnData(np.rint(np.vstack(sums)).astype(np.int64), obs=obs, var=var, layers={"count_share": share})
