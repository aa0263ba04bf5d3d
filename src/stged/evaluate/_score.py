"""Scores of an estimate against the true counts of each type in each spot."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._inputs.counts import read_counts
from .._inputs.names import match_names
from .._inputs.options import check_type
from .._logging import listed
from .._stats import accuracy
from .._store import read_proportions
from ._layout import row_labels

METRICS = ["pcc", "cosine", "rmse", "jsd", "variation", "leakage", "false_rows", "misassigned"]
_SCORED_ABOVE = 0.05  # of a spot's cells


def score(estimate: AnnData, spots: AnnData, truth: AnnData) -> pd.Series:
    """Score an estimate of each type's expression in each spot.

    A type is scored in the spots where it has over 5% of the cells. Rows and genes that the estimate lacks count as
    zero. Those that ``spots`` lacks are left out, so a subset of the spots or genes can be scored.

    Parameters
    ----------
    estimate
        A row per spot and type, named in ``obs["spot"]`` and ``obs["cell_type"]``, as :func:`stged.get.expression`
        and :func:`baseline` return them. ``X`` is log1p of normalized expression. ``layers["counts"]``, if there is
        one, holds the counts given to the type.
    spots
        The spots' counts, with the true cell fractions in ``obsm["proportions"]``.
    truth
        The true counts, in rows like those of ``estimate``. :func:`bin_cells` makes ``spots`` and ``truth``.

    Returns
    -------
    These scores, each NaN where the data cannot give it:

    ``pcc``, ``cosine``, ``rmse``, ``jsd``
        The paper's four: Pearson correlation, cosine similarity, root mean square error and Jensen-Shannon divergence
        against the true log1p counts per million, over the profiles of a spot's types. The median spot is reported.
    ``variation``
        Correlation with the true change from spot to spot within a type, in spots of two types or more. A fixed
        profile scores about 0.
    ``leakage``
        The share of a type's profile that lies on other types' markers, over the true share. 1 is right.
    ``false_rows``
        The share of the rows whose type has no cell in the spot, among the types that the tissue has.
    ``misassigned``
        The share of the counts that did not reach their own type. It needs ``layers["counts"]``, and a truth that adds
        up to the spots.

    Examples
    --------
    >>> spots, reference, truth = st.datasets.simulated(return_truth=True)
    >>> st.tl.deconvolve(spots, reference, cell_type_key="cell_type", proportions="proportions")
    >>> st.evaluate.score(st.get.expression(spots), spots, truth)
    """
    check_type("estimate", estimate, AnnData)
    check_type("truth", truth, AnnData)
    fractions = true_fractions(spots)
    axes = spots.obs_names, fractions.columns.astype(str), spots.var_names
    true_rows = _Rows.read(truth, truth.X, "truth", *axes)
    rows = _Rows.read(estimate, estimate.X, "estimate", *axes)
    present = fractions.to_numpy() > _SCORED_ABOVE
    reported = rows.reported()
    scores = accuracy.paper_metrics(rows.of_type, true_rows.of_type, present, reported, true_rows.reported())
    scores |= accuracy.within_type_metrics(rows.of_type, true_rows.of_type, present)
    if reported.any():
        scores["false_rows"] = (fractions.to_numpy()[reported] == 0).mean()
    if "counts" in estimate.layers:
        given = _Rows.read(estimate, estimate.layers["counts"], 'estimate.layers["counts"]', *axes)
        counts = read_counts(spots, None, name="spots")
        scores["misassigned"] = accuracy.misassigned(given.of_type, true_rows.of_type, counts, present.shape[1])
    return pd.Series(scores, index=METRICS, dtype=float)


def true_fractions(spots: AnnData) -> pd.DataFrame:
    """Return the true cell fractions that binning left in the spots."""
    check_type("spots", spots, AnnData)
    fractions = read_proportions(spots, "proportions") if "proportions" in spots.obsm else None
    if not isinstance(fractions, pd.DataFrame):
        raise KeyError(
            'spots.obsm["proportions"] must be a DataFrame of true cell fractions, as st.evaluate.bin_cells makes it.'
        )
    return fractions


def renamed(spots: AnnData, truth: AnnData, names: Mapping[str, str]) -> tuple[AnnData, AnnData]:
    """Return spots and their truth under new names of types. Types that get the same name are added up."""
    fractions = true_fractions(spots)
    types = fractions.columns.astype(str)
    rows = _Rows.read(truth, truth.X, "truth", spots.obs_names, types, spots.var_names)
    codes, merged = pd.factorize(types.map(lambda name: names.get(name, name)))
    members = codes[:, None] == np.arange(len(merged))
    cell_type, spot = np.nonzero(((rows.row_of >= 0) @ members).T)
    sums = (reduce(add, map(rows.of_type, np.flatnonzero(old).tolist())) for old in members.T)
    counts = [summed[spot[cell_type == k]] for k, summed in enumerate(sums)]
    table = pd.DataFrame(fractions.to_numpy() @ members, spots.obs_names, merged)
    return (
        AnnData(spots.X, obs=spots.obs, var=spots.var, obsm={"proportions": table}),
        AnnData(sp.vstack(counts, "csr"), obs=row_labels(spot, cell_type, spots.obs_names, merged), var=spots.var[[]]),
    )


@dataclass(frozen=True)
class _Rows:
    """A matrix with a row per spot and type, addressed by the spots' own order of spots, types and genes."""

    matrix: sp.csr_matrix
    row_of: np.ndarray  # spots x types; -1 where there is no row
    to_genes: sp.csr_matrix  # the matrix's genes x the spots' genes

    @classmethod
    def read(
        cls, rows: AnnData, values: object, name: str, spots: pd.Index, types: pd.Index, genes: pd.Index
    ) -> "_Rows":
        """Match ``values``, a matrix of ``rows``, by name."""
        if not {"spot", "cell_type"} <= set(rows.obs):
            raise KeyError(
                f'{name} needs a row per spot and type, named in obs["spot"] and obs["cell_type"]. Its obs has: '
                f"{listed(rows.obs)}. For a fit, pass st.get.expression(spots)."
            )
        spot = _positions(rows.obs["spot"], spots, "spot", name)
        cell_type = _positions(rows.obs["cell_type"], types, "cell type", name)
        gene = _positions(rows.var_names, genes, "gene", name)
        known, row_of = np.flatnonzero((spot >= 0) & (cell_type >= 0)), np.full((len(spots), len(types)), -1)
        row_of[spot[known], cell_type[known]] = known
        if (row_of >= 0).sum() < len(known) or not rows.var_names.is_unique:
            raise ValueError(f"{name} has a gene, or a pair of spot and cell type, more than once. Keep one of each.")
        matrix = sp.csr_matrix(values)
        if not (np.isfinite(matrix.data).all() and matrix.data.min(initial=0) >= 0):
            raise ValueError(f"{name} has negative, infinite or missing values. Expected expression of 0 or more.")
        shared = np.flatnonzero(gene >= 0)
        to_genes = sp.csr_matrix((np.ones(len(shared)), (shared, gene[shared])), shape=(len(gene), len(genes)))
        return cls(matrix, row_of, to_genes)

    def of_type(self, k: int) -> sp.csr_matrix:
        """Return one type's values as spots x genes, in float64."""
        spots = np.flatnonzero(self.row_of[:, k] >= 0)
        values = self.matrix[self.row_of[spots, k]] @ self.to_genes
        lengths = np.zeros(len(self.row_of) + 1, np.int64)
        lengths[spots + 1] = np.diff(values.indptr)
        return sp.csr_matrix((values.data, values.indices, lengths.cumsum()), (len(self.row_of), values.shape[1]))

    def reported(self) -> np.ndarray:
        """Spots x types: where there is a row with some expression."""
        scored_genes = (np.diff(self.to_genes.indptr) > 0).astype(np.float32)
        return (self.row_of >= 0) & (self.matrix @ scored_genes > 0)[self.row_of]


def _positions(names: pd.Series | pd.Index, known: pd.Index, what: str, name: str) -> np.ndarray:
    if not known.is_unique:
        raise ValueError(f"spots has a {what} more than once: {listed(known[known.duplicated()])}. Make them unique.")
    codes, distinct = pd.factorize(names.astype(str))
    positions = match_names(distinct.tolist(), known.tolist())[0][codes]
    if not (positions >= 0).any():
        raise ValueError(f"{name} shares no {what} with spots: {listed(names.unique(), 3)} against {listed(known, 3)}.")
    return positions
