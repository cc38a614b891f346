"""Regression of a category on numbers, by Newton's method.

With x the predictors and y one of the states 0 to m:

- logistic, or multinomial:  log P(y = k) / P(y = 0) = a_k + b_k'x.  The parameters are a_1, b_1, a_2, b_2...
- ordinal (McCullagh, 1980):  logit P(y <= k) = t_k - b'x.  The parameters are b, then t_0 to t_(m-1).

Each parameter has a normal prior around 0, which keeps separated data finite. In the multinomial model it is
on the difference between any two states, so it does not matter which comes first.
"""

import math
from typing import NamedTuple

import numpy as np

from dgm.kernels.cholesky import solve
from dgm.kernels.jit import inlined, inner, lean_kernel, subroutine
from dgm.kernels.vectormath import exp, log1p

WEAK = 1 / 9  # the prior's precision for predictors of variance 1: an sd of 3 in log odds
FLAT = 1e-8  # as good as maximum likelihood
BLOCK = 512  # rows at a time, which stay in the cache
MOST_STEPS = 100
# The rows of the scratch space. A row for each state follows them, and then the Hessian's rows.
PARAMETERS, GRADIENT, STEP, WEIGHT, PRODUCT, STATES = range(6)


class Regression(NamedTuple):
    values: np.ndarray  # a row for each variable, with mean 0
    predictors: np.ndarray  # which of those rows
    response: np.ndarray  # uint16
    states: int  # two or more
    ordered: bool
    precision: float


class Fit(NamedTuple):
    parameters: np.ndarray  # the posterior mode
    covariance: np.ndarray  # the inverse of the curvature there
    log_likelihood: float


def new_work(states: int, parameters: int) -> np.ndarray:
    return np.empty((STATES + states + parameters, max(BLOCK, parameters)))


@inlined
def parameter_count(predictors: int, states: int, ordered: bool) -> int:
    return predictors + states - 1 if ordered else (predictors + 1) * (states - 1)


@subroutine
def _total(first: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i]
    return total


