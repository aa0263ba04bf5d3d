"""Neighbors among the distinct positions of one slide: on a lattice if they form one, otherwise by distance."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial import KDTree

_SAMPLE = 300  # positions from which a lattice is recognized
_MOST_STRETCH = 3.2  # rows farther apart than this many steps along them are separated by gaps
_HEXAGON = np.array([[1, 0], [0.5, np.sqrt(0.75)]])
# Irregular neighbors lie within this multiple of the median distance to the second nearest position. For random
# points in a plane that makes six on average, and on a distorted grid it does not reach over a missing row.
_REACH = 1.9


class Neighbors(NamedTuple):
    """The edges of a slide, the name of its layout, and whether positions lie where no single lattice has any."""

    edges: csr_matrix
    layout: str
    crowded: bool


def find_neighbors(points: np.ndarray) -> Neighbors:
    """Link distinct positions in 2-D or 3-D."""
    if len(points) < 2:
        return Neighbors(csr_matrix((len(points),) * 2, dtype=np.float32), "irregular", False)
    points = points - points.min(0)
    points = points[:, points.any(0)] / points.max()
    if points.shape[1] == 3 and (stacked := _stacked_lattices(points)):
        return stacked
    tree = _tree(points)
    if points.shape[1] == 2 and (basis := fit_lattice(points, tree)) is not None:
        return _on_lattice(points, basis)
    second = tree.query(_sample(points, 10 * _SAMPLE), k=[min(3, len(points))])[0]
    return Neighbors(_mutual_nearest(tree, 8, _REACH * np.quantile(second, 0.5, method="lower"))[0], "irregular", True)


def fit_lattice(points: np.ndarray, tree: KDTree | None = None) -> np.ndarray | None:
    """Return the two shortest steps of the lattice that 2-D points lie on, as rows, or ``None`` if there is none.

    Only the offsets between nearby points are used, so holes, islands and slow distortion do not matter.
    """
    if len(points) < 6:
        return None
    sample = _sample(points, _SAMPLE)
    distances, nearest = (tree or _tree(points)).query(sample, k=range(2, min(10, len(points) - 1) + 2))
    spacing = np.quantile(distances[:, 0], 0.25)
    near = distances < 2 * _MOST_STRETCH * spacing
    offsets = (points[nearest] - sample[:, None])[near]
    if not len(offsets):
        return None
    offsets = np.concatenate([offsets, -offsets])
    tolerance = 0.25 * spacing
    candidates = _sample(offsets, _SAMPLE)
    support = _tree(offsets).query_ball_point(candidates, tolerance, return_length=True)
    candidates = candidates[support >= 0.4 * support.max()]
    first = _shortest(candidates, offsets, tolerance)
    across = np.abs(candidates @ [first[1], -first[0]]) > 0.5 * (first @ first)
    if not across.any():
        return None
    basis = np.array([first, _shortest(candidates[across], offsets, tolerance)])
    for _ in range(2):
        if abs(np.linalg.det(basis)) < 0.4 * (basis[0] @ basis[0]):
            return None
        steps = offsets @ np.linalg.inv(basis)
        whole = np.rint(steps)
        fits = (np.abs(steps - whole).max(1) < 0.25) & whole.any(1)
        if fits.mean() < 0.5:
            return None
        basis = np.linalg.lstsq(whole[fits], offsets[fits])[0]
    lengths = np.linalg.norm(basis, axis=1)
    if fits.mean() < 0.7 or lengths.max() > _MOST_STRETCH * lengths.min():
        return None
    if _is_overlay(whole[fits], basis):
        return None
    basis[1] -= np.rint(basis[0] @ basis[1] / lengths[0] ** 2) * basis[0]
    return basis * [[1], [1 if basis[0] @ basis[1] >= 0 else -1]]


def _is_overlay(steps: np.ndarray, basis: np.ndarray) -> bool:
    """Whether a long step occurs far more often than the first. Two coarse lattices can look like a fine one."""
    kinds, counts = np.unique(steps @ [1, 1j], return_counts=True)
    first, most, commonest = counts[kinds == 1].sum(), counts.max(), kinds[counts.argmax()]
    longer = np.linalg.norm([commonest.real, commonest.imag] @ basis) > 1.4 * np.linalg.norm(basis[0])
    return bool(longer and first < min(0.65 * most, most - 3 * np.sqrt(most)))


def is_periodic(points: np.ndarray) -> bool:
    """Whether many 2-D points have a close neighbor at one and the same offset, or nearly on top of them."""
    sample = _sample(points, _SAMPLE)
    distances, nearest = _tree(points).query(sample, k=range(2, 14))
    first, second = np.median(distances[:, :2], axis=0)
    offsets = (points[nearest] - sample[:, None]).reshape(-1, 2)
    support = _tree(offsets).query_ball_point(offsets, 0.1 * first, return_length=True)
    return bool(first < 0.2 * second or support.max() > 0.3 * len(sample))


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _sample(rows: np.ndarray, size: int) -> np.ndarray:
    return rows if len(rows) <= size else rows[np.random.default_rng(0).choice(len(rows), size, replace=False)]


def _shortest(candidates: np.ndarray, offsets: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the center of the cluster of offsets around the shortest candidate."""
    step = candidates[np.linalg.norm(candidates, axis=1).argmin()]
    for _ in range(3):
        step = offsets[np.linalg.norm(offsets - step, axis=1) < 1.2 * tolerance].mean(0)
    return step


