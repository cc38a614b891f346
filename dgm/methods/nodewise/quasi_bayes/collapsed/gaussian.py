"""The exact posterior of a Gaussian node's neighbours, by weighted tempered Gibbs (Zanella and Roberts 2019).

With a N(0, sigma^2 / (n ridge)) slab and p(sigma^2) ~ 1 / sigma^2, the odds of k given the others are

    prior odds * sqrt(ridge / D) * (rss without k / rss with k)^((n - 1) / 2)

where D is k's variance given the others. Each outsider enters at the rate of its odds and each member
leaves at rate 1. No move is rejected, and a state weighs the time spent in it, 1 / (total rate). Both of a
candidate's rates may be multiplied by any fixed pace, which leaves the posterior as it is.
"""

import numpy as np

from dgm.kernels.jit import fast_kernel, inner
from dgm.kernels.vectormath import exp, log1p
from dgm.methods.nodewise.quasi_bayes.collapsed import chains as tally
from dgm.methods.nodewise.quasi_bayes.collapsed.chains import State, close_segment, uniform
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import Tableau, add_from, drop, start

LANES = 8  # candidate sets are padded to whole vectors
SMALLEST_RIDGE = 1e-8  # keeps duplicated columns apart in float64
_OVERFLOW = 290.0
_SLOWEST = 0.03
_EXPONENT, _ODDS, _BIRTH, _COEFFICIENT, _VARIANCE, _RSS = range(6)


def scratch(m: int) -> np.ndarray:
    return np.zeros((6, m))


@inner
def _conditionals(
    fit: Tableau, m: int, n: int, ridge: float, prior: np.ndarray, shift: float, out: np.ndarray
) -> float:
    """Each candidate's odds, divided by e^shift, and its fit. Returns the outsiders' total odds."""
    c, d, rss, total = fit.c, fit.d, max(fit.c[0], 1e-14), 0.0
    for k in range(m):
        member = d[k] < -0.5 / (1 + ridge)
        size = -d[k] if member else max(d[k], ridge)
        inverse = 1 / size
        gain = c[k] * c[k] * inverse
        rss_with = rss if member else max(rss - gain, 1e-14)
        exponent = (n - 1) / 2 * log1p(gain / rss_with)
        variance = size if member else inverse
        odds = prior[k] * np.sqrt(ridge * variance) * exp(exponent - shift)
        birth = 0.0 if member else odds
        total += birth
        out[_EXPONENT, k], out[_ODDS, k], out[_BIRTH, k] = exponent, odds, birth
        out[_COEFFICIENT, k] = c[k] if member else c[k] * inverse
        out[_VARIANCE, k], out[_RSS, k] = variance, rss_with
    return total


@inner
def _birth_rates(fit: Tableau, m: int, n: int, ridge: float, prior: np.ndarray, out: np.ndarray) -> float:
    """`_conditionals`, rescaled if need be so that overwhelming odds keep their ratios."""
    total = _conditionals(fit, m, n, ridge, prior, 0.0, out)
    if total < 1e90:
        return total
    largest = 0.0
    for k in range(m):
        if out[_BIRTH, k] > 0:
            largest = max(largest, out[_EXPONENT, k])
    return _conditionals(fit, m, n, ridge, prior, max(largest - _OVERFLOW, 0.0), out)


@inner
def _record(out: np.ndarray, m: int, n: int, weight: float, sums: np.ndarray) -> None:
    """Add conditional expectations, which vary far less than the draws themselves."""
    per_row = 1 / max(n - 3, 1)
    for k in range(m):
        outside = weight / (1 + out[_ODDS, k])
        inside = outside * out[_ODDS, k]
        coefficient, variance = out[_COEFFICIENT, k], out[_VARIANCE, k]
        sums[tally.IN, k] += inside
        sums[tally.OUT, k] += outside
        sums[tally.COEFFICIENT, k] += inside * coefficient
        sums[tally.SQUARE, k] += inside * (coefficient * coefficient + variance * out[_RSS, k] * per_row)
        sums[tally.VARIANCE, k] += inside * variance


