"""The test on counts: which hosts, neighbors and genes are tested, and the table of their effects."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import ndtr

from ..._logging import progress
from ..._models.counts import Section
from ..._models.rows import Rows
from ..._models.shares import unit
from ..._parallel import serial_blas
from .evidence import slopes_and_z
from .refit import Refit, refit, start_profiles
from .scores import Scores, host_scores
from .strata import patches, strata

_MIN_COUNTS = 100
_FEWEST_GENES = 40  # fewer cannot correct the proportions, whose errors then pass for effects
_HOST_SHARE, _FEWEST_HOSTS = 0.15, 30
_NEAR_SHARE, _FEWEST_NEAR = 0.1, 15
_NOISE_SHARE = 0.05  # estimates give this much to types that are not there
_DOMINANCE = 0.35  # a host has at least this part of the top type's level, or the change could be either's
_NEIGHBORS_GENE = 0.25  # of the neighbor's softened level in the reference, which is about a sixth of its real one
_AGREEMENT, _MAJORITY = 0.5, 0.1

REQUIREMENT = (
    f"A type needs a share over {_HOST_SHARE} in {_FEWEST_HOSTS} spots, a neighbor with over {_NEAR_SHARE} in "
    f"{_FEWEST_NEAR} of them, and a gene with {_MIN_COUNTS} counts there. The data need {_FEWEST_GENES} such genes."
)


@dataclass(frozen=True)
class _Stratum:
    rows: Rows
    model: Refit
    shares: np.ndarray
    inside: np.ndarray  # the regressor x of each type in the spot
    around: np.ndarray  # its mean over the spot's neighbors
    patch_bounds: np.ndarray


def count_test(
    counts: sp.csr_matrix, section: Section, reference: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> tuple[pd.DataFrame | None, dict[int, int]]:
    """Test every type against its neighbors. ``reference`` holds summed counts by type, zeros if there is none.

    Returns
    -------
    The table of all tests, if there is any, with types and genes as positions; and the types that were left out as
    unconfirmed, each with the type that it cannot be told from.
    """
    usable = np.flatnonzero(section.usable)
    rows = Rows(counts, usable)
    genes = np.flatnonzero(rows.gene_totals() >= _MIN_COUNTS)
    if len(usable) < _FEWEST_HOSTS or len(genes) < _FEWEST_GENES:
        return None, {}
    profiles = start_profiles(reference[:, genes])
    with serial_blas():
        groups = _refit_strata(rows, genes, section[usable], profiles, rng, n_jobs)
        if not groups:
            return None, {}
        shares = np.vstack([group.shares for group in groups])
        amounts = unit(np.array([group.model.exposures.sum(0) for group in groups]).T)
        levels = np.einsum("ks,skg->kg", amounts, [group.model.signatures for group in groups])
        unconfirmed = _unconfirmed(levels, profiles, reference[:, genes].sum(1) > 0, shares)
        shares[:, list(unconfirmed)] = 0
        hosts = progress(range(len(levels)), "Testing cell types")
        claims = np.sqrt(_dominance(levels) * _dominance(unit(profiles)))
        tables = [_test_host(k, groups, genes, levels, claims[k], shares, n_jobs) for k in hosts]
    if all(table is None for table in tables):
        return None, unconfirmed
    # A rise in one type beside another looks much like a rise in the other beside the first. So a gene goes to one
    # host, by its z-value and by how much the host expresses it in the tissue and in the reference.
    table = pd.concat(tables, ignore_index=True)
    best = table.pop("claim").groupby(table["gene"]).transform("idxmax")
    is_best = table["cell_type"] == table["cell_type"].to_numpy()[best]
    # A gene that rises beside the type that it marks may be no more than that type's own counts.
    given, columns = unit(profiles), np.searchsorted(genes, table["gene"])
    marks_neighbor = given[table["cell_type"], columns] < _NEIGHBORS_GENE * given[table["neighbor"], columns]
    return table.assign(is_best_host=is_best & ~(marks_neighbor & (table["effect"] > 0))), unconfirmed


def _dominance(levels: np.ndarray) -> np.ndarray:
    return levels / levels.max(0)


def _regressor(shares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(shares - _NOISE_SHARE, 0))


def _refit_strata(
    rows: Rows, genes: np.ndarray, section: Section, profiles: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> list[_Stratum]:
    """Refit each stratum. A type's share is then the geometric mean of the refitted and the given one."""
    edges = np.array(section.graph.nonzero())
    edges = edges[:, np.equal(*section.libraries[edges])]  # the slides may be finer than the fit's
    graph = sp.csr_matrix((np.ones(edges.shape[1], np.float32), tuple(edges)), section.graph.shape)
    patch = patches(graph, rng)
    groups, models, shares = strata(section.libraries, patch, rng), [], np.zeros(section.proportions.shape)
    for j in progress(groups, "Refitting"):
        models.append(refit(rows[j], genes, section.proportions[j], profiles, n_jobs))
        shares[j] = np.sqrt(unit(models[-1].exposures) * section.proportions[j])
    x, result = _regressor(shares), []
    for j, model in zip(groups, models, strict=True):
        around = (graph[j] @ x + 0.5 * x[j].mean(0)) / (graph[j].getnnz(1)[:, None] + 0.5)
        bounds = np.append(np.unique(patch[j], return_index=True)[1], len(j))
        result.append(_Stratum(rows[j], model, shares[j], x[j], around, bounds))
    return result


