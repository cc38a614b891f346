"""The inner loops of EM for a sparse Gaussian graph among a few hundred columns."""

import numpy as np

from dgm.kernels.cholesky import invert
from dgm.kernels.jit import fast_kernel, inner

MOST_NEIGHBOURS = 24  # that one column chooses; a hub has more, who chose it
MOST_JOINT = 40  # missing cells of one row that are solved for together
_SWEEPS = 50


@inner
def _regress(
    among: np.ndarray, cross: np.ndarray, members: np.ndarray, k: int, inverse: np.ndarray, beta: np.ndarray
) -> float:
    """Coefficients on `members`, from the covariances `among` and `cross`, and the variance explained."""
    for a in range(k):
        for b in range(k):
            inverse[a, b] = among[members[a], members[b]]
    invert(inverse, k)
    explained = 0.0
    for a in range(k):
        beta[a] = 0
        for b in range(k):
            beta[a] += inverse[a, b] * cross[members[b]]
        explained += beta[a] * cross[members[a]]
    return explained


@fast_kernel
def select(correlation: np.ndarray, least: float, most: int, chosen: np.ndarray) -> None:
    """Mark in each row of `chosen` up to `most` neighbours whose squared partial correlation passes `least`.

    They are found by forward selection, and then those that later ones made needless are dropped.
    """
    p = len(correlation)
    factor, inverse = np.empty((most, p)), np.empty((most, most))
    cross, variance, beta, members = np.empty(p), np.empty(p), np.empty(most), np.empty(most, np.int64)
    for j in range(p):
        for c in range(p):
            cross[c], variance[c] = correlation[j, c], 1.0
        k = 0
        while k < most and variance[j] > 1e-6:
            best, gain = -1, least * variance[j]
            for c in range(p):
                if cross[c] * cross[c] > gain * variance[c] and variance[c] > 1e-6 and c != j:
                    best, gain = c, cross[c] * cross[c] / variance[c]
            if best < 0:
                break
            row, scale = factor[k], 1 / np.sqrt(variance[best])
            for c in range(p):
                row[c] = correlation[best, c] * scale
            for i in range(k):
                earlier, weight = factor[i], factor[i, best] * scale
                for c in range(p):
                    row[c] -= weight * earlier[c]
            own = row[j]
            for c in range(p):
                cross[c] -= own * row[c]
                variance[c] -= row[c] * row[c]
            members[k] = best
            k += 1
        residual = 1 - _regress(correlation, correlation[j], members, k, inverse, beta)
        for a in range(k):
            gain = beta[a] * beta[a] / inverse[a, a]
            chosen[j, members[a]] = gain > least * (gain + residual)


@fast_kernel
def fit_covariance(wanted: np.ndarray, edges: np.ndarray, floors: np.ndarray, fitted: np.ndarray) -> None:
    """Make `fitted` agree with `wanted` on `edges`, with an inverse that is 0 elsewhere (Dempster 1972).

    This is algorithm 17.1 of Hastie, Tibshirani and Friedman (2009), from any positive definite start with
    the right diagonal. `wanted` need not be attainable: a column's covariances are scaled down so that its
    conditional variance keeps the share `floors`, and so that it only nears that bound by steps.
    """
    p = len(wanted)
    inverse, beta, row, members = np.empty((p, p)), np.empty(p), np.empty(p), np.empty(p, np.int64)
    for sweep in range(_SWEEPS):
        change = 0.0
        for j in range(p):
            k = 0
            for c in range(p):
                row[c], members[k] = 0, c
                k += edges[j, c]
            explained = _regress(fitted, wanted[j], members, k, inverse, beta)
            room = fitted[j, j] * (1 - max(floors[j], 0.5 ** (sweep + 1)))
            scale = np.sqrt(room / explained) if explained > room else 1.0
            for a in range(k):
                other, weight = fitted[members[a]], scale * beta[a]
                for c in range(p):
                    row[c] += weight * other[c]
            row[j], moved = fitted[j, j], 0.0
            for c in range(p):
                moved += (row[c] - fitted[j, c]) ** 2
            for c in range(p):
                fitted[j, c] = fitted[c, j] = row[c]
            change = max(change, moved / (row[j] * max(row[j] - scale * scale * explained, 1e-12)))
        if change < 1e-7:
            break


@fast_kernel
def expect(
    cells: np.ndarray,
    patterns: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    precision: np.ndarray,
    linked: np.ndarray,
    hidden: np.ndarray,
) -> None:
    """Give missing cells their conditional means, and add their conditional covariances to `hidden`.

    The arguments after `cells` are the fields of `Missing`. A row's missing cells fall into groups that are
    not `linked`, and so independent. The result is exact unless a group is too large, and is then one step
    of block Gauss-Seidel.
    """
    p = len(precision)
    waiting, group = np.empty(p, np.int64), np.empty(MOST_JOINT, np.int64)
    inverse, gradient = np.empty((MOST_JOINT, MOST_JOINT)), np.empty(MOST_JOINT)
    for i in range(len(patterns)):
        left = 0
        for c in range(p):
            waiting[left] = c
            left += patterns[i, c]
        while left:
            left -= 1
            group[0], k, visited = waiting[left], 1, 0
            while visited < k:
                near = linked[group[visited]]
                for at in range(left - 1, -1, -1):
                    if near[waiting[at]] and k < MOST_JOINT:
                        left -= 1
                        group[k], waiting[at] = waiting[at], waiting[left]
                        k += 1
                visited += 1
            for a in range(k):
                for b in range(k):
                    inverse[a, b] = precision[group[a], group[b]]
            invert(inverse, k)
            for a in range(k):
                for b in range(k):
                    hidden[group[a], group[b]] += (starts[i + 1] - starts[i]) * inverse[a, b]
            for at in range(starts[i], starts[i + 1]):
                row = cells[rows[at]]
                for a in range(k):
                    weights, total = precision[group[a]], 0.0
                    for c in range(p):
                        total += weights[c] * row[c]
                    gradient[a] = total
                for a in range(k):
                    total = 0.0
                    for b in range(k):
                        total += inverse[a, b] * gradient[b]
                    row[group[a]] -= total
