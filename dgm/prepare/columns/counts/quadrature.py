"""The posterior of e ~ N(0, variance), given a count that is Poisson(exp(prior + e)) or has dropped out."""

import numpy as np

from dgm.kernels.jit import inner, lean_kernel
from dgm.kernels.vectormath import exp, log1p

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_GRID = 40  # values of `prior`, between which a common count's figures are interpolated
_SMALL = 32  # larger counts are never common


@inner
def _integrate(points: np.ndarray, size: int, variance: float, odds: float) -> None:
    """By Gauss-Hermite quadrature about the mode. `odds` are a dropout's.

    The rows of `points` are the counts and priors, then the three figures to find, and then room to work.
    """
    counts, prior, mean, share, kept = points[0], points[1], points[2], points[3], points[4]
    mode, rate, step, shift = points[5], points[6], points[7], np.log(variance)
    for i in range(size):
        # At the mode, u = variance * rate solves u + log u = s. Winitzki's approximation starts Newton off.
        s = shift + prior[i] + variance * counts[i]
        soft = max(s, 0.0) + log1p(exp(-abs(s)))
        log_u = log1p(soft * (1 - log1p(soft) / (2 + soft)) - 1) if s > -5 else s
        u = exp(log_u)
        log_u -= (u + log_u - s) / (1 + u)
        u = exp(log_u)
        mode[i], rate[i], step[i] = log_u - shift - prior[i], u / variance, np.sqrt(variance / (1 + u))
        kept[i] = mean[i] = share[i] = 0.0  # until the end, sums of the powers 0, 1 and 2
    for k in range(len(_NODES)):
        for i in range(size):
            d = _NODES[k] * step[i]
            rest = exp(d) - 1 - d - d * d / 2 if abs(d) > 0.02 else d * d * d * (1 / 6 + d / 24)
            weight = _WEIGHTS[k] * exp(-rate[i] * rest)
            kept[i] += weight
            mean[i] += weight * d
            share[i] += weight * d * d
    for i in range(size):
        offset, square = mean[i] / kept[i], share[i] / kept[i]
        height = exp(-rate[i] - mode[i] ** 2 / (2 * variance)) / np.sqrt(2 * np.pi * variance)
        zero = kept[i] * step[i] * height  # the chance of the count, if that is 0
        kept[i] = real = max(zero / (zero + odds), 1e-9) if counts[i] == 0 else 1.0
        mean[i], share[i] = real * (mode[i] + offset), real * max(1 - (square - offset**2) / variance, 1e-6)


@lean_kernel
def _column(
    counts: np.ndarray,
    prior: np.ndarray,
    variance: float,
    odds: float,
    low: float,
    high: float,
    points: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
) -> None:
    """The three figures of each cell. A common count's are interpolated between `low` and `high` priors."""
    size, spacing, starts = 1, (high - low) / (_GRID - 1.001) + 1e-9, places[len(counts) :]
    for c in range(_SMALL + 1):
        starts[c] = 0
    for i in range(len(counts)):
        places[i] = count = int(counts[i]) if 0 <= counts[i] < _SMALL else _SMALL
        starts[count] += 1
    for c in range(_SMALL + 1):
        starts[c] = size if starts[c] > _GRID and c < _SMALL else 0
        for k in range(_GRID if starts[c] else 0):
            points[0, size], points[1, size] = c, low + k * spacing
            size += 1
    parts = found[2]
    for i in range(len(counts)):
        start, position = starts[places[i]], (prior[i] - low) / spacing
        position = position if position > 0 else 0.0  # not even a NaN may index outside the grid
        own = (start == 0) & (counts[i] >= 0)
        points[0, size], points[1, size] = counts[i], prior[i]
        places[i] = (start + int(position)) * (start > 0) + size * own
        parts[i] = (position - int(position)) * (start > 0)
        size += own
    _integrate(points, size, variance, odds)
    points[2, 0], points[3, 0], points[4, 0] = 0, 0, 1  # for missing cells
    for k in range(3):
        figures, out = points[2 + k], found[k]
        for i in range(len(counts)):
            at = np.uint64(places[i])
            out[i] = figures[at] + parts[i] * (figures[at + np.uint64(1)] - figures[at])


def fill_posterior(
    counts: np.ndarray, prior: np.ndarray, variance: np.ndarray, dropout: np.ndarray, out: np.ndarray
) -> None:
    """`out` is columns x the fields of `Cells` x observations."""
    points, places = np.zeros((8, counts.shape[1] + 2)), np.empty(counts.shape[1] + _SMALL + 1, np.intp)
    odds, low, high = dropout / (1 - dropout), prior.min(axis=1), prior.max(axis=1)
    for j, column in enumerate(np.ascontiguousarray(counts)):
        _column(column, prior[j], variance[j], odds[j], low[j], high[j], points, places, out[j])
