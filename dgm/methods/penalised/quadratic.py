"""A small dense lasso problem: the inner step of the logistic and the graphical lasso."""

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.regressions import COLLINEAR


@fast_kernel
def cholesky_solve(matrix: np.ndarray, vector: np.ndarray, size: int) -> None:
    """Solve the leading block in place, reading its lower triangle. Collinear unknowns get 0."""
    for a in range(size):
        row = matrix[a]
        for b in range(a + 1):
            other, value = matrix[b], row[b]
            for c in range(b):
                value -= row[c] * other[c]
            if b < a:
                row[b] = value * other[b]
            else:  # the diagonal holds reciprocals
                row[a] = 1 / np.sqrt(value) if value > COLLINEAR * row[a] else 0.0
        value = vector[a]
        for c in range(a):
            value -= row[c] * vector[c]
        vector[a] = value * row[a]
    for a in range(size - 1, -1, -1):
        row, value = matrix[a], vector[a] * matrix[a, a]
        vector[a] = value
        for c in range(a):
            vector[c] -= row[c] * value


@fast_kernel
def _move(row: np.ndarray, a: int, value: float, beta: np.ndarray, gradient: np.ndarray, size: int) -> None:
    step = value - beta[a]
    beta[a] = value
    for c in range(size):
        gradient[c] -= step * row[c]


@fast_kernel
def _newton(gram: np.ndarray, gradient: np.ndarray, l1: np.ndarray, beta: np.ndarray, size: int) -> bool:
    """Head for the exact solution with today's signs. False if a coefficient reached 0 on the way."""
    support, count = np.empty(size, np.int64), 0
    for a in range(size):
        if beta[a] != 0:
            support[count] = a
            count += 1
    block, step = np.empty((count, count)), np.empty(count)
    for i in range(count):
        a = support[i]
        step[i] = gradient[a] - l1[a] * np.sign(beta[a])
        for j in range(i + 1):
            block[i, j] = gram[a, support[j]]
    cholesky_solve(block, step, count)
    length, first = 1.0, -1
    for i in range(count):
        a = support[i]
        if l1[a] > 0 and beta[a] * (beta[a] + length * step[i]) < 0:
            length, first = -beta[a] / step[i], i
    for i in range(count):
        a = support[i]
        _move(gram[a], a, 0.0 if i == first else beta[a] + length * step[i], beta, gradient, size)
    return first < 0


@fast_kernel
def minimise(
    gram: np.ndarray, gradient: np.ndarray, l1: np.ndarray, beta: np.ndarray, size: int, tolerance: float
) -> None:
    """Minimise b'Gb / 2 - c'b + sum(l1 |b|) over the first `size` entries of `beta`, from their values.

    `gradient` is c - Gb, and is kept up to date. Coordinate descent finds the signs. Where columns
    are so correlated that it crawls, Newton steps finish the work.
    """
    for _ in range(50):
        for _ in range(6 + size // 8):  # about the price of a Newton step
            largest = 0.0
            for a in range(size):
                curvature = gram[a, a]
                pull = gradient[a] + curvature * beta[a]
                value = np.sign(pull) * max(abs(pull) - l1[a], 0.0) / curvature
                if value != beta[a]:
                    largest = max(largest, abs(value - beta[a]) * curvature)
                    _move(gram[a], a, value, beta, gradient, size)
            if largest <= tolerance:
                return
        while not _newton(gram, gradient, l1, beta, size):
            pass
