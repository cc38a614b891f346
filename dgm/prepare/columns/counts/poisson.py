"""Counts as Poisson draws from lognormal rates, times a depth for each row (Aitchison and Ho 1989).

    count_ij ~ Poisson(exp(depth_i + effects_j . design_i + e_ij)),   e_ij ~ N(0, variance_j)

The graph is that of e. The design holds 1, then any covariates, and last any hidden factors. A count may also
drop out, and be 0 whatever its rate, with a chance for each column. Arrays here have the observations last.
"""

from typing import NamedTuple

import numpy as np

from dgm.data.table import row_batches
from dgm.prepare.columns.counts.quadrature import fill_posterior

_VARIANCES = 0.003, 12.0
_STEPS = 6
_LEAST_DROPOUT = 0.01
_EFFECT_PRECISION = 1.0  # of a normal prior on the effect of one standard deviation of a predictor


def _newton(
    mean: np.ndarray,
    share: np.ndarray,
    design: np.ndarray,
    now: np.ndarray,
    penalty: np.ndarray,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """A bounded step for each row of `now`: coefficients on `design`, with a normal prior."""
    q, weighted = len(design), design * weights
    hessian = np.zeros((len(share), q, q))
    for rows in row_batches(design.shape[1], q * q):
        hessian += np.tensordot(share[:, rows], design[:, None, rows] * weighted[:, rows], (1, 2))
    hessian[:, np.arange(q), np.arange(q)] += penalty
    step = np.linalg.solve(hessian, (mean @ weighted.T - penalty * now)[..., None])[..., 0]
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)


class Cells(NamedTuple):
    """What each count says of its e. A missing one says nothing."""

    mean: np.ndarray
    share: np.ndarray  # of e's variance, that it explains
    kept: np.ndarray  # the chance that it did not drop out; `mean` and `share` are times this

    def excess(self, variance: np.ndarray) -> np.ndarray:
        """E[e^2] / variance - 1."""
        return self.mean**2 / (variance[:, None] * self.kept) - self.share


def _room(counts: np.ndarray) -> np.ndarray:
    return np.empty((len(counts), len(Cells._fields), counts.shape[1]))


class Dropouts(NamedTuple):
    """How the columns' chances of a dropout are distributed."""

    mean: float
    variance: float


