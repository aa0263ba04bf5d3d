"""Signs that spots given as one slide are several, whose overlapping coordinates would make them neighbors."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, triu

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

    Only ``crowded`` positions, which do not form one clean lattice, can be slides over each other.
    """
    if not crowded:
        obs = obs[[name for name in obs if _SLIDE_NAME.search(str(name))]]
    if not graph.nnz or not (crowded or obs.shape[1]):
        return
    one, other = triu(graph).nonzero()
    for name, codes in _groupings(obs):
        if coordinates is not None and _are_planes(coordinates, codes):
            continue
        crossing = (codes[one] != codes[other]) & (codes[one] >= 0) & (codes[other] >= 0)
        named = _SLIDE_NAME.search(name)
        if crowded and crossing.mean() > 0.1 and (named or _is_own_lattice(coordinates, codes)):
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
    if crowded and len(points := _positions(coordinates)) >= _FEWEST_SPOTS and is_periodic(points):
        warn(
            "The coordinates are regular, but not one grid. If they are several slides that overlap, pass the column "
            "of obs that names them as library_key."
        )


def _groupings(obs: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the columns that could name slides, as codes: first those whose names suggest it."""
    for name, column in sorted(obs.items(), key=lambda item: not _SLIDE_NAME.search(str(item[0]))):
        if column.dtype.kind != "f" or _SLIDE_NAME.search(str(name)):
            codes, values = pd.factorize(column.astype(str) if column.dtype == object else column)
            if 1 < len(values) <= len(obs) / 6:
                yield str(name), codes


def _positions(coordinates: np.ndarray | None) -> np.ndarray:
    """Return the distinct positions of spots that lie in one plane, and none if they fill a volume or a line."""
    assert coordinates is not None
    points = pd.DataFrame(coordinates).dropna().drop_duplicates().to_numpy()
    varies = (points != points[:1]).any(0)
    return points[:, varies] if varies.sum() == 2 else np.empty((0, 2))


def _are_planes(coordinates: np.ndarray, codes: np.ndarray) -> bool:
    """Whether the groups are serial sections, which the user has stacked on purpose."""
    if coordinates.shape[1] < 3:
        return False
    heights = pd.Series(coordinates[:, 2]).groupby(codes).agg(["min", "max"])
    return heights["min"].equals(heights["max"]) and heights["min"].is_unique


def _is_own_lattice(coordinates: np.ndarray | None, codes: np.ndarray) -> bool:
    """Whether the two largest groups are each a lattice."""
    assert coordinates is not None
    groups = (_positions(coordinates[codes == code]) for code in np.argsort(-np.bincount(codes[codes >= 0]))[:2])
    return all(len(points) >= _FEWEST_SPOTS and fit_lattice(points) is not None for points in groups)


def _overlap_error(finding: str, column: str | None, otherwise: str) -> ValueError:
    fix = f"library_key={column!r}" if column else "the column of obs that names them as library_key"
    return ValueError(
        f"{finding}, so they look like several slides with overlapping coordinates. Pass {fix}. {otherwise}"
    )
