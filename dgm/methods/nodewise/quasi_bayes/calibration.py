"""From evidence to calibrated probabilities, by the local false discovery rate of Efron (2004).

One normal slab rarely has the shape of the true effects. So the |z| of all pairs are fitted by EM as a
mixture of N(0, 1) and N(+-mu, 1) on a grid of mu, and an edge's probability is one minus the null's share.
"""

from dataclasses import dataclass
from math import erfc

import numpy as np

from dgm.kernels.jit import fast_kernel

_MEANS = np.array([0, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 10])
_TOP = 9.0  # every |z| beyond this is an edge
_BINS = 90
# The imagined pairs: so many with no edge beside one with; the edges that q predicts among this share of the
# pairs; and if that share is fewer than _FEWEST pairs, the rest of those in the proportions of q.
_NULLS, _SHARE, _FEWEST = 10, 0.01, 20
_DENSEST = 0.15  # for those last: among a few columns, q would follow every column that is added


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # on _MEANS

    def log_factor(self, z: np.ndarray) -> np.ndarray:
        """The log Bayes factor for an edge."""
        grid, means = np.linspace(0, 40, 801)[:, None], _MEANS[1:]
        terms = np.logaddexp(grid * means, -grid * means) - np.log(2) - means**2 / 2
        curve = np.logaddexp.reduce(terms + np.log(self.weights[1:] / self.weights[1:].sum()), axis=1)
        return np.interp(np.abs(z), grid[:, 0], curve)

    @property
    def odds(self) -> float:
        """Of an edge, before its z is seen."""
        return float(self.weights[1:].sum() / self.weights[0])


@fast_kernel
def _maximise(counts: np.ndarray, chances: np.ndarray, extra: np.ndarray, weights: np.ndarray) -> None:
    """EM for the weights; chances[bin, component] is a bin's probability, and `extra` are prior counts."""
    updated = np.empty(len(weights))
    for _ in range(500):
        for k in range(len(weights)):
            updated[k] = extra[k]
        for b in range(len(counts)):
            density = 1e-300
            for k in range(len(weights)):
                density += chances[b, k] * weights[k]
            for k in range(len(weights)):
                updated[k] += counts[b] * chances[b, k] * weights[k] / density
        total = 0.0
        for k in range(len(weights)):
            total += updated[k]
        for k in range(len(weights)):
            weights[k] = updated[k] / total


def fit_mixture(z: np.ndarray, pairs: int, floor: float, q: float) -> Mixture:
    """Fit to `pairs` scores, of which all above `floor` are in `z`. q guesses the edges' share."""
    cuts = np.concatenate([[0], np.linspace(floor, _TOP, _BINS), [np.inf]])
    counts = np.histogram(np.abs(z), cuts)[0].astype(float)
    counts[0] += pairs - len(z)
    beyond = (
        np.array([[erfc((c - mu) / 2**0.5) + erfc((c + mu) / 2**0.5) for mu in _MEANS] for c in cuts]) / 2
    )
    slab = np.full(len(_MEANS) - 1, 1 / (len(_MEANS) - 1))
    weights = np.concatenate([[1 - q], q * slab])
    # Imagined pairs are the weights' prior. They decide in a table of a few columns, and in any table they
    # keep EM from declaring that edges of some strength do not exist.
    imagined = np.concatenate([[_NULLS], (1 + _SHARE * q * pairs) * slab])
    share = min(q, _DENSEST)
    imagined += max(_FEWEST - _SHARE * pairs, 0) * np.concatenate([[1 - share], share * slab])
    _maximise(counts, np.maximum(-np.diff(beyond, axis=0), 0), imagined, weights)
    return Mixture(weights)
