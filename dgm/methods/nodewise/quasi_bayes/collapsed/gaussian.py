"""The exact posterior of a Gaussian node's neighbours, by weighted tempered Gibbs (Zanella and Roberts 2019).

With a N(0, sigma^2 / (n ridge)) slab and p(sigma^2) ~ 1 / sigma^2, the odds of k given the others are

    prior odds * sqrt(ridge / D) * (rss without k / rss with k)^((n - 1) / 2)

where D is k's variance given the others. Each outsider enters at the rate of its odds and each member
leaves at rate 1. No move is rejected, and a state weighs the time spent in it, 1 / (total rate). Both of a
candidate's rates may be multiplied by any fixed pace, which leaves the posterior as it is.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import inner, lean_kernel, subroutine
from dgm.kernels.lanes import (
    LANES,
    aligned_zeros,
    copies,
    count,
    cumulative,
    largest,
    last,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from dgm.kernels.vectormath import exp, log1p_ratio
from dgm.methods.nodewise.quasi_bayes.collapsed import chains as tally
from dgm.methods.nodewise.quasi_bayes.collapsed.chains import Chains, State, close_segment, uniform
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import (
    DIAGONAL,
    PIVOT,
    RESPONSE,
    UNFLIPPED,
    Tableau,
    fetch,
    flip,
    start,
    workspace,
)

SMALLEST_RIDGE = 1e-8  # keeps duplicated columns apart in float64
_SMALLEST_RSS = 1e-14
_OVERFLOW = 290.0
_SLOWEST = 0.03  # of the paces at which members leave
_MANY = 10  # members: a further chain starts without this many, and beyond them the surest leave less often
_ODDS, _RATES, _COEFFICIENT, _VARIANCE, _RSS, _ONES = range(6)  # the rates are cumulative


class Regressions(NamedTuple):
    """One row for each node, padded to whole vectors. Position 0 is the response."""

    grams: np.ndarray  # the candidates' correlations, which `climb` sweeps on the modes
    sizes: np.ndarray
    odds: np.ndarray  # prior
    ridges: np.ndarray
    n: int
    modes: np.ndarray  # whether each candidate is in the best set


def _scratch(m: int) -> np.ndarray:
    out = aligned_zeros(6, m)
    out[_ONES] = 1
    return out


@subroutine
def _conditionals(
    fit: Tableau, m: int, n: int, ridge: float, prior: np.ndarray, pace: np.ndarray, out: np.ndarray
) -> float:
    """Each candidate's odds and fit, given the others. Returns the total rate of moves.

    Overwhelming odds are scaled down together, so that they keep their ratios. The work is split between
    two loops because a processor overlaps the turns of a short one.
    """
    rss, strongest = maximum(fit.rows[RESPONSE, 0], _SMALLEST_RSS), copies(0)
    for a in range(0, m, LANES):
        c, d, prior_odds = load(fit.rows, RESPONSE, a), load(fit.rows, DIAGONAL, a), load(prior, a)
        member = d < -0.5 / (1 + ridge)
        size, square = where(member, 0 - d, maximum(d, ridge)), where(prior_odds > 0, c * c, 0)
        rest = maximum(rss * size - where(member, 0, square), _SMALLEST_RSS * size)
        exponent, inverse = (n - 1) / 2 * log1p_ratio(square, rest), 1 / size
        strongest = maximum(strongest, where(member, 0, exponent))
        store(exponent, out, _ODDS, a)
        store(where(member, c, c * inverse), out, _COEFFICIENT, a)
        store(where(member, size, inverse), out, _VARIANCE, a)
        store(rest * inverse, out, _RSS, a)
    shift, total = largest(strongest) - _OVERFLOW if count(strongest > _OVERFLOW) else 0.0, 0.0
    for a in range(0, m, LANES):
        odds = load(prior, a) * sqrt(ridge * load(out, _VARIANCE, a)) * exp(load(out, _ODDS, a) - shift)
        member = load(fit.rows, DIAGONAL, a) < -0.5 / (1 + ridge)
        rates = total + cumulative(load(pace, a) * where(member, 1, odds))
        total = last(rates)
        store(odds, out, _ODDS, a)
        store(rates, out, _RATES, a)
    return total


@inner
def _record(out: np.ndarray, m: int, n: int, weight: float, sums: np.ndarray) -> None:
    """Add conditional expectations, which vary far less than the draws themselves."""
    per_row = 1 / maximum(n - 3, 1)
    for a in range(0, m, LANES):
        odds, coefficient, variance = load(out, _ODDS, a), load(out, _COEFFICIENT, a), load(out, _VARIANCE, a)
        outside = weight / (1 + odds)
        inside = outside * odds
        square = coefficient * coefficient + variance * load(out, _RSS, a) * per_row
        store(load(sums, tally.IN, a) + inside, sums, tally.IN, a)
        store(load(sums, tally.OUT, a) + outside, sums, tally.OUT, a)
        store(load(sums, tally.COEFFICIENT, a) + inside * coefficient, sums, tally.COEFFICIENT, a)
        store(load(sums, tally.SQUARE, a) + inside * square, sums, tally.SQUARE, a)
        store(load(sums, tally.VARIANCE, a) + inside * variance, sums, tally.VARIANCE, a)


@lean_kernel
def _advance(
    problem: Regressions,
    lengths: np.ndarray,
    paces: np.ndarray,
    fit: Tableau,
    out: np.ndarray,
    sums: np.ndarray,
    state: State,
    until: np.ndarray,
) -> None:
    """Run each node's chains to the end of its segment number `until`; a segment has `lengths` steps.

    The `problem` has been climbed.
    """
    bases, sizes, priors, ridges, n, modes = problem
    for node in range(len(bases)):
        base, prior, ridge, pace = bases[node], priors[node], ridges[node], paces[node]
        m = (sizes[node] + LANES - 1) // LANES * LANES
        for chain in range(state.segments.shape[1]):
            chosen, seed = state.chosen[node, chain], state.seeds[node, chain]
            while state.segments[node, chain] < until[node]:
                used = start(fit, base, m, 0.0)  # afresh, so that rounding errors cannot build up
                for k in range(m):
                    if chosen[k] != modes[node, k]:
                        used = flip(fit, base[k], m, used, k, chosen[k], ridge)
                precision = 0.0
                for _ in range(lengths[node]):
                    total = _conditionals(fit, m, n, ridge, prior, pace, out)
                    seed, draw = uniform(seed)
                    k = 0
                    for a in range(0, m, LANES):
                        k += count(load(out, _RATES, a) <= draw * total)
                    weight = 1 / maximum(total, 1e-100)
                    precision += weight / maximum(fit.rows[RESPONSE, 0], _SMALLEST_RSS)
                    _record(out, m, n, weight, sums)
                    if k < m and prior[k] > 0:  # rounding must not pick what cannot move
                        chosen[k] = not chosen[k]
                        used = flip(fit, base[k], m, used, k, chosen[k], ridge)
                sums[tally.COEFFICIENT, 0] = precision
                close_segment(state, node, chain, sums, m)
            state.seeds[node, chain] = seed


@inner
def _best_change(out: np.ndarray, chosen: np.ndarray, m: int) -> int:
    """The outsider that would gain most by joining or, failing that, the member by leaving. Else 0."""
    entrant, leaver, highest, lowest = 0, 0, 1.001, 1 / 1.001
    for k in range(1, m):
        odds = out[_ODDS, k]
        if chosen[k] and odds < lowest:
            leaver, lowest = k, odds
        elif odds > highest and not chosen[k]:
            entrant, highest = k, odds
    return entrant if entrant else leaver


@lean_kernel
def _climb(
    problem: Regressions, widest_ridge: float, doubts: np.ndarray, fit: Tableau, out: np.ndarray
) -> None:
    grams, sizes, priors, ridges, n, modes = problem
    for node in range(len(grams)):
        gram, chosen, prior, ones = grams[node], modes[node], priors[node], out[_ONES]
        m = (sizes[node] + LANES - 1) // LANES * LANES
        while True:
            ridge = ridges[node]
            used = start(fit, gram, m, ridge)
            for k in range(m):
                if chosen[k]:
                    used = flip(fit, gram[k], m, used, k, chosen[k], ridge)
            for _ in range(4 * m):
                _conditionals(fit, m, n, ridge, prior, ones, out)
                k = _best_change(out, chosen, m)
                if not k:
                    break
                chosen[k] = not chosen[k]
                used = flip(fit, gram[k], m, used, k, chosen[k], ridge)
            if widest_ridge <= 0:
                break
            squares = 1 / (n * widest_ridge)  # the shared slab counts as one effect
            for i in range(UNFLIPPED, used):
                coefficient = fit.rows[RESPONSE, fit.variables[i]]
                squares += coefficient * coefficient / maximum(fit.rows[RESPONSE, 0], _SMALLEST_RSS)
            wanted = (used - UNFLIPPED + 1) / (n * squares)
            ridges[node] = maximum(minimum(wanted, widest_ridge), SMALLEST_RIDGE)
            if not ridges[node] < ridge / 2:
                break
        for k in range(m):
            fetch(fit, gram[k], m, used, k)
            for a in range(0, m, LANES):
                store(load(fit.rows, PIVOT, a), gram, k, a)
            gram[k, k] = fit.rows[DIAGONAL if k else RESPONSE, k]
        for k in range(m if len(doubts) else 0):
            if chosen[k]:
                flip(fit, gram[k], m, start(fit, gram, m, 0.0), k, not chosen[k], ridge)
                births = _conditionals(fit, m, n, ridge, prior, ones, out) - (used - UNFLIPPED - 1)
                doubts[node, k] = maximum(1 - out[_ODDS, k] / (births + 1), 0)


def climb(problem: Regressions, widest_ridge: float = 0.0, doubts: np.ndarray | None = None) -> None:
    """Move each node to a local mode by single changes, and leave its `grams` swept on that.

    If `widest_ridge` is positive, a node's slab also widens to the size of its own effects, since a
    slab that is too narrow leaves signal behind for false neighbours to pick up.
    `doubts` gets each member's chance of not returning at once after it has left.
    """
    width = problem.modes.shape[1]
    doubts = np.empty((0, 0)) if doubts is None else doubts
    _climb(problem, widest_ridge, doubts, workspace(width, width), _scratch(width))


def start_chains(problem: Regressions, seeds: np.ndarray) -> Chains:
    modes, width = problem.modes, problem.modes.shape[1]
    climb(problem, doubts=(doubts := np.ones(modes.shape)))
    # A member that would only return at once wastes two steps by leaving, so it seldom does.
    slowest = _SLOWEST * np.minimum(_MANY / np.maximum(modes.sum(axis=1, keepdims=True), 1), 1)
    paces = np.clip(5 * np.sqrt(doubts), slowest, 1)
    least_sure = np.argsort(np.argsort(np.where(modes, -doubts, 1), axis=1), axis=1) < _MANY
    # Enough steps to bring those back, and for each doubtful member to leave three times.
    lengths = 16 + np.sum(2 * least_sure + 6 * paces, axis=1, where=modes).astype(np.int64)
    room = (workspace(width, width), _scratch(width), aligned_zeros(tally.RAW_SUMS, width))
    advance = partial(_advance, problem, lengths, paces, *room)
    return Chains(advance, lengths, problem.sizes, modes, modes & ~least_sure, seeds)
