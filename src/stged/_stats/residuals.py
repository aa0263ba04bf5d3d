"""What is left of a type's expression once its amount, its neighbors and its slide are accounted for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._models.rows import Rows
from .._models.sample import sample_spots
from .._models.shares import unit
from .._parallel import pieces

_MOST_GENES = 3000
_SAMPLE_SIZE = 5000
MOSTLY_OWN, _HARDLY_OWN = 0.5, 0.2  # of a gene's counts
_LEAST_DETECTED = 10  # spots of the sample
_TYPICAL_CHANGE = 0.5  # relative to the mean
_COMMON = 0.01  # of the counts
_CLIP = 6  # standard deviations
_SPOTS_PER_COVARIATE = 8


@dataclass(frozen=True)
class TypeInSpots:
    """One cell type in the spots that hold it."""

    values: sp.csr_matrix  # spots x genes: its counts, or the values of a model without counts
    are_counts: bool  # if not, the values are normalized already
    proportions: np.ndarray  # spots x types
    amounts: np.ndarray  # spots x types: every type's counts
    signatures: np.ndarray  # types x genes
    own: int  # its position among the types
    slides: np.ndarray  # per spot, from 0 and without gaps
    graph: sp.csr_matrix  # spots x spots


class Residuals:
    """Each gene's relative deviation from the type's mean on the slide, with the covariates regressed out.

    The deviation x / (size * mean) - 1 has the same expectation at any depth, which a logarithm has not. Rows are
    multiplied by ``weights``, so that a spot counts by how much of the type it holds, and genes have unit variance.
    Everything is learned on ``sample``, whose residuals are ``matrix``.
    """

    def __init__(self, data: TypeInSpots, rng: np.random.Generator) -> None:
        self.data, n_spots = data, len(data.slides)
        self._rows, self._slides = Rows(data.values, np.arange(n_spots)), data.slides
        self.sample = sample_spots(np.ones(n_spots, bool), data.slides, _SAMPLE_SIZE, int(rng.integers(2**31)))
        totals = np.array([self._rows[data.slides == s].gene_totals() for s in range(data.slides.max() + 1)])
        self.genes = _expressed_genes(self._rows[self.sample], totals.sum(0))
        if len(self.genes) < 2:
            raise ValueError(
                f"The type has no variable genes: {len(self.genes)} have counts in {_LEAST_DETECTED} or more of its "
                "spots, and 2 are the least. Keep more genes, in the data and in st.tl.deconvolve's genes."
            )
        amount = data.amounts[:, data.own]
        self.weights = np.sqrt(amount / (amount + 2 * np.median(amount[amount > 0]))).astype(np.float32)
        self.profiles = data.signatures[:, self.genes] + 1e-12
        self.mix = unit(self.weights**2 @ unit(data.amounts))
        self.shares = gene_shares(self.mix + 1e-12, self.profiles)[data.own]

        self._means = (totals[:, self.genes] / np.bincount(data.slides)[:, None]).astype(np.float32)
        # A few very high genes, or a neighbor's, must not set the size against which all others are measured.
        size_weights = self.shares / (1 + totals.sum(0)[self.genes] / n_spots / 3)
        self._size_weights = size_weights.astype(np.float32)

        self._design = _design(data, self.weights, self.sample)
        self.basis = self._design[self.sample]
        matrix = self._deviations(self.sample)
        self._limit = _CLIP * _root_mean_square(matrix)
        np.clip(matrix, -self._limit, self._limit, out=matrix)
        self._effects = self.basis.T @ matrix
        matrix -= self.basis @ self._effects
        spread = _root_mean_square(matrix)
        self.scale = 1 / np.where(spread > 1e-4, spread, np.inf)  # what is left of a constant gene is rounding
        matrix *= self.scale
        self.matrix = matrix

    def reliability(self) -> np.ndarray:
        """Return the share of each gene's variance that a typical change of state would have, beside counting noise."""
        squares = self.weights[self.sample] ** 2
        return _TYPICAL_CHANGE**2 / (_TYPICAL_CHANGE**2 + squares @ (1 / (self._expected() + 1e-3)) / squares.sum())

    def amount_errors(self) -> np.ndarray:
        """Return how the residuals move (genes x common types) where a type's amount is misjudged. That is no state."""
        if self.data.are_counts:
            moves = gene_shares(self.mix + 1e-12, self.profiles)
        else:
            logs = np.log1p(1e6 * self.profiles)
            moves = (logs - self.mix @ logs) / np.maximum(self._means.mean(0), 1e-12)
        common = np.argsort(-self.mix)[: min((self.mix > _COMMON).sum(), len(self.genes) // 8)]
        return (moves[common] * self.scale).T.astype(np.float32)

    def follows(self, patterns: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return z scores of some genes for following patterns (sample x genes, or x 1), or 0 if a neighbor does it.

        A neighbor's gene can follow the type's state because both lie in the same part of the tissue. The type's own
        change shows most where it makes most of the gene's counts, and a neighbor's where it makes least.
        """
        amounts, matrix = self.data.amounts[self.sample, self.data.own], self.matrix.take(columns, axis=1)
        share = np.outer(amounts.astype(np.float32), self.profiles[self.data.own, columns].astype(np.float32))
        share /= self._expected(columns) + 1e-30
        weights, patterns = self.weights[self.sample], patterns.astype(np.float32)
        patterns = (patterns - weights**2 @ patterns / (weights @ weights)) * weights[:, None]
        own, other = (
            np.einsum("jg,jg->g", matrix, effect) / (_root_mean_square(effect) * np.sqrt(len(effect)) + 1e-30)
            for effect in (patterns * share, patterns * (1 - share))
        )
        # Without counts, a spot's deviation is shared out by proportion whatever the gene, so this tells nothing.
        fits_better = (own**2 > other**2 + 2) & (self.shares[columns] > _HARDLY_OWN) & self.data.are_counts
        return np.where(fits_better | (self.shares[columns] > MOSTLY_OWN), own, 0)

    def _expected(self, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.data.amounts[self.sample].astype(np.float32) @ self.profiles[:, columns].astype(np.float32)

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield the residuals of all spots, some rows at a time."""
        if len(self.sample) == len(self.weights):
            yield self.matrix
            return
        for spots in pieces(len(self.weights), _SAMPLE_SIZE):
            block = np.clip(self._deviations(spots), -self._limit, self._limit)
            block -= self._design[spots] @ self._effects
            block *= self.scale
            yield block

    def _deviations(self, spots: slice | np.ndarray) -> np.ndarray:
        block, slides = self._rows[spots].dense(self.genes), self._slides[spots]
        sizes = block @ self._size_weights / np.maximum(self._means @ self._size_weights, 1e-30)[slides]
        if not self.data.are_counts:
            sizes = np.ones_like(sizes)
        block /= np.where(sizes > 0, sizes, np.inf)[:, None]
        block -= self._means[slides]
        block /= np.where(self._means > 0, self._means, np.inf)[slides]
        block *= (self.weights[spots] * (sizes > 0))[:, None]
        return block


def gene_shares(amounts: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return each type's share of each gene (types x genes) in a spot that holds these amounts of the types."""
    expected = amounts[:, None] * profiles
    return expected / expected.sum(0)


def _root_mean_square(matrix: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("jg,jg->g", matrix, matrix) / len(matrix))


def _expressed_genes(rows: Rows, totals: np.ndarray) -> np.ndarray:
    genes = np.sort(np.argsort(-totals, kind="stable")[:_MOST_GENES])
    return genes[np.count_nonzero(rows.dense(genes), axis=0) >= _LEAST_DETECTED] if len(genes) else genes


def _design(data: TypeInSpots, weights: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Return the weighted covariates of all spots, combined so that they are orthonormal on the sample."""
    slides = np.eye(data.slides.max() + 1)[data.slides]
    # Not the type's own counts: beside an exact proportion, they would measure its state and take it out.
    depths = data.amounts.sum(1)
    sizes = np.log1p(np.column_stack([data.proportions[:, data.own] * depths, depths]))
    sizes -= sizes.mean(0)
    mix = np.hstack([data.proportions, np.sqrt(data.proportions)])
    mix -= mix.mean(0)
    axes = np.linalg.svd(mix[sample] * weights[sample, None], full_matrices=False)[2]
    mix = mix @ axes[: len(sample) // _SPOTS_PER_COVARIATE].T
    design = np.column_stack([slides, sizes, sizes**2, data.proportions[:, data.own], mix]) * weights[:, None]
    _, spread, axes = np.linalg.svd(design[sample], full_matrices=False)
    kept = spread > 1e-5 * spread[0]
    return (design @ (axes[kept].T / spread[kept])).astype(np.float32)
