"""The evidence for a set of neighbours of a non-Gaussian node, by Laplace's approximation.

With a flat intercept and N(0, 1 / penalty_k) slabs, at the posterior mode b with Hessian H,

    log evidence = loglik(b) - sum_k (penalty_k b_k^2 - log penalty_k) / 2 - log det(H) / 2

The response enters only through X'y. So when the neighbours are binary, rows with the same pattern merge.
"""

from typing import Any, NamedTuple

import numpy as np

from dgm.data.moments import moments
from dgm.kernels.cholesky import invert
from dgm.kernels.counts import popcount
from dgm.kernels.jit import inner
from dgm.model.dataset import Dataset
from dgm.model.regressors import residual_share, unit_regressors

_PATTERN_BITS = 8  # rows merge for up to this many neighbours


class Predictors(NamedTuple):
    unit: np.ndarray  # standardised to length 1
    bits: np.ndarray  # column x level x word; the rows that have that level
    levels: np.ndarray  # column x level, at variance 1; NaN unless the column is binary
    covariates: int  # how many of the last columns are in every regression


def predictors(dataset: Dataset) -> Predictors:
    table, unit = dataset.regressors, dataset.cached(unit_regressors)
    mean, sd = table.cached(moments)
    bits = np.zeros((table.p, 2, -(-table.n // 64) * 8), np.uint8)
    for level, rows in enumerate((unit <= 0, unit > 0)):
        bits[:, level, : -(-table.n // 8)] = np.packbits(rows, axis=1)
    scale = np.where((table.kinds == "binary") & (sd > 0), sd, np.nan)
    scale[: dataset.nodes.p] *= residual_share(dataset)
    levels = (np.arange(2) - mean[:, None]) / scale[:, None]
    return Predictors(unit, bits.view(np.uint64), levels, dataset.covariates.rank)


class Glm(NamedTuple):
    """One node's problem, and room to solve it.

    Candidate 0, the node's own place, is the intercept. The covariates follow the last candidate.
    """

    columns: Predictors
    candidates: np.ndarray  # their column numbers
    penalties: np.ndarray
    products: np.ndarray  # X'y
    origin: np.ndarray  # where Newton's method starts
    used: np.ndarray  # the candidates in the set being fitted
    design: np.ndarray  # their values, by row or by pattern
    masks: np.ndarray
    by_row: np.ndarray
    by_coefficient: np.ndarray
    hessian: np.ndarray


def workspace(columns: Predictors, m: int) -> Glm:
    n, words = columns.unit.shape[1], columns.bits.shape[2]
    return Glm(
        columns,
        candidates=np.empty(m, np.int64),
        penalties=np.empty(m),
        products=np.empty(m),
        origin=np.empty(m),
        used=np.empty(m, np.int64),
        design=np.empty((m, n)),
        masks=np.empty((2**_PATTERN_BITS, words), np.uint64),
        by_row=np.empty((5, n)),
        by_coefficient=np.empty((3, m)),
        hessian=np.empty((m, m)),
    )


@inner
def lay_out_rows(model: Glm, s: int) -> int:
    x, counts, n = model.design, model.by_row[0], model.design.shape[1]
    for i in range(n):
        x[0, i], counts[i] = 1, 1
    for a in range(1, s):
        column, scale = model.columns.unit[model.candidates[model.used[a]]], np.sqrt(n - 1)
        for i in range(n):
            x[a, i] = column[i] * scale
    return n


@inner
def _lay_out_patterns(model: Glm, s: int) -> int:
    """Bit a - 1 of a pattern's number is the level of neighbour a."""
    masks, bits, words = model.masks, model.columns.bits, model.masks.shape[1]
    for word in range(words):
        masks[0, word] = bits[0, 0, word] | bits[0, 1, word]
    for a in range(1, s):
        ones, half = bits[model.candidates[model.used[a]], 1], 1 << (a - 1)
        for pattern in range(half):
            low, high = masks[pattern], masks[half + pattern]
            for word in range(words):
                high[word] = low[word] & ones[word]
                low[word] &= ~ones[word]
    seen = 0
    for pattern in range(1 << (s - 1)):
        count = 0
        for word in range(words):
            count += popcount(masks[pattern, word])
        if count:
            model.design[0, seen], model.by_row[0, seen] = 1, count
            for a in range(1, s):
                level = (pattern >> (a - 1)) & 1
                model.design[a, seen] = model.columns.levels[model.candidates[model.used[a]], level]
            seen += 1
    return seen


@inner
def _products(vector: np.ndarray, x: np.ndarray, count: int, rows: int, out: np.ndarray) -> None:
    """With the first `count` rows of x. Four at a time share each load of `vector`."""
    for b in range(0, count - 3, 4):
        first = second = third = fourth = 0.0
        for i in range(rows):
            first += vector[i] * x[b, i]
            second += vector[i] * x[b + 1, i]
            third += vector[i] * x[b + 2, i]
            fourth += vector[i] * x[b + 3, i]
        out[b], out[b + 1], out[b + 2], out[b + 3] = first, second, third, fourth
    for b in range(count - count % 4, count):
        total = 0.0
        for i in range(rows):
            total += vector[i] * x[b, i]
        out[b] = total


@inner
def derivatives(cumulant: Any, model: Glm, s: int, rows: int) -> float:
    """The log posterior at the present point. Fills in its gradient and the Hessian's lower triangle."""
    x, used, scratch = model.design, model.used, model.by_row
    counts, eta, mean, variance, weighted = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    point, gradient, value = model.by_coefficient[0], model.by_coefficient[1], 0.0
    for i in range(rows):
        eta[i] = 0
    for a in range(s):
        coefficient = point[a]
        value += coefficient * (model.products[used[a]] - model.penalties[used[a]] * coefficient / 2)
        for i in range(rows):
            eta[i] += coefficient * x[a, i]
    if rows == len(eta):
        value -= cumulant(eta, mean, variance)
    else:
        for i in range(rows):
            value -= counts[i] * cumulant(eta[i : i + 1], mean[i : i + 1], variance[i : i + 1])
    for a in range(s):
        slope = model.products[used[a]] - model.penalties[used[a]] * point[a]
        for i in range(rows):
            slope -= counts[i] * mean[i] * x[a, i]
            weighted[i] = counts[i] * variance[i] * x[a, i]
        gradient[a] = slope
        _products(weighted, x, a + 1, rows, model.hessian[a])
        model.hessian[a, a] += model.penalties[used[a]]
    return value


@inner
def _newton(cumulant: Any, model: Glm, s: int, rows: int) -> float:
    """Find the mode, and return the log posterior there less half the Hessian's log determinant."""
    point, gradient, step = model.by_coefficient[0], model.by_coefficient[1], model.by_coefficient[2]
    for a in range(s):
        point[a], step[a] = model.origin[model.used[a]], 0
    best, decrement, log_determinant = -np.inf, 0.0, 0.0
    for _ in range(100):
        value = derivatives(cumulant, model, s, rows)
        if value < best:
            for a in range(s):
                step[a] /= 2
                point[a] -= step[a]
            continue
        best, decrement, log_determinant = value, 0.0, invert(model.hessian, s)
        excess = 1.0  # where the likelihood is flat, a full step would run off to infinity
        for a in range(s):
            step[a] = 0
            for b in range(s):
                step[a] += model.hessian[a, b] * gradient[b]
            decrement += step[a] * gradient[a]
            excess = max(excess, abs(step[a]) / 3)
        for a in range(s):
            step[a] /= excess
            point[a] += step[a]
        if decrement < 3e-3:
            break
    return best + (decrement - log_determinant) / 2


@inner
def select(model: Glm, chosen: np.ndarray, m: int) -> int:
    """Put the intercept, the `chosen` candidates and the covariates in `used`, and return their number."""
    s = 0
    for k in range(m + model.columns.covariates):
        if k == 0 or k >= m or chosen[k]:
            model.used[s] = k
            s += 1
    return s


@inner
def all_binary(model: Glm, s: int) -> bool:
    binary = True
    for a in range(1, s):
        binary &= not np.isnan(model.columns.levels[model.candidates[model.used[a]], 0])
    return binary


@inner
def maximise(cumulant: Any, model: Glm, s: int) -> float:
    """The log evidence of the `used` candidates, but for their slabs' constants.

    Leaves the mode in `by_coefficient[0]`, and its covariance in `hessian`.
    """
    merge = all_binary(model, s) and s <= _PATTERN_BITS + 1 and 2 << s < model.design.shape[1]
    return _newton(cumulant, model, s, _lay_out_patterns(model, s) if merge else lay_out_rows(model, s))
