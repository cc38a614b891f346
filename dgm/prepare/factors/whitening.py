"""A quick sparse model of the columns, as a matrix that makes them uncorrelated.

Each column is regressed on a few of those before it (Vecchia, 1988), which gives the Cholesky factor of a
sparse precision matrix and an exact likelihood. Well-connected columns go first, so that a hub's leaves need
only the hub.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgm.prepare.selection import LEAST_VARIANCE, select_forward

MOST_PARENTS = 24
_CACHED_CELLS = 60_000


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


def _connectedness(covariance: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each column's sum of correlations to the fourth power, to which chance adds little."""
    weights, sums = variances.astype(np.float32) ** -2, []
    for rows in np.array_split(covariance, 1 + covariance.size // _CACHED_CELLS):
        squares = np.square(rows)
        sums.append(np.square(squares, out=squares) @ weights)
    return np.concatenate(sums) * weights


def fit_whitening(
    covariance: np.ndarray, among: np.ndarray, variances: np.ndarray, n: int, scale: float = 1
) -> Whitening:
    """For columns with these `variances`, on n degrees of freedom. Only those `among` get parents.

    `covariance` is theirs, in single precision. The model is of `scale` times these figures.
    """
    own, sizes = np.maximum(variances[among], LEAST_VARIANCE), np.arange(min(MOST_PARENTS, n // 4))
    rank = np.argsort(np.argsort(-_connectedness(covariance, own), kind="stable"))
    found = select_forward(covariance, own, -np.expm1(-arc_penalty(len(among)) / (n - sizes - 1)), rank)
    variances = variances.copy()
    variances[among] = found.left * n / (n - np.bincount(found.column, minlength=len(among)))
    return Whitening.of(scale * variances, among[found.column], among[found.predictor], found.slope)
