"""Sums and products of chosen rows of a matrix. Each pass takes four rows, which spares loads and stores."""

import numpy as np

from dgm.kernels.jit import inner


@inner
def combine_rows(w: np.ndarray, rows: np.ndarray, weights: np.ndarray, size: int, total: np.ndarray) -> None:
    """Set `total` to the weighted sum of `size` rows of `w`, taking four in each pass."""
    if size == 0:
        total[:] = 0.0
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        first, second, third, fourth = w[rows[a]], w[rows[b]], w[rows[c]], w[rows[d]]
        x, y, z, t = weights[a], weights[b] * (b > a), weights[c] * (c > b), weights[d] * (d > c)
        for i in range(len(total)):
            part = x * first[i] + y * second[i] + z * third[i] + t * fourth[i]
            total[i] = total[i] + part if a else part


@inner
def dot_rows(w: np.ndarray, rows: np.ndarray, vector: np.ndarray, size: int, products: np.ndarray) -> None:
    """Set `products` to those of `size` rows of `w` with `vector`."""
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        first, second, third, fourth = w[rows[a]], w[rows[b]], w[rows[c]], w[rows[d]]
        x = y = z = t = 0.0
        for i in range(len(vector)):
            x += first[i] * vector[i]
            y += second[i] * vector[i]
            z += third[i] * vector[i]
            t += fourth[i] * vector[i]
        products[a], products[b], products[c], products[d] = x, y, z, t
