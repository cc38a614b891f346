"""The normal scores of columns."""

from math import factorial

import numpy as np
from scipy.special import ndtri

from dgm.prepare.columns.latent.noise import EXACT, TERMS
from dgm.prepare.columns.normality import KURTOSIS
from dgm.prepare.columns.scales import COARSE

DISAGREEMENT = 6  # n (1 - r^2) of a normal sample and its scores is about 2, and seldom this much
_LONGER = 1.5  # in kurtosis
_FEWEST_RANKED = 10  # rows; with fewer, unrelated columns may have the very same ranks


def _logarithms(x: np.ndarray, scores: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Shifted logarithms in place of the scores that they agree with as well as a normal sample would.

    Those are free of the ranks' noise, which would blur strong dependence. The shift makes the extremes
    symmetric about the median (Stedinger, 1980), so units and origin still do not matter. Each row of `x`
    holds n sorted values.
    """
    after = np.count_nonzero(scores < 0, axis=1, keepdims=True).clip(1)
    (x0, x1), (s0, s1) = (np.take_along_axis(a, after - [1, 0], 1).T[..., None] for a in (x, scores))
    low, high, seen = x[:, :1], np.take_along_axis(x, n - 1, 1), x == x
    with np.errstate(all="ignore"):
        middle = x0 - s0 * (x1 - x0) / (s1 - s0)
        near, far = np.sort([middle - low, high - middle], axis=0)
        right = high - middle > middle - low
        logs = np.where(right, 1, -1) * np.log(
            np.abs(x - np.where(right, low, high)) + near * near / (far - near)
        )
        logs -= logs.mean(axis=1, keepdims=True, where=seen)
        logs /= np.sqrt(np.mean(logs**2, axis=1, keepdims=True, where=seen))
        products, squares = (np.mean(a * scores, axis=1, keepdims=True, where=seen) for a in (logs, scores))
        distinct, kept = (np.count_nonzero(np.diff(a) > 0, axis=1, keepdims=True) for a in (x, logs))
        own, usual = (np.mean(np.square(a * a), axis=1, keepdims=True, where=seen) for a in (logs, scores))
        # A few rows from two clusters, or from long tails, pass the first test.
        excess = (own - usual / squares**2) * (n >= _FEWEST_RANKED)
        agree = (n * (1 - products**2 / squares) < DISAGREEMENT) & (excess > -KURTOSIS) & (excess < _LONGER)
    return np.where(agree & (distinct > 1) & (kept == distinct), logs, scores)


def interval_scores(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a standard normal variable in each of these successive shares of it, and their series.

    A step function's Hermite coefficients sum, over its steps t, height * phi(t) He_{k-1}(t) / sqrt(k!).
    """
    steps = ndtri(np.cumsum(shares)[:-1])
    density = np.exp(-(steps**2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(density, prepend=0, append=0) / shares
    series = (np.diff(scores) * density) @ np.polynomial.hermite_e.hermevander(steps, TERMS - 1)
    return scores, series / np.sqrt([factorial(k + 1) * (shares @ scores**2) for k in range(TERMS)])


def _fine_scores(cells: np.ndarray, smooth: bool) -> np.ndarray:
    """The normal quantiles of mid-ranks, along the last axis."""
    order = np.argsort(cells)
    x, n = np.take_along_axis(cells, order, 1), np.count_nonzero(cells == cells, axis=1, keepdims=True)
    first = np.flatnonzero(np.diff(x, prepend=np.nan) != 0)
    counts = np.diff(first, append=x.size)
    ranks = np.repeat(first % x.shape[1] + counts / 2, counts).reshape(x.shape)
    levels, scores = ndtri(ranks / n), np.empty_like(cells)  # NaN past the cells that are seen
    np.put_along_axis(scores, order, _logarithms(x, levels, n) if smooth else levels, 1)
    return scores


def normal_scores(cells: np.ndarray, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's score, and the scores' Hermite series, which is `EXACT` unless ties make them coarse.

    The columns come first, and must vary.
    """
    scores, series, fine = cells.copy(), np.tile(EXACT, (len(cells), 1)), np.ones(len(cells), bool)
    x = np.sort(cells)
    for j in np.flatnonzero((np.diff(x) == 0).any(axis=1)):
        values = x[j, x[j] == x[j]]
        below = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
        counts, n = np.diff(below), len(values)
        if np.sum(counts * (counts > 1) * np.diff(ndtri(below / n).clip(-3, 3)) ** 2) / (12 * n) > COARSE:
            (levels, series[j]), fine[j] = interval_scores(counts / n), False
            scores[j] = np.append(levels, np.nan)[np.searchsorted(values[below[:-1]], cells[j])]
    if fine.any():
        scores[fine] = _fine_scores(cells[fine], smooth)
    return scores, series
