"""The conditional-Gaussian test, for tables with both continuous columns and categories.

A test on continuous columns alone is Fisher's z, and one on categories alone is G^2. Otherwise the given
categories cut the rows into strata, each with its own means, slopes and variances, and the strata's
chi-square statistics and degrees of freedom are summed. In a stratum of m rows, with d given
continuous columns:

- If x or y is continuous, it is regressed on those d, without and with the other's q columns (itself, or
  its indicators). The statistic is (m - d - 2 - q / 2) log(RSS0 / RSS1), with Bartlett's correction.
- If both are categories, each one's probabilities given the d columns come from linear discriminant
  analysis, and the statistic is the score test that the residuals of x and y are uncorrelated.

A rating counts as continuous, as in the scores. Its levels would cut the rows into too many strata.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from dgm.data.codes import category_codes
from dgm.data.moments import moments, unit_columns
from dgm.data.table import Table
from dgm.independence.categorical import CategoricalTester
from dgm.independence.contingency import log_chi2_tail
from dgm.independence.gaussian import COLLINEAR, GaussianTester
from dgm.independence.tester import NOT_TESTED, Outcome, Star, StarScorer
from dgm.kernels.counts import configurations
from dgm.kernels.jit import kernel
from dgm.model.ordinal import ordered_columns

FEWEST_DF = 2  # a stratum counts if its regression leaves this many degrees of freedom
MOST_SCORES = 400  # likewise, if a score test has at most this many


class MixedTester(GaussianTester):
    """Its score is the -r^2 to which Fisher's z gives the same p-value, so continuous tests stay fast."""

    def __init__(self, table: Table, categorical: CategoricalTester) -> None:
        super().__init__(table)
        self.categorical = categorical
        self.levels = np.where(table.cached(ordered_columns), 1, categorical.levels)
        self.discrete = self.levels > 1
        self.constant = table.cached(moments).sd == 0

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        discrete, members = self.discrete[[x, y, *given]], np.array(given, np.int64)
        if self.constant[[x, y]].any():
            return Outcome(0.0, 0.0, 1.0)
        if not discrete.any():
            return super().outcome(x, y, given)
        if discrete.all():
            return self.categorical.outcome(x, y, given)
        sums = self._stratified(x, members[discrete[2:]], members[None, ~discrete[2:]], np.array([y]))
        return Outcome(float(sums[0, 0, 0]), float(sums[1, 0, 0]), math.exp(_log_p(sums)[0, 0]))

    def scorers(self, stars: Sequence[Star]) -> Iterator[StarScorer]:
        for star, scorer in zip(stars, super().scorers(stars), strict=True):
            plain = not (self.discrete[star.centre] or self.discrete[star.others].any())
            yield scorer if plain else partial(self._scores, star, scorer)

    def seconds(self, size: int) -> float:
        return super().seconds(size) + 2e-5 * self.discrete.mean() * min(size + 1, 4)

    def memory(self, widest: int) -> tuple[float, float]:
        shared, own = np.add(super().memory(widest), self.categorical.memory(widest))
        width = widest + self.levels[self.discrete].sum()
        return shared + 4 * self.table.n * self.table.p, own + 24 * self.table.n * min(width, 4 * widest)

    def marginal(self, columns: range) -> np.ndarray:
        scores, own = super().marginal(columns), np.array(columns)
        for category in (np.flatnonzero(self.discrete[columns.start :]) + columns.start).tolist():
            earlier = own[own < category]
            scores[earlier - columns.start, category] = self._against(category, earlier)
            if category in columns:
                later = np.flatnonzero(~self.discrete[category:]) + category
                scores[category - columns.start, later] = self._against(category, later)
        scores[self.constant[own]] = scores[:, self.constant] = 0
        return scores

    def are_copies(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return super().are_copies(pairs, scores) | self.categorical.are_copies(pairs, scores)

    def _against(self, category: int, targets: np.ndarray) -> np.ndarray:
        parts = np.split(targets, range(64, len(targets), 64))
        return np.concatenate([self.against(category, part) for part in parts])

    def _scores(self, star: Star, gaussian: StarScorer, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scores, size = gaussian(sets, targets), sets.shape[1]
        members, columns = star.others[sets], star.others[targets]
        categories = np.sort(np.where(self.discrete[members], members, -1), axis=1)
        combinations, which = np.unique(categories, axis=0, return_inverse=True)
        for number, combination in enumerate(combinations):
            chosen, cutting = np.flatnonzero(which == number), combination[combination >= 0]
            continuous = members[chosen][~self.discrete[members[chosen]]].reshape(len(chosen), -1)
            plain = ~self.discrete[columns] & (not self.discrete[star.centre] and not len(cutting))
            counted = self.discrete[columns] & (self.discrete[star.centre] and len(cutting) == size)
            if counted.any():
                (scorer,) = self.categorical.scorers([star])
                scores[np.ix_(chosen, counted)] = self.to_score(scorer(sets[chosen], targets[counted]), size)
            if (rest := ~plain & ~counted).any():
                sums = self._stratified(star.centre, cutting, continuous, columns[rest])
                copied = scores[np.ix_(chosen, rest)] == NOT_TESTED
                scores[np.ix_(chosen, rest)] = np.where(copied, NOT_TESTED, self.to_score(_log_p(sums), size))
        return scores

    def _stratified(self, x: int, cutting: np.ndarray, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Statistics and degrees of freedom, 2 x sets x targets, given `cutting` and each of `sets`."""
        cells, levels = self.table.cached(category_codes).cells, self.levels
        used = np.unique(np.concatenate([[x], sets.ravel(), targets]))
        bounds = np.append(0, np.cumsum(levels[used]))
        design = np.vstack([self._design(column) for column in used])
        centre, members, ends = int(used.searchsorted(x)), used.searchsorted(sets), used.searchsorted(targets)
        both = self.discrete[targets] & self.discrete[x]

        strata = np.empty(self.table.n, np.uint32)
        configurations(cells, levels, cutting.astype(np.int64), strata)
        sums = np.zeros((2, len(sets), len(targets)))
        for rows in np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1]):
            if len(rows) < 2 + FEWEST_DF:
                continue
            block = design[:, rows]
            centred = block - block.mean(axis=1, keepdims=True)
            if not both.all():
                _add_regressions(centred @ centred.T, len(rows), bounds, centre, members, ends, sums)
            for t in np.flatnonzero(both):
                xs, ys = (block[bounds[j] : bounds[j + 1]] for j in (centre, ends[t]))
                for s, given in enumerate(members):
                    sums[:, s, t] += _score_test(xs, ys, centred[bounds[given]])
        return sums

    def _design(self, column: int) -> np.ndarray:
        """A category's indicators, or a continuous column scaled to variance 1, as rows."""
        if self.discrete[column]:
            cells, levels = self.table.cached(category_codes)
            return (cells[column] == np.arange(levels[column])[:, None]).astype(float)
        return self.table.cached(unit_columns)[column] * np.sqrt(self.table.n)


@kernel
def _log_p(sums: np.ndarray) -> np.ndarray:
    log_p = np.empty(sums.shape[1:])
    for s in range(sums.shape[1]):
        for t in range(sums.shape[2]):
            log_p[s, t] = log_chi2_tail(sums[0, s, t], sums[1, s, t]) if sums[1, s, t] else NOT_TESTED
    return log_p


@kernel
def _add_regressions(
    gram: np.ndarray,
    rows: int,
    bounds: np.ndarray,
    centre: int,
    sets: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add one stratum's tests. Variable j has columns bounds[j] to bounds[j + 1] of the Gram matrix."""
    size, widest, least = sets.shape[1], 1, COLLINEAR * rows
    for j in range(len(bounds) - 1):
        widest = max(widest, bounds[j + 1] - bounds[j])
    order, factor = np.empty(size + widest + 1, np.int64), np.empty((size + widest + 1, size + widest + 1))
    for s in range(len(sets)):
        for t, target in enumerate(targets):
            response, other = (
                (centre, target) if bounds[centre + 1] == bounds[centre] + 1 else (target, centre)
            )
            if bounds[response + 1] > bounds[response] + 1:
                continue
            last = size + bounds[other + 1] - bounds[other]
            for i in range(last):
                order[i] = bounds[sets[s, i]] if i < size else bounds[other] + i - size
            order[last] = bounds[response]
            given, added, before, left = 0, 0, 0.0, 0.0
            # Cholesky; the diagonal holds reciprocals, and 0 for a redundant column.
            for i in range(last + 1):
                left = before = gram[order[i], order[i]]
                for j in range(i):
                    entry = gram[order[i], order[j]]
                    for k in range(j):
                        entry -= factor[i, k] * factor[j, k]
                    factor[i, j] = entry * factor[j, j]
                    left -= factor[i, j] ** 2
                    before = left if j < size else before
                useful = left > least
                factor[i, i] = 1 / np.sqrt(left) if useful else 0.0
                given += useful and i < size
                added += useful and size <= i < last
            if added and before > least and rows - 1 - given - added >= FEWEST_DF:
                sums[0, s, t] += (rows - given - 2 - added / 2) * np.log(before / max(left, 1e-16 * before))
                sums[1, s, t] += added


def _residuals(indicators: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indicators of all levels but one minus their fitted chances, and the covariance of that in each row."""
    sizes = indicators.sum(axis=1)
    means = indicators @ given.T / sizes[:, None]
    within = given - means.T @ indicators
    slopes = np.linalg.lstsq(within @ within.T / within.shape[1], means.T, COLLINEAR)[0].T
    intercepts = np.log(sizes) - (slopes * means).sum(axis=1) / 2
    chances = softmax(slopes @ given + intercepts[:, None], axis=0)[1:]
    return indicators[1:] - chances, chances * (np.eye(len(chances))[:, :, None] - chances[:, None])


def _score_test(xs: np.ndarray, ys: np.ndarray, given: np.ndarray) -> tuple[float, int]:
    xs, ys = xs[xs.any(axis=1)], ys[ys.any(axis=1)]
    df = (len(xs) - 1) * (len(ys) - 1)
    if not 0 < df <= min(MOST_SCORES, xs.shape[1] - len(given) - 1 - FEWEST_DF):
        return 0.0, 0
    (x_left, x_spread), (y_left, y_spread) = _residuals(xs, given), _residuals(ys, given)
    score = (x_left @ y_left.T).ravel()
    variance = np.tensordot(x_spread, y_spread, (2, 2)).transpose(0, 2, 1, 3).reshape(df, df)
    return float(score @ np.linalg.solve(variance + 1e-9 * np.eye(df), score)), df