@inner
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@subroutine
def _predict(model: Regression, start: int, intercept: float, slopes: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = intercept
    for j, row in enumerate(model.predictors):
        x, slope = model.values[row, start:], slopes[j]
        for i in range(len(out)):
            out[i] += slope * x[i]


@subroutine
def _add_sums(model: Regression, start: int, weight: np.ndarray, count: int, out: np.ndarray) -> None:
    """Add to `out` the weighted sums of the first `count` predictors."""
    for j in range(count):
        out[j] += dot(weight, model.values[model.predictors[j], start:])


@subroutine
def _weigh(weight: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = weight[i] * x[i]


@inner
def _add_multinomial(model: Regression, start: int, rows: int, work: np.ndarray) -> float:
    """Add some rows' gradient, and the lower triangle of their curvature. Returns their log-likelihood."""
    m, d, y = model.states - 1, len(model.predictors), model.response[start:]
    weight, product, hessian = work[WEIGHT, :rows], work[PRODUCT, :rows], work[STATES + model.states :]
    odds, total = work[STATES + m, :rows], 0.0  # against state 0
    for i in range(rows):
        odds[i] = 0
    for a in range(m):
        own, chance = work[PARAMETERS, a * (d + 1) :], work[STATES + a, :rows]
        _predict(model, start, own[0], own[1:], chance)
        for i in range(rows):
            total += min(chance[i], 300.0) * (y[i] == a + 1)  # where `exp` stops
            chance[i] = exp(chance[i])
            odds[i] += chance[i]
    for i in range(rows):
        total -= log1p(odds[i])
        odds[i] = 1 / (1 + odds[i])
    for a in range(m):
        first, chance = a * (d + 1), work[STATES + a, :rows]
        for i in range(rows):
            chance[i] *= odds[i]
            weight[i] = (y[i] == a + 1) - chance[i]
        work[GRADIENT, first] += _total(weight)
        _add_sums(model, start, weight, d, work[GRADIENT, first + 1 :])
        for b in range(a + 1):
            second, other = b * (d + 1), work[STATES + b]
            for i in range(rows):
                weight[i] = chance[i] * ((a == b) - other[i])
            hessian[first, second] += _total(weight)
            for j in range(d):
                _weigh(weight, model.values[model.predictors[j], start:], product)
                hessian[first + j + 1, second] += _total(product)
                _add_sums(model, start, product, j + 1, hessian[first + j + 1, second + 1 :])
    return total


@inner
def _add_ordinal(model: Regression, start: int, rows: int, work: np.ndarray) -> float:
    """Like `_add_multinomial`. With F logistic, a state between t' and t has the probability

    F(t - b'x) F(b'x - t') (1 - exp(t' - t)).  The last factor is left to `_add_spacings`.
    """
    m, d, y = model.states - 1, len(model.predictors), model.response[start:]
    weight, product, hessian = work[WEIGHT, :rows], work[PRODUCT, :rows], work[STATES + model.states :]
    index, residual, total = work[STATES, :rows], work[STATES + 1, :rows], 0.0
    _predict(model, start, 0.0, work[PARAMETERS], index)
    for i in range(rows):
        weight[i] = residual[i] = 0
    for k in range(m):
        threshold, gradient = work[PARAMETERS, d + k], 0.0
        for i in range(rows):
            side = 1.0 * (y[i] == k) - 1.0 * (y[i] == k + 1)  # 0 unless the threshold bounds the row's state
            odds = exp(side * (index[i] - threshold))
            miss = odds / (1 + odds)
            total -= abs(side) * log1p(odds)
            gradient += side * miss
            residual[i] -= side * miss
            product[i] = abs(side) * miss * (miss - 1)
            weight[i] -= product[i]
        work[GRADIENT, d + k] += gradient
        hessian[d + k, d + k] -= _total(product)
        _add_sums(model, start, product, d, hessian[d + k])
    _add_sums(model, start, residual, d, work[GRADIENT])
    for j in range(d):
        _weigh(weight, model.values[model.predictors[j], start:], product)
        _add_sums(model, start, product, j + 1, hessian[j])
    return total


@subroutine
def _count(response: np.ndarray, state: int) -> float:
    """The rows in a state. One that has none gets half a row, which keeps its thresholds apart."""
    count = 0
    for i in range(len(response)):
        count += response[i] == state
    return max(count, 0.5)


@inner
def _add_spacings(model: Regression, work: np.ndarray) -> float:
    hessian, total = work[STATES + model.states :], 0.0
    for state in range(1, model.states - 1):
        at, count = len(model.predictors) + state, _count(model.response, state)
        spacing = work[PARAMETERS, at] - work[PARAMETERS, at - 1]
        if not spacing > 0:
            return -math.inf
        odds = 1 / math.expm1(spacing)
        total -= count * math.log1p(odds)
        work[GRADIENT, at] += count * odds
        work[GRADIENT, at - 1] -= count * odds
        hessian[at, at] += count * odds * (1 + odds)
        hessian[at - 1, at - 1] += count * odds * (1 + odds)
        hessian[at, at - 1] -= count * odds * (1 + odds)
    return total


@inner
def _differentiate(model: Regression, size: int, work: np.ndarray) -> tuple[float, float]:
    """The log-likelihood and the prior's exponent, with their sum's gradient and curvature in `work`."""
    parameters, hessian = work[PARAMETERS], work[STATES + model.states :]
    n, width, likelihood, prior = len(model.response), len(model.predictors) + 1, 0.0, 0.0
    for i in range(size):
        work[GRADIENT, i] = 0
        for j in range(size):
            if model.ordered:
                hessian[i, j] = model.precision * (i == j)
            else:
                hessian[i, j] = 2 * model.precision * ((i == j) - ((i - j) % width == 0) / model.states)
            work[GRADIENT, i] -= hessian[i, j] * parameters[j]
        prior += work[GRADIENT, i] * parameters[i] / 2
    if model.ordered:
        for start in range(0, n, BLOCK):
            likelihood += _add_ordinal(model, start, min(BLOCK, n - start), work)
        return likelihood + _add_spacings(model, work), prior
    for start in range(0, n, BLOCK):
        likelihood += _add_multinomial(model, start, min(BLOCK, n - start), work)
    for i in range(size):  # each block below the diagonal is symmetric, and only its lower half was summed
        for j in range(i - i % width):
            if j % width > i % width:
                hessian[i, j] = hessian[i - i % width + j % width, j - j % width + i % width]
    return likelihood, prior


@inner
def _solve(hessian: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> tuple[float, float]:
    """Newton's step. Returns the gain that it promises, and the Hessian's log determinant."""
    for i in range(len(step)):
        step[i] = gradient[i]
    solve(hessian, step, len(step))
    log_det = 0.0
    for i in range(len(step)):
        log_det += 2 * math.log(hessian[i, i])
    return dot(step, gradient) / 2, log_det


@inner
def start_without_slopes(model: Regression, work: np.ndarray) -> None:
    """Set the parameters to the best that leave out the predictors."""
    d, parameters = len(model.predictors), work[PARAMETERS]
    for i in range(parameter_count(d, model.states, model.ordered)):
        parameters[i] = 0
    below = _count(model.response, 0)
    for state in range(1, model.states):
        count = _count(model.response, state)
        if model.ordered:
            parameters[d + state - 1] = math.log(below / (len(model.response) + model.states / 2 - below))
            below += count
        else:
            parameters[(d + 1) * (state - 1)] = math.log(count / below)


@subroutine
def maximise(model: Regression, tolerance: float, work: np.ndarray) -> tuple[float, float]:
    """Climb from the parameters in `work` until a step promises less than `tolerance`, and take that step.

    Returns the log-likelihood, and Laplace's approximation to the log evidence. The Hessian's rows are left
    holding its Cholesky factor.
    """
    d = len(model.predictors)
    size = parameter_count(d, model.states, model.ordered)
    parameters, step, hessian = work[PARAMETERS, :size], work[STEP, :size], work[STATES + model.states :]
    best, best_likelihood, log_det = -math.inf, -math.inf, 0.0
    for _ in range(MOST_STEPS):
        likelihood, prior = _differentiate(model, size, work)
        if not likelihood + prior >= best:  # too far: go half way back
            for i in range(size):
                step[i] /= 2
                parameters[i] -= step[i]
            continue
        gain, log_det = _solve(hessian, work[GRADIENT], step)
        best, best_likelihood = likelihood + prior, likelihood
        for i in range(size):
            parameters[i] += step[i]
        if gain < tolerance:
            best, best_likelihood = best + gain, likelihood + gain
            break
    prior_log_det = size * math.log(model.precision)
    if not model.ordered:
        prior_log_det += size * math.log(2) - (d + 1) * math.log(model.states)
    return best_likelihood, best + (prior_log_det - log_det) / 2


@lean_kernel
def _fit(model: Regression, work: np.ndarray) -> float:
    start_without_slopes(model, work)
    return maximise(model, 1e-7, work)[0]


def fit_categories(
    predictors: np.ndarray, response: np.ndarray, states: int, ordered: bool = False, precision: float = WEAK
) -> Fit:
    """Regress `response`, coded from 0, on the rows of `predictors`, which have mean 0 and variance 1."""
    d = len(predictors)
    size = parameter_count(d, states, ordered)
    values, work = np.array(predictors, float, order="C"), new_work(states, size)
    model = Regression(values, np.arange(d), response.astype(np.uint16), states, ordered, precision)
    log_likelihood = _fit(model, work)
    root = np.linalg.inv(np.tril(work[STATES + states :, :size]).clip(max=1e100))
    return Fit(work[PARAMETERS, :size].copy(), root.T @ root, log_likelihood)
