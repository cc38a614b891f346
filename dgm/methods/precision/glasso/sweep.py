"""One pass of block coordinate ascent on the dual (Friedman, Hastie and Tibshirani, 2008).

W estimates the covariance, and Theta is its inverse. Column j of Theta is theta_j (e_j - b), where b
solves a lasso with Gram matrix W; column j of W is then Wb. The elastic net adds a ridge that grows
with theta_j (Kovács et al., 2021), so theta_j is the root of an equation in one unknown.
"""

import numpy as np

from dgm.kernels.cholesky import ROUNDING
from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.quadratic import minimise


@fast_kernel
def _regress(
    w: np.ndarray,
    s: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    members: np.ndarray,
    beta: np.ndarray,
    size: int,
    theta: float,
    own: tuple[float, float],
    tolerance: float,
) -> float:
    """Solve for `beta` among the `members`. Returns theta_j, or 0 if W would lose its definiteness."""
    gram, gradient, own_l1 = np.empty((size, size)), np.empty(size), np.empty(size)
    ridged = False
    for a in range(size):
        row, value = w[members[a]], s[members[a]]
        for b in range(size):
            gram[a, b] = row[members[b]]
            value -= gram[a, b] * beta[b]
        gradient[a], own_l1[a] = value, l1[members[a]]
        ridged = ridged or l2[members[a]] > 0
    applied, low, high, last_gap = 0.0, 0.0, np.inf, 0.0
    for _ in range(100):
        for a in range(size):
            ridge = (theta - applied) * l2[members[a]]
            gram[a, a] += ridge
            gradient[a] -= ridge * beta[a]
        minimise(gram, gradient, own_l1, beta, size, tolerance)
        variance = 1 + own[0]  # W_jj - b'Wb, without the diagonal's ridge
        for a in range(size):
            variance -= beta[a] * (s[members[a]] - gradient[a] - theta * l2[members[a]] * beta[a])
        root = variance + np.sqrt(variance * variance + 4 * own[1])
        proposal = 2 / root if root > ROUNDING else 0.0
        gap = variance + own[1] * theta - 1 / theta  # rises with theta
        if not ridged or (abs(gap) <= tolerance and proposal > 0):
            return proposal
        low, high = (theta, high) if gap < 0 else (low, theta)
        if applied > 0:
            proposal = theta - gap * (theta - applied) / (gap - last_gap)
        applied, last_gap = theta, gap
        theta = proposal if low < proposal < high else min(2 * theta, (low + high) / 2)
    return applied


@fast_kernel
def sweep(
    correlation: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    own: tuple[float, float],
    w: np.ndarray,
    coefficients: np.ndarray,
    thetas: np.ndarray,
    tolerance: float,
    relaxation: float,
) -> float:
    """Update each column of `w`, row of `coefficients` and theta in turn. Returns the largest change in W.

    `l1` and `l2` are p x p, or one row that serves for all; `own` is the pair on the diagonal.
    A column moves `relaxation` times its step. Below 2, that too raises det W, a concave quadratic in it.
    """
    p = len(w)
    members, beta, column, excess = np.empty(p, np.int64), np.empty(p), np.empty(p), np.empty(p)
    change = np.zeros(p)
    for j in range(p):
        s, row, bound, old = correlation[j], coefficients[j], l1[j % len(l1)], w[j]
        size = 0
        for i in range(p):
            if row[i] != 0:
                members[size], beta[size] = i, row[i]
                size += 1
        while True:
            theta = _regress(w, s, bound, l2[j % len(l2)], members, beta, size, thetas[j], own, tolerance)
            column.fill(0)
            for a in range(size):
                other, value = w[members[a]], beta[a]
                if value != 0:
                    for i in range(p):
                        column[i] += value * other[i]
            for i in range(p):
                excess[i] = abs(s[i] - column[i]) - bound[i]
            excess[j] = 0.0
            for a in range(size):
                excess[members[a]] = 0.0
            # The worst violations enter first: they explain most of the others away.
            floor = tolerance
            while True:
                count, total = 0, 0.0
                for i in range(p):
                    count += excess[i] > floor
                    total += excess[i] if excess[i] > floor else 0.0
                if count <= 16 + size or total / count <= floor * (1 + 1e-9):
                    break
                floor = total / count * (1 - 1e-10)
            if count == 0:
                break
            for i in range(p):
                if excess[i] > floor:
                    members[size], beta[size] = i, 0.0
                    size += 1
        if theta == 0:
            continue
        thetas[j], column[j] = theta, 1 / theta
        for a in range(size):
            row[members[a]] = beta[a]
            column[j] += beta[a] * column[members[a]]
        for i in range(p):
            step = abs(column[i] - old[i])
            change[i] = step if step > change[i] else change[i]
            old[i] += relaxation * (column[i] - old[i])
        for i in range(p):
            w[i, j] = old[i]
    largest = 0.0
    for i in range(p):
        largest = max(largest, change[i])
    return largest