class Margins(NamedTuple):
    effects: np.ndarray  # column x predictor
    variance: np.ndarray
    dropout: np.ndarray

    def posterior(self, counts: np.ndarray, prior: np.ndarray, room: np.ndarray | None = None) -> Cells:
        """A loop gives the same `room` each time, since fresh memory costs as much as the arithmetic."""
        room = _room(counts) if room is None else room
        fill_posterior(counts, prior, self.variance, self.dropout, room)
        return Cells(*room.swapaxes(0, 1))

    def prior(self, depth: np.ndarray, design: np.ndarray) -> np.ndarray:
        """The log rates without e."""
        return np.column_stack([self.effects, np.ones(len(self.effects))]) @ np.vstack([design, depth])

    def evidence_on_dropouts(self, cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each column's chance: an estimate, its precision, and how the level and log variance follow it.

        This is a step of Berndt, Hall, Hall and Hausman's (1974) method, with those two profiled out.
        """
        chance = self.dropout[:, None]
        own = ((1 - cells.kept) / chance - cells.kept / (1 - chance)) * (cells.share > 0)
        others = np.stack([cells.mean / self.variance[:, None], cells.excess(self.variance) / 2], axis=1)
        slopes = np.linalg.solve(others @ others.mT + np.eye(2), others @ own[..., None])
        own -= (slopes.mT @ others)[:, 0]
        precision = np.einsum("ji,ji->j", own, own) + 1
        return self.dropout + np.clip(own.sum(axis=1) / precision, -1, 1), precision, -slopes[..., 0].T

    def improved(self, cells: Cells, design: np.ndarray, dropouts: Dropouts | None) -> "Margins":
        """One step of Fisher scoring. A weak prior keeps a variance near the typical one."""
        (mean, share, kept), q, dropout, follow = cells, len(design), self.dropout, np.zeros((2, 1))
        if dropouts:
            estimate, precision, slopes = self.evidence_on_dropouts(cells)
            estimate += (dropouts.mean - estimate) / (1 + precision * dropouts.variance)
            dropout = np.clip(estimate, np.maximum(dropout / 3, 1e-3), np.minimum(dropout + 0.1, 0.9))
            follow = slopes * (dropout - self.dropout)
        penalty = np.outer(self.variance, np.arange(q) > 0) * _EFFECT_PRECISION
        step = _newton(mean, share, design, self.effects, penalty)
        # The effects use up q of the observations.
        centred = mean - share * (step @ design)
        gradient = np.einsum("ji,ji->j", centred, centred / kept if dropouts else centred) / self.variance
        gradient -= share.mean(axis=1) * (design.shape[1] - q)
        pull = 2 * np.log(np.median(self.variance) / self.variance)
        change = (gradient + pull) / (np.einsum("ji,ji->j", share, share) + 2)
        variance = np.clip(self.variance * np.exp(np.clip(change + follow[1], -0.7, 1)), *_VARIANCES)
        # Where counts are low only their mean is known, and that must stay as it is.
        unexplained = 1 - share.mean(axis=1) / (1 - dropout)
        step[:, 0] += follow[0] - (variance - self.variance * np.exp(follow[1])) / 2 * unexplained**2
        return Margins(self.effects + step, variance, dropout)

    def move_rows(self, cells: Cells, depth: np.ndarray, factors: np.ndarray) -> None:
        """One Newton step for the rows' depths and factors, which is taken off the cells' means too.

        No column may set them alone, and their priors keep a row of zeros finite.
        """
        mean, share, _ = cells
        weights = 1 / (self.variance + np.median(self.variance))
        loadings = np.vstack([np.ones(len(weights)), self.effects.T[self.effects.shape[1] - len(factors) :]])
        penalty = np.r_[1 / 8, np.full(len(factors), 1 / 2)]
        step = _newton(mean.T, share.T, loadings, np.vstack([depth, factors]).T, penalty, weights).T
        depth += step[0]
        factors += step[1:]
        mean -= share * (loadings.T @ step)

    def locate(self, counts: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depths and design of new rows, of which the start of the design is `known`."""
        design = np.vstack([known, np.zeros((self.effects.shape[1] - len(known), counts.shape[1]))])
        depth, room = np.zeros(counts.shape[1]), _room(counts)
        for _ in range(_STEPS):
            self.move_rows(
                self.posterior(counts, self.prior(depth, design), room), depth, design[len(known) :]
            )
        return depth, design


def _start(counts: np.ndarray, depth: np.ndarray, predictors: int, dropout: float) -> Margins:
    effects = np.zeros((len(counts), predictors))
    exposure = (1 - dropout) * ((counts == counts) @ np.exp(depth))
    effects[:, 0] = np.log(np.nansum(counts, axis=1) / exposure + 1e-9) - 0.35
    return Margins(effects, np.full(len(counts), 0.7), np.full(len(counts), dropout))


def fit_margins(
    counts: np.ndarray,
    depth: np.ndarray,
    design: np.ndarray,
    dropouts: Dropouts | None = None,
    factors: int | None = None,
) -> Margins:
    """By maximum likelihood. If the design's last `factors` are given, they and `depth` are improved too."""
    margins = _start(counts, depth, len(design), dropouts.mean if dropouts else 0.0)
    room = _room(counts)
    for step in range(_STEPS + 2 * (len(design) > 1)):
        cells = margins.posterior(counts, margins.prior(depth, design), room)
        if factors is not None and step > 0:
            margins.move_rows(cells, depth, design[len(design) - factors :])
        margins = margins.improved(cells, design, dropouts)
    return margins


def find_dropouts(counts: np.ndarray, depth: np.ndarray, design: np.ndarray) -> Dropouts | None:
    """By empirical Bayes. None unless there are clearly more zeros than the rates explain."""
    found, room = Dropouts(0.1, 0.01), _room(counts)
    margins = _start(counts, depth, len(design), found.mean)
    for step in range(2 * _STEPS):
        cells = margins.posterior(counts, margins.prior(depth, design), room)
        if step > 1:  # before that, the levels and variances are too far off
            estimate, precision, _ = margins.evidence_on_dropouts(cells)
            weights = 1 / (1 / precision + found.variance)
            mean = np.average(estimate, weights=weights)
            variance = np.average((estimate - mean) ** 2 - 1 / precision, weights=weights**2)
            found = Dropouts(min(mean, 0.8), max(variance, _LEAST_DROPOUT**2))
            if mean < max(_LEAST_DROPOUT, 2 / np.sqrt(weights.sum())):
                return None
        margins = margins.improved(cells, design, found)
    return found
