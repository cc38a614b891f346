"""Tests on the partial correlation r of two columns given d others, from n rows.

- `fisher-z`: atanh(r) sqrt(n - d - 3) is standard normal.
- `t`: r sqrt((n - d - 2) / (1 - r^2)) has Student's distribution with n - d - 2 degrees of freedom.
- `gaussian-lr`: the likelihood ratio -n log(1 - r^2) is chi-square with one degree of freedom.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special

from dgm.data.correlations import correlation_bytes, correlations, is_dense
from dgm.data.table import BATCH_CELLS, Table
from dgm.errors import InputError
from dgm.independence.tester import NOT_TESTED, Outcome, Star, StarScorer, Tester
from dgm.kernels.jit import fast_kernel

COLLINEAR = 1e-7  # a column with less than this share of its variance left is determined by the set
EXACT_COPY = 1 - 1e-6  # the least r^2, allowing for single precision
NEAR_COPY = 0.03  # a near copy of x leaves x under this share of the variance that it leaves y
NEAR_COPY_ROWS = 150  # the share is at most this over n, since many rows can tell copies apart
_ALMOST_ONE = 1 - 1e-16


class GaussianTester(Tester):
    """Its score is -r^2."""

    def __init__(self, table: Table, name: str = "fisher-z") -> None:
        super().__init__(table)
        self.name = name
        self.deepest = table.n - (4 if name == "fisher-z" else 3)
        self.near_copy = min(NEAR_COPY, NEAR_COPY_ROWS / table.n)

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        size = len(given)
        if size > self.deepest:
            needed = self.table.n + size - self.deepest
            raise InputError(f"This test needs at least {needed} rows, and there are {self.table.n}.")
        matrix = self.table.cached(correlations).among(np.array([*given, y, x]))
        score = _scores(matrix, 0.0, np.arange(size)[None], np.array([size]))[0]
        if score[0] == NOT_TESTED:
            return Outcome(0.0, 0.0, 0.0)
        explained = matrix[-1, :size] @ np.linalg.lstsq(matrix[:size, :size], matrix[:size, -2], COLLINEAR)[0]
        sign = 1 if self.name == "gaussian-lr" else np.sign(matrix[-1, -2] - explained)
        statistic = sign * self._statistic(score, size)[0] ** (2 if self.name == "gaussian-lr" else 1)
        df = 1 if self.name == "gaussian-lr" else self._df(size)
        return Outcome(float(statistic), float(df), float(np.exp(self.to_log_p(score, size)[0])))

    def scorers(self, stars: Sequence[Star]) -> Iterator[StarScorer]:
        sets = [np.append(star.others, star.centre) for star in stars]
        return (partial(_scores, matrix, self.near_copy) for matrix in correlations_among(self.table, sets))

    def seconds(self, size: int) -> float:
        return 1e-9 * (1 + size / 2)

    def star_seconds(self, width: int) -> float:
        per_pair = 2e-9 if is_dense(self.table) else 3e-11 * self.table.n
        return super().star_seconds(width) + per_pair * width * (width + 30)

    def memory(self, widest: int) -> tuple[float, float]:
        return correlation_bytes(self.table), 24 * widest**2 + 16 * BATCH_CELLS

    def marginal(self, columns: range) -> np.ndarray:
        scores = self.table.cached(correlations).rows(np.array(columns))
        return np.negative(np.square(scores, out=scores), out=scores)

    def are_copies(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (scores < -EXACT_COPY) & (scores > NOT_TESTED)

    def to_log_p(self, scores: np.ndarray, size: int) -> np.ndarray:
        statistic = self._statistic(scores, size)
        if self.name == "t":
            log_p = np.log(np.maximum(2 * special.stdtr(self._df(size), -statistic), 1e-300))
        else:
            log_p = np.log(2) + special.log_ndtr(-statistic)
        return np.where(scores == NOT_TESTED, NOT_TESTED, log_p)

    def to_score(self, log_p: np.ndarray, size: int) -> np.ndarray:
        df = self._df(size)
        if self.name == "t":
            scores = df / (df + special.stdtrit(df, np.exp(log_p) / 2) ** 2) - 1
        elif self.name == "fisher-z":
            scores = -(np.tanh(special.ndtri_exp(log_p - np.log(2)) / np.sqrt(df)) ** 2)
        else:
            scores = np.expm1(-(special.ndtri_exp(log_p - np.log(2)) ** 2) / self.table.n)
        return np.where(log_p == NOT_TESTED, NOT_TESTED, scores)

    def _df(self, size: int) -> int:
        return self.deepest + 1 - size

    def _statistic(self, scores: np.ndarray, size: int) -> np.ndarray:
        """Its absolute value; for the likelihood ratio, its root."""
        squared = np.minimum(-scores.astype(float), _ALMOST_ONE)
        if self.name == "t":
            return np.sqrt(self._df(size) * squared / (1 - squared))
        if self.name == "fisher-z":
            return np.arctanh(np.sqrt(squared)) * np.sqrt(self._df(size))
        return np.sqrt(-self.table.n * np.log1p(-squared))


def correlations_among(table: Table, sets: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Each set's correlation matrix. They are fetched in groups, since a huge table is read for each."""
    sizes = np.array([len(columns) for columns in sets])
    start = 0
    while start < len(sets):
        widths = np.maximum.accumulate(sizes[start:])
        padded, used = widths**2 * np.arange(1, len(widths) + 1), np.cumsum(sizes[start:] ** 2)
        count = max(1, np.logical_and.accumulate(padded <= np.minimum(BATCH_CELLS, 2 * used + 50_000)).sum())
        group = sizes[start : start + count]
        columns = np.zeros((count, group.max()), np.int64)
        columns[np.arange(group.max()) < group[:, None]] = np.concatenate(sets[start : start + count])
        for matrix, size in zip(table.cached(correlations).among_each(columns, group), group, strict=True):
            yield np.ascontiguousarray(matrix[:size, :size])
        start += count


