"""A regression that gains or loses one predictor at a time, by the sweep operator (Goodnight 1979).

Take the correlations of m variables, with a ridge on the predictors' diagonal, and sweep them on the members
of a regression. In the result:

    the response's row   each other variable's covariance with the response, given the members; a member's
                         coefficient; and on the diagonal, the residual sum of squares
    the diagonal         each other variable's variance given the members; for a member, minus its
                         coefficient's unscaled variance
    a member's row       the coefficients on that member of every other variable

Sweeping on a member takes it out again. So any swept matrix can be the base, and a tableau holds only the
rows of the t variables that have been flipped, in or out, since then. A flip costs O(m t), whatever the
number of members that stay.
"""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import inner, subroutine
from dgm.kernels.lanes import LANES, aligned_zeros, counting_from, load, padded, store, where
from dgm.kernels.structs import Struct

DIAGONAL, PIVOT, RESPONSE = range(3)  # the first rows of a tableau; those of flipped variables follow
UNFLIPPED = RESPONSE + 1  # the rows in use at the base


@dataclass(frozen=True, eq=False)
class Tableau(Struct):
    rows: np.ndarray
    variables: np.ndarray  # whose each row is
    signs: np.ndarray  # 1 if that variable has joined, -1 if it has left, and 0 for the response


def workspace(variables: int, most_flips: int) -> Tableau:
    rows = UNFLIPPED + most_flips + 1
    return Tableau(aligned_zeros(rows, padded(variables)), np.zeros(rows, np.int64), np.zeros(rows))


@inner
def start(fit: Tableau, base: np.ndarray, m: int, ridge: float) -> int:
    """Begin at a matrix whose first variable is the response. Returns the number of rows in use."""
    rows = fit.rows
    for a in range(0, m, LANES):
        store(load(base, 0, a), rows, RESPONSE, a)
        for k in range(a, a + LANES):
            rows[DIAGONAL, k] = base[k, k] + ridge
    return UNFLIPPED


@inner
def fetch(fit: Tableau, base_row: np.ndarray, m: int, used: int, k: int) -> int:
    """Put k's present row, but for its diagonal entry, at PIVOT. Returns where it is held, or else `used`."""
    rows, variables = fit.rows, fit.variables
    for i in range(RESPONSE, used):
        if variables[i] == k:
            for a in range(0, m, LANES):
                store(load(rows, i, a), rows, PIVOT, a)
            return i
    for a in range(0, m, LANES):
        row = load(base_row, a)
        for i in range(UNFLIPPED, used):
            row -= fit.signs[i] * base_row[variables[i]] * load(rows, i, a)
        store(row, rows, PIVOT, a)
    for i in range(UNFLIPPED, used):
        rows[PIVOT, variables[i]] = rows[i, k]
    return used


@subroutine
def flip(fit: Tableau, base_row: np.ndarray, m: int, used: int, k: int, joins: bool, ridge: float) -> int:
    """Let k join the regression, or leave it. Returns the number of rows now in use."""
    rows, held = fit.rows, fetch(fit, base_row, m, used, k)
    sign, variance = 1.0 if joins else -1.0, rows[DIAGONAL, k]
    inverse = 1 / (ridge if joins and variance < ridge else variance)
    returns = held < used  # to its state at the base, so the last row takes its place
    if returns:
        used -= 1
        fit.variables[held], fit.signs[held] = fit.variables[used], fit.signs[used]
    for i in range(RESPONSE, used):
        source = used if i == held else i
        share = rows[source, k] * inverse
        for a in range(0, m, LANES):
            swept = load(rows, source, a) - share * load(rows, PIVOT, a)
            store(where(counting_from(a) == k, sign * share, swept), rows, i, a)
    for a in range(0, m, LANES):
        pivot, own = load(rows, PIVOT, a), counting_from(a) == k
        store(where(own, -inverse, load(rows, DIAGONAL, a) - pivot * pivot * inverse), rows, DIAGONAL, a)
        store(where(own, -inverse, sign * inverse * pivot), rows, used, a)
    fit.variables[used], fit.signs[used] = k, sign
    return used if returns else used + 1
