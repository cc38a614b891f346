"""0/1 nodes: B0(y) = y, so each is a logistic regression on its neighbours (the Ising model)."""

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.kernels.vectormath import exp, log1p
from dgm.model.families.family import Family


@fast_kernel
def cumulant(eta: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> float:
    total = 0.0
    for i in range(len(eta)):
        odds = exp(-abs(eta[i]))  # of the less likely value
        likelier = 1 / (1 + odds)
        total += max(eta[i], 0.0) + log1p(odds)
        mean[i] = likelier if eta[i] > 0 else odds * likelier
        variance[i] = odds * likelier * likelier
    return total


FAMILY = Family("logistic", "binary", cumulant, link=lambda mean: np.log(mean / (1 - mean)), curvature=0.25)
