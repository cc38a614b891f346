"""A regression that gains or loses one predictor in O(m s), by the sweep operator (Goodnight 1979).

Let A be the correlations of m variables plus a ridge on the predictors' diagonal, and S the s
members of the regression. With the response at position j:

    c[k]   the covariance of k with the response given S; for a member, its coefficient; c[j] is the rss
    d[k]   the variance of k given S; for a member, minus the diagonal entry of inverse(A_SS)
    rows   row i holds the coefficients on member i of every other variable
"""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import inner


class Tableau(NamedTuple):
    c: np.ndarray
    d: np.ndarray
    pivot: np.ndarray  # scratch: the row being swept
    rows: np.ndarray
    members: np.ndarray


def workspace(variables: int, most_members: int) -> Tableau:
    c, d, pivot = np.zeros((3, variables))
    return Tableau(c, d, pivot, np.zeros((most_members, variables)), np.zeros(most_members, np.int64))


@inner
def _sweep(fit: Tableau, m: int, s: int, k: int) -> None:
    c, d, u, rows = fit.c, fit.d, fit.pivot, fit.rows
    inverse = 1 / u[k]
    for i in range(s):
        entry = rows[i, k]
        for a in range(m):
            rows[i, a] -= entry * inverse * u[a]
        rows[i, k] = entry * abs(inverse)
    entry = c[k]
    for a in range(m):
        c[a] -= entry * inverse * u[a]
        d[a] -= u[a] * u[a] * inverse
    c[k], d[k] = entry * abs(inverse), -inverse


@inner
def add(fit: Tableau, m: int, s: int, k: int, ridge: float) -> None:
    """Make k member number s. The caller has put k's correlations in `fit.pivot`."""
    u, rows, members = fit.pivot, fit.rows, fit.members
    for i in range(s):
        rows[s, i] = u[members[i]]  # the new row is free until the end
    for i in range(s):
        correlation = rows[s, i]
        for a in range(m):
            u[a] -= correlation * rows[i, a]
    for i in range(s):
        u[members[i]] = rows[i, k]
    u[k] = max(u[k] + ridge, ridge)
    _sweep(fit, m, s, k)
    inverse = 1 / u[k]
    for a in range(m):
        rows[s, a] = u[a] * inverse
    rows[s, k], members[s] = -inverse, k


@inner
def drop(fit: Tableau, m: int, s: int, i: int) -> None:
    """Remove member number i of s; the last one takes its place."""
    u, rows, k = fit.pivot, fit.rows, fit.members[i]
    for a in range(m):
        u[a] = rows[i, a]
    for a in range(m):
        rows[i, a] = rows[s - 1, a]
    fit.members[i] = fit.members[s - 1]
    _sweep(fit, m, s - 1, k)


@inner
def add_from(fit: Tableau, gram: np.ndarray, m: int, s: int, k: int, ridge: float) -> None:
    for a in range(m):
        fit.pivot[a] = gram[k, a]
    add(fit, m, s, k, ridge)


@inner
def start(fit: Tableau, gram: np.ndarray, m: int, chosen: np.ndarray, ridge: float) -> int:
    """Regress variable 0 of `gram` on those `chosen`, and return how many they are."""
    for a in range(m):
        fit.c[a], fit.d[a] = gram[0, a], 1 + ridge
    s = 0
    for k in range(m):
        if chosen[k]:
            add_from(fit, gram, m, s, k, ridge)
            s += 1
    return s
