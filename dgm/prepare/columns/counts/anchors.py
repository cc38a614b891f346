"""Learn each row's depth and hidden factors, and whether counts drop out, from the most abundant columns.

Covariates and factors multiply the rates. Only given them is a score linear in what remains.
"""

import numpy as np
from scipy.special import ndtr

from dgm.prepare.columns.counts.poisson import Dropouts, find_dropouts, fit_margins
from dgm.prepare.columns.counts.scorer import Scorer, Setting
from dgm.prepare.columns.latent import factors
from dgm.prepare.columns.latent.graph import least_correlation, sure_deviate

_FOR_DROPOUTS = 48  # columns; among low counts, a dropout cannot be told from any other 0
_CLOSER = 1.05  # how much more dependence the model with dropouts must show
_RANKS = np.linspace(-2.5, 2.5, 21)


def most_abundant(counts: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.argsort(-np.nanmean(np.minimum(counts, 5), axis=1), kind="stable")[:most])


class Anchors:
    """The model of some columns, fitted together with the rows' depths and factors from a first guess."""

    def __init__(
        self,
        counts: np.ndarray,
        known: np.ndarray,
        depth: np.ndarray,
        guess: np.ndarray,
        dropouts: Dropouts | None,
    ) -> None:
        depth, design = depth.copy(), np.vstack([known, guess / guess.std(axis=1, keepdims=True)])
        self.factors, self.dropouts = len(guess), dropouts
        margins = fit_margins(counts, depth, design, dropouts, self.factors)
        self._quantiles = np.quantile(depth, ndtr(_RANKS))
        self.rows = self._setting(depth, design)
        self.scorer = Scorer.of(margins, counts, self.rows)
        residuals = np.nan_to_num(self.scorer(counts, self.rows))
        residuals -= known.T @ (np.linalg.pinv(known.T) @ residuals)
        self.residuals = residuals / (residuals.std(axis=0) + 1e-12)

    def _setting(self, depth: np.ndarray, design: np.ndarray) -> Setting:
        return Setting(depth, np.interp(depth, self._quantiles, _RANKS), design)

    def locate(self, counts: np.ndarray, known: np.ndarray) -> Setting:
        """Rows that it was not fitted to."""
        return self._setting(*self.scorer.margins.locate(counts, known))

    def dependence(self) -> float:
        """How much the columns' closest neighbours explain of them, beyond chance."""
        n, p = self.residuals.shape
        closest = np.max((self.residuals.T @ self.residuals / n - np.eye(p)) ** 2, axis=1)
        return float(np.maximum(closest - least_correlation(sure_deviate(p), n) ** 2, 0).sum())


def fit_anchors(counts: np.ndarray, known: np.ndarray) -> Anchors:
    depth = np.log((np.nansum(np.sqrt(counts), axis=0) + 1) / (np.sum(counts >= 0, axis=0) + 1))
    model = Anchors(counts, known, depth - depth.mean(), known[:0], None)
    if dropouts := find_dropouts(counts[most_abundant(counts, _FOR_DROPOUTS)], model.rows.depth, known):
        # Zeros in excess may also be real absences. Then they are what a column's neighbours predict.
        other = Anchors(counts, known, model.rows.depth, known[:0], dropouts)
        model = other if other.dependence() > _CLOSER * model.dependence() else model
    for _ in range(2):
        found = (model.residuals @ factors.loadings(model.residuals)[0]).T
        if not model.factors:
            # Weaker components may be only the curvature that the stronger ones give to these scores.
            found = found[found.var(axis=1) > found.var(axis=1).max(initial=0) / 3]
        if len(found) <= model.factors:
            break
        model = Anchors(counts, known, model.rows.depth, found, model.dropouts)
    return model
