"""The columns that are worth a look, given each node's present neighbours."""

import numpy as np

from dgm.kernels.jit import inner, lean_kernel
from dgm.kernels.lanes import LANES, copies, count, load, maximum, minimum, store, total, where
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import (
    DIAGONAL,
    PIVOT,
    RESPONSE,
    UNFLIPPED,
    Tableau,
    flip,
)
from dgm.methods.nodewise.quasi_bayes.inflation import CAP


@inner
def rank(scores: np.ndarray, places: np.ndarray, score: float, place: int) -> None:
    """Insert into a list of the highest scores, in falling order. Its last entry drops out."""
    i = len(scores) - 1
    while i > 0 and scores[i - 1] < score:
        scores[i], places[i] = scores[i - 1], places[i - 1]
        i -= 1
    scores[i], places[i] = score, place


@inner
def _score(
    fit: Tableau, m: int, used: int, n: int, ridge: float, entry: float, handicap: np.ndarray
) -> tuple[float, int]:
    """Put at PIVOT each column's z^2 as a further neighbour or, on that scale, as a member's stand-in.

    Returns the total of the former, capped, over the columns that could join, and their number.
    """
    rows, capped, outsiders = fit.rows, copies(0), 0
    per_rss = n / maximum(rows[RESPONSE, fit.variables[RESPONSE]], 1e-7)
    rows[DIAGONAL, fit.variables[RESPONSE]] = -1  # like a member
    for a in range(0, m, LANES):
        c, d, shift = load(rows, RESPONSE, a), load(rows, DIAGONAL, a), load(handicap, a)
        square, outside = c * c * per_rss / maximum(d, ridge), minimum(shift + 1, d) > 0
        capped, outsiders = capped + where(outside, minimum(square, CAP), 0), outsiders + count(outside)
        store(square + shift, rows, PIVOT, a)
    for i in range(UNFLIPPED, used):
        coefficient, precision = rows[RESPONSE, fit.variables[i]], -1 / rows[DIAGONAL, fit.variables[i]]
        loss = coefficient * coefficient * precision
        for a in range(0, m, LANES):
            row = load(rows, i, a)
            covariance = load(rows, RESPONSE, a) + row * (coefficient * precision)
            gain = covariance * covariance / maximum(load(rows, DIAGONAL, a) + row * row * precision, ridge)
            score = (gain - loss) * per_rss + entry + load(handicap, a)
            store(maximum(load(rows, PIVOT, a), score), rows, PIVOT, a)
    for i in range(RESPONSE, used):
        rows[PIVOT, fit.variables[i]] = -np.inf
    return total(capped), outsiders


@lean_kernel
def scan(
    correlations: np.ndarray,
    slots: np.ndarray,
    widths: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    ridges: np.ndarray,
    n: int,
    entries: np.ndarray,
    handicaps: np.ndarray,
    fit: Tableau,
    line: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    bulk: np.ndarray,
) -> None:
    """Rank the columns whose z^2 is above the floor that `scores` is filled with.

    A node's `members` are the places of itself and its neighbours among its first `widths` columns. `slots`
    are their rows of `correlations`. `entries` are the z^2 at which a column would join. `bulk` gets
    what `_score` returns.
    """
    for node in range(len(members)):
        width, ridge = widths[node], maximum(ridges[node], 1e-5)  # float32 correlations allow no less
        m, used = (width + LANES - 1) // LANES * LANES, UNFLIPPED
        for i in range(sizes[node]):
            row = correlations[slots[node, i]]
            for k in range(width):
                line[k] = row[k]
            if i:
                used = flip(fit, line, m, used, members[node, i], i > 0, ridge)
                continue
            fit.variables[RESPONSE] = members[node, 0]
            for a in range(0, m, LANES):
                store(load(line, a), fit.rows, RESPONSE, a)
                store(copies(1 + ridge), fit.rows, DIAGONAL, a)
        handicap = handicaps[node % len(handicaps)]
        bulk[0, node], bulk[1, node] = _score(fit, m, used, n, ridge, entries[node], handicap)
        best, found = scores[node], fit.rows[PIVOT]
        for a in range(0, m, LANES):
            if count(load(found, a) > best[-1]):
                for k in range(a, a + LANES):
                    if found[k] > best[-1] and k < width:
                        rank(best, places[node], found[k], k)
