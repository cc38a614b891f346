"""Precision matrices, dense or sparse: rescaling them, and telling whether they are positive definite."""

from typing import Any

import numpy as np

SINGULAR = 1e-11  # an eigenvalue this small, with a unit diagonal, is zero but for rounding
_CHOLESKY_UP_TO = 300
_ITERATIONS = 10_000


def rescaled(matrix: Any, divisor: np.ndarray) -> Any:
    """matrix[i, j] / (divisor[i] divisor[j]), as a new matrix. A divisor of 0 gives zeros."""
    factor = np.divide(1, divisor, out=np.zeros(len(divisor)), where=divisor > 0)
    if isinstance(matrix, np.ndarray):
        product = np.outer(factor, factor)
        product *= matrix
        return product
    from scipy.sparse import csr_array

    result = csr_array(matrix, dtype=float, copy=True)
    result.data *= np.repeat(factor, np.diff(result.indptr)) * factor[result.indices]
    return result


def partial_correlations(precision: Any) -> Any:
    """-theta_ij / sqrt(theta_ii theta_jj), with ones on the diagonal."""
    result = rescaled(precision, np.sqrt(precision.diagonal()))
    if isinstance(result, np.ndarray):
        np.subtract(0, result, out=result).clip(-1, 1, out=result)
        np.fill_diagonal(result, 1)
    else:
        result.data *= -1
        result.setdiag(1)
    return result


def is_positive_definite(matrix: Any) -> bool:
    """By Cholesky or, for a large sparse matrix whose factor could fill memory, conjugate gradients.

    Those either meet a direction of no positive curvature, which settles it, or shrink a random
    residual to nothing. They cannot shrink its part along an eigenvalue <= 0, so then there is none.
    """
    diagonal = matrix.diagonal()
    if not (diagonal > 0).all():
        return False
    unit = rescaled(matrix, np.sqrt(diagonal))
    if isinstance(unit, np.ndarray) or len(diagonal) <= _CHOLESKY_UP_TO:
        dense = unit if isinstance(unit, np.ndarray) else unit.toarray()
        np.fill_diagonal(dense, 1 - SINGULAR)
        try:
            return bool(np.isfinite(np.linalg.cholesky(dense)).all())
        except np.linalg.LinAlgError:
            return False
    residual = np.random.default_rng(0).standard_normal(len(diagonal))
    direction, size = residual.copy(), residual @ residual
    for _ in range(_ITERATIONS):
        image = unit @ direction
        curvature = direction @ image
        if not curvature > SINGULAR * (direction @ direction):
            return False
        residual -= size / curvature * image
        previous, size = size, residual @ residual
        if size < 1e-14:
            return True
        direction = residual + size / previous * direction
    return False  # too near singular to tell
