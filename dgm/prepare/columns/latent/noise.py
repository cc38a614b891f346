"""How a score relates to the normal variable z that it stands for.

A score of variance 1 is sum_k a_k He_k(z) / sqrt(k!), plus any noise of its own. By Mehler's formula, two
scores whose variables have correlation rho have correlation sum_k a_k b_k rho^k. Solving that for rho is the
method of moments for a polychoric correlation. An exact column has a_1 = 1.
"""

from dataclasses import dataclass

import numpy as np

from dgm.prepare.columns.latent.graph import fit_covariance, normalised

TERMS = 10
EXACT = np.eye(TERMS)[0]
_LEAST_SIGNAL = 0.15  # of a score's variance; undoing more noise than this would mostly enlarge errors
_SHARPEST = 0.15  # the least share of a score's conditional variance that is left without its noise
_PLAUSIBLE = 0.9  # a correlation between rates
_STRONGEST = 0.995


@dataclass(frozen=True)
class Noise:
    """Covariances are in the scores' units, in which the signal of a score is a_1 z."""

    hermite: np.ndarray  # column x term

    @property
    def variance(self) -> np.ndarray:
        return 1 - np.maximum(self.hermite[:, 0] ** 2, _LEAST_SIGNAL)

    @property
    def own(self) -> np.ndarray:
        """The part of the `variance` that is no function of z."""
        return np.clip(1 - np.sum(self.hermite**2, axis=1), 0, self.variance)

    def _series(self, rho: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The terms after the first."""
        total = np.zeros_like(rho)
        for term in self.hermite.T[:0:-1]:
            total = (total + term[source] * term[target]) * rho
        return total * rho

    def removed(self, covariance: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The signals' covariance from the scores', on the diagonal and the edges."""
        signal = covariance.copy()
        source, target = np.nonzero(edges)
        scale = np.sqrt((1 - self.variance)[source] * (1 - self.variance)[target])
        rho = np.zeros(len(source))
        for step in _STRONGEST / 2.0 ** np.arange(1, 17):  # bisection
            rho += step * np.sign(covariance[edges] - scale * rho - self._series(rho, source, target))
        coarse = self.variance[source] + self.variance[target] > 0
        signal[edges] = np.where(coarse, scale * rho, covariance[edges])
        own = covariance.diagonal()
        np.fill_diagonal(signal, np.maximum(own - self.variance, _LEAST_SIGNAL * own))
        return signal

    def added(self, signal: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The scores' covariance, with these variances, from the signals'."""
        scale, index = np.sqrt(np.maximum(1 - self.variance, signal.diagonal())), np.arange(len(signal))
        rho = signal / np.outer(scale, scale)
        covariance = signal + self._series(rho, index[:, None], index)
        np.fill_diagonal(covariance, np.maximum(variances, covariance.diagonal()))  # so it stays definite
        return covariance

    def fit(self, covariance: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The signals' covariance on a graph, and the scores' covariance that follows from it."""
        plain = fit_covariance(covariance, edges)
        if not self.variance.any():
            return plain, plain
        unexplained = 1 / (np.linalg.inv(plain).diagonal() * plain.diagonal())
        signal = fit_covariance(self.removed(covariance, edges), edges, _SHARPEST * unexplained)
        return signal, self.added(signal, plain.diagonal())

    def bounded(self, covariance: np.ndarray, edges: np.ndarray, which: np.ndarray | bool = True) -> "Noise":
        """With less noise in those columns whose covariances would need nearly perfect correlations."""
        noise, shares = self, np.ones(len(edges))
        for share in np.linspace(0.8, 0, 5):
            strongest = np.max(np.abs(normalised(noise.removed(covariance, edges))) * edges, axis=1)
            if not (implausible := which & (strongest > _PLAUSIBLE)).any():
                break
            shares[implausible] = share
            noise = self.steadier(shares)
        return noise

    def steadier(self, shares: np.ndarray) -> "Noise":
        """With only these shares of the noise that is no function of z."""
        total = np.maximum(np.sum(self.hermite**2, axis=1), 1e-12)
        return Noise(self.hermite * np.sqrt((1 - shares * (1 - total)) / total)[:, None])

    def exact(self, which: np.ndarray) -> "Noise":
        return Noise(np.where(which[:, None], EXACT, self.hermite))
