"""The cross-validated elastic net that R's ``cv.glmnet`` defines, for many responses on one design.

With standardized x and y, it minimizes |y - x b|^2 / 2n + lambda (alpha |b|_1 + (1 - alpha) |b|^2 / 2) on a path of
lambdas. Each fold has a path of its own, which is interpolated at the whole data's lambdas. Only sums of products
enter, so the folds' Gram matrices serve every response.
"""

import numpy as np

from ..._parallel import kernel

_ALPHA = 0.5
_N_LAMBDAS, _FEWEST_LAMBDAS = 100, 5
_SMALLEST_GAIN, _LARGEST_FIT = 1e-5, 0.999  # a path ends once R^2 gains less than this part of itself, or is this high
_TOLERANCE = 1e-10  # of a squared step
_CONSTANT = 1e-12  # a variance under this part of the mean square is rounding


class CrossValidation:
    """A design, spots x predictors, and each spot's fold from 0."""

    def __init__(self, x: np.ndarray, folds: np.ndarray) -> None:
        self._members = np.arange(folds.max() + 1)[:, None] == folds
        self._x = x
        # A fit for each fold without its spots, and a last one on all spots
        training = [x[~members] for members in self._members] + [x]
        self._sizes = np.array([len(part) for part in training], float)
        self._means = np.array([part.mean(0) for part in training])
        self._scales = np.array([_inverse_sd(part.var(0), (part**2).mean(0)) for part in training])
        standard = [(part - m) * s for part, m, s in zip(training, self._means, self._scales, strict=True)]
        self._grams = np.array([part.T @ part / len(part) for part in standard])
        self._held_out = [(x[members] - self._means[f]) * self._scales[f] for f, members in enumerate(self._members)]
        self._held_grams = np.array([part.T @ part / len(part) for part in self._held_out])
        self._ratios = np.where(self._sizes < x.shape[1], 1e-2, 1e-4) ** (1 / (_N_LAMBDAS - 1))

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients (responses x predictors) at ``lambda.1se``, and that lambda, for columns of ``y``."""
        parts, held_sizes = [y[members] for members in self._members], self._members.sum(1)
        sums, squares = np.array([p.sum(0) for p in parts]), np.array([np.einsum("jg,jg->g", p, p) for p in parts])
        products = np.array([p.T @ self._x[members] for p, members in zip(parts, self._members, strict=True)])

        def training_mean(by_fold: np.ndarray) -> np.ndarray:
            everything = by_fold.sum(0, keepdims=True)
            return (np.concatenate([everything - by_fold, everything]).T / self._sizes).T

        mean, mean_square = training_mean(sums), training_mean(squares)
        variance = np.where(mean_square - mean**2 > _CONSTANT * mean_square, mean_square - mean**2, 0)
        covariance = (training_mean(products) - mean[:, :, None] * self._means[:, None]) * self._scales[:, None]
        held_squares = (squares - 2 * mean[:-1] * sums) / held_sizes[:, None] + mean[:-1] ** 2
        held = [(p - m).T @ x / len(x) for p, m, x in zip(parts, mean, self._held_out, strict=False)]
        coefficients, lambdas = np.zeros((y.shape[1], self._x.shape[1])), np.zeros(y.shape[1])
        training = self._grams, covariance, np.sqrt(variance), self._ratios
        held_out = self._held_grams, np.array(held), held_squares, held_sizes / held_sizes.sum()
        _select(*training, *held_out, coefficients, lambdas)
        return coefficients * self._scales[-1], lambdas


def _inverse_sd(variance: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    return np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=variance > _CONSTANT * mean_square)


@kernel
def _path(gram: np.ndarray, covariance: np.ndarray, sd: float, ratio: float, b: np.ndarray, lambdas: np.ndarray) -> int:
    """Fill rows of ``b`` and ``lambdas``, in the response's unit, by coordinate descent. Return how many."""
    n, largest = len(covariance), 0.0
    for a in range(n):
        b[0, a], largest = 0, max(largest, abs(covariance[a]))
    lambdas[0] = largest / _ALPHA
    if sd == 0 or largest == 0:
        return 1
    gradient, explained = covariance.copy(), 0.0
    for step in range(1, _N_LAMBDAS):
        lambdas[step] = lambdas[step - 1] * ratio
        threshold, shrink = _ALPHA * lambdas[step], 1 / (1 + (1 - _ALPHA) * lambdas[step] / sd)
        for a in range(n):  # while no coefficient enters, the path is nearly linear in lambda
            move = ratio * (b[step - 1, a] - b[max(step - 2, 0), a])
            b[step, a] = b[step - 1, a] + move
            for other in range(n):
                gradient[other] -= move * gram[a, other]
        for _ in range(10_000):
            change = 0.0
            for a in range(n):
                pull = gradient[a] + b[step, a]
                move = (pull - min(max(pull, -threshold), threshold)) * shrink - b[step, a]
                if move != 0:
                    b[step, a] += move
                    change = max(change, move * move)
                    for other in range(n):
                        gradient[other] -= move * gram[a, other]
            if change < _TOLERANCE * sd * sd:
                break
        before, explained = explained, 0.0
        for a in range(n):
            explained += b[step, a] * (covariance[a] + gradient[a]) / (sd * sd)
        if step + 1 >= _FEWEST_LAMBDAS and (
            explained - before < _SMALLEST_GAIN * explained or explained > _LARGEST_FIT
        ):
            return step + 1
    return _N_LAMBDAS


