"""From evidence to calibrated probabilities, by the local false discovery rate of Efron (2004).

One normal slab rarely has the shape of the true effects. So the |z| of all pairs are fitted as a
mixture of N(0, 1) and N(+-mu, 1) on a grid of mu, and an edge's probability is one minus the null's share.
"""

from dataclasses import dataclass
from math import erfc

import numpy as np

_MEANS = np.array([0, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 10])
_GRID = np.linspace(0, 40, 801)
_LOG_FACTORS = np.log(np.cosh(np.outer(_GRID, _MEANS[1:]))) - _MEANS[1:] ** 2 / 2  # of each mean, at each |z|
_TOP = 9.0  # every |z| beyond this is an edge
_BINS = 90
# The imagined pairs: so many with no edge beside one with; the edges that q predicts among this share of the
# pairs; and if that share is fewer than _FEWEST pairs, the rest of those in the proportions of q.
_NULLS, _SHARE, _FEWEST = 10, 0.01, 20
_DENSEST = 0.15  # for those last: among a few columns, q would follow every column that is added
_erfc = np.vectorize(erfc, otypes=[float])  # SciPy's is slow to import


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # on _MEANS

    def log_factor(self, z: np.ndarray) -> np.ndarray:
        """The log Bayes factor for an edge."""
        peak = _LOG_FACTORS.max(axis=1)
        curve = (
            np.log(np.exp(_LOG_FACTORS - peak[:, None]) @ self.weights[1:] / self.weights[1:].sum()) + peak
        )
        return np.interp(np.abs(z), _GRID, curve)

    @property
    def odds(self) -> float:
        """Of an edge, before its z is seen."""
        return float(self.weights[1:].sum() / self.weights[0])


def _maximise(counts: np.ndarray, chances: np.ndarray, extra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The best weights; chances[bin, component] is a bin's probability, and `extra` are prior counts.

    The objective is concave. Newton's method takes relative steps, held back where a weight is falling.
    """
    total = counts.sum() + extra.sum()
    for _ in range(100):
        shares = chances * weights / (chances @ weights)[:, None]
        gradient = counts @ shares + extra - total * weights
        curvature = shares.T * counts @ shares + np.diag(extra + np.maximum(-gradient, 0))
        step = np.linalg.solve(curvature, gradient)
        weights = weights * np.maximum(1 + step, 0.1)
        if np.abs(step).max() < 1e-5:
            break
    return weights / weights.sum()


def fit_mixture(z: np.ndarray, pairs: int, floor: float, q: float) -> Mixture:
    """Fit to `pairs` scores, of which all above `floor` are in `z`. q guesses the edges' share."""
    cuts = np.concatenate([[0], np.linspace(floor, _TOP, _BINS), [np.inf]])
    counts = np.histogram(np.abs(z), cuts)[0].astype(float)
    counts[0] += pairs - len(z)
    beyond = (_erfc((cuts[:, None] - _MEANS) / 2**0.5) + _erfc((cuts[:, None] + _MEANS) / 2**0.5)) / 2
    slab = np.full(len(_MEANS) - 1, 1 / (len(_MEANS) - 1))
    weights = np.concatenate([[1 - q], q * slab])
    # Imagined pairs are the weights' prior. They decide in a table of a few columns, and in any table they
    # keep the fit from declaring that edges of some strength do not exist.
    imagined = np.concatenate([[_NULLS], (1 + _SHARE * q * pairs) * slab])
    share = min(q, _DENSEST)
    imagined += max(_FEWEST - _SHARE * pairs, 0) * np.concatenate([[1 - share], share * slab])
    return Mixture(_maximise(counts, np.maximum(-np.diff(beyond, axis=0), 1e-300), imagined, weights))
