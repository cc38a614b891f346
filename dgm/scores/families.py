"""The score of a node with a table, or a regression, for each configuration of its categorical parents."""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.counts import locate_rows
from dgm.kernels.jit import inlined, lean_kernel
from dgm.kernels.structs import Struct
from dgm.scores.categorical import PACKED_CELLS, Categories, Tally, count_bits, count_rows
from dgm.scores.contrasts import Contrasts
from dgm.scores.formula import Formula, categorical_term, gaussian_penalty, gaussian_term
from dgm.scores.gaussian import Factor, Regressions, grouped_score, regress
from dgm.scores.prior import ArcPrior, arc_weight


@dataclass(frozen=True)
class FamilyScorer(Struct):
    """The data's statistics, which threads share, with one thread's scratch space and cache."""

    formula: Formula
    categories: Categories
    regressions: Regressions
    contrasts: Contrasts
    tally: Tally
    factor: Factor
    max_parents: int
    variables: np.ndarray  # scratch
    arc_prior: ArcPrior
    words: np.ndarray  # a random word for each variable as a parent, then for each as a child
    keys: np.ndarray  # a family's key is the sum of its words; a newer family evicts an older one
    scores: np.ndarray  # the same memory, in which a score follows its key
    address: int = 0  # of the kernel that scores a family, as compiled in this process

    @property
    def p(self) -> int:
        return len(self.categories.levels)


@inlined
def log_prior(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
    prior = 0.0
    for i in range(k):
        prior += arc_weight(scorer.arc_prior, parents[i], node)
    return prior


@inlined
def linear_score(scorer: FamilyScorer, variables: np.ndarray, k: int) -> float:
    """Of one regression of variables[k] on those before it."""
    formula, factor = scorer.formula, scorer.factor
    residual = regress(scorer.regressions, factor, variables, k)
    fit = gaussian_term(formula, formula.n, k, factor.log_dets[k], residual)
    return scorer.regressions.constants[k] + fit - gaussian_penalty(formula, k)


@inlined
def categorical_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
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
def continuous_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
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
        return linear_score(scorer, variables, k)
    if groups * (slopes + 2) * (slopes + 3) // 2 > len(factor.groups):
        return -math.inf
    locate_rows(data.codes, data.levels, parents[:k], scorer.tally.cell)
    return grouped_score(
        formula, scorer.regressions.values, factor, variables, slopes, scorer.tally.cell, groups
    )


@lean_kernel
def plain_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int, rough: bool) -> float:
    """`evaluate` where the columns are all of one kind."""
    prior = log_prior(scorer, node, parents, k)
    if prior == -math.inf:
        return prior
    if scorer.categories.levels[node]:
        return prior + categorical_score(scorer, node, parents, k)
    return prior + continuous_score(scorer, node, parents, k)
