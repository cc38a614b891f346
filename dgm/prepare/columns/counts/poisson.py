"""Counts as Poisson draws from lognormal rates, times a depth for each row (Aitchison and Ho 1989).

    count_ij ~ Poisson(exp(depth_i + effects_j . design_i + e_ij)),   e_ij ~ N(0, variance_j)

The graph is that of e. The design holds 1, then any covariates, and last any hidden factors. A count may also
drop out, and be 0 whatever its rate, with a chance for each column. Arrays here have the observations last.
"""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.kernels.vectormath import exp, log1p

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_VARIANCES = 0.003, 12.0
_STEPS = 6
_LEAST_DROPOUT = 0.01
_EFFECT_PRECISION = 1.0  # of a normal prior on the effect of one standard deviation of a predictor


@fast_kernel
def _moments(
    counts: np.ndarray,
    prior: np.ndarray,
    variance: float,
    mean: np.ndarray,
    spread: np.ndarray,
    zero: np.ndarray,
) -> None:
    """The posterior mean and variance of e in one column, where `prior` is the log rate without e.

    They are found by Gauss-Hermite quadrature about the mode. `zero` gets the chance of a count that is 0.
    """
    n, shift = len(counts), np.log(variance)
    mode, rate, step, total = np.empty(n), np.empty(n), np.empty(n), np.zeros(n)
    for i in range(n):
        # At the mode, u = variance * rate solves u + log u = s. Winitzki's approximation starts Newton off.
        s = shift + prior[i] + variance * counts[i]
        soft = max(s, 0.0) + log1p(exp(-abs(s)))
        log_u = log1p(soft * (1 - log1p(soft) / (2 + soft)) - 1) if s > -5 else s
        u = exp(log_u)
        log_u -= (u + log_u - s) / (1 + u)
        u = exp(log_u)
        mode[i], rate[i] = log_u - shift - prior[i], u / variance
        step[i], mean[i], spread[i] = np.sqrt(variance / (1 + u)), 0, 0
    for k in range(len(_NODES)):
        for i in range(n):
            d = _NODES[k] * step[i]
            rest = exp(d) - 1 - d - d * d / 2 if abs(d) > 0.02 else d * d * d * (1 / 6 + d / 24)
            weight = _WEIGHTS[k] * exp(-rate[i] * rest)
            total[i] += weight
            mean[i] += weight * d
            spread[i] += weight * d * d
    for i in range(n):
        offset = mean[i] / total[i]
        mean[i], spread[i] = mode[i] + offset, spread[i] / total[i] - offset * offset
    for i in range(len(zero)):
        zero[i] = (
            total[i] * step[i] * exp(-rate[i] - mode[i] ** 2 / (2 * variance)) / np.sqrt(2 * np.pi * variance)
        )


def _newton(
    mean: np.ndarray, share: np.ndarray, design: np.ndarray, now: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """A bounded step for each row of `now`: coefficients on `design`, with a normal prior."""
    q = len(design)
    hessian = (share @ (design[:, None] * design).reshape(q * q, -1).T).reshape(-1, q, q)
    hessian[:, np.arange(q), np.arange(q)] += penalty
    step = np.linalg.solve(hessian, (mean @ design.T - penalty * now)[..., None])[..., 0]
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)


class Cells(NamedTuple):
    """What each count says of its e. A missing one says nothing."""

    mean: np.ndarray
    share: np.ndarray  # of e's variance, that it explains
    kept: np.ndarray  # the chance that it did not drop out; `mean` and `share` are times this

    def excess(self, variance: np.ndarray) -> np.ndarray:
        """E[e^2] / variance - 1."""
        return self.mean**2 / (variance[:, None] * self.kept) - self.share


class Dropouts(NamedTuple):
    """How the columns' chances of a dropout are distributed."""

    mean: float
    variance: float


