"""The score of a family in a table with both continuous columns and categories.

A category with a continuous parent is a logistic, multinomial or ordinal regression on all its parents. Its
evidence is Laplace's approximation. Under the score "mixed", any family may be such an additive regression,
and it takes that or the model with all interactions, whichever scores better.
"""

import math

import numpy as np

from dgm.kernels.glm import FLAT, WEAK, Regression, maximise, parameter_count, start_without_slopes
from dgm.kernels.jit import inlined, inner, lean_kernel, subroutine
from dgm.model.additive import MOST_PARAMETERS
from dgm.scores.families import FamilyScorer, categorical_score, continuous_score, linear_score, log_prior
from dgm.scores.formula import BIC, EVIDENCE
from dgm.scores.gaussian import regress

FAINT = 1.75  # the log-likelihood per parameter below which a parent is far from earning its place
RESOLUTION = 2.0**20  # a remembered score is a whole number of these parts


@subroutine
def _list_predictors(scorer: FamilyScorer, parents: np.ndarray, skipped: int) -> int:
    """Put the parents' predictors in `scorer.variables`, and return their number, or one past the limit."""
    starts, rows, d = scorer.contrasts.starts, scorer.variables, 0
    for parent in parents:
        if parent == skipped:
            continue
        if d + max(scorer.categories.levels[parent] - 1, 1) > MOST_PARAMETERS - 2:
            return MOST_PARAMETERS + 1
        rows[d] = parent
        d += 1
        for row in range(starts[parent], starts[parent + 1]):
            rows[d] = row
            d += 1
    return d


@subroutine
def _linear_fit(scorer: FamilyScorer, node: int, d: int) -> tuple[float, float]:
    """For the least-squares regressions of a category's contrasts on the listed predictors: the
    log-likelihood, and what the evidence loses for the slopes. Both are up to a constant."""
    starts, rows, fit = scorer.contrasts.starts, scorer.variables, 0.0
    for row in range(starts[node] - 1, starts[node + 1]):
        rows[d] = row if row >= starts[node] else node
        fit -= scorer.formula.n / 2 * math.log(regress(scorer.regressions, scorer.factor, rows, d))
    states = scorer.categories.levels[node]
    information = 0.35 / states  # of a typical row about a log odds
    return fit, (states - 1) / 2 * (scorer.factor.log_dets[d] + d * math.log(information / WEAK))


@inner
def _drop_faint(scorer: FamilyScorer, node: int, parents: np.ndarray) -> tuple[int, float]:
    """Take the parents that add next to nothing off the list. Returns how many stay, and what the rest add.

    Near no effect, least squares has the same likelihood ratio as a logistic regression, and needs no pass
    over the rows. Most families that a learner tries are a good one plus such parents.
    """
    k, added, levels = len(parents), 0.0, scorer.categories.levels
    while k:
        fit, cost = _linear_fit(scorer, node, _list_predictors(scorer, parents[:k], -1))
        faintest, least, change = -1, FAINT, 0.0
        for i in range(k):
            without, saved = _linear_fit(scorer, node, _list_predictors(scorer, parents[:k], parents[i]))
            share = (fit - without) / ((levels[node] - 1) * max(levels[parents[i]] - 1, 1))
            if share < least:
                faintest, least, change = i, share, fit - without - (cost - saved)
        if faintest < 0:
            break
        k, added = k - 1, added + change
        for i in range(faintest, k):
            parents[i] = parents[i + 1]
    return k, added


@inner
def _fit(scorer: FamilyScorer, node: int, d: int) -> float:
    formula, work, states = scorer.formula, scorer.contrasts.work, scorer.categories.levels[node]
    ordinal, precision = scorer.contrasts.coarse[node], WEAK if formula.kind == EVIDENCE else FLAT
    response = scorer.categories.codes[node]
    model = Regression(scorer.regressions.values, scorer.variables[:d], response, states, ordinal, precision)
    start_without_slopes(model, work)
    likelihood, evidence = maximise(model, 0.1 if scorer.contrasts.additive else 1e-7, work)
    if formula.kind == BIC:
        return likelihood - math.log(formula.n) / 2 * parameter_count(d, states, ordinal)
    return evidence if formula.kind == EVIDENCE else likelihood


@inner
def _remembered_fit(scorer: FamilyScorer, node: int, parents: np.ndarray) -> float:
    """An entry is a score, and that plus the key. If two threads write it at once, it matches no key."""
    memo, key = scorer.contrasts.memo, scorer.words[len(scorer.categories.levels) + node]
    for parent in parents:
        key += scorer.words[parent]
    entry = key & np.uint64(len(memo) - 2)
    parts, check = memo[entry], memo[entry + np.uint64(1)]
    if check != parts + key:
        score = _fit(scorer, node, _list_predictors(scorer, parents, -1))
        parts = np.uint64(np.int64(score * RESOLUTION))
        memo[entry], memo[entry + np.uint64(1)] = parts, parts + key
    return np.int64(parts) / RESOLUTION


@inlined
def _logistic_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int) -> float:
    states, d = scorer.categories.levels[node], _list_predictors(scorer, parents[:k], -1)
    if states < 2 or parameter_count(d, states, scorer.contrasts.coarse[node]) > MOST_PARAMETERS:
        return -math.inf
    rising = scorer.variables[len(scorer.variables) - k :]  # so that the score depends on the set alone
    for i in range(k):
        place = 0
        for j in range(k):
            place += parents[j] < parents[i]
        rising[place] = parents[i]
    k, added = _drop_faint(scorer, node, rising) if scorer.contrasts.additive else (k, 0.0)
    return _remembered_fit(scorer, node, rising[:k]) + added


@lean_kernel
def mixed_score(scorer: FamilyScorer, node: int, parents: np.ndarray, k: int, rough: bool) -> float:
    """`evaluate` where the columns are of both kinds. See `trial_score` for `rough`."""
    prior = log_prior(scorer, node, parents, k)
    if prior == -math.inf:
        return prior
    levels, additive, categories = scorer.categories.levels, scorer.contrasts.additive, 0
    if rough and levels[node]:
        d = _list_predictors(scorer, parents[:k], -1)
        if parameter_count(d, levels[node], False) > MOST_PARAMETERS:
            return -math.inf
        fit, cost = _linear_fit(scorer, node, d)
        return prior + fit - cost
    for i in range(k):
        categories += levels[parents[i]] > 0
    if levels[node]:
        score = categorical_score(scorer, node, parents, k)
        if categories < k or (additive and k > 1):
            score = max(score, _logistic_score(scorer, node, parents, k))
        return prior + score
    one_regression = categories > 0 and (rough or scorer.contrasts.coarse[node])
    score = -math.inf if one_regression else continuous_score(scorer, node, parents, k)
    if additive and categories:
        d = _list_predictors(scorer, parents[:k], -1)
        if d <= MOST_PARAMETERS:
            scorer.variables[d] = node
            score = max(score, linear_score(scorer, scorer.variables, d))
    return prior + score
