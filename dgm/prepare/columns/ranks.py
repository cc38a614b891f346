"""The normal scores of one column."""

from math import factorial

import numpy as np
from scipy.special import ndtri

from dgm.prepare.columns.latent.noise import EXACT, TERMS
from dgm.prepare.columns.scales import COARSE

DISAGREEMENT = 6  # n (1 - r^2) of a normal sample and its scores is about 2, and seldom this much


def _logarithms(values: np.ndarray, counts: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
    """A shifted logarithm, if it agrees with the scores as well as a normal sample would.

    That is free of the ranks' noise, which would blur strong dependence. The shift makes the extremes
    symmetric about the median (Stedinger, 1980), so units and origin still do not matter.
    """
    x, n = values, counts.sum()
    middle = np.interp(0, scores, x)
    below, above = middle - x[0], x[-1] - middle
    with np.errstate(all="ignore"):
        if above > below:
            logs = np.log(x - x[0] + below * below / (above - below))
        else:
            logs = -np.log(x[-1] - x + above * above / (below - above))
        logs -= counts @ logs / n
        logs /= np.sqrt(counts @ logs**2 / n)
        agreement = counts @ (logs * scores) / np.sqrt(n * (counts @ scores**2))
        return logs if n * (1 - agreement**2) < DISAGREEMENT and (np.diff(logs) > 0).all() else None


def interval_scores(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a standard normal variable in each of these successive shares of it, and their series.

    A step function's Hermite coefficients sum, over its steps t, height * phi(t) He_{k-1}(t) / sqrt(k!).
    """
    steps = ndtri(np.cumsum(shares)[:-1])
    density = np.exp(-(steps**2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(density, prepend=0, append=0) / shares
    series = (np.diff(scores) * density) @ np.polynomial.hermite_e.hermevander(steps, TERMS - 1)
    return scores, series / np.sqrt([factorial(k + 1) * (shares @ scores**2) for k in range(TERMS)])


def normal_scores(cells: np.ndarray, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's score, and the scores' Hermite series, which is `EXACT` unless ties make them coarse."""
    seen = cells == cells
    values, position, counts = np.unique(cells[seen], return_inverse=True, return_counts=True)
    n, below, series = len(position), np.cumsum(counts), EXACT
    widths = np.diff(ndtri(np.r_[0, below] / n).clip(-3, 3)) if len(values) < n else 0
    if np.sum(counts * (counts > 1) * widths**2) / (12 * n) > COARSE:
        levels, series = interval_scores(counts / n)
    else:
        levels = ndtri((below - counts / 2) / n)
        if smooth and len(values) > 2 and (logs := _logarithms(values, counts, levels)) is not None:
            levels = logs
    scores = cells.copy()
    scores[seen] = levels[position]
    return scores, series
