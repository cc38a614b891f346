"""The likelihood of a block's scores on a given graph, by EM, and the evidence for each of its edges."""

import numpy as np

from dgm.prepare.columns.latent import kernels
from dgm.prepare.columns.latent.graph import normalised
from dgm.prepare.columns.latent.noise import Noise

_STEPS = 12  # of EM in a round
_TOLERANCE = 0.1  # standard errors
_LINKED = 0.02  # a partial correlation below this leaves two missing cells all but independent
_APART = 1e-6  # added to the variances, to keep copies of a column apart


def expect(residuals: np.ndarray, missing: np.ndarray, precision: np.ndarray) -> np.ndarray:
    hidden = np.zeros_like(precision)
    kernels.expect(residuals, missing, precision, np.abs(normalised(precision)) > _LINKED, hidden)
    return hidden / len(residuals)


class Fit:
    """A model of n rows' second moments: the filled cells' `gram`, and what they leave `hidden`.

    `covariance` is the model's for the scores, and `latent` for their signals.
    """

    def __init__(self, gram: np.ndarray, hidden: np.ndarray, n: int) -> None:
        self.gram, self.hidden, self.n = gram + _APART * np.eye(len(gram)), hidden, n

    def maximise(self, edges: np.ndarray, noise: Noise) -> None:
        self.latent, self.covariance = noise.fit(self.gram + self.hidden, edges)
        self.precision = np.linalg.inv(self.covariance)

    def converge(self, edges: np.ndarray, noise: Noise) -> None:
        self.maximise(edges, noise)

    def information(self, latent_precision: np.ndarray) -> np.ndarray:
        lost = np.einsum("ij,ij->j", self.precision, self.hidden @ self.precision)
        return np.clip((self.precision.diagonal() - lost) / latent_precision.diagonal(), 1e-3, 1)


class Em(Fit):
    """A fit that has the cells, and so can fill them anew as it improves."""

    def __init__(self, cells: np.ndarray, design: np.ndarray, shares: np.ndarray) -> None:
        self.missing, self.design = np.isnan(cells), design
        self.solve = shares[:, None] * np.linalg.pinv(design)
        self.n = max(len(cells) - design.shape[1] + 1, 2)
        self.effects, self.residuals = np.zeros((design.shape[1], cells.shape[1])), np.nan_to_num(cells)
        self._regress()
        share = self.missing.mean(axis=0)
        self.hidden = np.diag(self.gram.diagonal() * share / (1 - share))

    def _regress(self) -> None:
        change = self.solve @ self.residuals + self.solve @ self.design @ self.effects - self.effects
        self.effects += change
        self.residuals -= self.design @ change
        self.gram = self.residuals.T @ self.residuals / (self.n - 1) + _APART * np.eye(change.shape[1])

    def converge(self, edges: np.ndarray, noise: Noise) -> None:
        self.maximise(edges, noise)
        if not self.missing.any():
            return
        for _ in range(_STEPS):
            before = self.precision
            self.hidden = expect(self.residuals, self.missing, before)
            self._regress()
            self.maximise(edges, noise)
            scale = 1 / np.sqrt(before.diagonal())
            change = np.abs(self.precision - before) * np.outer(scale, scale)
            if change.max(axis=0).mean() * np.sqrt(self.n) < _TOLERANCE and change.max() < 0.03:
                break


def _evidence(
    latent: np.ndarray, precision: np.ndarray, edges: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """Each edge's squared partial correlation as the cells show it, in the better of its two regressions."""
    spread, own = np.zeros_like(latent), precision.diagonal()
    kernels.spreads(latent, edges, spread)
    gain = precision**2 / own[:, None] * spread
    shown = gain / (1 + gain) * information[:, None] * spread / (spread + (1 / information - 1) / own + 1e-12)
    return np.maximum(shown, shown.T)


def sure_edges(fit: Fit, edges: np.ndarray, least: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """An edge of the model is restored to full strength, so its evidence has to be judged apart."""
    precision = np.linalg.inv(fit.latent)
    evidence = _evidence(fit.latent, precision, edges, fit.information(precision))
    return evidence * np.outer(trust, trust) > least**2
