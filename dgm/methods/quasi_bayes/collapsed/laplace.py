"""The posterior of a non-Gaussian node's neighbours, with Laplace's approximation of each set's evidence.

For a set S with a flat intercept and N(0, 1 / penalty_k) slabs, at the mode b with Hessian H,

    log evidence = loglik(b) - sum_k (penalty_k b_k^2 - log penalty_k) / 2 - log det(H) / 2

A step is a Gibbs update of each candidate in doubt, then proposals to swap a member for a look-alike.
"""

from typing import Any, NamedTuple

import numpy as np

from dgm.jit import fast_kernel
from dgm.methods.quasi_bayes.collapsed import chains as tally
from dgm.methods.quasi_bayes.collapsed.chains import State, close_segment, uniform
from dgm.vectormath import exp

SEGMENT = 16
_REVIEW = 4  # every candidate, in doubt or not, is updated once in this many segments
_DOUBT = 0.02
_ALIKE = 0.5  # the correlation from which two candidates are offered as swaps
_REMEMBERED = 2048


class Workspace(NamedTuple):
    design: np.ndarray  # candidate x observation; row 0, the node's own place, is the intercept
    vectors: np.ndarray  # the response and four scratch rows
    small: np.ndarray  # the penalties, the starting point, and scratch
    hessian: np.ndarray
    used: np.ndarray
    keys: np.ndarray  # a direct-mapped cache of the sets that have been fitted
    evidence: np.ndarray
    coefficients: np.ndarray
    variances: np.ndarray


def workspace(m: int, n: int) -> Workspace:
    coefficients, variances = np.empty((2, _REMEMBERED, m))
    return Workspace(
        np.ones((m, n)),
        np.empty((5, n)),
        np.empty((5, m)),
        np.empty((m, m)),
        np.empty(m, np.int64),
        np.empty(_REMEMBERED, np.int64),
        np.empty(_REMEMBERED),
        coefficients,
        variances,
    )


@fast_kernel
def _derivatives(cumulant: Any, work: Workspace, s: int) -> float:
    """The log posterior at the point in small[2]; its gradient goes to small[3], with its Hessian."""
    x, used, hessian, n = work.design, work.used, work.hessian, work.design.shape[1]
    y, eta, mean = work.vectors[0], work.vectors[1], work.vectors[2]
    variance, weighted = work.vectors[3], work.vectors[4]
    penalty, point, gradient = work.small[0], work.small[2], work.small[3]
    value = 0.0
    for i in range(n):
        eta[i] = 0
    for a in range(s):
        column, coefficient = x[used[a]], point[a]
        value -= penalty[used[a]] * coefficient * coefficient / 2
        for i in range(n):
            eta[i] += coefficient * column[i]
    value -= cumulant(eta, mean, variance)
    for i in range(n):
        value += y[i] * eta[i]
    for a in range(s):
        column, slope = x[used[a]], -penalty[used[a]] * point[a]
        for i in range(n):
            slope += (y[i] - mean[i]) * column[i]
            weighted[i] = variance[i] * column[i]
        gradient[a] = slope
        for b in range(a + 1):
            other, total = x[used[b]], penalty[used[a]] + 1e-12 if a == b else 0.0
            for i in range(n):
                total += weighted[i] * other[i]
            hessian[a, b] = total
    return value


@fast_kernel
def _invert(matrix: np.ndarray, s: int) -> float:
    """Invert in place a positive-definite matrix given by its lower triangle; return its log determinant."""
    for a in range(s):
        for b in range(a):
            matrix[b, a] = matrix[a, b]
    log_determinant = 0.0
    for k in range(s):
        pivot = max(matrix[k, k], 1e-12)
        log_determinant += np.log(pivot)
        matrix[k, k] = 1
        for b in range(s):
            matrix[k, b] /= pivot
        for a in range(s):
            if a != k:
                factor, matrix[a, k] = matrix[a, k], 0
                for b in range(s):
                    matrix[a, b] -= factor * matrix[k, b]
    return log_determinant


@fast_kernel
def _fit(cumulant: Any, work: Workspace, chosen: np.ndarray, m: int) -> int:
    """Where the cache holds this set's fit, after running damped Newton if it was not there."""
    used, s, key = work.used, np.int64(0), np.uint64(0)
    for k in range(m):
        if k == 0 or chosen[k]:
            used[s] = k
            s += 1
            key = np.uint64(uniform(key + np.uint64(k))[1] * 2.0**53)
    slot = np.int64(key) % _REMEMBERED
    if work.keys[slot] == np.int64(key):
        return slot
    point, gradient, step = work.small[2], work.small[3], work.small[4]
    for a in range(s):
        point[a], step[a] = work.small[1, used[a]], 0
    best, decrement, log_determinant = -np.inf, 0.0, 0.0
    for _ in range(100):
        value = _derivatives(cumulant, work, s)
        if value < best:
            for a in range(s):
                step[a] /= 2
                point[a] -= step[a]
            continue
        best, decrement, log_determinant = value, 0.0, _invert(work.hessian, s)
        for a in range(s):
            step[a] = 0
            for b in range(s):
                step[a] += work.hessian[a, b] * gradient[b]
            decrement += step[a] * gradient[a]
        longest = 1.0  # far from the mode a flat likelihood would send Newton's step off to infinity
        for a in range(s):
            longest = max(longest, abs(step[a]) / 3)
        for a in range(s):
            step[a] /= longest
            point[a] += step[a]
        if decrement < 3e-3:
            break
    evidence = best + decrement / 2 - log_determinant / 2
    for a in range(s):
        evidence += np.log(work.small[0, used[a]]) / 2 if a else 0.0
        work.coefficients[slot, used[a]], work.variances[slot, used[a]] = point[a], work.hessian[a, a]
    work.keys[slot], work.evidence[slot] = np.int64(key), evidence
    return slot


