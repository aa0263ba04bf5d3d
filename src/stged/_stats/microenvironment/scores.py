"""Score statistics for one host type, on whether a gene's level in it follows a neighbor's share x.

With the host's exposure e, the regressors e x are tested given all exposures and e, by weighted least squares for each
gene. Every sum here adds up over slides, and is scaled so that score / information is the relative change per unit x.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._lanes import WIDTH, block, load, spread, store
from ..._models.rows import Rows
from ..._parallel import kernel, pieces, thread_map
from .refit import Refit

_RIDGE = 1e-7
_READ = 8 * WIDTH  # genes at a time: finding them in a sparse row costs more than copying them


class Scores(NamedTuple):
    """Sums per gene. The C regressors are each neighbor's share in the spot, then each one's around the spot."""

    scores: np.ndarray  # genes x C
    information: np.ndarray  # genes x C
    crossed: np.ndarray  # genes x C/2 x C/2: the information between the neighbors in the spot
    linked: np.ndarray  # genes x C/2: between a neighbor in the spot and around it
    scatter: np.ndarray  # genes x C x 3: over patches, score^2, score x information and information^2


def host_scores(
    rows: Rows,
    model: Refit,
    genes: np.ndarray,
    tested: np.ndarray,
    host: int,
    is_host: np.ndarray,
    shares: np.ndarray,
    patch_bounds: np.ndarray,
    n_jobs: int | None,
) -> Scores:
    """Score ``genes[tested]`` against the columns of ``shares``. Patches are runs of rows."""
    exposures, hosts, n = model.exposures.astype(float), np.flatnonzero(is_host), shares.shape[1] // 2
    nuisance = np.column_stack([exposures, exposures[:, host] * is_host])
    regressors = nuisance[:, -1:] * shares
    upper = np.triu_indices(nuisance.shape[1])
    on_all = nuisance[:, upper[0]] * nuisance[:, upper[1]]
    x, inside = regressors[hosts], regressors[hosts, :n]
    parts = [_outer(x, nuisance[hosts]), x * x, _outer(inside, inside), inside * x[:, n:]]
    on_hosts, splits = np.hstack(parts), np.cumsum([part.shape[1] for part in parts[:-1]])
    design = nuisance.astype(np.float32), np.ascontiguousarray(regressors.T, np.float32)

    def score(tile: np.ndarray, counts: np.ndarray) -> Scores:
        signatures, size = model.signatures[:, tile], len(tile)
        mean, level = model.exposures @ signatures, signatures[host]
        variance = mean + model.exposures @ (model.dispersions[tile] * signatures**2) + np.float32(0.02)
        weights = (level**2 / variance).astype(float)
        residuals = (counts - mean) / level

        gram = np.empty((size, nuisance.shape[1], nuisance.shape[1]))
        gram[:, *upper] = gram[:, *upper[::-1]] = weights.T @ on_all
        diagonal = np.einsum("gaa->ga", gram)
        diagonal += _RIDGE * diagonal.max(1, keepdims=True)
        mixed, squares, crossed, linked = np.split(weights[hosts].T @ on_hosts, splits, axis=1)
        mixed, weighted = mixed.reshape(size, 2 * n, -1), (weights * residuals).T
        projected = np.concatenate([mixed, (weighted @ nuisance)[:, None]], axis=1)
        slopes = np.linalg.solve(gram, projected.transpose(0, 2, 1))
        explained = mixed @ slopes
        residuals -= design[0] @ slopes[:, :, -1].T.astype(np.float32)

        scatter = block(2 * n * 3)
        lanes = (_as_lanes(values) for values in (weights, residuals, slopes[:, :, :-1].T.reshape(-1, size)))
        _patch_scatter(*design, *lanes, patch_bounds, scatter)
        return Scores(
            weighted @ regressors - explained[:, :, -1],
            squares - np.diagonal(explained, axis1=1, axis2=2),
            crossed.reshape(size, n, n) - explained[:, :n, :n],
            linked - np.diagonal(explained[:, :n, n:], axis1=1, axis2=2),
            scatter.T[:size].reshape(size, 2 * n, 3).astype(float),
        )

    def read_and_score(which: np.ndarray) -> list[Scores]:
        counts = rows.dense(genes[which])
        return [score(which[part], counts[:, part]) for part in pieces(len(which), WIDTH)]

    tiles = chain(*thread_map(read_and_score, [tested[part] for part in pieces(len(tested), _READ)], n_jobs))
    return Scores(*(np.concatenate(field) for field in zip(*tiles, strict=True)))


def _outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)


def _as_lanes(values: np.ndarray) -> np.ndarray:
    padded = block(len(values))
    padded[:, : values.shape[1]] = values
    return padded


@kernel
def _patch_scatter(
    nuisance: np.ndarray,
    regressors: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    slopes: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> None:
    """With z a regressor's residual on the nuisance, sum U = w z r and I = w z^2 in each patch; add UU, UI and II."""
    width = nuisance.shape[1]
    for patch in range(len(bounds) - 1):
        for column in range(len(regressors)):
            score = information = spread(0)
            for j in range(np.uint64(bounds[patch]), np.uint64(bounds[patch + 1])):
                z = spread(regressors[column, j])
                for a in range(width):
                    z -= spread(nuisance[j, a]) * load(slopes, column * width + a)
                weighted = load(weights, j) * z
                score += weighted * load(residuals, j)
                information += weighted * z
            row = 3 * column
            store(out, row, load(out, row) + score * score)
            store(out, row + 1, load(out, row + 1) + score * information)
            store(out, row + 2, load(out, row + 2) + information * information)
