"""How a score relates to the normal variable z that it stands for.

A score of variance 1 is sum_k a_k He_k(z) / sqrt(k!), plus any noise of its own. By Mehler's formula, two
scores whose variables have correlation rho have correlation sum_k a_k b_k rho^k. Solving that for rho is the
method of moments for a polychoric correlation. An exact column has a_1 = 1.
"""

from dataclasses import dataclass

import numpy as np

from dgm.prepare.columns.latent.graph import find_edges, fit_covariance, normalised

TERMS = 10
EXACT = np.eye(TERMS)[0]
_LEAST_SIGNAL = 0.15  # of a score's variance; undoing more noise than this would mostly enlarge errors
_SHARPEST = 0.15  # the least share of a score's conditional variance that is left without its noise
_PLAUSIBLE = 0.85  # a correlation between rates
_STRONGEST = 0.995
_CLEARLY = 6  # in chi-squared


@dataclass(frozen=True)
class Noise:
    """Covariances are in the scores' units, in which the signal of a score is a_1 z."""

    hermite: np.ndarray  # column x term

    @property
    def variance(self) -> np.ndarray:
        return 1 - np.maximum(self.hermite[:, 0] ** 2, _LEAST_SIGNAL)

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
        own = np.maximum(covariance.diagonal(), 1e-12)
        signal = np.maximum(own - self.variance, _LEAST_SIGNAL * own)
        strongest = np.max(np.abs(covariance) * edges / np.sqrt(np.outer(signal, signal)), axis=1)
        noise = np.maximum(own - signal * strongest / _PLAUSIBLE, 0)
        return self.scaled(which & (strongest > _PLAUSIBLE), np.minimum(noise / (self.variance + 1e-12), 1))

    def sketch(self, covariance: np.ndarray, sure: float, n: int, most: int) -> np.ndarray:
        """The scores' correlations on a graph in which each column chooses up to `most` neighbours."""
        correlation, edges = normalised(covariance), find_edges(covariance, sure, n, most)
        return self.bounded(correlation, edges).fit(correlation, edges)[1]

    def scaled(self, which: np.ndarray, share: np.ndarray | float) -> "Noise":
        """With only this share of the noise of some columns."""
        hermite = (self.hermite.T * np.sqrt(share)).T
        hermite[:, 0] = np.sqrt(1 - share * self.variance)
        return Noise(np.where(which[:, None], hermite, self.hermite))

    def where_seen(
        self, doubted: np.ndarray, precision: np.ndarray, edges: np.ndarray, n: int, sure: float
    ) -> "Noise":
        """Take as exact those `doubted` columns, such as a dose, whose levels are themselves the cause.

        Given a coarse view, its neighbours stay dependent, by an amount that its noise predicts. Given the
        cause, they do not. A pair that fits neither account has an edge of its own, and counts for neither.
        """
        variances, scale = self.variance, 1 / np.sqrt(precision.diagonal())
        partials = precision * np.outer(scale, scale)
        costs, sums = np.zeros((2, len(edges))), np.zeros((2, len(edges)))
        for j in np.flatnonzero(doubted & (edges.sum(axis=1) > 1)):
            first, second = (np.flatnonzero(edges[j])[end] for end in np.triu_indices(edges[j].sum(), 1))
            # Sherman and Morrison's formula for the precision matrix without this column's noise.
            share = min(variances[j] * precision[j, j], 0.95)
            found, leak = (
                partials[first, second],
                -share / (1 - share) * partials[j, first] * partials[j, second],
            )
            errors = np.minimum(n * np.array([found, found - leak]) ** 2, sure**2)
            telling = leak * (errors.min(axis=0) < sure**2)
            costs[:, j], sums[:, j] = errors.sum(axis=1), (found @ telling, leak @ telling)
        # Items that are joined to items are judged together, unless one's own evidence is overwhelming.
        among_items = doubted & (edges @ doubted.astype(float) > edges.sum(axis=1) / 2)
        shown, predicted = sums[:, among_items].sum(axis=1)
        predicted = max(predicted, 1e-12)
        error = 1 / np.sqrt(n * predicted)
        # Skewed views show only about half of what is predicted, so exact levels must show next to none.
        if error < 0.11 and abs(shown / predicted) < np.clip(2.5 * error, 0.04, 0.15):
            together = costs[0] < costs[1] + _CLEARLY
        else:
            together = 4 * costs[0] + 3 * sure**2 < costs[1]
        exact = np.where(among_items, together, costs[0] + _CLEARLY < costs[1])
        return Noise(np.where(exact[:, None], EXACT, self.hermite))
