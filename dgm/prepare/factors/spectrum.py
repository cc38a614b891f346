"""Principal components, and how many of them stand out from noise."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

# A factor of variance theta shows in the spectrum if theta > sqrt(p / n) (Baik, Ben Arous and Péché, 2005).
# It is counted from this many times that.
STRENGTH = 2.0
_GAP = 1.5
_DOMINANT = 8  # columns' worth of variance; a sparse graph's components seldom have as much
_PASSES, _SPARE = 3, 6
_FEW, _ONE_IN = 15, 35  # columns, unless that is more than one in so many


class Spectrum(NamedTuple):
    variances: np.ndarray  # of the leading components, falling
    directions: np.ndarray  # one column of length 1 for each
    total: float  # the sum of all the components' variances
    squares: float  # the sum of their squares

    def first(self, count: int) -> "Spectrum":
        return self._replace(variances=self.variances[:count], directions=self.directions[:, :count])


def spectrum(covariance: np.ndarray, count: int) -> Spectrum:
    """By subspace iteration (Halko, Martinsson and Tropp, 2011), unless the matrix is small."""
    size = len(covariance)
    if size <= 2 * (count + _SPARE):
        variances, directions = np.linalg.eigh(covariance)
    else:
        basis = np.random.default_rng(0).standard_normal((size, count + _SPARE), np.float32)
        for _ in range(_PASSES):
            basis = qr(covariance @ (covariance @ basis), mode="economic", check_finite=False)[0]
        variances, rotation = np.linalg.eigh(basis.T @ (covariance @ basis))
        directions = basis @ rotation
    return Spectrum(
        variances[::-1][:count].astype(float).clip(1e-9),
        np.ascontiguousarray(directions[:, ::-1][:, :count]),
        float(covariance.trace(dtype=float)),
        float(np.vecdot(covariance, covariance).sum(dtype=float)),
    )


def has_gap(cells: np.ndarray) -> bool:
    """Whether one of a table's first components is well above both the next one and noise."""
    z = cells - cells.mean(axis=0)
    z = (z / (np.linalg.norm(z, axis=0) + 1e-300)).astype(np.float32)
    n, p = z.shape
    variances = spectrum(z @ z.T if n < p else z.T @ z, 11).variances
    noise = (1 + np.sqrt(p / n)) ** 2 * (1 - np.cumsum(variances[:-1]) / p)
    return bool((variances[:-1] > np.maximum(_GAP * np.maximum(variances[1:], noise), _DOMINANT)).any())


def threshold(width: np.ndarray | float) -> np.ndarray:
    """The sample variance of a factor of `STRENGTH`, over a Marchenko-Pastur bulk of mean 1.

    `width` is the bulk's variance, which for independent columns is p / n.
    """
    return 1 + width + (STRENGTH + 1 / STRENGTH) * np.sqrt(width)


def count_spikes(found: Spectrum, n: int) -> tuple[int, int]:
    """The last component that stands out from the bulk of those after it, and the last that does so
    without its few strongest columns. A graph's components, a hub's for one, are nothing without those.

    The bulk's width is measured, since a graph that has not been whitened away widens it.
    """
    p, taken = len(found.directions), np.arange(1, len(found.variances) + 1)
    rest = min(n, p) - taken
    mean = np.maximum(found.total - np.cumsum(found.variances), 1e-4 * found.total) / rest
    width = (found.squares - np.cumsum(found.variances**2)) / rest / mean**2 - 1
    heights = found.variances / (mean * threshold(np.maximum(width, rest / (max(n, p) - taken))))
    others = p - min(_FEW, p // _ONE_IN)
    reach = np.partition(found.directions.T**2, others - 1)[:, :others].sum(axis=1)
    return int(taken[heights > 1].max(initial=0)), int(taken[heights * reach > 1].max(initial=0))
