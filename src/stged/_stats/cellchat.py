"""CellChat's model of communication between groups of rows, and its permutation test.

With L the ligand's level in the source and R the receptor's in the target, the probability is LR / (0.5 + LR), times
each side's agonists and antagonists. A level is the group's trimean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from .._parallel import kernel, pieces, thread_map
from .ranks import rank_sum_test

_HALF_SATURATION = 0.5
_OVEREXPRESSION_ALPHA = 0.05
_PERMUTATIONS_PER_PIECE = 10

Links: TypeAlias = tuple[np.ndarray, ...]  # arrays of pairs, sources and targets


@dataclass(frozen=True)
class Roles:
    """The genes in each role of each pair, as pairs x genes matrices of ones."""

    ligand: sp.csr_matrix
    receptor: sp.csr_matrix
    agonists: sp.csr_matrix
    antagonists: sp.csr_matrix
    coactivators: sp.csr_matrix
    coinhibitors: sp.csr_matrix

    @classmethod
    def from_lists(cls, members: Mapping[str, Sequence[Sequence[int]]], n_genes: int) -> "Roles":
        """Build from each role's list of gene positions per pair."""
        matrices = {}
        for role, lists in members.items():
            indices = np.array([gene for genes in lists for gene in genes], np.int64)
            indptr = np.cumsum([0, *map(len, lists)])
            matrices[role] = sp.csr_matrix((np.ones(len(indices)), indices, indptr), shape=(len(lists), n_genes))
        return cls(**matrices)

    def select(self, pairs: np.ndarray) -> "Roles":
        """Keep some pairs."""
        return Roles(*(getattr(self, role.name)[pairs] for role in fields(self)))

    def genes(self) -> np.ndarray:
        """Mark the genes that have a role."""
        return np.any([getattr(self, role.name).getnnz(0) for role in fields(self)], axis=0)


class SortedColumns:
    """Rows x genes, with each gene's positive values in descending order: one pass gives all groups' quartiles."""

    def __init__(self, values: sp.csr_matrix) -> None:
        columns = values.tocsc().astype(np.float64, copy=False)
        self.bounds, self.rows = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32)
        self.values = columns.data
        for gene in range(columns.shape[1]):
            span = slice(self.bounds[gene], self.bounds[gene + 1])
            order = np.argsort(-self.values[span])
            self.rows[span], self.values[span] = self.rows[span][order], self.values[span][order]

    def trimeans(self, labels: np.ndarray, n_groups: int, genes: np.ndarray | None = None) -> np.ndarray:
        """Genes x groups: (Q1 + 2 Q2 + Q3) / 4, with quartiles interpolated as NumPy and R do. Only for ``genes``."""
        sizes = np.bincount(labels, minlength=n_groups)
        position = np.maximum(sizes - 1, 0)[:, None] * np.array([0.25, 0.5, 0.75])
        fraction = position % 1
        ranks = np.hstack([np.floor(position), np.ceil(position)]).astype(np.int64)
        weights = np.hstack([1 - fraction, fraction]) * np.tile([0.25, 0.5, 0.25], 2)
        starts = np.cumsum(sizes) - sizes
        result = np.zeros((len(self.bounds) - 1, n_groups))
        wanted = np.arange(len(result)) if genes is None else np.flatnonzero(genes)
        groups = labels.astype(np.uint32)
        _weigh_ranks(self.bounds, self.rows, self.values, wanted, groups, starts, ranks, weights, result)
        return result


@kernel
def _weigh_ranks(
    bounds: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    genes: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    ranks: np.ndarray,
    weights: np.ndarray,
    result: np.ndarray,
) -> None:
    """Deal each gene's sorted values out to the groups, and add up each group's values of the given ranks."""
    dealt, ends = np.empty(len(labels)), np.empty(len(starts), np.uint64)
    for gene in genes:
        for group in range(len(starts)):
            ends[group] = starts[group]
        for entry in range(np.uint64(bounds[gene]), np.uint64(bounds[gene + 1])):
            label = labels[rows[entry]]
            dealt[ends[label]] = values[entry]
            ends[label] += np.uint64(1)
        for group in range(len(starts)):
            for i in range(ranks.shape[1]):
                if starts[group] + ranks[group, i] < np.int64(ends[group]):
                    result[gene, group] += weights[group, i] * dealt[starts[group] + ranks[group, i]]


