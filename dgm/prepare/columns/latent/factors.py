"""The components that move so many columns that no sparse graph accounts for them.

They only serve to keep the graph behind the missing and coarse cells sparse, and stay in the data.
"""

from typing import NamedTuple

import numpy as np

from dgm.data.subsets import spread_over
from dgm.prepare.columns.latent.graph import find_edges, normalised, sure_deviate
from dgm.prepare.factors.breadth import SMALL
from dgm.prepare.factors.sample import Tall
from dgm.prepare.factors.search import learn_factors
from dgm.prepare.factors.spectrum import count_spikes, spectrum

_COUNTS = np.array([0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25])
_GLIMPSE, _JOINED = 768, 256  # columns whose components are found, and those of them whose edges are counted
_WEAKEST = 3  # times the noise; a lesser component says little of any one row
_WORTH = 0.15  # edges per column that a factor must save, besides
_LEAST_SAVING = 15


class Components(NamedTuple):
    """The rest of a component, besides its signal, is the columns' own noise.

    Without that they would be linearly dependent.
    """

    weights: np.ndarray  # column x factor: the cells times these are uncorrelated scores
    slopes: np.ndarray  # likewise, each of length 1: of the columns on the scores
    shares: np.ndarray  # of each score, that is signal

    def scores(self, residuals: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Each row's factors, given the cells that it has. The others are 0 in `residuals`."""
        found = first = residuals @ self.weights
        if self.weights.size and missing.any():
            for _ in range(4):
                found = first + (found @ self.slopes.T * missing) @ self.weights
        return found


def _directions(cells: np.ndarray) -> np.ndarray:
    """The leading components whose removal leaves the fewest edges. A graph's own components save none."""
    n, p = cells.shape
    if not (most := min(p // 8, n // 8, _COUNTS[-1])):
        return np.empty((p, 0))
    found = spectrum(correlation := normalised(cells.T @ cells).astype(np.float32), most)
    sizes, some = found.variances, spread_over(p, _JOINED)
    noise = (p - np.r_[0, sizes.cumsum()]) / (p - np.arange(most + 1))  # per column, given so many components
    edge = max((1 + np.sqrt(p / n)) ** 2, _WEAKEST)  # Marchenko and Pastur's
    standing = np.cumprod(sizes > edge * noise[:-1]).sum()
    # With few rows or many columns, a factor saves few sure edges, but it stands out on many columns.
    broad = count_spikes(found, n)[1] if p > min(n / 2, _JOINED) else 0
    counts, price = np.unique(_COUNTS.clip(broad, standing)), _WORTH * len(some) + _LEAST_SAVING

    def cost(count: int) -> float:
        part = found.directions[some, :count]
        rest = correlation[some][:, some] - part * (sizes[:count] - noise[count]) @ part.T
        return find_edges(rest, sure_deviate(len(some)), n).sum() / 2 + price * count

    best, least = counts[0], np.inf
    for count in counts if len(counts) > 1 else ():
        if price * count < least and (total := cost(count)) < least:
            best, least = count, total
    return found.directions[:, :best]


def loadings(residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the principal components of these centred cells, and the share of each that is signal."""
    p = residuals.shape[1]
    some = residuals[:, spread_over(p, _GLIMPSE)]
    scores = some @ _directions(some)
    for _ in range(3):  # subspace iteration on all the columns
        found = np.linalg.qr(residuals.T @ scores)[0]
        scores = residuals @ found
    sizes = np.sum(scores**2, axis=0)
    noise = (np.vdot(residuals, residuals) - sizes.sum()) / (p - len(sizes))
    return found, 1 - np.sqrt(noise / np.maximum(sizes, noise + 1e-300))


def components(residuals: np.ndarray, variables: int, coarse: bool) -> Components:
    """Of these centred cells, which stand for so many `variables` if some are a category's levels.

    Among few columns, principal components would take a part of the graph too. The model of hidden factors
    does not, but it could mistake the noise in `coarse` scores for a factor, so there it only refines them.
    """
    n, p = residuals.shape
    directions, shares = loadings(residuals)
    if p in SMALL and variables in SMALL and (len(shares) or not coarse):
        covariance = residuals.T @ residuals / n
        if found := learn_factors(Tall(normalised(covariance).astype(np.float32), n - 1), p, small=True):
            weights = found.weights / np.sqrt(covariance.diagonal().clip(1e-12))[:, None]
            lengths = np.linalg.norm(slopes := covariance @ weights, axis=0)
            return Components(weights * lengths, slopes / lengths, 1 - np.sqrt(1 - found.reliabilities))
    return Components(directions, directions, shares)
