"""Two ends' normal scores as one, which is close to standard normal for a pair with no edge.

Every array has a row for each end. An end's `overlap` is the variance of its estimate, relative to that from
a regression on all the other columns. The two estimates have the correlation sqrt(overlap_0 overlap_1).
"""

import numpy as np

EVEN = 0.03  # makes the ends' shares equal where both overlaps are near 1, and the best shares are 0 / 0
UNLISTED = 0.9  # an end that did not list the other has a score within this share of the scan's threshold
CAUTION = 0.8  # the part of the two ends' independence that is believed


def shares(overlap: np.ndarray) -> np.ndarray:
    """The ends' shares in the estimate of least variance. A hub's leaves know the edge best."""
    unscaled = overlap[::-1] * (1 - overlap + EVEN)
    return unscaled / unscaled.sum(axis=0)


def correlation(overlap: np.ndarray) -> np.ndarray:
    return np.sqrt(overlap.prod(axis=0))


def completed(z: np.ndarray, listed: np.ndarray, overlap: np.ndarray, floor: float) -> np.ndarray:
    """An end whose scan did not pass the other gets the score that the other end's predicts."""
    return np.where(listed, z, np.clip(correlation(overlap) * z[::-1], -UNLISTED * floor, UNLISTED * floor))


def pooled(z: np.ndarray, overlap: np.ndarray, conditional_variance: np.ndarray) -> np.ndarray:
    """The absolute value of the pooled score.

    Where the ends share neighbours, `conditional_variance` is small, and doubt about one of those edges
    misleads both ends alike. So their agreement counts for less.
    """
    weights = shares(overlap) * np.sqrt(overlap)
    believed = 1 - CAUTION * (1 - correlation(overlap)) * conditional_variance.prod(axis=0)
    deviation = np.sqrt((weights**2).sum(axis=0) + 2 * believed * weights.prod(axis=0))
    return np.abs((weights * z).sum(axis=0)) / deviation
