"""What deconvolved counts need before a model that was made for single cells can read them.

A type's counts in a spot are fractions, may be far fewer than a cell's, and follow the fit's profile of the type
whether or not the section supports it.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from .._parallel import pieces

CELL_DEPTH = 0.15  # counts per gene: 3,000 for a whole transcriptome
_FEWEST_POOLS = 10
_FEWEST_FILLED = 10  # spots that are mostly one type
_SPOTS_PER_PIECE = 2048
_DETECTED = 0.5  # counts; fewer round to none
_FAINT, _PATCHY = 0.25, 0.5  # of a type's rows; a faint gene has no trimean unless they are pooled
_LOW_LEVEL = 0.15  # of the highest type's level, in the fit
_LOW_SHARE, _MINOR_SHARE = 0.1, 0.2  # of the gene's counts in the type's spots
_ABSENT, _LOW_REFERENCE = 0.04, 0.1  # of the highest type's level, in the reference


def cell_like_rows(
    counts: Sequence[sp.csr_matrix], totals: Sequence[np.ndarray], slides: Sequence[np.ndarray], depth: float
) -> tuple[sp.csr_matrix, np.ndarray, np.ndarray]:
    """Pool each type's shallow rows, within slides, to about ``depth`` counts, and put all types on one scale.

    Returns the log-normalized values, and each row's type and slide.
    """
    pools = [_pools(*rows, depth) for rows in zip(totals, slides, strict=True)]
    sums = [pooling @ total for (pooling, _), total in zip(pools, totals, strict=True)]
    median, blocks = np.median(np.concatenate(sums)), []
    for (pooling, _), rows, pooled in zip(pools, counts, sums, strict=True):
        values = pooling @ rows
        values.data[values.data < _DETECTED] = 0
        values.eliminate_zeros()
        values.data = np.log1p(values.data * median / np.repeat(pooled, np.diff(values.indptr)), dtype=np.float32)
        blocks.append(values)
    labels = np.repeat(np.arange(len(pools)), [len(slide) for _, slide in pools])
    return sp.vstack(blocks, "csr"), labels, np.concatenate([slide for _, slide in pools])


def _pools(totals: np.ndarray, slides: np.ndarray, depth: float) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return pools x rows, and each pool's slide. Rows of like depth go together, so deep ones stay alone."""
    order = np.lexsort((totals, slides))
    ordered = totals[order].astype(np.float64)
    step = (np.cumsum(ordered) - ordered / 2) // max(min(depth, ordered.sum() / _FEWEST_POOLS), 1)
    starts = np.flatnonzero(np.append(True, (np.diff(step) != 0) | (np.diff(slides[order]) != 0)))
    matrix = sp.csr_matrix((np.ones(len(order), np.float32), order, np.append(starts, len(order))))
    return matrix, slides[order[starts]]


def detection_rate(counts: sp.csr_matrix) -> np.ndarray:
    """Per gene, the share of the rows that have it."""
    return np.bincount(counts.indices[counts.data >= _DETECTED], minlength=counts.shape[1]) / counts.shape[0]


def is_leaked(
    signatures: np.ndarray,
    count_share: np.ndarray,
    detected: np.ndarray,
    reference: np.ndarray | None,
    shares: np.ndarray,
) -> np.ndarray:
    """Genes x types: mark the genes whose counts in a type cannot be told from a spill of another type's.

    A gene is leaked where it is low next to the highest type, and either the others account for nearly all its
    counts or the reference lacks it. One that few rows have is believed only if the reference has it too, and so is
    one that the others mostly account for, unless some spots (``shares``) show the type nearly alone.
    """
    low = _relative(signatures) < _LOW_LEVEL
    leaked = low & (count_share < _LOW_SHARE)
    if reference is not None:
        known, is_minor = _relative(reference), (shares > 0.5).sum(0) < _FEWEST_FILLED
        leaked |= (known < _ABSENT) & (low | (detected < _PATCHY) | (is_minor & (count_share < _MINOR_SHARE)))
        leaked |= (known < _LOW_REFERENCE) & (detected < _FAINT)
    return leaked


def _relative(levels: np.ndarray) -> np.ndarray:
    highest = levels.max(1, keepdims=True)
    return np.divide(levels, highest, out=np.ones(levels.shape), where=highest > 0)


def with_unreported(
    counts: sp.csr_matrix, reported: np.ndarray, hidden: np.ndarray, profiles: np.ndarray
) -> sp.csr_matrix:
    """Scale the reported types' summed counts (spots x genes) back up to the mixed spots'.

    ``reported`` and ``hidden`` are spots x types totals. Without this, an unreported type's genes would seem to rise
    wherever that type is scarce.
    """
    blocks = []
    for rows in pieces(counts.shape[0], _SPOTS_PER_PIECE):
        expected = reported[rows] @ profiles.T
        factors = 1 + hidden[rows] @ profiles.T / np.where(expected > 0, expected, np.inf)
        blocks.append(sp.csr_matrix(counts[rows].multiply(factors), dtype=counts.dtype))
    return sp.vstack(blocks, "csr")


def rises_with_share(
    counts: sp.csr_matrix, totals: np.ndarray, shares: np.ndarray, slopes: np.ndarray, slides: np.ndarray
) -> np.ndarray:
    """Genes x types: one-sided p-values that a gene is higher in the mixed spots that hold more of a type.

    This is a score test within slides. With x the centered share and r = y - s p the count's residual from the
    slide's mean, z = (sum x r - b sum r^2 / s) / sqrt(max(sum x^2 r^2, sum x^2 s p)). The ``slopes`` b take out what
    the gene itself put into the shares.
    """
    score, observed, poisson = np.zeros((3, *slopes.shape))
    for slide in np.unique(slides[totals > 0]):
        rows = np.flatnonzero((slides == slide) & (totals > 0))
        s = totals[rows, None].astype(np.float64)
        x = shares[rows] - s.T @ shares[rows] / s.sum()
        p, cross = np.zeros((len(slopes), 1)), np.zeros(slopes.shape)
        for piece in pieces(len(rows), _SPOTS_PER_PIECE):
            y = counts[rows[piece]].astype(np.float64).T
            squares = y.power(2)
            p += np.asarray(y.sum(1)) / s.sum()
            cross += y @ (s[piece] * x[piece] ** 2)
            score += y @ x[piece] - slopes * (squares @ (1 / s[piece]))
            observed += squares @ x[piece] ** 2
        score += slopes * p**2 * s.sum()
        observed += p**2 * (s.T**2 @ x**2) - 2 * p * cross
        poisson += p * (s.T @ x**2)
    return ndtr(-score / np.sqrt(np.maximum(observed, poisson) + 1e-6))


def best_subunit(members: sp.csr_matrix, pvals: np.ndarray) -> np.ndarray:
    """Pairs x types: the smallest p-value of a complex's genes, times their number."""
    return np.minimum.reduceat(pvals[members.indices], members.indptr[:-1]) * np.diff(members.indptr)[:, None]


def are_in_contact(present: np.ndarray, graph: sp.csr_matrix, slides: np.ndarray) -> np.ndarray:
    """Types x types: whether two share a spot, or lie in neighboring spots of one slide."""
    edges = graph.tocoo(copy=True)
    edges.data = (edges.data != 0) & (slides[edges.row] == slides[edges.col])
    holds = present.astype(np.float32)
    return holds.T @ (holds + edges @ holds) > 0
