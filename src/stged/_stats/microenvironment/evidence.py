"""From a host's scores to z-values that hold up where the shares were estimated from the same counts."""

import numpy as np

from .scores import Scores

_BIAS = 0.15  # the error of a slope that no number of spots removes
_TRUSTED_SPOTS = 2000  # past this, variances fall only with the cube root of the number of spots
_NULL_MEDIAN = 0.6745  # of |z|
_FEWEST_FOR_MEDIAN = 10


def slopes_and_z(sums: Scores, n_spots: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, as genes x neighbors, the relative change per unit of the regressor, and the size of its z-value.

    A state of the host that resembles a neighbor raises that neighbor's estimated share in the same spot, and shifts
    many genes at once. So a gene needs one of two things. It stands out from the pair's other genes; or it also
    follows the share in the surrounding spots, which the spot's own cells cannot have changed.
    """
    n = sums.linked.shape[1]
    information = np.maximum(sums.information, 1e-9)
    slopes = sums.scores / information
    observed = sums.scatter[..., 0] - 2 * slopes * sums.scatter[..., 1] + slopes**2 * sums.scatter[..., 2]
    variances = np.maximum(observed, information)
    score, variance, caution = sums.scores[:, :n], variances[:, :n], max(n_spots / _TRUSTED_SPOTS, 1) ** (2 / 3)

    def z_inside(inflation: float | np.ndarray) -> np.ndarray:
        return np.abs(score) / np.sqrt(inflation * variance + (_BIAS * information[:, :n]) ** 2)

    # Among very few genes the median would be a gene's own value, so zeros make up their number.
    sizes = np.vstack([np.abs(score) / np.sqrt(variance), np.zeros((max(_FEWEST_FOR_MEDIAN - len(score), 0), n))])
    standing_out = z_inside(np.maximum((np.median(sizes, axis=0) / _NULL_MEDIAN) ** 2, caution))
    around = sums.scores[:, n:] / np.sqrt(caution * variances[:, n:] + (_BIAS * sums.linked) ** 2)
    z = np.minimum(z_inside(caution), np.maximum(standing_out, around * np.sign(score) * (sums.linked > 0)))
    return slopes[:, :n], z * _beyond_the_best(z, score, information[:, :n], sums.crossed)


def _beyond_the_best(z: np.ndarray, score: np.ndarray, information: np.ndarray, crossed: np.ndarray) -> np.ndarray:
    """Return the part of each z-value that is left given the gene's best neighbor: shares rise and fall together."""
    plain, genes = score / np.sqrt(information), np.arange(len(z))
    best = (np.abs(plain) * (z >= 0.7 * z.max(1, keepdims=True))).argmax(1)
    shared = crossed[genes, best]
    slope = shared / information[genes, best, None]
    given = (score - slope * score[genes, best, None]) / np.sqrt(np.maximum(information - slope * shared, 1e-9))
    part = np.divide(given, plain, out=np.zeros_like(given), where=plain != 0).clip(0, 1)
    part[genes, best] = 1
    return part
