"""From counts to scores that are linear in the log rates, free of depth, and weighed by their information."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.prepare.columns.counts.poisson import Dropouts, Margins, fit_margins
from dgm.prepare.columns.latent.caution import rarity
from dgm.prepare.columns.latent.noise import TERMS
from dgm.prepare.columns.units import cells_of, groups_of, share_out
from dgm.prepare.profile import shape_of

_EVENING = 0.25  # a score is divided by this power of its information; 1/2 would give equal variances
_SHALLOWEST = 0.2  # a cell counts as having at least this much of its column's mean information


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
    log_odds = (prior + (np.log(margins.variance) + margins.variance / 4)[:, None]).astype(np.float32)
    return 1 / (1 + np.exp(-log_odds.clip(-30, 30)))


def _weights(information: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Deep rows tell more and vary more. Left so, a few rows would rule; made equal, the rest add noise."""
    return np.maximum(information / typical[:, None].astype(np.float32), _SHALLOWEST) ** -_EVENING


def _drift(scores: np.ndarray, seen: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """The scores' regressions on curves in depth, with the slopes shrunk as James and Stein's are.

    Among few rows they are mostly noise, and taking that away would cost degrees of freedom.
    """
    solve = np.linalg.pinv(curves)
    drift = scores @ solve
    squares = drift[:, 1:] ** 2 / (np.mean(scores**2, axis=1, keepdims=True) + 1e-300)
    noise = np.sum(solve[:, 1:] ** 2, axis=0)
    drift[:, 1:] *= 1 - noise / np.maximum(squares.mean(axis=0), noise + 1e-300)
    return drift / seen.mean(axis=1, keepdims=True)


def _figures(margins: Margins, counts: np.ndarray, rows: Setting) -> Arrays:
    """Those of a `Scorer`."""
    prior, seen = margins.prior(rows.depth, rows.design), counts == counts
    cells, information = margins.posterior(counts, prior), _information(margins, prior)
    mean, typical = cells.mean, information.mean(axis=1, dtype=float)
    weights = _weights(information, typical)
    drift = _drift(mean * weights, seen, rows.curves)
    scores = np.where(seen, mean * weights - drift @ rows.curves, np.nan)
    shape, z = shape_of(scores.T), mean / np.sqrt(margins.variance[:, None])
    hermite = np.zeros((len(counts), TERMS))
    # These are He_k(z) / sqrt(k!), given the cell.
    for k, expected in enumerate((z, cells.excess(margins.variance) / np.sqrt(2))):
        hermite[:, k] = np.mean(scores * expected, axis=1, where=seen) / (shape.sd + 1e-12)
    # The slope differs between rows, and alike in all columns, so covariances go by its mean square.
    slopes = information * weights
    hermite *= (np.sqrt(np.mean(slopes**2, axis=1)) / slopes.mean(axis=1))[:, None]
    hermite /= np.maximum(np.linalg.norm(hermite, axis=1, keepdims=True), 1)
    variances = information * weights**2
    return {
        "typical": typical,
        "drift": drift,
        "sd": shape.sd + 1e-12,
        "hermite": hermite,
        "rarity": rarity(shape),
        # Two columns vary most in the same rows, which inflates the variance of their correlation.
        "unevenness": 1 - variances.mean(axis=1) / np.sqrt(np.mean(variances**2, axis=1)),
    }


def _fit_columns(rows: Setting, dropouts: Dropouts | None, table: Table, columns: np.ndarray) -> Arrays:
    counts = table.cached(cells_of).T[columns]
    margins = fit_margins(counts, rows.depth, rows.design, dropouts)
    return margins._asdict() | _figures(margins, counts, rows)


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

    @classmethod
    def of(cls, margins: Margins, counts: np.ndarray, rows: Setting) -> "Scorer":
        return cls(margins, **_figures(margins, counts, rows))

    @classmethod
    def fit(cls, job: Job, counts: np.ndarray, rows: Setting, dropouts: Dropouts | None) -> "Scorer":
        parts = share_out(
            job, "counts", counts.T, partial(_fit_columns, rows, dropouts), groups_of(np.arange(len(counts)))
        )
        figures = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return cls(Margins(*(figures.pop(name) for name in Margins._fields)), **figures)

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

    def __call__(self, counts: np.ndarray, rows: Setting) -> np.ndarray:
        """Rows first, for counts with the columns first."""
        prior, slopes = self.margins.prior(rows.depth, rows.design), self.slopes
        scores = self.margins.posterior(counts, prior).mean
        scores *= _weights(_information(self.margins, prior), self.typical)
        scores /= self.sd[:, None]
        effects = np.hstack([-self.drift / self.sd[:, None], self.margins.effects[:, 1:] * slopes[:, None]])
        scores += effects @ np.vstack([rows.curves, rows.design[1:]])
        scores[missing := np.isnan(counts)] = 0
        # The depth's own score stands in for what moves all alike: see `depth`.
        direction = slopes / np.linalg.norm(slopes)
        scores += np.outer(direction, rows.rank - direction @ scores)
        scores[missing] = np.nan
        return scores.T
