"""What the samplers need to know about a kind of node."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from dgm.kernels import jit


@dataclass(frozen=True)
class Family:
    """A node's conditional law in f(y) ~ exp(sum_j theta_jj B0(y_j) + sum_{i<j} theta_ij y_i y_j).

    Given the others, log f(y_j) = (y_j eta - A(eta)) / dispersion + terms free of eta, where eta is
    linear in the other variables. B0 and the values that y_j can take decide the cumulant function A.
    """

    name: str
    kind: str  # of the columns that it models
    # A kernel (eta, mean, variance) -> sum of A(eta), which fills mean with A' and variance with A''.
    cumulant: Callable[[np.ndarray, np.ndarray, np.ndarray], float]
    link: Callable[[np.ndarray], np.ndarray]  # the inverse of A'
    curvature: float  # the largest A''
    conjugate: bool = False  # A is quadratic and the dispersion free, so both integrate out exactly
    levels: int | None = None  # if set, it models only the columns that have this many

    @cached_property
    def callback(self) -> Any:
        """`cumulant` as an argument for kernels. Its type is its signature, so they stay cached."""
        vector = numba.float64[::1]
        return jit.callback(self.cumulant, numba.float64(vector, vector, vector))