def geometric_means(members: sp.csr_matrix, levels: np.ndarray) -> np.ndarray:
    """Pairs x groups: the level of a complex, which is zero if any subunit's is."""
    with np.errstate(divide="ignore"):
        return np.exp(members @ np.log(levels) / np.diff(members.indptr)[:, None])


def probabilities(roles: Roles, levels: np.ndarray, links: Links) -> np.ndarray:
    """Score links from genes x groups ``levels``."""
    pair, source, target = links
    saturation, logs = levels / (_HALF_SATURATION + levels), np.log1p(levels)
    ligand = geometric_means(roles.ligand, levels)
    receptor = geometric_means(roles.receptor, levels) * np.exp(roles.coactivators @ logs - roles.coinhibitors @ logs)
    modulation = np.exp(roles.agonists @ np.log1p(saturation) + roles.antagonists @ np.log1p(-saturation))
    product = ligand[pair, source] * receptor[pair, target]
    return product / (_HALF_SATURATION + product) * modulation[pair, source] * modulation[pair, target]


def find_links(
    values: sp.csr_matrix,
    labels: np.ndarray,
    slides: np.ndarray,
    roles: Roles,
    allowed: np.ndarray,
    *,
    n_permutations: int,
    random_state: int,
    n_jobs: int | None,
) -> tuple[Links, np.ndarray, np.ndarray]:
    """Return the links that are ``allowed`` (pairs x sources x targets) and expressed, their scores and p-values.

    ``values`` is the log-normalized expression of the signaling genes. A pair is tested if a subunit of its ligand
    and one of its receptor are each over-expressed in some group.
    """
    n_groups = allowed.shape[1]
    ranks = rank_sum_test(values, labels, n_groups, n_jobs)
    overexpressed = ((ranks.pvals < _OVEREXPRESSION_ALPHA) & (ranks.scores > 0)).any(0)
    tested = (roles.ligand @ overexpressed > 0) & (roles.receptor @ overexpressed > 0)
    columns = SortedColumns(values)
    columns.values /= columns.values.max(initial=0) or 1
    levels = columns.trimeans(labels, n_groups)
    sends, receives = (geometric_means(side, levels) > 0 for side in (roles.ligand, roles.receptor))
    links = np.nonzero(allowed & tested[:, None, None] & sends[:, :, None] & receives[:, None, :])
    observed = probabilities(roles, levels, links)
    generators = np.random.default_rng(random_state).spawn(n_permutations)
    return links, observed, _permutation_pvalues(columns, roles, links, observed, labels, slides, generators, n_jobs)


def _permutation_pvalues(
    columns: SortedColumns,
    roles: Roles,
    links: Links,
    observed: np.ndarray,
    labels: np.ndarray,
    slides: np.ndarray,
    generators: list[np.random.Generator],
    n_jobs: int | None,
) -> np.ndarray:
    """Return each link's share of permutations of the labels, within slides, that score at least as high."""
    used, pair = np.unique(links[0], return_inverse=True)
    roles, links = roles.select(used), (pair, *links[1:])
    genes, n_groups = roles.genes(), labels.max() + 1
    by_slide = np.split(np.argsort(slides, kind="stable"), np.cumsum(np.bincount(slides))[:-1])

    def count(piece: slice) -> np.ndarray:
        reached, shuffled = np.zeros(len(observed), np.int32), labels.copy()
        for rng in generators[piece]:
            for rows in by_slide:
                shuffled[rows] = rng.permutation(labels[rows])
            reached += probabilities(roles, columns.trimeans(shuffled, n_groups, genes), links) >= observed * (1 - 1e-9)
        return reached

    work = pieces(len(generators), max(_PERMUTATIONS_PER_PIECE, len(generators) // 50))
    return np.sum(thread_map(count, work, n_jobs, "Permutations"), axis=0) / len(generators)
