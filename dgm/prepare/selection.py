"""A quick regression of every column on a few of the others, which forward selection chooses."""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import lean_kernel, subroutine

LEAST_VARIANCE = 1e-4  # of a column's own; single precision resolves no less
_LEAST, _NONE = np.float32(LEAST_VARIANCE), np.float32(0)


class Regressions(NamedTuple):
    """The first four have an entry for each predictor of each column, sorted by column."""

    column: np.ndarray
    predictor: np.ndarray
    slope: np.ndarray
    gain: np.ndarray  # the variance that it explains, given the column's other predictors
    left: np.ndarray  # for each column, the variance that they all leave


@subroutine
def add_multiple(target: np.ndarray, weight: float, source: np.ndarray, size: int) -> None:
    for k in range(size):
        target[k] += weight * source[k]


@subroutine
def _best(shared: np.ndarray, unexplained: np.ndarray, least: float, gains: np.ndarray, size: int) -> int:
    """The predictor that gains most, or -1 if none gains more than `least`."""
    best, count = -1, 0
    for k in range(size):
        gains[k] = shared[k] * shared[k] / unexplained[k] if unexplained[k] > _LEAST else _NONE
        count += gains[k] > least
    k = 0
    while count:
        if gains[k] > least:
            count -= 1
            best = k if best < 0 or gains[k] > gains[best] else best
        k += 1
    return best


@lean_kernel
def _select(
    covariance: np.ndarray,
    variances: np.ndarray,
    rank: np.ndarray,
    shares: np.ndarray,
    basis: np.ndarray,
    chosen: np.ndarray,
    figures: np.ndarray,
) -> None:
    """`basis[i]` holds every column's covariance with the i-th predictor's standardised residual.

    After those come that residual's weights on the predictors. There, the same updates leave minus the slopes
    in `shared`, and minus the diagonal of the predictors' inverse covariance in `unexplained`.
    """
    p, most = chosen.shape
    shared, unexplained, gains = basis[most], basis[most + 1], basis[most + 2]
    for j in range(p):
        own = rank[j]
        for k in range(p):
            shared[k], unexplained[k] = covariance[j, k], variances[k] if rank[k] <= own else _NONE
        left, unexplained[j] = variances[j], 0
        for size in range(most):
            best = _best(shared, unexplained, left * shares[size], gains, p if left > LEAST_VARIANCE else 0)
            if best < 0:
                break
            row, scale, width = basis[size], np.float32(1) / np.sqrt(unexplained[best]), p + size + 1
            for k in range(width):
                row[k] = 0
            add_multiple(row, scale, covariance[best], p)
            row[p + size], shared[p + size], unexplained[p + size] = scale, 0, 0
            for i in range(size):
                add_multiple(row, -basis[i, best] * scale, basis[i], p + i + 1)
            effect = shared[best] * scale
            for k in range(width):
                shared[k] -= effect * row[k]
                unexplained[k] -= row[k] * row[k]
            chosen[j, size], unexplained[best], left = best, 0, left - effect * effect
        for i in range(most):
            figures[0, j, i], figures[1, j, i] = shared[p + i], unexplained[p + i]


def select_forward(
    covariance: np.ndarray, variances: np.ndarray, shares: np.ndarray, rank: np.ndarray | None = None
) -> Regressions:
    """The i-th predictor must explain `shares[i]` of what is left, and be of no higher `rank`."""
    p, most = len(covariance), len(shares)
    covariance, own, shares = (np.ascontiguousarray(a, np.float32) for a in (covariance, variances, shares))
    rank = np.zeros(p, np.int32) if rank is None else rank.astype(np.int32)
    chosen, figures = np.full((p, most), -1), np.empty((2, p, most), np.float32)
    _select(covariance, own, rank, shares, np.zeros((most + 3, p + most), np.float32), chosen, figures)
    column, place = np.nonzero(chosen >= 0)
    predictor, (slope, spread) = chosen[column, place], -figures[:, column, place].astype(float)
    explained = np.bincount(column, slope * covariance[column, predictor], p)
    return Regressions(column, predictor, slope, slope**2 / spread, variances - explained)
