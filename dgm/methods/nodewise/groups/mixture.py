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


class Moments(NamedTuple):
    """Pair x group."""

    present: np.ndarray  # the probability that this group has the edge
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
    """Size x pair: the log Bayes factor against no edge, and the posterior mean and variance of m.

    `z` and `v` are group x pair. With the pairs last, NumPy's inner loops are long.
    """
    total, sizes = v + kind.spread**2, sizes[:, None]
    prior, precision, score = (_WIDTH * sizes) ** 2, kind.pattern @ (1 / total), kind.pattern @ (z / total)
    variance = prior / (1 + prior * precision)
    mean = variance * (score + sizes / prior)
    spread = (z**2 * (1 / v - 1 / total) - np.log(total / v)).sum(axis=0)
    return (spread + mean**2 / variance - sizes**2 / prior + np.log(variance / prior)) / 2, mean, variance


def _fit_shares(null: np.ndarray, densities: np.ndarray, unlisted: int) -> tuple[float, np.ndarray]:
    """The prior weights of no edge, and of each size x kind x pair, by EM. Unlisted pairs have no edge.

    A pair's prior of a kind counts only the other pairs. Among many kinds, each pair would otherwise vouch
    for the one that suits its noise.
    """
    sizes, kinds, pairs = densities.shape
    imagined = np.r_[_SAME, np.full(kinds - 1, _DIFFERENT / (kinds - 1))]
    by_kind, by_size = np.repeat(imagined[:, None], pairs, axis=1), np.full(sizes, 1 / sizes)
    none, before, densities = imagined.sum(), imagined, densities.reshape(sizes, kinds * pairs)
    for _ in range(200):
        any_size = (by_size @ densities).reshape(kinds, pairs)
        inverse = 1 / (none * null + np.einsum("kp,kp->p", by_kind, any_size))
        by_kind *= inverse
        own = by_kind * any_size
        by_size = by_size * (densities @ by_kind.ravel()) + _EACH_SIZE
        none, counts = none * (inverse @ null) + unlisted + _NO_EDGE, own.sum(axis=1) + imagined
        by_kind, by_size = counts[:, None] - own, by_size / by_size.sum()
        if np.abs(np.log(counts / before)).max() < 2e-3:
            break
        before = counts
    return none, by_size[:, None, None] * by_kind


class Posterior:
    """From estimates and their variances, pair x group.

    `differs` is each pair's probability of a difference, and `anywhere` that of an edge in some group.
    """

    def __init__(self, z: np.ndarray, v: np.ndarray, unlisted: int) -> None:
        self._z, self._v, typical = z.T.copy(), v.T.copy(), np.median(v, axis=0).clip(max=1)
        self._kinds, sizes = _kinds(typical), _sizes(typical)
        self._sizes = np.r_[sizes, -sizes]
        logs = np.empty((len(self._sizes), len(self._kinds), len(z)))
        for c, kind in enumerate(self._kinds):
            logs[:, c] = _given(kind, self._sizes, self._z, self._v)[0]
        top = np.maximum(logs.max(axis=(0, 1)), 0)
        logs -= top + np.log(2)
        null, by_sign = np.exp(-top), np.exp(logs, out=logs).reshape(2, len(sizes), *logs.shape[1:])
        empty, shares = _fit_shares(null, by_sign.sum(axis=0), unlisted)
        by_sign *= shares
        self._weights = by_sign.reshape(logs.shape)  # size x kind x pair
        self._weights /= empty * null + self._weights.sum(axis=(0, 1))
        by_kind = self._weights.sum(axis=0)
        self.differs, self.anywhere = by_kind[1:].sum(axis=0), by_kind.sum(axis=0)

    def moments(self) -> Moments:
        z, v = self._z, self._v
        present, first, second = np.zeros((3, *z.shape))
        for c, kind in enumerate(self._kinds):
            weights, (_, mean, variance) = self._weights[:, c], _given(kind, self._sizes, z, v)
            mass, m, square = ((weights * x).sum(axis=0) for x in (1, mean, mean**2 + variance))
            own = kind.spread**2 / (v + kind.spread**2)  # how far a group's effect follows its own estimate
            has = kind.pattern[:, None]
            present += has * mass
            first += has * (own * z * mass + (1 - own) * m)
            second += has * (
                ((own * z) ** 2 + own * v) * mass + 2 * own * z * (1 - own) * m + (1 - own) ** 2 * square
            )
        mean = first / np.maximum(present, 1e-300)
        variance = np.maximum(second / np.maximum(present, 1e-300) - mean**2, 0)
        return Moments(present.T, mean.T, variance.T)
