"""A non-Gaussian node's posterior as that of a linear regression, which the Gaussian chains then sample.

Around the node's best set of neighbours, the log-likelihood is expanded to second order: the working
regression of iteratively reweighted least squares, whose variance is known. That is then corrected until it
agrees with full fits (see `laplace`) of every single change to the set:

- A member's coefficient is rescaled, so that its Wald statistic becomes the likelihood ratio's. A column that
  stands in for it inherits that.
- An outsider's prior odds take up its error where it is likeliest to be: beside the members, or in the place
  of one of them.
- The likeliest pairs of changes are fitted in full too, and their errors are shared out between the two.

So only sets that differ from the best one in several places are approximate.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.data.moments import moments
from dgm.methods.nodewise.quasi_bayes.collapsed import laplace
from dgm.methods.nodewise.quasi_bayes.collapsed.gaussian import Regressions, climb
from dgm.methods.nodewise.quasi_bayes.prior import Prior, coupling_units
from dgm.model.dataset import Dataset
from dgm.model.families.family import Family
from dgm.model.regressors import COVARIATE_SCALE, residual_share, unit_regressors

_ROWS = 2**40  # a linear regression on so many rows knows its variance
_MOST_EXPANSIONS = 8
_MOST_DOUBTFUL = 8
_DOUBTFUL, _POSSIBLE = np.log(0.1), np.log(0.02)  # of the first and the second flip in a pair
_SMOOTH = 0.2  # an error in the log evidence
_WEAK = 2.0  # z^2
_FIXED = 1e100  # prior odds that hold a member in place


class Working(NamedTuple):
    """One row for each node, and a column for each candidate."""

    problem: Regressions
    penalties: np.ndarray  # the prior precision of each standardised candidate's coefficient
    scales: np.ndarray  # of the working regression's coefficients
    offsets: np.ndarray  # the errors of those coefficients, once scaled...
    ratios: np.ndarray  # ...and of their variances

    def restore(self, mean: np.ndarray, square: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, ...]:
        """The chains' moments of the coefficients, as the node's own."""
        per_variance = self.scales**2 * self.ratios
        own = mean * self.scales + self.offsets
        return (
            own,
            own**2 + (square - mean**2) * per_variance,
            np.maximum(variance * per_variance / _ROWS, 1e-30),
        )


def _problems(
    dataset: Dataset, family: Family, prior: Prior, sets: np.ndarray, linear: Regressions
) -> laplace.Problems:
    table, fixed, nodes = dataset.nodes, dataset.covariates.rank, sets[:, 0]
    columns = np.insert(sets, [1] * fixed, table.p + np.arange(fixed), axis=1)
    mean, sd = (moment[nodes] for moment in table.cached(moments))
    if dataset.residuals is None:
        correlations = linear.grams[:, 0]
    else:
        unit = dataset.cached(unit_regressors)
        correlations = np.array([unit[terms].astype(float) @ unit[terms[0]] for terms in columns])
        correlations *= residual_share(dataset)[nodes, None]
    products = (table.n - 1) * sd[:, None] * correlations
    slabs = np.r_[prior.coupling * dataset.table.cached(coupling_units), np.full(fixed, COVARIATE_SCALE)]
    penalties, coefficients = 1 / slabs[columns] ** 2, np.zeros(columns.shape)
    products[:, 0], penalties[:, 0], coefficients[:, 0] = table.n * mean, 0, family.link(mean)
    modes = np.column_stack([np.ones((len(sets), 1 + fixed), bool), linear.modes[:, 1:]])
    return laplace.Problems(columns, linear.sizes + fixed, penalties, products, modes, coefficients)


class _Expansion:
    """The working regressions at the present modes. Arrays have a row per node, and a column per candidate.

    To flip a candidate is to add it or, if it is a member, to drop it. Candidate 0 stands for none.
    """

    def __init__(
        self, dataset: Dataset, family: Family, problems: laplace.Problems, odds: np.ndarray
    ) -> None:
        (count, terms), self.fixed = problems.columns.shape, dataset.covariates.rank
        self.node, self.own = np.arange(count)[:, None], np.arange(odds.shape[1])
        self.odds, self.listed, self.sizes = odds, odds > 0, problems.sizes - self.fixed
        always, rest = slice(self.fixed + 1), slice(self.fixed, None)
        self.modes = problems.modes[:, rest] & self.listed
        self.signs = np.where(self.modes, -1, 1)
        self.penalties = np.where(self.listed, problems.penalties[:, rest], 1)

        model = laplace.workspace(dataset.cached(laplace.predictors), terms)
        self.fit_changes = partial(laplace.fit_changes, family.callback, model, problems)
        none, best, expansions = np.full(count, -1), np.empty((3, count)), np.zeros((count, terms + 2, terms))
        self.fit_changes(np.arange(count), none, none, best, expansions)
        self.evidence = best[laplace.EVIDENCE]
        self.coefficients, self.variances = problems.coefficients[:, rest], expansions[:, -1, rest]

        # Sweep out the intercept and the covariates, and rescale so that every slab has the same ridge.
        curvature = expansions[:, :-2] + np.tril(expansions[:, :-2], -1).transpose(0, 2, 1)
        slopes = np.linalg.solve(curvature[:, always, always], curvature[:, always, rest])
        curvature = curvature[:, rest, rest] - curvature[:, rest, always] @ slopes
        diagonal = np.maximum(curvature[:, self.own, self.own] - self.penalties, 0)
        curvature[:, self.own, self.own] = diagonal
        self.ridges = 1 / np.maximum((diagonal / self.penalties).max(axis=1, keepdims=True), 1)
        units = np.sqrt(self.ridges / self.penalties) * self.listed
        self.grams, self.scales = curvature * units[:, :, None] * units[:, None], units * _ROWS**0.5
        # The response's row once swept: a member's coefficient, and an outsider's score.
        scores = expansions[:, -2, rest] * units / _ROWS**0.5
        self.response = np.divide(self.coefficients, self.scales, out=scores, where=self.modes)
        climb(held := self._problem(_FIXED * self.modes))
        self.swept = held.grams

    def _problem(self, odds: np.ndarray) -> Regressions:
        grams = self.grams.copy()
        explained = np.einsum("nab,nb->na", grams, self.response * self.modes)
        grams[:, 0] = grams[:, :, 0] = explained + np.where(self.modes, self.ridges, 1) * self.response
        grams[:, 0, 0] = 1
        return Regressions(grams, self.sizes, odds, self.ridges[:, 0], _ROWS, self.modes.copy())

    def _exact(self, wanted: np.ndarray, first: np.ndarray) -> np.ndarray:
        """With `first` and each `wanted` one flipped: the gain in evidence, coefficient and variance."""
        (nodes, second), first = np.nonzero(wanted), np.broadcast_to(first, wanted.shape)[wanted]
        found, spread = np.zeros((3, len(nodes))), np.zeros((3, *wanted.shape))
        first = np.where(first > 0, first + self.fixed, -1)
        self.fit_changes(nodes.copy(), first, second + self.fixed, found, np.empty((0, 0, 0)))
        found[laplace.EVIDENCE] -= self.evidence[nodes]
        spread[:, wanted] = found
        return spread

    def _working(self, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Once `first` is flipped: each candidate's gain from a flip, and its entries in the swept matrix."""
        entry = self.swept[self.node, first, self.own] * (first > 0) * (first != self.own)
        share = entry / self.swept[self.node, first, first]
        response = self.response - share * self.response[self.node, first]
        size = np.abs(self.swept[:, self.own, self.own] - share * entry).clip(1e-12)
        gain = self.signs * (_ROWS * response**2 / size + np.log(self.ridges)) / 2 - np.log(size) / 2
        return gain * self.listed, response, size

    def _match_members(self, exact: np.ndarray) -> np.ndarray:
        """Make their Wald statistics those of the likelihood ratio, and return the errors that they had.

        A weak one's error is mostly left.
        """
        gain, response, size = self._working(np.zeros_like(self.node))
        shortfall = 2 * (gain - exact) * self.modes
        self.response *= np.sqrt(np.maximum(1 + shortfall / (_ROWS * response**2 / size + _WEAK), 0.01))
        return shortfall / 2

    def _likeliest_places(self, leaving: np.ndarray) -> np.ndarray:
        """The member that each outsider would best replace, or none. `leaving` has their log odds of that."""
        places = np.zeros(self.odds.shape, np.int64)
        best = self._working(places[:, :1])[0]
        members = -np.sort(-(self.modes * self.own), axis=1)[:, : self.modes.sum(axis=1).max()]
        for member in members.T[:, :, None]:
            gain = self._working(member)[0] + leaving[self.node, member]
            places, best = np.where((gain > best) & ~self.modes, member, places), np.maximum(best, gain)
        return places

    def _interactions(self, errors: np.ndarray, prior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        """What each flip's log odds gain, on average, from the errors that remain in pairs of flips.

        `rough` is how far the expansion was from each single flip. Where it fits both, it fits the pair.
        """
        alone = self._working(np.zeros_like(self.node))[0] + errors
        chances = np.where(self.listed, alone + prior, -np.inf)
        shifts, left = np.zeros_like(errors), self.listed.copy()
        for first in np.argsort(-chances, axis=1)[:, :_MOST_DOUBTFUL].T[:, :, None]:
            left[self.node, first] = False
            own, second = chances[self.node, first], self._working(first)[0] + errors
            wanted = left & (own > _DOUBTFUL) & (second + prior > _POSSIBLE)
            wanted &= rough[self.node, first] + rough > _SMOOTH
            error = (self._exact(wanted, first)[0] - alone[self.node, first] - second) * wanted
            second += prior
            first_given_second = np.where(wanted, own + second - (alone + prior), 0)
            shifts += _averaged(error, first_given_second)
            shifts[self.node, first] += _averaged(error, second).sum(axis=1, keepdims=True)
        return shifts

    def corrected(self) -> Working:
        prior = self.signs * np.log(self.odds + ~self.listed)  # the log odds of a flip
        dropped = self._exact(self.modes, np.zeros_like(self.node))[0]
        matched = self._match_members(dropped)
        places = self._likeliest_places(dropped + prior)
        gain, coefficient, variance = self._exact(self.listed & ~self.modes, places)
        working, response, size = self._working(places)
        errors = np.where(self.modes, dropped, gain - dropped[self.node, places]) - working
        errors += self._interactions(errors, prior, np.abs(matched) + np.abs(errors))

        odds = self.odds * np.exp(self.signs * errors.clip(-100, 100))
        offsets = np.where(
            self.modes,
            self.coefficients - response * self.scales,
            coefficient - response / size * self.scales,
        )
        ratios = (
            np.where(self.modes, self.variances / size, variance * size)
            * _ROWS
            / np.maximum(self.scales, 1) ** 2
        )
        return Working(self._problem(odds), self.penalties, self.scales, offsets, ratios)


def _averaged(error: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """The effect of an error that applies only with these log odds."""
    return np.logaddexp(0, log_odds + error) - np.logaddexp(0, log_odds)


def working_regressions(
    dataset: Dataset, family: Family, prior: Prior, sets: np.ndarray, linear: Regressions
) -> Working:
    """Expand at the `linear` modes, and again wherever the corrected regression climbs to a better one."""
    problems, moving = _problems(dataset, family, prior, sets, linear), np.arange(len(sets))
    found = latest = _Expansion(dataset, family, problems, linear.odds).corrected()
    for _ in range(_MOST_EXPANSIONS - 1):
        climbed = latest.problem._replace(
            grams=latest.problem.grams.copy(), modes=latest.problem.modes.copy()
        )
        climb(climbed)
        changed = (climbed.modes != latest.problem.modes).any(axis=1)
        if not changed.any():
            break
        moving, problems = moving[changed], laplace.Problems(*(a[changed] for a in problems))
        problems.modes[:, dataset.covariates.rank + 1 :] = climbed.modes[changed, 1:]
        problems.coefficients[~problems.modes] = 0
        latest = _Expansion(dataset, family, problems, linear.odds[moving]).corrected()
        for whole, part in zip((*found.problem, *found[1:]), (*latest.problem, *latest[1:]), strict=True):
            if isinstance(whole, np.ndarray):
                whole[moving] = part
    return found
