"""The inner loops of EM for a sparse Gaussian graph among a few hundred columns."""

import numpy as np

from dgm.kernels.cholesky import invert
from dgm.kernels.glm import dot
from dgm.kernels.jit import lean_kernel, subroutine
from dgm.prepare.selection import add_multiple

MOST_JOINT = 40  # missing cells of one row that are solved for together


@subroutine
def _invert_among(matrix: np.ndarray, members: np.ndarray, k: int, inverse: np.ndarray) -> None:
    for a in range(k):
        for b in range(a + 1):
            inverse[a, b] = matrix[members[a], members[b]]
    invert(inverse, k)


@lean_kernel
def fit_columns(
    wanted: np.ndarray,
    neighbours: np.ndarray,
    starts: np.ndarray,
    most: np.ndarray,
    work: np.ndarray,
    fitted: np.ndarray,
) -> float:
    """One sweep of algorithm 17.1 of Hastie, Tibshirani and Friedman (2009). Returns how far it moved.

    A column's covariances are scaled down if its neighbours would explain more of it than `most`.
    `work` is (p + 3) x p.
    """
    p, change = len(wanted), 0.0
    row = work[p + 2]
    for j in range(p):
        members, k = neighbours[starts[j] :], starts[j + 1] - starts[j]
        cross, beta = work[p, :k], work[p + 1, :k]
        _invert_among(fitted, members, k, work)
        for a in range(k):
            cross[a] = wanted[j, members[a]]
        for a in range(k):
            beta[a] = dot(cross, work[a])
        explained = dot(beta, cross)
        share = most[j] / explained if explained > most[j] else 1.0
        for a in range(k):
            add_multiple(row, share**0.5 * beta[a], fitted[members[a]], p)
        row[j], moved = fitted[j, j], 0.0
        for c in range(p):
            moved += (row[c] - fitted[j, c]) * (row[c] - fitted[j, c])
            fitted[j, c] = fitted[c, j] = row[c]
            row[c] = 0
        moved /= fitted[j, j] * (fitted[j, j] - share * explained)
        change = moved if moved > change else change
    return change


@lean_kernel
def expect(
    cells: np.ndarray,
    missing: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    precision: np.ndarray,
    linked: np.ndarray,
    work: np.ndarray,
    hidden: np.ndarray,
) -> None:
    """Give missing cells their conditional means, and add their conditional covariances to `hidden`.

    The arguments after `cells` are the fields of `Missing`, and `work` is (MOST_JOINT + 1) x MOST_JOINT. A
    row's missing cells fall into groups that are not `linked`, and so independent. They are gathered at the
    front of those that wait. The result is exact unless a group is too large, and is then one step of block
    Gauss-Seidel.
    """
    for i in range(len(bounds) - 1):
        first, end, sharing = bounds[i, 0], bounds[i + 1, 0], range(bounds[i, 1], bounds[i + 1, 1])
        while first < end:
            group, k, visited = missing[first:], 1, 0
            while visited < k:
                for at in range(k, end - first):
                    if linked[group[visited], group[at]] and k < MOST_JOINT:
                        group[k], group[at] = group[at], group[k]
                        k += 1
                visited += 1
            first, gradient = first + k, work[MOST_JOINT, :k]
            _invert_among(precision, group, k, work)
            for a in range(k):
                for b in range(k):
                    hidden[group[a], group[b]] += (bounds[i + 1, 1] - bounds[i, 1]) * work[a, b]
            for at in sharing:
                row = cells[rows[at]]
                for a in range(k):
                    gradient[a] = dot(precision[group[a]], row)
                for a in range(k):
                    row[group[a]] -= dot(gradient, work[a])
