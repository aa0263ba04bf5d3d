"""The paper's screen: each gene's expression in a type, regressed on the other types' proportions."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import betainc

from ..._models.rows import Rows
from ..._parallel import pieces, serial_blas, thread_map
from .distance import Distances
from .glmnet import CrossValidation

_TILE_VALUES = 2**18


def elastic_net_screen(
    expression: sp.csr_matrix, shares: np.ndarray, slides: np.ndarray, folds: np.ndarray, n_jobs: int | None
) -> pd.DataFrame:
    """Fit each expressed gene, with both sides centered within slides. Genes and neighbors come as positions."""
    rows, genes = Rows(expression, np.arange(len(shares))), np.flatnonzero(expression.getnnz(0))
    members = [np.flatnonzero(slides == slide) for slide in np.unique(slides)]

    def centered(values: np.ndarray) -> np.ndarray:
        result = np.empty(values.shape)
        for spots in members:
            part = values[spots] - values[spots[0]]  # so that a constant becomes exactly zero
            result[spots] = part - part.mean(0)
        return result

    x = centered(shares)
    validation, distances = CrossValidation(x, folds), [Distances(shares[spots]) for spots in members]
    x_spread = np.sum([slide.variances for slide in distances], axis=0)

    def screen(tile: np.ndarray) -> list[np.ndarray]:
        values = rows.dense(tile).astype(float)
        y = centered(values)
        coefficients, lambdas = validation.fit(y)
        by_slide = [slide.with_columns(values[spots]) for slide, spots in zip(distances, members, strict=True)]
        covariance, y_spread = (np.sum(parts, axis=0) for parts in zip(*by_slide, strict=True))
        pearson = _correlation(y.T @ x, (y**2).sum(0), (x**2).sum(0))
        return [coefficients, lambdas, pearson, np.sqrt(_correlation(covariance, y_spread, x_spread).clip(0))]

    with serial_blas():
        tiles = [genes[part] for part in pieces(len(genes), max(_TILE_VALUES // len(shares), 16))]
        results = thread_map(screen, tiles, n_jobs, "Elastic net")
    coefficients, lambdas, pearson, distance = (np.concatenate(field) for field in zip(*results, strict=True))
    return pd.DataFrame(
        {
            "neighbor": np.tile(np.arange(x.shape[1]), len(genes)),
            "gene": np.repeat(genes, x.shape[1]),
            "effect": coefficients.ravel(),
            "lambda_1se": np.repeat(lambdas, x.shape[1]),
            "pearson": pearson.ravel(),
            "distance_correlation": distance.ravel(),
            "pval": betainc(max(len(x) - len(members) - 1, 1) / 2, 0.5, 1 - pearson.ravel() ** 2),
        }
    )


def _correlation(covariances: np.ndarray, of_genes: np.ndarray, of_shares: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.outer(of_genes.clip(0), of_shares.clip(0)))
    return np.divide(covariances, scale, out=np.zeros_like(scale), where=scale > 1e-9).clip(-1, 1)
