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
_FAINTEST = 0.03  # a signal below this is taken as this, where only its order of size matters
_DOUBT = 0.15  # the relative error of the noise that is no function of z, which no number of rows removes
_ERRORS = 2  # standard errors
_SHARPEST = 0.12  # the least share of a score's variance given its closest neighbour that is not noise
_PLAUSIBLE = 0.9  # a correlation between rates
_GRID = 0.995 * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 129))  # of correlations


@dataclass(frozen=True)
class Noise:
    """Covariances are in the scores' units, in which the signal of a score is a_1 z."""

    hermite: np.ndarray  # column x term

    @property
    def variance(self) -> np.ndarray:
        return 1 - np.maximum(self.hermite[:, 0] ** 2, _LEAST_SIGNAL)

    def errors(self, n: int, sampled: int) -> np.ndarray:
        """Of a count's ratio of noise to signal, in n rows, if its model was fitted to `sampled` of them."""
        signal, own = 1 - self.variance, np.maximum(1 - np.sum(self.hermite**2, axis=1), 0)
        approximate = _DOUBT * np.minimum(own, self.variance) / signal
        extrapolated = _ERRORS * np.sqrt(2 * max(1 / sampled - 1 / n, 0)) * own / signal**2
        ignored = 1 / np.maximum(self.hermite[:, 0] ** 2, _FAINTEST) - 1 / signal
        return np.linalg.norm([approximate, extrapolated, ignored], axis=0)

    def closeness(self, covariance: np.ndarray) -> np.ndarray:
        """Roughly the sizes of the signals' correlations."""
        signal = np.maximum(self.hermite[:, 0] ** 2, _FAINTEST)
        return np.abs(normalised(covariance)) / np.sqrt(np.outer(signal, signal))

    def removed(self, covariance: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """The signals' covariance from the scores', on the diagonal and the edges."""
        signal = covariance.copy()
        source, target = np.nonzero(edges & (self.variance[:, None] + self.variance > 0))
        terms = self.hermite[source] * self.hermite[target]
        terms[:, 0] = scale = np.sqrt((1 - self.variance)[source] * (1 - self.variance)[target])
        # Each pair's covariance is tabulated over rho, and read backwards.
        curves = terms @ _GRID ** np.arange(1, TERMS + 1)[:, None]
        shown, each = covariance[source, target], np.arange(len(source))
        above = np.count_nonzero(curves[:, 1:-1] < shown[:, None], axis=1) + 1
        low, high = curves[each, above - 1], curves[each, above]
        within = np.clip((shown - low) / np.maximum(high - low, 1e-12), 0, 1)
        signal[source, target] = scale * (_GRID[above - 1] + within * (_GRID[above] - _GRID[above - 1]))
        own = covariance.diagonal()
        np.fill_diagonal(signal, np.maximum(own - self.variance, _LEAST_SIGNAL * own))
        return signal

    def added(self, signal: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The scores' covariance, with these variances, from the signals'."""
        scale = np.sqrt(np.maximum(1 - self.variance, signal.diagonal()))
        rho, rest = signal / np.outer(scale, scale), np.zeros_like(signal)
        last = np.flatnonzero(self.hermite.any(axis=0)).max(initial=0)
        for term in self.hermite.T[last:0:-1]:  # Horner's rule, for the terms after the first
            rest += np.outer(term, term)
            rest *= rho
        covariance = signal + rest * rho
        np.fill_diagonal(covariance, np.maximum(variances, covariance.diagonal()))  # so it stays definite
        return covariance

    def fit(self, covariance: np.ndarray, edges: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The signals' covariance on a graph, and the scores' covariance that follows from it."""
        if not self.variance.any():
            return (plain := fit_covariance(covariance, edges)), plain
        signal = self.removed(covariance, edges)
        # What its neighbours leave of a signal is a difference, and not known to be less than its own error.
        unexplained = 1 - np.max(normalised(covariance) ** 2 * edges, axis=1)
        error = np.minimum(_ERRORS * self.variance / (np.sqrt(n) * signal.diagonal()), 0.5 * unexplained)
        signal = fit_covariance(signal, edges, np.maximum(_SHARPEST * unexplained, error))
        return signal, self.added(signal, covariance.diagonal())

    def bounded(self, covariance: np.ndarray, edges: np.ndarray, which: np.ndarray | bool = True) -> "Noise":
        """With less noise in those columns whose covariances would need nearly perfect correlations."""
        noise = self
        for lesser in self.ladder(np.full(len(edges), which)):
            strongest = np.max(np.abs(normalised(noise.removed(covariance, edges))) * edges, axis=1)
            if not (implausible := which & (strongest > _PLAUSIBLE)).any():
                break
            noise = Noise(np.where(implausible[:, None], lesser.hermite, noise.hermite))
        return noise

    def ladder(self, which: np.ndarray) -> list["Noise"]:
        """Less and less noise in some columns. First goes their `own`, and last they are exact."""
        total = np.maximum(np.sum(self.hermite**2, axis=1, keepdims=True), 1e-12)
        gains = (np.sqrt(1 + gone * which[:, None] * (1 / total - 1)) for gone in (0.25, 0.5, 0.75, 1))
        return [*(Noise(self.hermite * gain) for gain in gains), self.exact(which)]

    def take(self, which: np.ndarray) -> "Noise":
        return Noise(self.hermite[which])

    def exact(self, which: np.ndarray) -> "Noise":
        return Noise(np.where(which[:, None], EXACT, self.hermite))
