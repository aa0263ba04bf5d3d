from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.options import check_number
from .._inputs.table import Data, read_table
from .._store import Fit, read_fit, read_result, results_of


def expression(
    data: Data,
    cell_type: str | Sequence[str] | None = None,
    *,
    target_sum: float | None = None,
    key: str = "stged",
    table_key: str | None = None,
) -> AnnData:
    """Return cell types' expression as an ordinary AnnData, with a row per spot and type present.

    Parameters
    ----------
    data
        An AnnData or SpatialData with a fit.
    cell_type
        One type, several, or ``None`` for all.
    target_sum
        The total that each row is normalized to. The default, the median total of the rows returned, keeps sequencing
        depth out of principal components; 10,000 or a million does not. The paper's model takes none.
    key
        The fit's ``key_added``.
    table_key
        The table of a SpatialData.

    Returns
    -------
    A new object, with the genes that the fit stored. For one type the rows are named as the spots are.

    ``X``, ``layers["counts"]``
        Log-normalized expression, and the counts behind it, which are fractional. The paper's model has ``X`` on its
        own scale, log1p of counts per million, and no counts.
    ``obs``
        ``"spot"``, ``"cell_type"``, ``"proportion"``, ``"total_counts"``, ``"misfit"``, the type's results such as
        ``"subpopulation"``, and the spot's own columns. Yours with one of those names get the prefix ``spot_``.
    ``var``
        Your columns, and for one type ``"signature"`` and ``"count_share"``: the share of the gene's counts that the
        type accounts for in its spots. For several types both are tables in ``varm``, under the types' safe keys.
    ``obsm``, ``obsp["spatial_connectivities"]``, ``uns["spatial"]``
        Coordinates, the type's embeddings, the spatial graph within each type, and the tissue images.

    Examples
    --------
    >>> fibroblasts = st.get.expression(adata, "Fibroblasts")
    >>> sc.pp.pca(fibroblasts, mask_var=fibroblasts.var["count_share"].to_numpy() > 0.3)
    """
    fit = read_fit(read_table(data, table_key), key)
    single = cell_type is not None and not pd.api.types.is_list_like(cell_type)
    types = fit.select(cell_type)
    spots = np.concatenate([fit.spots(name) for name in types])
    if not len(spots):
        raise ValueError(
            f"No spot holds {'any type' if cell_type is None else repr(cell_type)} above the fit's cutoff."
        )
    stored = fit.stored_genes
    obs, obsm = _annotations(fit, types, spots, single)

    def stacked(blocks: list[sp.csr_matrix]) -> sp.csr_matrix:
        blocks = blocks if stored.all() else [block[:, stored] for block in blocks]
        return blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="csr")

    if fit.has_counts or target_sum is not None:
        counts = stacked([fit.counts(name) for name in types])
        values, layers = _log_normalized(counts, obs["total_counts"].to_numpy(), target_sum), {"counts": counts}
    else:
        values, layers = stacked([fit.values(name) for name in types]), {}

    # scanpy would silently restrict a type's PCA to the mixed spots' variable genes.
    var = fit.adata.var.loc[stored, [c for c in fit.own_columns("var") if not str(c).startswith("highly_variable")]]
    rows = AnnData(values, obs=obs, var=var.copy(), layers=layers, obsm=obsm, uns=_uns(fit))
    for name, table in {"signature": fit.signatures, "count_share": fit.count_share}.items():
        if single:
            rows.var[name] = table[types[0]].to_numpy()[stored]
        else:
            rows.varm[name] = table.loc[stored, types].set_axis([fit.type_key(t) for t in types], axis=1)
    graph = fit.graph
    rows.obsp["spatial_connectivities"] = sp.block_diag([graph[fit.spots(t)][:, fit.spots(t)] for t in types], "csr")
    return rows


def _log_normalized(counts: sp.csr_matrix, totals: np.ndarray, target_sum: float | None) -> sp.csr_matrix:
    if target_sum is not None:
        check_number("target_sum", target_sum, 0, above=True)
    values = counts.copy()
    factors = (np.median(totals) if target_sum is None else target_sum) / totals
    values.data *= np.repeat(factors.astype(np.float32), np.diff(values.indptr))
    np.log1p(values.data, out=values.data)
    return values


def _annotations(
    fit: Fit, types: list[str], spots: np.ndarray, single: bool
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Build ``obs`` and ``obsm``. A result that only some of the types have is missing in the others' rows."""
    adata = fit.adata
    codes = np.repeat(np.arange(len(types)), [len(fit.spots(name)) for name in types])
    columns = np.array([fit.index(name) for name in types])[codes]
    names = adata.obs_names[spots].to_numpy(object)
    obs = pd.DataFrame({"spot": names, "cell_type": pd.Categorical.from_codes(codes, types)})
    obs["proportion"] = fit.proportions.to_numpy()[spots, columns]
    if fit.has_counts:
        obs["total_counts"] = fit.total_counts.to_numpy()[spots, columns]
    obs["misfit"] = fit.misfit.to_numpy()[spots]

    obsm: dict[str, np.ndarray] = {}
    found: dict[str, list[pd.Series]] = {}
    for code, name in enumerate(types):
        for result in (read_result(fit, tool, name) for tool in results_of(fit, name)):
            for column, values in result.obs.items():
                found.setdefault(column, []).append(values.set_axis(np.flatnonzero(codes == code)))
            obsm |= result.obsm if len(types) == 1 else {}  # embeddings of different types share no axes
    for column, parts in found.items():
        joined = pd.concat(parts)
        obs[column] = joined.astype("category") if parts[0].dtype == "category" else joined

    own = adata.obs[fit.own_columns("obs")].iloc[spots].reset_index(drop=True)
    for column in own.columns.intersection(obs.columns):
        renamed = f"spot_{column}"
        while renamed in own:
            renamed = f"spot_{renamed}"
        own = own.rename(columns={column: renamed})
    obs = pd.concat([obs, own], axis=1)
    obs.index = pd.Index(names if single else names + ":" + np.array(types, object)[codes])
    if fit.spatial_key in adata.obsm:
        obsm["spatial"] = np.asarray(adata.obsm[fit.spatial_key])[spots]
    return obs, obsm


def _uns(fit: Fit) -> dict[str, object]:
    """Carry over the images, whose arrays are shared, and the colors of the spots' own columns."""
    uns = fit.adata.uns
    images = [
        image
        for slide in uns.get("spatial", {}).values()
        if isinstance(slide, dict)
        for image in slide.get("images", {}).values()
    ]
    keys = ["spatial", *(f"{column}_colors" for column in fit.own_columns("obs") if column != "cell_type")]
    return deepcopy({key: uns[key] for key in keys if key in uns}, {id(image): image for image in images})