@inner
def _paced(fit: Tableau, m: int, s: int, pace: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """Scale the birth rates. Returns the rate of deaths, and of all moves."""
    deaths = births = 0.0
    for i in range(s):
        deaths += pace[fit.members[i]]
    for k in range(m):
        out[_BIRTH, k] *= pace[k]
        births += out[_BIRTH, k]
    return deaths, deaths + births


@inner
def _leaver(fit: Tableau, s: int, pace: np.ndarray, draw: float) -> int:
    for i in range(s - 1):
        draw -= pace[fit.members[i]]
        if draw < 0:
            return i
    return s - 1


@inner
def _entrant(m: int, out: np.ndarray, draw: float) -> int:
    entrant = 0
    for k in range(m):
        if out[_BIRTH, k] > 0:
            entrant, draw = k, draw - out[_BIRTH, k]
            if draw < 0:
                break
    return entrant


@fast_kernel
def slow_the_certain(
    grams: np.ndarray,
    sizes: np.ndarray,
    priors: np.ndarray,
    ridges: np.ndarray,
    n: int,
    modes: np.ndarray,
    fit: Tableau,
    out: np.ndarray,
    paces: np.ndarray,
) -> None:
    """Lower the pace of each member of the mode that would only return at once, wasting two steps."""
    for node in range(len(grams)):
        m = (sizes[node] + LANES - 1) // LANES * LANES
        s = start(fit, grams[node], m, modes[node], ridges[node])
        for i in range(s - 1, -1, -1):
            k = fit.members[i]
            drop(fit, m, s, i)
            total = _birth_rates(fit, m, n, ridges[node], priors[node], out)
            elsewhere = max(1 - out[_BIRTH, k] / (total + 1), 0.0)
            paces[node, k] = min(max(5 * np.sqrt(elsewhere), _SLOWEST), 1.0)
            add_from(fit, grams[node], m, s - 1, k, ridges[node])


@fast_kernel
def advance(
    grams: np.ndarray,
    sizes: np.ndarray,
    priors: np.ndarray,
    ridges: np.ndarray,
    n: int,
    lengths: np.ndarray,
    paces: np.ndarray,
    fit: Tableau,
    out: np.ndarray,
    state: State,
    until: np.ndarray,
) -> None:
    """Run each node's chains to the end of its segment number `until`; a segment has `lengths` steps."""
    sums = np.zeros((tally.RAW_SUMS, grams.shape[1]))
    for node in range(len(grams)):
        gram, prior, ridge, pace = grams[node], priors[node], ridges[node], paces[node]
        m = (sizes[node] + LANES - 1) // LANES * LANES
        for chain in range(state.segments.shape[1]):
            chosen, seed = state.chosen[node, chain], state.seeds[node, chain]
            while state.segments[node, chain] < until[node]:
                s = start(fit, gram, m, chosen, ridge)  # afresh, so that rounding errors cannot build up
                precision = 0.0
                for _ in range(lengths[node]):
                    _birth_rates(fit, m, n, ridge, prior, out)
                    deaths, total = _paced(fit, m, s, pace, out)
                    weight = 1 / max(total, 1e-100)
                    _record(out, m, n, weight, sums)
                    precision += weight / max(fit.c[0], 1e-14)
                    seed, draw = uniform(seed)
                    draw *= total
                    if draw < deaths:
                        leaver = _leaver(fit, s, pace, draw)
                        chosen[fit.members[leaver]] = False
                        drop(fit, m, s, leaver)
                        s -= 1
                        continue
                    entrant = _entrant(m, out, draw - deaths)
                    if entrant and not chosen[entrant]:  # even broken arithmetic must not overfill `fit`
                        chosen[entrant] = True
                        add_from(fit, gram, m, s, entrant, ridge)
                        s += 1
                sums[tally.COEFFICIENT, 0] = precision
                close_segment(state, node, chain, sums, m)
            state.seeds[node, chain] = seed


@fast_kernel
def climb(
    grams: np.ndarray,
    sizes: np.ndarray,
    priors: np.ndarray,
    ridges: np.ndarray,
    widest_ridge: float,
    n: int,
    fit: Tableau,
    out: np.ndarray,
    modes: np.ndarray,
) -> None:
    """Move each node to a local mode by single changes.

    If `widest_ridge` is positive, a node's slab also widens to the size of its own effects, since a
    slab that is too narrow leaves signal behind for false neighbours to pick up.
    """
    for node in range(len(grams)):
        gram, chosen = grams[node], modes[node]
        m = (sizes[node] + LANES - 1) // LANES * LANES
        for _ in range(8):
            ridge = ridges[node]
            s = start(fit, gram, m, chosen, ridge)
            for _ in range(4 * m):
                _birth_rates(fit, m, n, ridge, priors[node], out)
                entrant, leaver, best = 0, -1, 1.001
                for k in range(m):
                    if out[_BIRTH, k] > best and not chosen[k]:
                        entrant, best = k, out[_BIRTH, k]
                for i in range(s if entrant == 0 else 0):
                    if out[_ODDS, fit.members[i]] * best < 1:
                        leaver, best = i, 1 / max(out[_ODDS, fit.members[i]], 1e-300)
                if entrant:
                    chosen[entrant] = True
                    add_from(fit, gram, m, s, entrant, ridge)
                    s += 1
                elif leaver >= 0:
                    chosen[fit.members[leaver]] = False
                    drop(fit, m, s, leaver)
                    s -= 1
                else:
                    break
            if widest_ridge <= 0:
                break
            squares = 1 / (n * widest_ridge)  # the shared slab counts as one effect
            for i in range(s):
                squares += fit.c[fit.members[i]] ** 2 / max(fit.c[0], 1e-14)
            ridges[node] = max(min((s + 1) / (n * squares), widest_ridge), SMALLEST_RIDGE)
            if ridges[node] > ridge / 2:
                break
