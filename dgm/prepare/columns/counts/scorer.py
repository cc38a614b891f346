"""From counts to scores that are linear in the log rates, free of depth, and weighed by their information."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.counts.poisson import Margins, fit_margins
from dgm.prepare.columns.latent.caution import rarity
from dgm.prepare.columns.latent.graph import sure_deviate
from dgm.prepare.columns.latent.noise import TERMS, Noise
from dgm.prepare.columns.units import cells_of, groups_of, share_out
from dgm.prepare.profile import shape_of

_EVENING = 0.25  # a score is divided by this power of its information; 1/2 would give equal variances
_SHALLOWEST = 0.2  # a cell counts as having at least this much of its column's mean information
_FEW = 128  # columns; among more, what the depth takes from the scores is too little for the graph to matter


class Setting(NamedTuple):
    """What is known of each row."""

    depth: np.ndarray
    rank: np.ndarray  # the depth's normal score
    design: np.ndarray  # 1, covariates and factors

    @property
    def curves(self) -> np.ndarray:
        return np.array([self.design[0], self.rank, self.rank**2 - 1])


def _information(margins: Margins, prior: np.ndarray) -> np.ndarray:
    """Roughly the share of e's variance that a count is expected to explain."""
    odds = margins.variance[:, None] * np.exp(np.clip(prior + margins.variance[:, None] / 4, -30, 30))
    return odds / (1 + odds)


def _weights(information: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Deep rows tell more and vary more. Left so, a few rows would rule; made equal, the rest add noise."""
    return np.maximum(information / typical[:, None], _SHALLOWEST) ** -_EVENING


def _fit_columns(rows: Setting, table: Table, columns: np.ndarray) -> Arrays:
    counts = table.cached(cells_of).T[columns]
    margins, seen = fit_margins(counts, rows.depth, rows.design), counts == counts
    prior = margins.effects @ rows.design + rows.depth
    (mean, share), information = margins.posterior(counts, prior), _information(margins, prior)
    typical = information.mean(axis=1)
    weights = _weights(information, typical)
    drift = (mean * weights) @ np.linalg.pinv(rows.curves) / seen.mean(axis=1, keepdims=True)
    scores = np.where(seen, mean * weights - drift @ rows.curves, np.nan)
    shape, z = shape_of(scores.T), mean / np.sqrt(margins.variance[:, None])
    hermite = np.zeros((len(columns), TERMS))
    for k, expected in enumerate((z, (z * z - share) / np.sqrt(2))):  # He_k(z) / sqrt(k!), given the cell
        hermite[:, k] = np.mean(scores * expected, axis=1, where=seen) / (shape.sd + 1e-12)
    hermite /= np.maximum(np.linalg.norm(hermite, axis=1, keepdims=True), 1)
    variances = information * weights**2
    return margins._asdict() | {
        "typical": typical,
        "drift": drift,
        "sd": shape.sd + 1e-12,
        "hermite": hermite,
        "rarity": rarity(shape),
        # Two columns vary most in the same rows, which inflates the variance of their correlation.
        "unevenness": 1 - variances.mean(axis=1) / np.sqrt(np.mean(variances**2, axis=1)),
    }


@dataclass(frozen=True)
class Scorer:
    """A score is the standardised E[e], plus the design's effects on the same scale."""

    margins: Margins
    typical: np.ndarray
    drift: np.ndarray  # what is left of the depth's effect
    sd: np.ndarray
    hermite: np.ndarray  # of the standardised E[e]
    rarity: np.ndarray
    unevenness: np.ndarray
    pull: np.ndarray | None = None  # the scores' precision matrix times `slopes`; None if it is diagonal

    @classmethod
    def fit(cls, job: Job, name: str, counts: np.ndarray, rows: Setting) -> "Scorer":
        parts = share_out(job, name, counts.T, partial(_fit_columns, rows), groups_of(np.arange(len(counts))))
        figures = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        scorer = cls(Margins(figures.pop("effects"), figures.pop("variance")), **figures)
        if len(counts) > _FEW or len(rows.design) > 1:
            return scorer
        residuals = scorer._residuals(counts, rows)
        # The strongest edges come first: at the start, the weaker ones may be the depth's own doing.
        for strictness in (4, 3, 2.5, 2, 1.5, 1.25, 1, 1, 1):
            covariance = np.cov(scorer._restored(residuals, rows).T) + 1e-6 * np.eye(len(counts))
            sd, sure = np.sqrt(covariance.diagonal()), strictness * sure_deviate(len(counts))
            sparse = Noise(scorer.series(sd)).sketch(covariance, sure, len(residuals), most=3)
            scorer = replace(scorer, pull=np.linalg.solve(sparse * np.outer(sd, sd), scorer.slopes))
        return scorer

    @property
    def slopes(self) -> np.ndarray:
        """Of the scores on the log rates."""
        return self.hermite[:, 0] / np.sqrt(self.margins.variance) + 1e-9

    def series(self, sd: np.ndarray) -> np.ndarray:
        """The Hermite series of whole scores of these standard deviations. All that was added is signal."""
        sd = np.maximum(sd, 1)
        hermite = self.hermite / sd[:, None]
        hermite[:, 0] = np.sqrt(1 - (1 - self.hermite[:, 0] ** 2) / sd**2)
        return hermite

    def _residuals(self, counts: np.ndarray, rows: Setting) -> np.ndarray:
        prior = self.margins.effects @ rows.design + rows.depth
        scores = self.margins.posterior(counts, prior)[0] * _weights(
            _information(self.margins, prior), self.typical
        )
        return np.where(counts == counts, (scores - self.drift @ rows.curves) / self.sd[:, None], 0).T

    def _restored(self, residuals: np.ndarray, rows: Setting) -> np.ndarray:
        """The estimated depth took with it the part of the scores that moves all alike. Give that back.

        Otherwise they would sum to 0, and all pairs would be dependent. What the graph cannot predict of
        that part is replaced by the depth's own score, which has the right variance and is uncorrelated.
        """
        pull = self.slopes if self.pull is None else self.pull
        precision = pull @ self.slopes
        return residuals + np.outer(
            rows.rank / np.sqrt(precision) - residuals @ pull / precision, self.slopes
        )

    def __call__(self, counts: np.ndarray, rows: Setting) -> np.ndarray:
        """Rows first, for counts with the columns first."""
        scores = self._restored(self._residuals(counts, rows), rows)
        scores += rows.design[1:].T @ (self.margins.effects[:, 1:].T * self.slopes)
        return np.where(counts.T == counts.T, scores, np.nan)
