"""Local false discovery rates of partial correlations, from a null fitted to them (Strimmer, 2008).

A share eta0 of the pairs are null, with r^2 ~ Beta(1/2, (kappa - 1)/2). Both are fitted to the small
values. The density of all p-values is estimated as a falling step function, and a pair's local rate is
eta0 over that density. Everything works on one sorted array, and on a few thousand p-values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from dgm.data.table import row_batches
from dgm.independence.partial import correlation_p_values

FEWEST_TO_FIT = 200  # fewer pairs say too little about their own null
_KAPPAS = np.log([3, 1e15])
_SMALLEST_P = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Null:
    kappa: float
    eta0: float
    cutoff: float | None = None  # it was fitted to the magnitudes up to this; None if it is from theory


class Rates(NamedTuple):
    kept: np.ndarray  # positions among the values
    p_value: np.ndarray
    q_value: np.ndarray
    local: np.ndarray


def magnitude_at(kappa: float, share: float | np.ndarray) -> np.ndarray:
    """The |r| below which this share of the null lies."""
    return np.sqrt(special.betaincinv(0.5, (kappa - 1) / 2, share))


def _mass(kappa: float, magnitude: float) -> float:
    return special.betainc(0.5, (kappa - 1) / 2, magnitude**2)


def _quantile(ordered: np.ndarray, share: float) -> float:
    below, part = divmod(share * (len(ordered) - 1), 1)
    return float(np.interp(part, [0, 1], ordered[int(below) : int(below) + 2]))


def _cutoff(half_range: float, magnitudes: np.ndarray) -> float:
    """A magnitude below which a rough null, matched to the quartiles, leaves little unexplained."""
    count = len(magnitudes)
    kappa = np.clip(1 + 2 * special.btdtrib(0.5, 0.5, max(half_range**2, 1e-16)), *np.exp(_KAPPAS))
    inner = 1 - np.arange(19) / 20
    shares = np.searchsorted(magnitudes, magnitude_at(kappa, inner), "right") / count / inner
    eta0 = np.quantile(np.minimum(shares, 1), 0.1)

    def unexplained(cutoff: float) -> float:
        below = np.searchsorted(magnitudes, cutoff) / count
        return max(1 - eta0 * _mass(kappa, cutoff) / below, 0) if below else 0

    cutoff = _quantile(magnitudes, min(eta0, 0.99))
    while unexplained(0.9 * cutoff) < unexplained(cutoff):
        cutoff *= 0.9
    return cutoff


def _fitted(half_range: float, magnitudes: np.ndarray, narrowest: float) -> Null:
    """Truncated maximum likelihood, for which one sum over the values is sufficient."""
    narrowest = float(np.clip(narrowest, *np.exp(_KAPPAS)))
    cutoff = float(np.clip(_cutoff(half_range, magnitudes), magnitude_at(narrowest, 0.5), 1 - 1e-12))
    small = magnitudes[: np.searchsorted(magnitudes, cutoff, "right")]
    mean_log = sum(np.log1p(-(small[part] ** 2)).sum() for part in row_batches(len(small), 100)) / max(
        len(small), 1
    )

    def misfit(log_kappa: float) -> float:
        kappa = np.exp(log_kappa)
        return (
            np.log(_mass(kappa, cutoff)) + special.betaln(0.5, (kappa - 1) / 2) - (kappa - 3) / 2 * mean_log
        )

    best = optimize.minimize_scalar(misfit, bounds=_KAPPAS, options={"xatol": 1e-9}).x
    kappa = float(min(np.exp(best), narrowest))
    return Null(kappa, len(small) / len(magnitudes) / _mass(kappa, cutoff), cutoff)


def _p_values(kappa: float, magnitudes: np.ndarray) -> np.ndarray:
    return np.maximum(correlation_p_values(magnitudes, kappa - 1), _SMALLEST_P)


def _few_rates(values: np.ndarray, kappa: float) -> tuple[Null, np.ndarray, np.ndarray, np.ndarray]:
    """A step function through a few p-values has a spike at each small one, so take a smooth model.

    An edge's normal score has mean +-mu and variance 1 + tau^2. A grid integrates out mu, tau and eta0.
    """
    p_value = _p_values(kappa, np.abs(values))
    eta0, mu = np.sqrt(np.linspace(0.01, 0.99, 50))[:, None, None], np.geomspace(2, 8, 12).repeat(3)[:, None]
    z, variance = special.ndtri(p_value / 2), 1 + (mu * np.tile([0, 0.2, 0.4], 12)[:, None]) ** 2
    ratio = np.exp((z**2 - (z**2 + mu**2) / variance) / 2) * np.cosh(z * mu / variance) / np.sqrt(variance)
    density = eta0 + (1 - eta0) * ratio
    posterior = special.softmax(np.log(density).sum(axis=2, keepdims=True))
    local, below = (posterior * eta0 / density).sum(axis=(0, 1)), p_value <= p_value[:, None]
    return Null(kappa, float((posterior * eta0).sum())), p_value, below @ local / below.sum(axis=1), local


def false_discovery_rates(
    values: np.ndarray, theory: float, narrowest: float, most: float
) -> tuple[Null, Rates]:
    """The null, and the rates of the values whose local rate is at `most` this.

    `theory` is the kappa to use if there are too few values to fit it. A fitted one is at most `narrowest`,
    that of sampling error alone. Columns of rare values crowd most pairs near 0, which makes no edges of
    the others.
    """
    if len(values) < FEWEST_TO_FIT:
        null, p_value, q_value, rate = _few_rates(values, theory)
        kept = np.flatnonzero(rate <= most)
        return null, Rates(kept, p_value[kept], q_value[kept], rate[kept])
    ordered, count = np.sort(values), len(values)
    half_range = (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / 2
    magnitudes = np.abs(ordered, out=ordered)  # in place, since there are p^2 / 2
    magnitudes.sort()
    null = _fitted(half_range, magnitudes, narrowest)
    # P-values at every extreme value, and at a fine sample of the rest.
    ranks = np.union1d(np.arange(1, min(count, 6000) + 1), np.rint(np.geomspace(1, count, 6000)).astype(int))
    rising = _p_values(null.kappa, magnitudes[count - ranks])
    # eta0 is too noisy to notice a handful of edges, so make room for Benjamini and Hochberg's discoveries.
    discoveries = ranks[rising <= 0.05 * ranks / count].max(initial=0)
    null = Null(null.kappa, max(min(null.eta0, 1 - discoveries / count), 1 / count), null.cutoff)

    # Their distribution function, held within what eta0 allows, and the slopes of its concave majorant.
    rising = np.r_[0, rising, 1]
    last = np.r_[np.diff(rising) > 0, True]
    knots, heights = rising[last], np.r_[0, ranks / count, 1][last]
    heights = np.clip(heights, null.eta0 * knots, 1 - null.eta0 * (1 - knots))
    heights[-2] = 1 - null.eta0 * (1 - knots[-2]) if len(knots) > 2 else 0
    widths = np.diff(knots)
    density = optimize.isotonic_regression(np.diff(heights) / widths, weights=widths, increasing=False).x
    local = np.minimum(null.eta0 / density, 1)

    reach = np.count_nonzero(local <= most)
    least = np.r_[np.inf, magnitudes[count - ranks], 0][last][reach]
    kept = np.flatnonzero((values >= least) | (values <= -least))
    p_value = _p_values(null.kappa, np.abs(values[kept]))
    # At a step of the density take its lower side, which is cautious. But that would lose the weakest
    # of a few strong edges to the gap after it.
    higher = local[np.searchsorted(knots, p_value) - 1]
    lower = local[np.minimum(np.searchsorted(knots, p_value, "right"), len(local)) - 1]
    strong = (p_value == _SMALLEST_P) | (p_value < 0.05 / count) & (lower > 0.2)
    rate = np.where(strong, higher, lower)
    q_value = np.minimum(
        null.eta0 * p_value / np.interp(p_value, knots, np.r_[0, np.cumsum(density * widths)]), 1
    )
    return null, Rates(*(array[rate <= most] for array in (kept, p_value, q_value, rate)))