def _on_lattice(points: np.ndarray, basis: np.ndarray) -> Neighbors:
    """Undo stretch and shear, then cut halfway between the first ring of neighbors and the second."""
    steps = points @ np.linalg.inv(basis)
    # One row is shifted against the next by half a step on a hexagonal lattice, and not at all on a square one.
    if basis[0] @ basis[1] > 0.25 * (basis[0] @ basis[0]):
        layout, (edges, nearest) = "hexagonal", _mutual_nearest(_tree(steps @ _HEXAGON), 6, 1.37)
    else:
        layout, (edges, nearest) = "square", _mutual_nearest(_tree(steps), 8, 1.5, norm=np.inf)
    return Neighbors(edges, layout, bool(np.mean(nearest < 0.55) > 0.02))


def _mutual_nearest(tree: KDTree, most: int, reach: float, norm: float = 2) -> tuple[csr_matrix, np.ndarray]:
    """Link points within ``reach`` that are among each other's nearest. Also return each one's smallest distance."""
    distances, nearest = tree.query(tree.data, k=range(2, most + 2), distance_upper_bound=reach, p=norm)
    found = nearest < tree.n
    indptr = np.append(0, found.sum(1).cumsum())
    edges = csr_matrix((np.ones(indptr[-1], np.float32), nearest[found], indptr), shape=(tree.n, tree.n))
    return edges.minimum(edges.T), distances[:, 0]


def _stacked_lattices(points: np.ndarray) -> Neighbors | None:
    """Link serial sections: each as its own lattice, and each spot to the one above it unless a gap lies between."""
    heights, plane = np.unique(points[:, 2], return_inverse=True)
    if (
        len(heights) > len(points) / 6
        or (basis := fit_lattice(points[plane == np.bincount(plane).argmax(), :2])) is None
    ):
        return None
    members = np.split(np.argsort(plane, kind="stable"), np.bincount(plane).cumsum()[:-1])
    within = [find_neighbors(points[rows, :2]) for rows in members]
    pairs = [rows[np.array(found.edges.nonzero())] for rows, found in zip(members, within, strict=True)]
    reach = 1.5 * np.linalg.norm(basis, axis=1).max()
    for lower, upper, rise in zip(members[:-1], members[1:], np.diff(heights), strict=True):
        distances, above = _tree(points[upper, :2]).query(points[lower, :2])
        below = _tree(points[lower, :2]).query(points[upper, :2])[1]
        linked = (below[above] == np.arange(len(lower))) & (distances < reach / 2) & (rise < reach)
        pair = np.array([lower[linked], upper[above[linked]]])
        pairs += [pair, pair[::-1]]
    ends = np.concatenate(pairs, axis=1)
    edges = csr_matrix((np.ones(ends.shape[1], np.float32), tuple(ends)), shape=(len(points),) * 2)
    largest = within[np.bincount(plane).argmax()]
    return Neighbors(edges, largest.layout, largest.crowded)
