"""The compiled, cached score of a node given its parents, which every learner calls."""

import math
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from dgm.kernels.counts import locate_rows
from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.scores.categorical import (
    PACKED_CELLS,
    Categories,
    Tally,
    count_bits,
    count_rows,
    new_tally,
)
from dgm.scores.formula import Formula, categorical_term, gaussian_penalty, gaussian_term
from dgm.scores.gaussian import Factor, Regressions, grouped_score, new_factor, regress
from dgm.scores.prior import ArcPrior, arc_weight
from dgm.scores.statistics import Statistics


class Scorer(NamedTuple):
    """The data's statistics, which threads share, with one thread's scratch space and cache."""

    formula: Formula
    categories: Categories
    regressions: Regressions
    tally: Tally
    factor: Factor
    max_parents: int
    variables: np.ndarray  # scratch
    arc_prior: ArcPrior
    words: np.ndarray  # a random word for each variable as a parent, then for each as a child
    keys: np.ndarray  # a family's key is the sum of its words; a newer family evicts an older one
    scores: np.ndarray
    address: int = 0  # of `evaluate`, as compiled in this process

    @property
    def p(self) -> int:
        return len(self.categories.levels)


def cache_entries(p: int) -> int:
    return 1 << min(max((1024 * p).bit_length(), 16), 22)


def new_scorer(statistics: Statistics, arc_prior: ArcPrior, max_parents: int, cells: int) -> Scorer:
    """A scorer for families of at most `max_parents` parents, whose tables have at most `cells` cells."""
    formula, categories, regressions = statistics.formula, statistics.categories, statistics.regressions
    p = len(categories.levels)
    scorer = Scorer(
        formula,
        categories,
        regressions,
        new_tally(categories, cells),
        new_factor(max_parents, cells),
        max_parents,
        np.empty(max_parents + 2, np.int64),
        arc_prior,
        np.random.default_rng(0).integers(2**64, size=2 * p, dtype=np.uint64),
        np.zeros(cache_entries(p), np.uint64),
        np.empty(cache_entries(p)),
    )
    compiled = cast(Any, evaluate).get_compile_result(_signature(numba.typeof(scorer)))
    return scorer._replace(address=compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _signature(scorer: Any) -> Any:
    return types.float64(scorer, types.int64, types.int64[::1], types.int64)


@inlined
def _categorical_score(scorer: Scorer, node: int, parents: np.ndarray, k: int) -> float:
    data, variables = scorer.categories, scorer.variables
    variables[0] = node
    cells, packed = data.levels[node], data.first[node] >= 0
    for i in range(k):
        variables[i + 1] = parents[i]
        cells *= data.levels[parents[i]]
        packed &= data.first[parents[i]] >= 0
        if cells == 0 or cells > len(scorer.tally.counts):  # 0: a continuous parent
            return -math.inf
    if packed and cells <= PACKED_CELLS:
        count_bits(data, scorer.tally, variables, k + 1)
    else:
        count_rows(data, scorer.tally, node, parents[:k])
    return categorical_term(
        scorer.formula, scorer.tally.counts, cells // data.levels[node], data.levels[node]
    )


@inlined
def _continuous_score(scorer: Scorer, node: int, parents: np.ndarray, k: int) -> float:
    formula, data, factor, variables = scorer.formula, scorer.categories, scorer.factor, scorer.variables
    slopes, groups = 0, 1
    for i in range(k):
        if data.levels[parents[i]]:
            groups = min(groups * data.levels[parents[i]], len(factor.groups))
        else:
            variables[slopes] = parents[i]
            slopes += 1
    variables[slopes] = node
    if slopes == k:
        residual = regress(scorer.regressions, factor, variables, k)
        fit = gaussian_term(formula, formula.n, k, factor.log_dets[k], residual)
        return scorer.regressions.constants[k] + fit - gaussian_penalty(formula, k)
    if groups * (slopes + 2) * (slopes + 3) // 2 > len(factor.groups):
        return -math.inf
    locate_rows(data.codes, data.levels, parents[:k], scorer.tally.cell)
    return grouped_score(
        formula, scorer.regressions.values, factor, variables, slopes, scorer.tally.cell, groups
    )


@lean_kernel
def evaluate(scorer: Scorer, node: int, parents: np.ndarray, k: int) -> float:
    """The score of `node` given parents[:k], with their arcs' prior; -inf if there can be no such family.

    It is quickest when the parents begin as they did in the last call. Their order affects only rounding.
    """
    prior = 0.0
    for i in range(k):
        prior += arc_weight(scorer.arc_prior, parents[i], node)
    if prior == -math.inf:
        return prior
    if scorer.categories.levels[node]:
        return prior + _categorical_score(scorer, node, parents, k)
    return prior + _continuous_score(scorer, node, parents, k)


def _fresh_score(context: Any, scorer: Any, node: Any, parents: Any, k: Any) -> Any:
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = signature.return_type, signature.args
        address = builder.extract_value(values[0], Scorer._fields.index("address"))
        function = builder.inttoptr(address, context.call_conv.get_function_type(*shape).as_pointer())
        return context.call_conv.call_function(builder, function, *shape, values)[1]

    return _signature(scorer), call


# `evaluate` for kernels, through its address. If they named it, Numba would optimise a copy of all the
# scores' code for each of them, which takes longer than compiling the learners themselves.
fresh_score: Any = intrinsic(_fresh_score)


@inlined
def local_score(scorer: Scorer, node: int, parents: np.ndarray, k: int) -> float:
    """`evaluate`, through the cache."""
    key = scorer.words[len(scorer.categories.levels) + node]
    for i in range(k):
        key += scorer.words[parents[i]]
    entry = key & np.uint64(len(scorer.keys) - 1)
    if scorer.keys[entry] != key:
        scorer.keys[entry] = key
        scorer.scores[entry] = fresh_score(scorer, node, parents, k)
    return scorer.scores[entry]


@inner
def slopes(scorer: Scorer, node: int, parents: np.ndarray, k: int, out: np.ndarray) -> bool:
    """Regress a continuous node on continuous and 0/1 parents, and return whether the family is such.

    out[0, :k] gets the coefficients and out[1, :k] their variances. out[2] is scratch.
    """
    levels, variables, lower = scorer.categories.levels, scorer.variables, scorer.factor.lower
    linear = levels[node] == 0
    for i in range(k):
        variables[i] = parents[i]
        linear &= levels[parents[i]] <= 2
    if not linear:
        return False
    variables[k] = node
    residual = regress(scorer.regressions, scorer.factor, variables, k)
    formula, column = scorer.formula, out[2]
    df = formula.n + formula.prior_df + k - 1 if formula.ridge else max(formula.n - k - 1, 1)
    for i in range(k):  # by column i of the factor's inverse
        out[0, i] = out[1, i] = 0
        for j in range(i, k):
            entry = 1.0 if i == j else 0.0
            for h in range(i, j):
                entry -= lower[j, h] * column[h]
            column[j] = entry * lower[j, j]
            out[0, i] += column[j] * lower[k, j]
            out[1, i] += column[j] ** 2 * residual / df
    return True
