"""Counts as Poisson draws from lognormal rates, times a depth for each row (Aitchison and Ho 1989).

    count_ij ~ Poisson(exp(depth_i + effects_j . design_i + e_ij)),   e_ij ~ N(0, variance_j)

The graph is that of e. The design holds 1, then any covariates, and last any hidden factors. Arrays here have
the observations last.
"""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.kernels.vectormath import exp, log1p

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_VARIANCES = 0.003, 12.0
_STEPS = 6
_EFFECT_PRECISION = 1.0  # of a normal prior on the effect of one standard deviation of a predictor


@fast_kernel
def _moments(
    counts: np.ndarray, prior: np.ndarray, variance: float, mean: np.ndarray, spread: np.ndarray
) -> None:
    """The posterior mean and variance of e in one column, where `prior` is the log rate without e.

    They are found by Gauss-Hermite quadrature about the mode.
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


def _newton(
    mean: np.ndarray, share: np.ndarray, design: np.ndarray, now: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    """A bounded step for each row of `now`: coefficients on `design`, with a normal prior."""
    q = len(design)
    hessian = (share @ (design[:, None] * design).reshape(q * q, -1).T).reshape(-1, q, q)
    hessian[:, np.arange(q), np.arange(q)] += penalty
    step = np.linalg.solve(hessian, (mean @ design.T - penalty * now)[..., None])[..., 0]
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)


class Margins(NamedTuple):
    effects: np.ndarray  # column x predictor
    variance: np.ndarray

    def posterior(self, counts: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's E[e], and the share of e's variance that the cell explains. Both are 0 if missing."""
        mean, share, seen = np.empty(counts.shape), np.empty(counts.shape), counts == counts
        for j, column in enumerate(np.where(seen, counts, 0.0)):
            _moments(column, prior[j], self.variance[j], mean[j], share[j])
        share = np.maximum(1 - share / self.variance[:, None], 1e-6)
        return mean * seen, share * seen

    def improved(self, mean: np.ndarray, share: np.ndarray, design: np.ndarray) -> "Margins":
        """One step of Fisher scoring. A weak prior keeps a variance near the typical one."""
        q = len(design)
        penalty = np.outer(self.variance, np.arange(q) > 0) * _EFFECT_PRECISION
        step = _newton(mean, share, design, self.effects, penalty)
        centred = mean - share * (step @ design)
        # The effects use up q of the observations.
        gradient = np.einsum("ji,ji->j", centred, centred) / self.variance - share.mean(axis=1) * (
            design.shape[1] - q
        )
        pull = 2 * np.log(np.median(self.variance) / self.variance)
        change = np.clip((gradient + pull) / (np.einsum("ji,ji->j", share, share) + 2), -0.7, 1)
        variance = np.clip(self.variance * np.exp(change), *_VARIANCES)
        # Where counts are low only their mean is known, and that must stay as it is.
        step[:, 0] -= (variance - self.variance) / 2 * (1 - share.mean(axis=1)) ** 2
        return Margins(self.effects + step, variance)

    def move_rows(self, mean: np.ndarray, share: np.ndarray, depth: np.ndarray, factors: np.ndarray) -> None:
        """One Newton step for the rows' depths and factors, which is taken off `mean` too.

        No column may set them alone, and their priors keep a row of zeros finite.
        """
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
            self.move_rows(
                *self.posterior(counts, self.effects @ design + depth), depth, design[len(known) :]
            )
        return depth, design


def _start(counts: np.ndarray, depth: np.ndarray, predictors: int) -> Margins:
    effects = np.zeros((len(counts), predictors))
    effects[:, 0] = np.log(np.nansum(counts, axis=1) / ((counts == counts) @ np.exp(depth)) + 1e-9) - 0.35
    return Margins(effects, np.full(len(counts), 0.7))


def fit_margins(
    counts: np.ndarray, depth: np.ndarray, design: np.ndarray, factors: int | None = None
) -> Margins:
    """By maximum likelihood. If the design's last `factors` are given, they and `depth` are improved too."""
    margins = _start(counts, depth, len(design))
    for step in range(_STEPS + 2 * (len(design) > 1)):
        mean, share = margins.posterior(counts, margins.effects @ design + depth)
        if factors is not None and step > 0:
            margins.move_rows(mean, share, depth, design[len(design) - factors :])
        margins = margins.improved(mean, share, design)
    return margins
