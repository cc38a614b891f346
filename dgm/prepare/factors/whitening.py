"""A quick sparse model of the columns, as a matrix that makes them uncorrelated.

Each column is regressed on a few of those before it (Vecchia, 1988), which gives the Cholesky factor of a
sparse precision matrix and an exact likelihood. Well-connected columns go first, so that a hub's leaves need
only the hub.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgm.kernels.jit import fast_kernel

MOST_PARENTS = 24
LEAST_VARIANCE = 1e-4  # of a column's own; single precision resolves no less


class Whitening(NamedTuple):
    root: sparse.csr_array  # R, such that R x has uncorrelated entries of variance 1
    variances: np.ndarray  # each column's, given its parents

    @classmethod
    def of(
        cls, variances: np.ndarray, child: np.ndarray, parent: np.ndarray, slope: np.ndarray
    ) -> "Whitening":
        """From the arcs, sorted by child."""
        variances, own = np.maximum(variances, LEAST_VARIANCE), np.arange(len(variances))
        order = np.argsort(rows := np.append(own, child), kind="stable")
        entries = (np.append(np.ones(len(own)), -slope) / np.sqrt(variances[rows])).astype(np.float32)
        starts = np.append(0, np.cumsum(np.bincount(rows)))
        root = sparse.csr_array((entries[order], np.append(own, parent)[order], starts), (len(own), len(own)))
        return cls(root, variances)

    @classmethod
    def identity(cls, p: int) -> "Whitening":
        return cls.of(np.ones(p), *np.empty((3, 0), np.intp))

    @property
    def parents(self) -> np.ndarray:
        """How many each column has."""
        return np.diff(self.root.indptr) - 1


def arc_penalty(p: int) -> float:
    """The deviance that the best of p useless predictors gains about one time in five."""
    return 2 * np.log(p)


@fast_kernel
def _connectedness(covariance: np.ndarray, precisions: np.ndarray, out: np.ndarray) -> None:
    """Each column's sum of correlations to the fourth power, to which chance adds little."""
    for j in range(len(out)):
        total = 0.0
        for k in range(len(out)):
            square = covariance[j, k] * covariance[j, k] * precisions[k]
            total += square * square
        out[j] = total * precisions[j] ** 2


@fast_kernel
def _select_forward(
    covariance: np.ndarray,
    rank: np.ndarray,
    n: int,
    penalty: float,
    basis: np.ndarray,
    parents: np.ndarray,
    coefficients: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Give each column, in turn, the parent of lower `rank` that gains most, while that is over `penalty`.

    `basis[i]` holds every column's covariance with the i-th parent's standardised residual. It has three
    spare rows.
    """
    p, most = parents.shape
    shared, unexplained, gains = basis[most], basis[most + 1], basis[most + 2]
    diagonal = variances.copy()
    for j in range(p):
        for k in range(p):
            shared[k], unexplained[k] = covariance[j, k], diagonal[k] if rank[k] < rank[j] else 0.0
        size, left = 0, diagonal[j]
        while size < most and left > LEAST_VARIANCE:
            needed, count = left * (1 - np.exp(-penalty / (n - size - 1))), 0
            for k in range(p):
                gains[k] = shared[k] * shared[k] / unexplained[k] if unexplained[k] > LEAST_VARIANCE else 0.0
                count += gains[k] > needed
            if count == 0:
                break
            best = 0
            for k in range(p):
                if gains[k] > needed:
                    best, needed = k, gains[k]
            row, scale = basis[size], np.float32(1 / np.sqrt(unexplained[best]))
            for k in range(p):
                row[k] = covariance[best, k] * scale
            for i in range(size):
                overlap = basis[i, best] * scale
                for k in range(p):
                    row[k] -= overlap * basis[i, k]
            row[best], effect = 1 / scale, shared[best] * scale
            for k in range(p):
                shared[k] -= effect * row[k]
                unexplained[k] -= row[k] * row[k]
            parents[j, size], coefficients[j, size], unexplained[best] = best, effect, 0.0
            size, left = size + 1, left - needed
        for i in range(size - 1, -1, -1):  # from effects of the residuals to those of the parents
            for later in range(i + 1, size):
                coefficients[j, i] -= basis[i, parents[j, later]] * coefficients[j, later]
            coefficients[j, i] /= basis[i, parents[j, i]]
        variances[j] = left * n / (n - size)


def fit_whitening(
    covariance: np.ndarray, among: np.ndarray, variances: np.ndarray, n: int, scale: float = 1
) -> Whitening:
    """For columns with these `variances`, on n degrees of freedom. Only those `among` get parents.

    `covariance` is theirs, in single precision. The model is of `scale` times these figures.
    """
    size, most = len(among), min(MOST_PARENTS, n // 4)
    own, connectedness = np.maximum(variances[among], LEAST_VARIANCE).astype(np.float32), np.empty(size)
    _connectedness(covariance, 1 / own, connectedness)
    rank = np.argsort(np.argsort(-connectedness, kind="stable")).astype(np.int32)
    parents, coefficients = np.full((size, most), -1), np.zeros((size, most))
    basis = np.empty((most + 3, size), np.float32)
    _select_forward(covariance, rank, n, arc_penalty(size), basis, parents, coefficients, own)
    variances = variances.copy()
    variances[among] = own
    child, place = np.nonzero(parents >= 0)
    return Whitening.of(
        scale * variances, among[child], among[parents[child, place]], coefficients[child, place]
    )
