"""The compiled, cached score of a node given its parents, which every learner calls."""

from dataclasses import replace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from dgm.kernels.glm import new_work
from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.model.additive import MOST_PARAMETERS
from dgm.scores.categorical import new_tally
from dgm.scores.families import FamilyScorer, plain_score
from dgm.scores.gaussian import new_factor, regress
from dgm.scores.mixed import mixed_score
from dgm.scores.prior import ArcPrior
from dgm.scores.statistics import Statistics

COSTLY = 5  # parents


def cache_entries(p: int) -> int:
    return 1 << min(max((1024 * p).bit_length(), 16), 22)


def new_scorer(statistics: Statistics, arc_prior: ArcPrior, max_parents: int, cells: int) -> FamilyScorer:
    """A scorer for families of at most `max_parents` parents, whose tables have at most `cells` cells."""
    formula, categories, regressions = statistics.formula, statistics.categories, statistics.regressions
    p, contrasts = len(categories.levels), statistics.contrasts
    kernel: Any = plain_score
    room, cache = max_parents, np.zeros(2 * cache_entries(p), np.uint64)
    if categories.levels.any() and not categories.levels.all():
        kernel, room = mixed_score, max(max_parents, MOST_PARAMETERS)
        contrasts = replace(contrasts, work=new_work(MOST_PARAMETERS + 1, MOST_PARAMETERS))
    scorer = FamilyScorer(
        formula,
        categories,
        regressions,
        contrasts,
        new_tally(categories, cells),
        new_factor(room, cells),
        max_parents,
        np.empty(2 * room + 2, np.int64),
        arc_prior,
        np.random.default_rng(0).integers(2**64, size=2 * p, dtype=np.uint64),
        cache,
        cache.view(float),
    )
    compiled = kernel.get_compile_result(_signature(numba.typeof(scorer)))
    return replace(scorer, address=compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _signature(scorer: Any) -> Any:
    return types.float64(scorer, types.int64, types.int64[::1], types.int64, types.boolean)


def _call_kernel(context: Any, scorer: Any, node: Any, parents: Any, k: Any, rough: Any) -> Any:
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = signature.return_type, signature.args
        address = context.get_getattr(scorer, "address")(context, builder, scorer, values[0], "address")
        function = builder.inttoptr(address, context.call_conv.get_function_type(*shape).as_pointer())
        return context.call_conv.call_function(builder, function, *shape, values)[1]

    return _signature(scorer), call


# The scorer's kernel, through its address. If other kernels named it, Numba would optimise a copy of all
# the scores' code for each of them, which takes longer than compiling the learners themselves.
fresh_score: Any = intrinsic(_call_kernel)


@lean_kernel
def evaluate(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
    """The score of `node` given parents[:k], with their arcs' prior; -inf if there can be no such family.

    It is quickest when the parents begin as they did in the last call. Their order affects only rounding.
    """
    return fresh_score(scorer, node, parents, k, False)


@inlined
def family_key(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int, rough: bool) -> np.uint64:
    key = scorer.words[len(scorer.categories.levels) + node] + np.uint64(2 * rough)
    for i in range(k):
        key += scorer.words[np.uint64(parents[i])]
    return key


@inlined
def keyed_score(
    scorer: FamilyScorer, key: np.uint64, node: int, parents: np.ndarray, k: int, rough: bool
) -> float:
    """`trial_score`, for a caller that has the family's key."""
    entry = key & np.uint64(len(scorer.keys) - 2)
    if scorer.keys[entry] != key:
        scorer.keys[entry] = key
        scorer.scores[entry + np.uint64(1)] = fresh_score(scorer, node, parents, k, rough)
    return scorer.scores[entry + np.uint64(1)]


@inlined
def trial_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int, rough: bool) -> float:
    """`evaluate`, through the cache. If `rough`, a stand-in by least squares, good only for differences."""
    return keyed_score(scorer, family_key(scorer, node, parents, k, rough), node, parents, k, rough)


@inlined
def local_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
    return trial_score(scorer, node, parents, k, False)


@inlined
def is_costly(scorer: FamilyScorer, node: int, k: int) -> bool:
    """Whether families of about k parents may take long passes over the rows, and so are worth screening."""
    return scorer.contrasts.additive and k >= COSTLY and not scorer.contrasts.coarse[node]


@inner
def slopes(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int, out: np.ndarray) -> bool:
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
