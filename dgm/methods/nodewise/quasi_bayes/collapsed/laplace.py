"""The evidence for a set of neighbours of a non-Gaussian node, by Laplace's approximation.

With a flat intercept and N(0, 1 / penalty_k) slabs, at the posterior mode b with Hessian H,

    log evidence = loglik(b) - sum_k (penalty_k b_k^2 - log penalty_k) / 2 - log det(H) / 2

The response enters only through X'y. So when the neighbours are binary, rows with the same pattern merge.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dgm.data.moments import moments
from dgm.kernels.cholesky import invert
from dgm.kernels.counts import popcount
from dgm.kernels.jit import inner, lean_kernel, subroutine
from dgm.kernels.structs import Struct
from dgm.model.dataset import Dataset
from dgm.model.regressors import residual_share, unit_regressors

_PATTERN_BITS = 8  # rows merge for up to this many neighbours


@dataclass(frozen=True, eq=False)
class Predictors(Struct):
    unit: np.ndarray  # standardised to length 1
    bits: np.ndarray  # column x level x word; the rows that have that level
    levels: np.ndarray  # column x level, at variance 1; NaN unless the column is binary


def predictors(dataset: Dataset) -> Predictors:
    table, unit = dataset.regressors, dataset.cached(unit_regressors)
    mean, sd = table.cached(moments)
    bits = np.zeros((table.p, 2, -(-table.n // 64) * 8), np.uint8)
    for level, rows in enumerate((unit <= 0, unit > 0)):
        bits[:, level, : -(-table.n // 8)] = np.packbits(rows, axis=1)
    scale = np.where((table.kinds == "binary") & (sd > 0), sd, np.nan)
    scale[: dataset.nodes.p] *= residual_share(dataset)
    levels = (np.arange(2) - mean[:, None]) / scale[:, None]
    return Predictors(unit, bits.view(np.uint64), levels)


class Problems(NamedTuple):
    """One row for each node. Its terms are the intercept, then the covariates, then the candidates."""

    columns: np.ndarray  # each term's number among the predictors
    sizes: np.ndarray
    penalties: np.ndarray
    products: np.ndarray  # X'y
    modes: np.ndarray  # whether each term is in the best set
    coefficients: np.ndarray  # in that set, or where Newton's method starts


@dataclass(frozen=True, eq=False)
class Glm(Struct):
    """Room to fit one set of terms."""

    predictors: Predictors
    used: np.ndarray  # its terms
    columns: np.ndarray  # their numbers among the predictors
    design: np.ndarray  # their values, by row or by pattern
    masks: np.ndarray
    by_row: np.ndarray
    by_term: np.ndarray
    hessian: np.ndarray


_POINT, _GRADIENT, _STEP, _PENALTY, _PRODUCT = range(5)  # the rows of `by_term`
EVIDENCE, COEFFICIENT, VARIANCE = range(3)  # what is found of each set


def workspace(predictors: Predictors, m: int) -> Glm:
    n, words = predictors.unit.shape[1], predictors.bits.shape[2]
    return Glm(
        predictors,
        used=np.empty(m, np.int64),
        columns=np.empty(m, np.int64),
        design=np.empty((m, n)),
        masks=np.empty((2**_PATTERN_BITS, words), np.uint64),
        by_row=np.empty((5, n)),
        by_term=np.empty((5, m)),
        hessian=np.empty((m, m)),
    )


@subroutine
def _lay_out_rows(model: Glm, s: int) -> int:
    x, counts, n = model.design, model.by_row[0], model.design.shape[1]
    for i in range(n):
        x[0, i], counts[i] = 1, 1
    for a in range(1, s):
        column, scale = model.predictors.unit[model.columns[a]], np.sqrt(n - 1)
        for i in range(n):
            x[a, i] = column[i] * scale
    return n


@subroutine
def _lay_out_patterns(model: Glm, s: int) -> int:
    """Bit a - 1 of a pattern's number is the level of neighbour a."""
    masks, bits, words = model.masks, model.predictors.bits, model.masks.shape[1]
    for word in range(words):
        masks[0, word] = bits[0, 0, word] | bits[0, 1, word]
    for a in range(1, s):
        ones, half = bits[model.columns[a], 1], 1 << (a - 1)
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
                model.design[a, seen] = model.predictors.levels[model.columns[a], level]
            seen += 1
    return seen


@subroutine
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