@kernel
def _select(
    grams: np.ndarray,
    covariances: np.ndarray,
    sds: np.ndarray,
    ratios: np.ndarray,
    held_grams: np.ndarray,
    held_products: np.ndarray,
    held_squares: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """For each response, take the largest lambda whose held-out error is within a standard error of the least."""
    n_folds, n = len(weights), grams.shape[1]
    b, lambdas = np.empty((_N_LAMBDAS, n)), np.empty(_N_LAMBDAS)
    fold_b, fold_lambdas = np.empty((_N_LAMBDAS, n)), np.empty(_N_LAMBDAS)
    errors, means, mixed = np.empty((n_folds, _N_LAMBDAS)), np.empty(_N_LAMBDAS), np.empty(n)
    for g in range(len(chosen)):
        length = _path(grams[n_folds], covariances[n_folds, g], sds[n_folds, g], ratios[n_folds], b, lambdas)
        for step in range(length):
            means[step] = 0
        for f in range(n_folds):
            last, low = _path(grams[f], covariances[f, g], sds[f, g], ratios[f], fold_b, fold_lambdas) - 1, 0
            for step in range(length):
                while low < last and fold_lambdas[low] > lambdas[step]:
                    low += 1
                high, part = max(low - 1, 0), 0.0
                if high < low:
                    part = max(lambdas[step] - fold_lambdas[low], 0) / (fold_lambdas[high] - fold_lambdas[low])
                for a in range(n):
                    mixed[a] = part * fold_b[high, a] + (1 - part) * fold_b[low, a]
                error = held_squares[f, g]
                for a in range(n):
                    fitted = -2 * held_products[f, g, a]
                    for other in range(n):
                        fitted += held_grams[f, a, other] * mixed[other]
                    error += mixed[a] * fitted
                errors[f, step] = error
                means[step] += weights[f] * error
        best, spread, step = 0, 0.0, 0
        for candidate in range(length):
            if means[candidate] < means[best]:
                best = candidate
        for f in range(n_folds):
            spread += weights[f] * (errors[f, best] - means[best]) ** 2 / (n_folds - 1)
        while means[step] > means[best] + np.sqrt(spread):
            step += 1
        chosen[g] = lambdas[step]
        for a in range(n):
            coefficients[g, a] = b[step, a]