def _unconfirmed(levels: np.ndarray, profiles: np.ndarray, known: np.ndarray, shares: np.ndarray) -> dict[int, int]:
    """Find the types that are more likely a state of a commoner type.

    Such a type hardly ever fills half a spot, and what sets it apart from the other in the tissue is not what does
    in the reference.
    """
    fitted, given = unit(levels), unit(profiles)
    given = unit(given * fitted.mean(0) / given.mean(0))
    found, amounts = {}, shares.sum(0)
    near = (shares > _NEAR_SHARE).sum(0)
    for k in np.flatnonzero(known & (near >= _FEWEST_NEAR) & ((shares > 0.5).sum(0) < _MAJORITY * near)):
        others = np.flatnonzero(known & (amounts > amounts[k]))
        weights = np.sqrt(fitted[k] + fitted[others])
        a, b = ((values[k] - values[others]) / (values[k] + values[others]) for values in (fitted, given))
        agreement = (weights * a * b).sum(1) / np.sqrt((weights * a * a).sum(1) * (weights * b * b).sum(1) + 1e-30)
        if agreement.min(initial=1) < _AGREEMENT:
            found[int(k)] = int(others[agreement.argmin()])
    return found


def _test_host(
    k: int,
    groups: list[_Stratum],
    genes: np.ndarray,
    levels: np.ndarray,
    claims: np.ndarray,
    shares: np.ndarray,
    n_jobs: int | None,
) -> pd.DataFrame | None:
    in_hosts = shares[shares[:, k] > _HOST_SHARE]
    near = (in_hosts > _NEAR_SHARE).sum(0)
    neighbors = np.flatnonzero((near >= _FEWEST_NEAR) & (np.arange(len(near)) != k))
    holding = [(group, is_host) for group in groups if (is_host := group.shares[:, k] > _HOST_SHARE).any()]
    held = sum(group.model.exposures[is_host, k].sum() * group.model.signatures[k] for group, is_host in holding)
    tested = np.flatnonzero((_dominance(levels)[k] >= _DOMINANCE) & (held >= _MIN_COUNTS))
    if len(in_hosts) < _FEWEST_HOSTS or not len(neighbors) or not len(tested):
        return None

    def score(group: _Stratum, is_host: np.ndarray) -> Scores:
        x = np.hstack([group.inside[:, neighbors], group.around[:, neighbors]])
        return host_scores(group.rows, group.model, genes, tested, k, is_host, x, group.patch_bounds, n_jobs)

    sums = reduce(lambda a, b: Scores(*map(np.add, a, b)), (score(*item) for item in holding))
    slopes, z = slopes_and_z(sums, len(shares))
    return pd.DataFrame(
        {
            "cell_type": k,
            "neighbor": np.tile(neighbors, len(tested)),
            "gene": np.repeat(genes[tested], len(neighbors)),
            "effect": _log2_fold_changes(slopes, in_hosts[:, neighbors]).ravel(),
            "score": (np.sign(slopes) * z).ravel(),
            "n_spots": np.tile(near[neighbors], len(tested)),
            "claim": (z * claims[tested, None]).ravel(),
            "pval": 2 * ndtr(-z.ravel()),
        }
    )


def _log2_fold_changes(slopes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Compare the fitted line at a neighbor's lower decile with its upper quartile where it is near.

    The line is 1 at the mean, and is cut off at a tenth of that.
    """
    x = _regressor(shares)
    low = np.quantile(x, 0.1, axis=0)
    high = np.maximum(np.nanquantile(np.where(shares > _NEAR_SHARE, x, np.nan), 0.75, axis=0), x.mean(0) + 0.05)
    without, beside = (np.maximum(1 + slopes * (end - x.mean(0)), 0.1) for end in (np.minimum(low, x.mean(0)), high))
    return np.log2(beside / without)
