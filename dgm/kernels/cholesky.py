"""Small positive semi-definite systems inside kernels. Each works on the leading `size` rows, in place."""

import numpy as np

from dgm.kernels.jit import inner

ROUNDING = 1e-12  # a pivot below this share of its diagonal entry is zero but for rounding error


@inner
def factorise(matrix: np.ndarray, root: np.ndarray, size: int) -> None:
    """The lower triangle of `root`, which may be `matrix` itself, such that root root' = matrix.

    An unknown that earlier ones determine gets an infinite pivot, so that solving sets it to 0.
    """
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = rest / root[j, j]
            else:
                root[i, i] = np.sqrt(rest) if rest > ROUNDING * matrix[i, i] else np.inf


@inner
def solve_lower(root: np.ndarray, vector: np.ndarray, size: int) -> None:
    for i in range(size):
        rest = vector[i]
        for j in range(i):
            rest -= root[i, j] * vector[j]
        vector[i] = rest / root[i, i]


@inner
def solve_upper(root: np.ndarray, vector: np.ndarray, size: int) -> None:
    for i in range(size - 1, -1, -1):
        value = vector[i] = vector[i] / root[i, i]
        for j in range(i):
            vector[j] -= root[i, j] * value


@inner
def solve(matrix: np.ndarray, vector: np.ndarray, size: int) -> None:
    """From the lower triangle of `matrix`, which becomes its factor."""
    factorise(matrix, matrix, size)
    solve_lower(matrix, vector, size)
    solve_upper(matrix, vector, size)


@inner
def _sweep(matrix: np.ndarray, size: int, k: int) -> float:
    """Sweep a full symmetric matrix on k, and return the pivot. Sweeping on all gives minus the inverse."""
    pivot = max(matrix[k, k], ROUNDING)
    inverse = 1 / pivot
    for a in range(size):
        if a != k:
            share = matrix[a, k] * inverse
            for b in range(size):
                matrix[a, b] -= share * matrix[k, b]
            matrix[a, k] = share
    for b in range(size):
        matrix[k, b] *= inverse
    matrix[k, k] = -inverse
    return pivot


@inner
def invert(matrix: np.ndarray, size: int) -> float:
    """From the lower triangle to the whole inverse. Returns the log determinant."""
    for a in range(size):
        for b in range(a):
            matrix[b, a] = matrix[a, b]
    log_determinant = 0.0
    for k in range(size):
        log_determinant += np.log(_sweep(matrix, size, k))
    for a in range(size):
        for b in range(size):
            matrix[a, b] = -matrix[a, b]
    return log_determinant
