"""What a pair's estimates in several groups say of its true effects, by empirical Bayes.

An edge's effect in group g is u_g (m + t xi_g), where the xi are standard normal. Its kind fixes the
pattern u of groups that have it, and the spread t between them:

    the same in all    u = 1, t = 0
    in some groups     u marks one group, or all but one; t = 0
    in all, unequal    u = 1, t > 0

Its size m has either sign, and is normal around a point of a grid. The shares of the kinds and of the
sizes are fitted to all pairs. So the groups borrow strength as far as they prove to agree, and the edges that
they share show how large a real one is.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

_LEAST_SIZE = 2.5  # standard errors of all the groups together; a smaller effect could not be told from none
_LARGEST_SIZE, _RATIO, _WIDTH = 2.0, 1.5, 0.2  # the grid, and the standard deviation relative to a point
_SPREADS = (2.0, 6.0)  # standard errors of one group
# The prior of the shares, in imagined pairs.
_NO_EDGE, _SAME, _DIFFERENT, _EACH_SIZE = 10.0, 5.0, 0.5, 0.2


class Kind(NamedTuple):
    pattern: np.ndarray
    spread: float


class Posterior(NamedTuple):
    differs: np.ndarray  # the probability, for each pair
    anywhere: np.ndarray  # that some group has the edge
    # Pair x group:
    present: np.ndarray  # that this group has it
    mean: np.ndarray  # of its effect, if it has
    variance: np.ndarray


def _kinds(typical: np.ndarray) -> list[Kind]:
    """The first is the same in all. `typical` is the variance of an estimate in each group."""
    every, single = np.ones(len(typical)), np.eye(len(typical))
    some = [Kind(pattern, 0) for pattern in np.unique(np.vstack([single, 1 - single]), axis=0)]
    return [Kind(every, 0), *some, *(Kind(every, spread * np.sqrt(typical.mean())) for spread in _SPREADS)]


def _sizes(typical: np.ndarray) -> np.ndarray:
    least = min(_LEAST_SIZE * np.sum(1 / typical) ** -0.5, _LARGEST_SIZE / 2)
    return least * _RATIO ** np.arange(np.log(_LARGEST_SIZE / least) / np.log(_RATIO))


def _given(kind: Kind, sizes: np.ndarray, z: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pair x size: the log Bayes factor against no edge, and the posterior mean and variance of m."""
    total, prior = v + kind.spread**2, (_WIDTH * sizes) ** 2
    precision, score = ((kind.pattern * x / total).sum(axis=1, keepdims=True) for x in (1, z))
    variance = prior / (1 + prior * precision)
    mean = variance * (score + sizes / prior)
    spread = (z**2 * (1 / v - 1 / total) - np.log(total / v)).sum(axis=1, keepdims=True)
    return (spread + mean**2 / variance - sizes**2 / prior + np.log(variance / prior)) / 2, mean, variance


def _fit_shares(null: np.ndarray, densities: np.ndarray, unlisted: int) -> tuple[float, np.ndarray]:
    """The prior weights of no edge, and of each pair x kind x size, by EM. Unlisted pairs have no edge.

    A pair's prior of a kind counts only the other pairs. Among many kinds, each pair would otherwise vouch
    for the one that suits its noise.
    """
    pairs, kinds, sizes = densities.shape
    imagined = np.r_[_SAME, np.full(kinds - 1, _DIFFERENT / (kinds - 1))]
    by_kind, by_size = np.tile(imagined, (pairs, 1)), np.full(sizes, 1 / sizes)
    none, before = imagined.sum(), imagined
    for _ in range(200):
        joint = by_kind * (densities @ by_size)
        inverse = 1 / (none * null + joint.sum(axis=1))
        own = joint * inverse[:, None]
        by_size = by_size * np.tensordot(by_kind * inverse[:, None], densities, 2) + _EACH_SIZE
        none, counts = none * (inverse @ null) + unlisted + _NO_EDGE, own.sum(axis=0) + imagined
        by_kind, by_size = counts - own, by_size / by_size.sum()
        if np.abs(np.log(counts / before)).max() < 2e-3:
            break
        before = counts
    return none, by_kind[:, :, None] * by_size


def posterior(z: np.ndarray, v: np.ndarray, unlisted: int) -> Posterior:
    """From estimates and their variances, pair x group."""
    typical = np.median(v, axis=0).clip(max=1)
    kinds, sizes = _kinds(typical), _sizes(typical)
    logs = np.empty((2, len(z), len(kinds), len(sizes)))
    for (s, sign), (c, kind) in product(enumerate((1, -1)), enumerate(kinds)):
        logs[s, :, c] = _given(kind, sign * sizes, z, v)[0]
    top = np.maximum(logs.max(axis=(0, 2, 3)), 0)
    null, densities = np.exp(-top), np.exp(logs - top[:, None, None], out=logs) / 2
    empty, shares = _fit_shares(null, densities.sum(axis=0), unlisted)
    densities *= shares
    densities /= (empty * null + densities.sum(axis=(0, 2, 3)))[:, None, None]

    present, first, second = np.zeros((3, *z.shape))
    for (s, sign), (c, kind) in product(enumerate((1, -1)), enumerate(kinds)):
        weights, (_, mean, variance) = densities[s, :, c], _given(kind, sign * sizes, z, v)
        mass, m, square = ((weights * x).sum(axis=1, keepdims=True) for x in (1, mean, mean**2 + variance))
        own = kind.spread**2 / (v + kind.spread**2)  # how far a group's effect follows its own estimate
        present += kind.pattern * mass
        first += kind.pattern * (own * z * mass + (1 - own) * m)
        second += kind.pattern * (
            ((own * z) ** 2 + own * v) * mass + 2 * own * z * (1 - own) * m + (1 - own) ** 2 * square
        )
    mean = first / np.maximum(present, 1e-300)
    variance = np.maximum(second / np.maximum(present, 1e-300) - mean**2, 0)
    by_kind = densities.sum(axis=(0, 3))
    return Posterior(by_kind[:, 1:].sum(axis=1), by_kind.sum(axis=1), present, mean, variance)
