"""Sparse regressions of nodes on their neighbours: what the penalised methods produce and score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import lgamma, log, tau
from typing import Any

import numpy as np

from dgm.kernels.jit import kernel

BARRED, FREE, REQUIRED = -1, 0, 1  # a column's role in a node's regression


@kernel
def gaussian_deviance(variance: float, size: int, n: int) -> float:
    """-2 log likelihood ratio against no neighbours, with Bartlett's correction for small samples."""
    return (n - 2 - size / 2) * np.log(variance)


def binary_gain_limit(n: int, ones: float) -> float:
    """The most deviance that a binary node's neighbours can honestly gain.

    One of C(n, ones) shuffles of the node is separated as perfectly, in either direction. This is the square
    of the normal deviate with that tail. With few rows or few ones it is far below the null deviance.
    """
    twice_log = max(2 * (lgamma(n + 1) - lgamma(ones + 1) - lgamma(n - ones + 1)), 3)
    return max(twice_log - log(tau * twice_log), 0.5)


@dataclass
class NodeFits:
    """Fits on columns of mean 0 and variance 1 (divisor n), each with its unpenalised refit."""

    # One entry per fit.
    node: np.ndarray
    size: np.ndarray
    penalty: np.ndarray
    deviance: np.ndarray  # of the refit, less that of no neighbours; in a scan, as its criterion counts it
    variance: np.ndarray  # the node's conditional variance, as a share of its own
    intercept: np.ndarray
    refitted_intercept: np.ndarray
    settled: np.ndarray  # 1 if the solver converged
    # `size` entries per fit.
    neighbour: np.ndarray
    coefficient: np.ndarray
    refitted: np.ndarray

    @classmethod
    def unpack(cls, fits: np.ndarray, terms: np.ndarray) -> "NodeFits":
        """From a kernel's two flat arrays, which cycle through the fields above."""
        node, size, *figures = fits.reshape(-1, 8).T
        neighbour, *coefficients = terms.reshape(-1, 3).T
        return cls(node.astype(int), size.astype(int), *figures, neighbour.astype(int), *coefficients)  # type: ignore[call-arg]

    @classmethod
    def join(cls, parts: Sequence[Mapping[str, np.ndarray]]) -> "NodeFits":
        return cls(*(np.concatenate([part[field.name] for part in parts]) for field in fields(cls)))

    def take(self, chosen: np.ndarray) -> "NodeFits":
        """The fits with these numbers."""
        arrays, sizes = list(vars(self).values()), self.size[chosen]
        terms = np.arange(sizes.sum()) + np.repeat(np.cumsum(self.size)[chosen] - np.cumsum(sizes), sizes)
        return NodeFits(*(a[chosen] for a in arrays[:8]), *(a[terms] for a in arrays[8:]))

    @property
    def owner(self) -> np.ndarray:
        """The node of each entry of `neighbour`."""
        return np.repeat(self.node, self.size)

    def matrix(self, values: np.ndarray, p: int) -> Any:
        """`values`, one per neighbour, as a sparse matrix with a row per fit."""
        from scipy.sparse import csr_array

        return csr_array((values, self.neighbour, np.r_[0, np.cumsum(self.size)]), shape=(len(self.node), p))
