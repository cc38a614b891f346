"""Counts of 0, 1 or 2, such as genotypes: A(eta) = 2 log(1 + e^eta)."""

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.model.families.family import Family


@fast_kernel
def cumulant(eta, mean, variance):
    total = 0.0
    for i in range(len(eta)):
        chance = 1 / (1 + np.exp(-eta[i]))
        total += 2 * np.logaddexp(0, eta[i])
        mean[i], variance[i] = 2 * chance, 2 * chance * (1 - chance)
    return total


FAMILY = Family(
    "binomial", "ordinal", cumulant, lambda mean: np.log(mean / (2 - mean)), curvature=0.5, levels=3
)
