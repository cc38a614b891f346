"""Least squares from covariances, for many regressions at once and with collinear predictors."""

from typing import NamedTuple

import numpy as np

SMALLEST_VARIANCE = 1e-12  # of columns of variance 1; sums of squares cannot resolve less


class LeastSquares(NamedTuple):
    slopes: np.ndarray  # the shortest solution, so collinear predictors share a coefficient
    residual: np.ndarray  # the variance that they leave
    inverse: np.ndarray  # of the predictors' covariance; huge along a direction that the data do not span


def least_squares(covariances: np.ndarray, units: np.ndarray | None = None) -> LeastSquares:
    """Regress the last variable of each matrix in a stack on those before it.

    `units` are the variables' typical sizes, unless those are 1. They decide what counts as collinear.
    """
    units = np.ones(covariances.shape[-1]) if units is None else units
    scaled = covariances / (products := units[..., None] * units[..., None, :])
    values, vectors = np.linalg.eigh(scaled[..., :-1, :-1])
    spanned, values = values > SMALLEST_VARIANCE, np.maximum(values, SMALLEST_VARIANCE)
    along = np.einsum("...ij,...i->...j", vectors, scaled[..., :-1, -1]) * spanned
    slopes = np.einsum("...ij,...j->...i", vectors, along / values)
    residual = np.maximum(scaled[..., -1, -1] - (along**2 / values).sum(axis=-1), SMALLEST_VARIANCE)
    inverse = vectors / values[..., None, :] @ vectors.swapaxes(-1, -2)
    return LeastSquares(
        slopes * units[..., -1:] / units[..., :-1],
        residual * products[..., -1, -1],
        inverse / products[..., :-1, :-1],
    )
