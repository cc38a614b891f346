"""Counts as Poisson draws from lognormal rates, times a depth for each row (Aitchison and Ho 1989).

    count_ij ~ Poisson(exp(depth_i + level_j + e_ij)),   e_ij ~ N(0, variance_j)

The graph is that of e. Arrays here have the columns first.
"""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.kernels.vectormath import exp, log1p

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_VARIANCES = 0.003, 12.0
_STEPS = 6


@fast_kernel
def _moments(
    counts: np.ndarray, depth: np.ndarray, level: float, variance: float, mean: np.ndarray, spread: np.ndarray
) -> None:
    """The posterior mean and variance of e in one column, by Gauss-Hermite quadrature about the mode."""
    n, shift = len(counts), np.log(variance)
    mode, rate, step, total = np.empty(n), np.empty(n), np.empty(n), np.zeros(n)
    for i in range(n):
        # At the mode, u = variance * rate solves u + log u = s. Winitzki's approximation starts Newton off.
        s = shift + level + depth[i] + variance * counts[i]
        soft = max(s, 0.0) + log1p(exp(-abs(s)))
        log_u = log1p(soft * (1 - log1p(soft) / (2 + soft)) - 1) if s > -5 else s
        u = exp(log_u)
        log_u -= (u + log_u - s) / (1 + u)
        u = exp(log_u)
        mode[i], rate[i] = log_u - shift - level - depth[i], u / variance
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


class Margins(NamedTuple):
    level: np.ndarray
    variance: np.ndarray

    def posterior(self, counts: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's E[e], and the share of e's variance that the cell explains. Both are 0 if missing."""
        mean, share, seen = np.empty(counts.shape), np.empty(counts.shape), counts == counts
        for j, column in enumerate(np.where(seen, counts, 0.0)):
            _moments(column, depth, self.level[j], self.variance[j], mean[j], share[j])
        share = np.maximum(1 - share / self.variance[:, None], 1e-6)
        return mean * seen, share * seen

    def improved(self, mean: np.ndarray, share: np.ndarray) -> "Margins":
        """One step of Fisher scoring. A weak prior keeps a variance near the typical one."""
        level = self.level + np.clip(mean.sum(axis=1) / share.sum(axis=1), -1, 1)
        centred = mean - share * (level - self.level)[:, None]
        gradient = np.einsum("ji,ji->j", centred, centred) / self.variance - share.sum(axis=1)
        pull = 2 * np.log(np.median(self.variance) / self.variance)
        change = np.clip((gradient + pull) / (np.einsum("ji,ji->j", share, share) + 2), -0.7, 1)
        variance = np.clip(self.variance * np.exp(change), *_VARIANCES)
        # Where counts are low only their mean is known, and that must stay as it is.
        return Margins(level - (variance - self.variance) / 2 * (1 - share.mean(axis=1)) ** 2, variance)

    def depth_step(self, mean: np.ndarray, share: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """A Newton step. No column may set the depth alone, and a row of zeros stays finite."""
        weights = 1 / (self.variance + np.median(self.variance))
        return np.clip((weights @ mean - depth / 8) / (weights @ share + 1 / 8), -1.5, 1.5)

    def depth(self, counts: np.ndarray) -> np.ndarray:
        depth = np.log((np.nansum(counts, axis=0) + 1) / (np.exp(self.level + self.variance / 2).sum() + 1))
        for _ in range(3):
            depth += self.depth_step(*self.posterior(counts, depth), depth)
        return depth


def _start(counts: np.ndarray, depth: np.ndarray) -> Margins:
    mean = np.nansum(counts / np.exp(depth), axis=1) / (counts == counts).sum(axis=1)
    return Margins(np.log(mean + 1e-9) - 0.35, np.full(len(counts), 0.7))


def fit_margins(counts: np.ndarray, depth: np.ndarray | None = None) -> Margins:
    """By maximum likelihood, together with the depths unless they are given."""
    known = depth is not None
    if depth is None:
        depth = np.log(np.nansum(np.sqrt(counts), axis=0) + 1)
        depth -= depth.mean()
    margins = _start(counts, depth)
    for _ in range(_STEPS):
        mean, share = margins.posterior(counts, depth)
        if not known:
            step = margins.depth_step(mean, share, depth)
            step -= step.mean()
            depth = depth + step
            mean -= share * step
        margins = margins.improved(mean, share)
    return margins
