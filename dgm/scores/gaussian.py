"""Regressions of continuous nodes, from sums of squares and products."""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.glm import BLOCK, dot
from dgm.kernels.jit import inlined, subroutine
from dgm.kernels.structs import Struct
from dgm.scores.formula import Formula, gaussian_constant, gaussian_penalty, gaussian_term

SMALLEST_RESIDUAL = 1e-11  # of the sum of squares; below it lies rounding error, as with duplicate columns


@dataclass(frozen=True)
class Regressions(Struct):
    """The columns as numbers, measured from the prior mean. Empty if none is continuous."""

    gram: np.ndarray  # sums of squares and products about the mean, plus BGe's prior; empty if p is large
    values: np.ndarray  # p x n, if the table is mixed or there is no `gram`
    ridge: float  # BGe's prior, on the diagonal
    constants: np.ndarray  # by the number of parents, the part of the score that sizes decide


@dataclass(frozen=True)
class Factor(Struct):
    """One thread's scratch space: the Cholesky factor of the gram matrix of the variables `held`."""

    held: np.ndarray  # ended by -1
    lower: np.ndarray  # with reciprocals on the diagonal
    log_dets: np.ndarray  # of the first 0, 1, 2... variables
    groups: np.ndarray  # the moments of each configuration of the categorical parents
    block: np.ndarray  # ones, and then some rows of each variable, sorted by configuration
    order: np.ndarray  # of those rows
    ends: np.ndarray  # of each configuration among them


def new_factor(max_parents: int, cells: int) -> Factor:
    size = max_parents + 2
    block, order, ends = np.empty((size, BLOCK)), np.empty(BLOCK, np.uint32), np.empty(cells, np.uint32)
    block[0] = 1
    return Factor(
        np.full(size, -1), np.empty((size, size)), np.zeros(size), np.empty(cells), block, order, ends
    )


@inlined
def product(data: Regressions, a: int, b: int) -> float:
    """An entry of the gram matrix, whether that is held or not."""
    if len(data.gram):
        return data.gram[np.uint64(a), np.uint64(b)]
    return dot(data.values[a], data.values[b]) + data.ridge * (a == b)


@inlined
def _eliminate(lower: np.ndarray, i: int) -> float:
    """Turn row i from sums of products into a row of the factor. Returns its residual sum of squares."""
    residual = lower[i, i]
    for j in range(i):
        entry = lower[i, j]
        for h in range(j):
            entry -= lower[i, h] * lower[j, h]
        entry *= lower[j, j]
        lower[i, j] = entry
        residual -= entry * entry
    return max(residual, SMALLEST_RESIDUAL * lower[i, i], 1e-100)


@inlined
def _accept(factor: Factor, i: int, residual: float) -> None:
    factor.lower[i, i] = 1 / math.sqrt(residual)
    factor.log_dets[i + 1] = factor.log_dets[i] + math.log(residual)


@subroutine
def regress(data: Regressions, factor: Factor, variables: np.ndarray, k: int) -> float:
    """The residual sum of squares of variables[k] on those before it, reusing the last call's rows."""
    held, lower = factor.held, factor.lower
    residual = 0.0
    for i in range(k + 1):
        variable = variables[i]
        if i == k or held[i] != variable:
            for j in range(i + 1):
                # The variable that stays from call to call picks the row, which then stays in the cache.
                a, b = (variables[j], variable) if i < k else (variable, variables[j])
                lower[i, j] = product(data, a, b)
            residual = _eliminate(lower, i)
            held[i] = -1
            if i < k:
                _accept(factor, i, residual)
                held[i], held[i + 1] = variable, -1
    return residual


@inlined
def _add_moments(
    values: np.ndarray, factor: Factor, variables: np.ndarray, group: np.ndarray, first: int, q: int
) -> None:
    """Add the rows from `first` on. Sorted by group, their sums of products are dot products."""
    ends, order, block, m = factor.ends, factor.order, factor.block, len(variables)
    for g in range(q + 1):
        ends[g] = 0
    for g in group:
        ends[g + 1] += 1
    for g in range(q):
        ends[g + 1] += ends[g]
    for row, g in enumerate(group):
        order[ends[g]] = row
        ends[g] += 1
    for i, variable in enumerate(variables):
        column, into = values[variable, first:], block[i + 1]
        for row in range(len(group)):
            into[row] = column[order[row]]
    start = 0
    for g in range(q):
        at = g * (m + 1) * (m + 2) // 2
        for i in range(m + 1 if ends[g] > start else 0):
            for j in range(i + 1):
                factor.groups[at] += dot(block[i, start : ends[g]], block[j, start : ends[g]])
                at += 1
        start = ends[g]


@subroutine
def grouped_score(
    formula: Formula,
    values: np.ndarray,
    factor: Factor,
    variables: np.ndarray,
    k: int,
    group: np.ndarray,
    q: int,
) -> float:
    """The score of a separate regression within each of q groups of rows."""
    m, lower, moments = k + 1, factor.lower, factor.groups
    size = (m + 1) * (m + 2) // 2  # the count, then for each variable its sum and its products
    for at in range(q * size):
        moments[at] = 0
    for first in range(0, len(group), BLOCK):
        _add_moments(values, factor, variables[:m], group[first : first + BLOCK], first, q)
    factor.held[0] = -1
    score = -q * gaussian_penalty(formula, k)
    for start in range(0, q * size, size):
        n = int(moments[start])
        if n == 0:
            continue
        weight = n + formula.prior_rows if formula.ridge else n  # BGe's prior mean acts as rows at 0
        residual = 0.0
        for i in range(m):
            own = start + (i + 1) * (i + 2) // 2
            for j in range(i + 1):
                other = moments[start + (j + 1) * (j + 2) // 2]
                lower[i, j] = moments[own + 1 + j] - moments[own] * other / weight
            lower[i, i] += formula.ridge
            residual = max(_eliminate(lower, i), SMALLEST_RESIDUAL * moments[own + 1 + i])
            _accept(factor, i, residual)
        score += gaussian_constant(formula, n, k) + gaussian_term(formula, n, k, factor.log_dets[k], residual)
    return score
