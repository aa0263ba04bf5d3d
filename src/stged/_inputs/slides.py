"""Signs that spots given as one slide are several, whose overlapping coordinates would make them neighbors."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, triu
from scipy.spatial import KDTree

from .._logging import warn
from .lattice import fit_lattice, is_periodic

MAX_SPOTS_AT_A_POSITION = 50
_FEWEST_SPOTS = 20  # to judge a pattern by
_SLIDE_NAME = re.compile(
    r"(?<![a-z])(librar|slide|sample|section|slice|batch|patient|donor|specimen|subject|animal|replicate|orig.ident)",
    re.IGNORECASE,
)


def check_repeats(obs: pd.DataFrame, rows: np.ndarray, position: np.ndarray) -> None:
    """Refuse a slide on which more than a few spots repeat a position. ``rows`` are sorted by ``position``."""
    twins = np.flatnonzero(np.diff(position) == 0)
    largest = np.bincount(position).max()
    if len(twins) > max(0.1 * len(rows), 5) or largest > MAX_SPOTS_AT_A_POSITION:
        likely = (
            name for name, codes in _groupings(obs) if np.mean(codes[rows[twins]] != codes[rows[twins + 1]]) > 0.95
        )
        raise _overlap_error(
            f"{len(twins):,} of {len(rows):,} spots duplicate another's coordinates (up to {largest:,} at a place)",
            next(likely, None),
            "If these spots have no position, set their coordinates to NaN.",
        )


def check_one_slide(obs: pd.DataFrame, graph: csr_matrix, coordinates: np.ndarray | None, *, crowded: bool) -> None:
    """Refuse slides that lie over each other, and warn of edges between what may be slides.

    ``crowded`` positions do not form one clean lattice, so any column may be what tells slides apart. Otherwise only
    one that is named like slides, or runs in blocks as concatenation leaves it, is suspected.
    """
    suspects = [
        (name, codes)
        for name, codes in _groupings(obs)
        if crowded or _SLIDE_NAME.search(name) or np.count_nonzero(np.diff(codes)) == codes.max()
        if coordinates is None or not _are_planes(coordinates, codes)
    ]
    one, other = triu(graph).nonzero() if suspects else ((), ())
    for name, codes in suspects if graph.nnz else ():
        crossing = (codes[one] != codes[other]) & (codes[one] >= 0) & (codes[other] >= 0)
        named = _SLIDE_NAME.search(name)
        if crossing.mean() > 0.1 and ((named and crowded) or _interleave(coordinates, codes)):
            raise _overlap_error(
                f"{crossing.mean():.0%} of neighboring spots differ in obs[{name!r}]",
                name,
                "If they are one slide, pass a column with a single value as library_key.",
            )
        if named and crossing.any():
            warn(
                f"{crossing.sum():,} edges of the spatial graph link spots that differ in obs[{name!r}]. "
                f"If these are different slides, pass library_key={name!r}."
            )
            return
    if crowded and coordinates is not None and len(points := _positions(coordinates)) and is_periodic(points):
        warn(
            "The coordinates are regular, but not one grid. If they are several slides that overlap, pass the column "
            "of obs that names them as library_key."
        )


def _groupings(obs: pd.DataFrame) -> list[tuple[str, np.ndarray]]:
    """List the columns that could name slides, as codes: first those whose names suggest it, then the coarsest."""
    found = []
    for name, column in obs.items():
        if column.dtype.kind != "f" or _SLIDE_NAME.search(str(name)):
            codes, values = pd.factorize(column.astype(str) if column.dtype == object else column)
            if 1 < len(values) <= len(obs) / 6:
                found.append((str(name), codes))
    return sorted(found, key=lambda item: (not _SLIDE_NAME.search(item[0]), item[1].max()))


def _positions(coordinates: np.ndarray) -> np.ndarray:
    """Return the distinct positions of spots in one plane, and none if they are few or fill a volume or a line."""
    points = pd.DataFrame(coordinates).dropna().drop_duplicates().to_numpy()
    points = points[:, (points != points[:1]).any(0)]
    planar = points.shape[1] == 2 and len(points) >= _FEWEST_SPOTS and abs(np.corrcoef(points.T)[0, 1]) < 0.9999
    return points if planar else np.empty((0, 2))


def _are_planes(coordinates: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the groups are serial sections, which the user has stacked on purpose."""
    if coordinates.shape[1] < 3:
        return False
    heights = pd.Series(coordinates[:, 2]).groupby(codes).agg(["min", "max"])
    return heights["min"].equals(heights["max"]) and heights["min"].is_unique


def _interleave(coordinates: np.ndarray | None, codes: np.ndarray) -> bool:
    """Whether the largest group is a lattice, and other spots lie between its positions."""
    if coordinates is None:
        return False
    inside = codes == np.bincount(codes[codes >= 0]).argmax()
    points = _positions(coordinates[inside])
    if not len(points) or (basis := fit_lattice(points)) is None:
        return False
    placed = ~np.isnan(coordinates[:, 0])
    distances = KDTree(coordinates[inside & placed]).query(coordinates[~inside & placed][:: len(codes) // 5000 + 1])[0]
    return bool(np.sum(distances < 0.75 * np.linalg.norm(basis, axis=1).min()) > 0.05 * len(distances))


def _overlap_error(finding: str, column: str | None, otherwise: str) -> ValueError:
    fix = f"library_key={column!r}" if column else "the column of obs that names them as library_key"
    return ValueError(
        f"{finding}, so they look like several slides with overlapping coordinates. Pass {fix}. {otherwise}"
    )
