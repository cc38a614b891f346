"""A small dense lasso problem: the inner step of the logistic and the graphical lasso."""

import numpy as np

from dgm.kernels import cholesky
from dgm.kernels.jit import fast_kernel, inlined


@inlined
def _move(gram: np.ndarray, a: int, value: float, beta: np.ndarray, gradient: np.ndarray, size: int) -> None:
    step = value - beta[a]
    beta[a] = value
    for c in range(size):
        gradient[c] -= step * gram[a, c]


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
    cholesky.solve(block, step, count)
    length, first = 1.0, -1
    for i in range(count):
        a = support[i]
        if l1[a] > 0 and beta[a] * (beta[a] + length * step[i]) < 0:
            length, first = -beta[a] / step[i], i
    for i in range(count):
        a = support[i]
        _move(gram, a, 0.0 if i == first else beta[a] + length * step[i], beta, gradient, size)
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
                unpenalised = gradient[a] + curvature * beta[a]
                value = (unpenalised - max(min(unpenalised, l1[a]), -l1[a])) / curvature
                if value != beta[a]:
                    largest = max(largest, abs(value - beta[a]) * curvature)
                    _move(gram, a, value, beta, gradient, size)
            if largest <= tolerance:
                return
        while not _newton(gram, gradient, l1, beta, size):
            pass