@fast_kernel
def _scores(matrix: np.ndarray, near_copy: float, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """-r^2 of the last variable of a correlation matrix with each target, given each set.

    A Cholesky factor of the set is extended to all the targets. Successive sets mostly differ in
    their last member, so only the factor's last row is new. A redundant member gets a row of zeros.

    Given its near copy, x tests as independent of any y, so copies would hide each other's edges.
    The copy that is the more correlated with y is therefore not tested given the other.
    """
    size, count, centre = sets.shape[1], len(targets), len(matrix) - 1
    scores = np.empty((len(sets), count))
    members = 0
    for s in range(len(sets)):
        for level in range(size):
            members = max(members, sets[s, level] + 1)
    variance, covariance = np.ones((size + 1, count)), np.empty((size + 1, count))
    for t in range(count):
        covariance[0, t] = matrix[centre, targets[t]]
    cross = np.empty((members, count))
    for member in range(members):
        left = 1 - matrix[member, centre] ** 2
        for t in range(count):
            entry = matrix[member, targets[t]]
            less, more = min(left, 1 - entry * entry), max(left, 1 - entry * entry)
            hides = (less < near_copy * more) & (1 - covariance[0, t] * covariance[0, t] <= more)
            cross[member, t] = 1.0 if hides else entry  # which leaves the target no variance to test
    factor, inverse = np.empty((size, size)), np.empty(size)
    rows, centre_row, centre_variance = np.empty((size, count)), np.empty(size), np.ones(size + 1)

    for s in range(len(sets)):
        shared = 0
        while s > 0 and shared < size and sets[s, shared] == sets[s - 1, shared]:
            shared += 1
        for level in range(shared, size):
            member = sets[s, level]
            left, loading = 1.0, matrix[member, centre]
            for earlier in range(level):
                entry = matrix[member, sets[s, earlier]]
                for i in range(earlier):
                    entry -= factor[level, i] * factor[earlier, i]
                entry *= inverse[earlier]
                factor[level, earlier] = entry
                left -= entry * entry
                loading -= entry * centre_row[earlier]
            scale = 1 / np.sqrt(left) if left > COLLINEAR else 0.0
            loading *= scale
            inverse[level], centre_row[level] = scale, loading
            centre_variance[level + 1] = centre_variance[level] - loading * loading
            for t in range(count):
                rows[level, t] = cross[member, t] * scale
            for earlier in range(level):
                weight = factor[level, earlier] * scale
                for t in range(count):
                    rows[level, t] -= weight * rows[earlier, t]
            for t in range(count):
                variance[level + 1, t] = variance[level, t] - rows[level, t] * rows[level, t]
            for t in range(count):
                covariance[level + 1, t] = covariance[level, t] - rows[level, t] * loading
        own = centre_variance[size]
        least = COLLINEAR if own > COLLINEAR else np.inf
        for t in range(count):
            score = -covariance[size, t] * covariance[size, t] / (variance[size, t] * own)
            scores[s, t] = score if variance[size, t] > least else NOT_TESTED
    return scores
