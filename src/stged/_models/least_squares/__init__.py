"""The paper's model: penalized least squares on log counts per million."""

from .fit import LeastSquaresFit, fit_least_squares

__all__ = ["LeastSquaresFit", "fit_least_squares"]