@fast_kernel
def _update(
    cumulant: Any, work: Workspace, chosen: np.ndarray, m: int, k: int, prior: float, sums: np.ndarray
) -> float:
    """Record and return k's probability given the others."""
    chosen[k] = False
    without = work.evidence[_fit(cumulant, work, chosen, m)]
    chosen[k] = True
    slot = _fit(cumulant, work, chosen, m)
    odds = prior * exp(work.evidence[slot] - without)
    inside, coefficient, variance = odds / (1 + odds), work.coefficients[slot, k], work.variances[slot, k]
    sums[tally.IN, k] += inside
    sums[tally.OUT, k] += 1 / (1 + odds)
    sums[tally.COEFFICIENT, k] += inside * coefficient
    sums[tally.SQUARE, k] += inside * (coefficient * coefficient + variance)
    sums[tally.VARIANCE, k] += inside * variance
    return inside


@fast_kernel
def _swap(
    cumulant: Any, work: Workspace, chosen: np.ndarray, m: int, gram: np.ndarray, prior: np.ndarray, seed: Any
) -> Any:
    """Metropolis moves over a fixed random subset of look-alike pairs, which is its own reverse."""
    for a in range(2, m):
        seed, draw = uniform(seed)
        b, alike = 0, 0
        for other in range(1, a):
            if abs(gram[a, other]) > _ALIKE:
                alike += 1
                seed, draw = uniform(seed)
                b = other if draw * alike < 1 else b
        if b and chosen[a] != chosen[b]:
            before = work.evidence[_fit(cumulant, work, chosen, m)]
            chosen[a], chosen[b] = chosen[b], chosen[a]
            ratio = exp(work.evidence[_fit(cumulant, work, chosen, m)] - before)
            seed, draw = uniform(seed)
            if draw >= ratio * (prior[a] / prior[b] if chosen[a] else prior[b] / prior[a]):
                chosen[a], chosen[b] = chosen[b], chosen[a]
    return seed


@fast_kernel
def advance(
    cumulant: Any,
    columns: np.ndarray,
    responses: np.ndarray,
    intercepts: np.ndarray,
    sets: np.ndarray,
    sizes: np.ndarray,
    grams: np.ndarray,
    priors: np.ndarray,
    penalties: np.ndarray,
    modes: np.ndarray,
    work: Workspace,
    state: State,
    until: np.ndarray,
) -> None:
    """Run each node's chains to the end of its segment number `until`. `columns` have length 1."""
    n = columns.shape[1]
    sums = np.zeros((tally.RAW_SUMS, sets.shape[1]))
    for node in range(len(sets)):
        m, prior = sizes[node], priors[node]
        if state.segments[node, -1] >= until[node]:
            continue
        for slot in range(_REMEMBERED):
            work.keys[slot] = -1
        for i in range(n):
            work.vectors[0, i] = responses[node, i]
        work.small[0, 0], work.small[1, 0] = 0, intercepts[node]
        for k in range(1, m):
            work.small[0, k], work.small[1, k] = penalties[node, k], 0
            column, scale = columns[sets[node, k]], np.sqrt(n - 1)
            for i in range(n):
                work.design[k, i] = column[i] * scale
        # Every fit starts from the mode's, so a set's evidence does not depend on the chain's path.
        slot = _fit(cumulant, work, modes[node], m)
        for k in range(m):
            if k == 0 or modes[node, k]:
                work.small[1, k] = work.coefficients[slot, k]
        for chain in range(state.segments.shape[1]):
            chosen, unsure, seed = (
                state.chosen[node, chain],
                state.unsure[node, chain],
                state.seeds[node, chain],
            )
            for segment in range(state.segments[node, chain], until[node]):
                for step in range(SEGMENT):
                    review = step == SEGMENT // 2 and (segment == 0 or segment % _REVIEW == 1)
                    for k in range(1, m):
                        if review or unsure[k] or (segment == step == 0 and modes[node, k]):
                            inside = _update(cumulant, work, chosen, m, np.int64(k), prior[k], sums)
                            unsure[k] |= _DOUBT < inside < 1 - _DOUBT or (inside > 0.5) != modes[node, k]
                            seed, draw = uniform(seed)
                            chosen[k] = draw < inside
                    seed = _swap(cumulant, work, chosen, m, grams[node], prior, seed)
                close_segment(state, node, chain, sums, m)
            state.seeds[node, chain] = seed
