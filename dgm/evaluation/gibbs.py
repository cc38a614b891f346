"""Gibbs sampling of pairwise models of binary and continuous variables."""

import numpy as np

from dgm.kernels.jit import fast_kernel


@fast_kernel
def gibbs(
    rng: np.random.Generator,
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    field: np.ndarray,
    binary: np.ndarray,
    columns: np.ndarray,
    sweeps: int,
) -> None:
    """Advance one chain per observation. A node's pull is its log-odds, or the mean of its unit normal."""
    p, n = columns.shape
    pull = np.empty(n)
    for _ in range(sweeps):
        for j in range(p):
            for i in range(n):
                pull[i] = field[j]
            for entry in range(starts[j], starts[j + 1]):
                weight, other = weights[entry], columns[neighbours[entry]]
                for i in range(n):
                    pull[i] += weight * other[i]
            for i in range(n):
                if binary[j]:
                    columns[j, i] = rng.random() * (1 + np.exp(-pull[i])) < 1
                else:
                    columns[j, i] = pull[i] + rng.standard_normal()