@subroutine
def _derivatives(cumulant: Any, model: Glm, s: int, rows: int) -> float:
    """The log posterior at the present point. Fills in its gradient and the Hessian's lower triangle."""
    x, scratch, penalties, products = (
        model.design,
        model.by_row,
        model.by_term[_PENALTY],
        model.by_term[_PRODUCT],
    )
    counts, eta, mean, variance, weighted = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    point, gradient, value = model.by_term[_POINT], model.by_term[_GRADIENT], 0.0
    for i in range(rows):
        eta[i] = 0
    for a in range(s):
        coefficient = point[a]
        value += coefficient * (products[a] - penalties[a] * coefficient / 2)
        for i in range(rows):
            eta[i] += coefficient * x[a, i]
    if rows == len(eta):
        value -= cumulant(eta, mean, variance)
    else:
        for i in range(rows):
            value -= counts[i] * cumulant(eta[i : i + 1], mean[i : i + 1], variance[i : i + 1])
    for a in range(s):
        slope = products[a] - penalties[a] * point[a]
        for i in range(rows):
            slope -= counts[i] * mean[i] * x[a, i]
            weighted[i] = counts[i] * variance[i] * x[a, i]
        gradient[a] = slope
        _products(weighted, x, a + 1, rows, model.hessian[a])
        model.hessian[a, a] += penalties[a]
    return value


@subroutine
def _newton(cumulant: Any, model: Glm, s: int, rows: int) -> float:
    """Find the mode, and return the log posterior there less half the Hessian's log determinant."""
    point, gradient, step = model.by_term[_POINT], model.by_term[_GRADIENT], model.by_term[_STEP]
    for a in range(s):
        step[a] = 0
    best, decrement, log_determinant = -np.inf, 0.0, 0.0
    for _ in range(100):
        value = _derivatives(cumulant, model, s, rows)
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


@subroutine
def _use(model: Glm, problems: Problems, node: int, s: int, term: int) -> None:
    model.used[s], model.columns[s] = term, problems.columns[node, term]
    model.by_term[_POINT, s] = problems.coefficients[node, term]
    model.by_term[_PENALTY, s] = problems.penalties[node, term]
    model.by_term[_PRODUCT, s] = problems.products[node, term]


@inner
def _fit(
    cumulant: Any, model: Glm, problems: Problems, node: int, first: int, second: int
) -> tuple[float, int]:
    """The log evidence and the size of the best set, with up to two terms changed; -1 is none.

    Leaves the mode in `by_term`, and its covariance in `hessian`.
    """
    s, slabs, binary = 0, 0.0, True
    for term in range(problems.sizes[node]):
        if problems.modes[node, term] != (term in (first, second)):
            _use(model, problems, node, s, term)
            if s:
                slabs += np.log(model.by_term[_PENALTY, s]) / 2
                binary &= not np.isnan(model.predictors.levels[model.columns[s], 0])
            s += 1
    merge = binary and s <= _PATTERN_BITS + 1 and 2 << s < model.design.shape[1]
    rows = _lay_out_patterns(model, s) if merge else _lay_out_rows(model, s)
    return _newton(cumulant, model, s, rows) + slabs, s


@lean_kernel
def fit_changes(
    cumulant: Any,
    model: Glm,
    problems: Problems,
    nodes: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    found: np.ndarray,
    expansions: np.ndarray,
) -> None:
    """Fit the `nodes`' best sets, each with its first and second terms changed.

    `found` gets the log evidence, and the second term's coefficient and variance. A set with no change
    leaves all its coefficients in `problems`. Its `expansions` get the lower triangle of the curvature
    there among all the terms, then the gradient, then the variances.
    """
    for i, node in enumerate(nodes):
        found[EVIDENCE, i], s = _fit(cumulant, model, problems, node, firsts[i], seconds[i])
        for a in range(s):
            term, coefficient, variance = model.used[a], model.by_term[_POINT, a], model.hessian[a, a]
            if term == seconds[i]:
                found[COEFFICIENT, i], found[VARIANCE, i] = coefficient, variance
            if seconds[i] < 0:
                problems.coefficients[node, term], expansions[node, -1, term] = coefficient, variance
        if seconds[i] < 0:
            size = problems.sizes[node]
            for term in range(size):
                _use(model, problems, node, term, term)
            _derivatives(cumulant, model, size, _lay_out_rows(model, size))
            for a in range(size):
                expansions[node, -2, a] = model.by_term[_GRADIENT, a]
                for b in range(a + 1):
                    expansions[node, a, b] = model.hessian[a, b]