class Margins(NamedTuple):
    effects: np.ndarray  # column x predictor
    variance: np.ndarray
    dropout: np.ndarray

    def posterior(self, counts: np.ndarray, prior: np.ndarray) -> Cells:
        mean, share, seen = np.empty(counts.shape), np.empty(counts.shape), counts == counts
        zero, kept = np.empty(counts.shape if self.dropout.any() else (len(counts), 0)), np.ones((1, 1))
        for j, column in enumerate(np.where(seen, counts, 0.0)):
            _moments(column, prior[j], self.variance[j], mean[j], share[j], zero[j])
        if zero.size:
            odds = (self.dropout / (1 - self.dropout))[:, None]
            kept = np.where(counts == 0, zero / (zero + odds), 1).clip(1e-9)
        share = np.maximum(1 - share / self.variance[:, None], 1e-6)
        return Cells(mean * (seen * kept), share * (seen * kept), kept)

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
        (mean, share, _), q, dropout, follow = cells, len(design), self.dropout, np.zeros((2, 1))
        if dropouts:
            estimate, precision, slopes = self.evidence_on_dropouts(cells)
            estimate += (dropouts.mean - estimate) / (1 + precision * dropouts.variance)
            dropout = np.clip(estimate, np.maximum(dropout / 3, 1e-3), np.minimum(dropout + 0.1, 0.9))
            follow = slopes * (dropout - self.dropout)
        penalty = np.outer(self.variance, np.arange(q) > 0) * _EFFECT_PRECISION
        step = _newton(mean, share, design, self.effects, penalty)
        # The effects use up q of the observations.
        gradient = cells._replace(mean=mean - share * (step @ design)).excess(self.variance).sum(axis=1)
        gradient += q * share.mean(axis=1)
        pull = 2 * np.log(np.median(self.variance) / self.variance)
        change = (gradient + pull) / (np.einsum("ji,ji->j", share, share) + 2)
        variance = np.clip(self.variance * np.exp(np.clip(change + follow[1], -0.7, 1)), *_VARIANCES)
        # Where counts are low only their mean is known, and that must stay as it is.
        step[:, 0] += (
            follow[0]
            - (variance - self.variance * np.exp(follow[1]))
            / 2
            * (1 - share.mean(axis=1) / (1 - dropout)) ** 2
        )
        return Margins(self.effects + step, variance, dropout)

    def move_rows(self, cells: Cells, depth: np.ndarray, factors: np.ndarray) -> None:
        """One Newton step for the rows' depths and factors, which is taken off the cells' means too.

        No column may set them alone, and their priors keep a row of zeros finite.
        """
        mean, share, _ = cells
        weights = 1 / (self.variance + np.median(self.variance))
        loadings = np.vstack([np.ones(len(weights)), self.effects.T[self.effects.shape[1] - len(factors) :]])
        penalty = np.r_[1 / 8, np.full(len(factors), 1 / 2)]
        step = _newton(
            mean.T * weights, share.T * weights, loadings, np.vstack([depth, factors]).T, penalty
        ).T
        depth += step[0]
        factors += step[1:]
        mean -= share * (loadings.T @ step)

    def locate(self, counts: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depths and design of new rows, of which the start of the design is `known`."""
        design = np.vstack([known, np.zeros((self.effects.shape[1] - len(known), counts.shape[1]))])
        depth = np.zeros(counts.shape[1])
        for _ in range(_STEPS):
            self.move_rows(self.posterior(counts, self.effects @ design + depth), depth, design[len(known) :])
        return depth, design


def _start(counts: np.ndarray, depth: np.ndarray, predictors: int, dropout: float) -> Margins:
    effects, exposure = (
        np.zeros((len(counts), predictors)),
        (1 - dropout) * (counts == counts) @ np.exp(depth),
    )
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
    for step in range(_STEPS + 2 * (len(design) > 1)):
        cells = margins.posterior(counts, margins.effects @ design + depth)
        if factors is not None and step > 0:
            margins.move_rows(cells, depth, design[len(design) - factors :])
        margins = margins.improved(cells, design, dropouts)
    return margins


def find_dropouts(counts: np.ndarray, depth: np.ndarray, design: np.ndarray) -> Dropouts | None:
    """By empirical Bayes. None unless there are clearly more zeros than the rates explain."""
    found = Dropouts(0.1, 0.01)
    margins = _start(counts, depth, len(design), found.mean)
    for step in range(2 * _STEPS):
        cells = margins.posterior(counts, margins.effects @ design + depth)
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
