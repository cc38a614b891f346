"""Chains over the neighbours of a non-Gaussian node, whose evidence is costly but remembered.

A step is a Gibbs update of each candidate in doubt, then proposals to swap members for look-alikes.
"""

from typing import Any

import numpy as np

from dgm.kernels.jit import fast_kernel, inner
from dgm.kernels.vectormath import exp
from dgm.methods.nodewise.quasi_bayes.collapsed import chains as tally
from dgm.methods.nodewise.quasi_bayes.collapsed.chains import State, close_segment, uniform
from dgm.methods.nodewise.quasi_bayes.collapsed.evidence import Fits, begin, fitted

SEGMENT = 16
_REVIEW = 4  # every candidate, in doubt or not, is updated once in this many segments
_DOUBT = 0.02
_OVERWHELMING, _CLEAR = 1e4, 6.0  # odds, and |z|
_ALIKE = 0.5  # the correlation from which two candidates are offered as swaps


@inner
def _update(fits: Fits, chosen: np.ndarray, m: int, k: int, prior: float, sums: np.ndarray) -> float:
    """Record and return k's probability given the others."""
    chosen[k] = True
    slot = fitted(fits, chosen, m)
    evidence, coefficient, variance = fits.evidence[slot], fits.coefficients[slot, k], fits.variances[slot, k]
    # The Savage-Dickey ratio of the normal approximation. Where it leaves no doubt, it spares a fit.
    odds = prior * np.sqrt(fits.model.penalties[k] * variance) * exp(coefficient**2 / variance / 2)
    if odds < _OVERWHELMING or coefficient**2 < _CLEAR**2 * variance:
        chosen[k] = False
        odds = prior * exp(evidence - fits.evidence[fitted(fits, chosen, m)])
    inside = odds / (1 + odds)
    sums[tally.IN, k] += inside
    sums[tally.OUT, k] += 1 / (1 + odds)
    sums[tally.COEFFICIENT, k] += inside * coefficient
    sums[tally.SQUARE, k] += inside * (coefficient * coefficient + variance)
    sums[tally.VARIANCE, k] += inside * variance
    return inside


@inner
def _swap(
    fits: Fits,
    chosen: np.ndarray,
    unsure: np.ndarray,
    m: int,
    alike: np.ndarray,
    prior: np.ndarray,
    seed: Any,
) -> Any:
    """Metropolis moves on pairs drawn from `alike` whatever the state, so each is its own reverse."""
    for _ in range(min(len(alike), m)):
        seed, draw = uniform(seed)
        a, b = alike[int(draw * len(alike)), 0], alike[int(draw * len(alike)), 1]
        if chosen[a] != chosen[b]:
            before = fits.evidence[fitted(fits, chosen, m)]
            chosen[a], chosen[b] = chosen[b], chosen[a]
            ratio = exp(fits.evidence[fitted(fits, chosen, m)] - before)
            seed, draw = uniform(seed)
            if draw >= ratio * (prior[a] / prior[b] if chosen[a] else prior[b] / prior[a]):
                chosen[a], chosen[b] = chosen[b], chosen[a]
            else:
                unsure[a] = unsure[b] = True
    return seed


@inner
def _list_alike(gram: np.ndarray, m: int, pairs: np.ndarray) -> int:
    count = 0
    for a in range(2, m):
        for b in range(1, a):
            if abs(gram[a, b]) > _ALIKE:
                pairs[count, 0], pairs[count, 1] = a, b
                count += 1
    return count


@fast_kernel
def advance(
    sets: np.ndarray,
    sizes: np.ndarray,
    grams: np.ndarray,
    priors: np.ndarray,
    penalties: np.ndarray,
    products: np.ndarray,
    intercepts: np.ndarray,
    modes: np.ndarray,
    fits: Fits,
    state: State,
    until: np.ndarray,
) -> None:
    """Run each node's chains to the end of its segment number `until`.

    In `sets`, `penalties` and `products`, the covariates follow a node's last candidate.
    """
    width = modes.shape[1]
    sums, pairs = np.zeros((tally.RAW_SUMS, width)), np.empty((width**2, 2), np.int64)
    model, scratch = fits.model, np.empty(width, np.bool_)
    for node in range(len(sets)):
        m, prior, mode = sizes[node], priors[node], modes[node]
        if state.segments[node, -1] >= until[node]:
            continue
        for k in range(m):
            fits.mode[k] = mode[k]
        for k in range(m + model.columns.covariates):
            model.candidates[k], model.products[k] = sets[node, k], products[node, k]
            model.penalties[k], model.origin[k] = (penalties[node, k], 0.0) if k else (0.0, intercepts[node])
        begin(fits, scratch, m)
        alike = pairs[: _list_alike(grams[node], m, pairs)]
        for chain in range(state.segments.shape[1]):
            chosen, unsure = state.chosen[node, chain], state.unsure[node, chain]
            seed = state.seeds[node, chain]
            for segment in range(state.segments[node, chain], until[node]):
                for step in range(SEGMENT):
                    review = step == SEGMENT // 2 and (segment == 0 or segment % _REVIEW == 1)
                    for k in range(1, m):
                        if review or unsure[k] or (segment == 0 and step == 0 and mode[k]):
                            inside = _update(fits, chosen, m, k, prior[k], sums)
                            unsure[k] |= inside < 1 - _DOUBT if mode[k] else inside > _DOUBT
                            seed, draw = uniform(seed)
                            chosen[k] = draw < inside
                    seed = _swap(fits, chosen, unsure, m, alike, prior, seed)
                close_segment(state, node, chain, sums, m)
            state.seeds[node, chain] = seed
