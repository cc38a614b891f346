"""One pass of block coordinate ascent on the dual (Friedman, Hastie and Tibshirani, 2008).

W estimates the covariance, and Theta is its inverse. Column j of Theta is theta_j (e_j - b), where b
solves a lasso with Gram matrix W; column j of W is then Wb. The elastic net adds a ridge that grows
with theta_j (Kovács et al., 2021), so theta_j is the root of an equation in one unknown.
"""

import numpy as np

from dgm.kernels.cholesky import ROUNDING
from dgm.kernels.jit import fast_kernel, inner
from dgm.methods.penalised.quadratic import minimise
from dgm.methods.penalised.rows import combine_rows

PANEL = 32  # so many new rows of W are copied into its columns at once, which is far kinder to the cache


@inner
def _mirror(w: np.ndarray, row: int, first: int, last: int) -> None:
    for j in range(np.uint64(first), np.uint64(last)):
        w[np.uint64(row), j] = w[j, np.uint64(row)]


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
            gram[a, b] = row[np.uint32(members[b])]
        for b in range(size):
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


@inner
def _admit(excess: np.ndarray, tolerance: float, members: np.ndarray, beta: np.ndarray, size: int) -> int:
    """Add the columns that violate their bounds the most, since they explain most of the others away."""
    floor = tolerance
    while True:
        count, total = 0, 0.0
        for i in range(len(excess)):
            count += excess[i] > floor
            total += excess[i] if excess[i] > floor else 0.0
        if count <= 16 + 3 * size or total / count <= floor * (1 + 1e-9):
            break
        floor = total / count * (1 - 1e-10)
    for i in range(len(excess)):
        if excess[i] > floor:
            members[size], beta[size] = i, 0.0
            size += 1
    return size


@fast_kernel
def sweep(
    correlation: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    own: tuple[float, float],
    w: np.ndarray,
    thetas: np.ndarray,
    sizes: np.ndarray,
    neighbours: np.ndarray,
    coefficients: np.ndarray,
    tolerance: float,
    relaxation: float,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Update each column of `w`, its theta and its regression in turn.

    The regressions' `neighbours` and `coefficients` lie end to end, with these `sizes`. They are returned
    anew, after the largest change in W.

    `l1` and `l2` are p x p, or one row that serves for all; `own` is the pair on the diagonal.
    A column moves `relaxation` times its step. Below 2, that too raises det W, a concave quadratic in it.
    """
    p = len(w)
    members, beta, column, excess = np.empty(p, np.int32), np.empty(p), np.empty(p), np.empty(p)
    change, read, written = np.zeros(p), 0, 0
    new_neighbours, new_coefficients = np.empty(len(neighbours) + p, np.int32), np.empty(len(neighbours) + p)
    for j in range(p):
        s, bound, old, size, panel = correlation[j], l1[j % len(l1)], w[j], sizes[j], j - j % PANEL
        for a in range(size):
            members[a], beta[a] = neighbours[read + a], coefficients[read + a]
        read += size
        _mirror(w, j, panel, j)
        known = 0
        while True:
            for a in range(known, size):
                _mirror(w, members[a], members[a] if panel <= members[a] < j else panel, j)
            theta = _regress(w, s, bound, l2[j % len(l2)], members, beta, size, thetas[j], own, tolerance)
            combine_rows(w, members, beta, size, column)
            members[size], violations = j, 0
            for i in range(p):
                violations += abs(s[i] - column[i]) - bound[i] > tolerance
            for i in members[: size + 1]:
                violations -= abs(s[i] - column[i]) - bound[i] > tolerance
            if violations == 0:
                break
            for i in range(p):
                excess[i] = abs(s[i] - column[i]) - bound[i]
            for i in members[: size + 1]:
                excess[i] = 0.0
            known, size = size, _admit(excess, tolerance, members, beta, size)
            if size == known:
                break
        if theta > 0:
            thetas[j], column[j] = theta, 1 / theta
            for a in range(size):
                column[j] += beta[a] * column[members[a]]
            for i in range(p):
                step = column[i] - old[i]
                change[i] = abs(step) if abs(step) > change[i] else change[i]
                old[i] += relaxation * step
        else:  # the column stays as it was
            size = sizes[j]
            for a in range(size):
                beta[a] = coefficients[read - size + a]

        if written + size > len(new_neighbours):
            new_neighbours = np.concatenate((new_neighbours, new_neighbours))
            new_coefficients = np.concatenate((new_coefficients, new_coefficients))
        sizes[j] = 0
        for a in range(size):
            if beta[a] != 0:
                new_neighbours[written], new_coefficients[written] = members[a], beta[a]
                written += 1
                sizes[j] += 1
        if j % PANEL == PANEL - 1 or j == p - 1:
            for i in range(p):
                _mirror(w, i, i if panel <= i <= j else panel, j + 1)
    largest = 0.0
    for i in range(p):
        largest = max(largest, change[i])
    return largest, new_neighbours[:written], new_coefficients[:written]
