"""Continuous nodes: B0(y) = -y^2 / 2, so each is a linear regression on its neighbours."""

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.model.families.family import Family


@fast_kernel
def cumulant(eta: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> float:
    total = 0.0
    for i in range(len(eta)):
        total += eta[i] * eta[i] / 2
        mean[i], variance[i] = eta[i], 1.0
    return total


FAMILY = Family("gaussian", "continuous", cumulant, link=lambda mean: mean, curvature=1.0, conjugate=True)
