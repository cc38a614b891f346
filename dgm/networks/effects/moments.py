"""What a run keeps of its rows: the means and covariances of the variables' features.

A category's features are an indicator for each of its states. Those of a skewed variable are its normal score
and its value, and any other is its own.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dgm.data.knots import along
from dgm.data.moments import moments
from dgm.data.table import Table, row_batches
from dgm.kernels.least_squares import SMALLEST_VARIANCE
from dgm.model.additive import FEWEST_ROWS
from dgm.model.lags import lagged_name
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes.curves import levelled
from dgm.networks.unrolling import Unrolled

MOMENTS, KNOTS, SPREADS = "_moments", "_knots", "_spreads"  # the run's tables
MOST_COLUMNS = 500  # a wider table's covariances would outweigh the rest of the run
ROWS_PER_COLUMN = 2  # with fewer, a regression on all the other steps cannot tell the earlier ones' moments


def expand(cells: np.ndarray, states: int) -> np.ndarray:
    """A variable as rows of numbers: its indicators if it has states, and otherwise itself."""
    return (cells == np.arange(states)[:, None]).astype(float) if states else cells[None]


class Features(NamedTuple):
    network: Factorisation
    knots: Mapping[str, np.ndarray]  # of the skewed variables whose nodes are of their values

    def of(self, name: str, column: np.ndarray) -> np.ndarray:
        """From a node's codes or scores, with a row for each feature."""
        if name in self.network.discrete:
            return expand(column, len(self.network.discrete[name].states))
        if (node := self.network.gaussian[name]).knots is not None:
            return np.array([column, node.to_values(column)])
        if name in self.knots:
            return np.array([along(column, *levelled(self.knots[name]).T)[0], column])
        return column[None]

    def own(self, name: str) -> int:
        """Which of a continuous variable's features its node is of."""
        return int(name in self.knots)


def _pool_rare(table: Table) -> dict[int, np.ndarray]:
    """Count a rare level as the commonest, for its covariances would give its rows' measurements away."""
    counts = {j: np.zeros(len(column.levels), int) for j, column in enumerate(table.columns) if column.levels}
    for _, block in table.batches():
        for j, count in counts.items():
            count += np.bincount(block[:, j].astype(np.intp), minlength=len(count))
    return {j: np.where(c < FEWEST_ROWS, c.argmax(), np.arange(len(c))) for j, c in counts.items()}


def is_narrow(table: Table) -> bool:
    return sum({column.name: len(column.levels) or 1 for column in table.columns}.values()) <= MOST_COLUMNS


def summarise(table: Table) -> np.ndarray:
    """Of a `Training` table: the means, and then the lower triangle of the covariances."""
    states = [len(column.levels) for column in table.columns]
    width = sum(max(count, 1) for count in states)
    if table.covariance_of:
        return np.append(np.zeros(width), table.read()[np.tril_indices(width)])
    origin, pooled = table.cached(moments).mean, _pool_rare(table)
    origins = np.concatenate([np.zeros(count) if count else [origin[j]] for j, count in enumerate(states)])
    sums, products = np.zeros(width), np.zeros((width, width))
    for rows in row_batches(table.n, width):
        cells = list(table.read(rows).T)
        for j, levels in pooled.items():
            cells[j] = levels[cells[j].astype(np.intp)]
        block = np.vstack(list(map(expand, cells, states))) - origins[:, None]
        sums, products = sums + block.sum(axis=1), products + block @ block.T
    covariance = products / table.n - np.outer(sums, sums) / table.n**2
    return np.append(origins + sums / table.n, covariance[np.tril_indices(width)])


class DataMoments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    places: dict[str, np.ndarray]  # each variable's features

    @classmethod
    def of(cls, features: Features, summary: np.ndarray) -> "DataMoments":
        names = features.network.names
        widths = [len(features.of(name, np.zeros(1))) for name in names]
        width = sum(widths)
        lower = np.zeros((width, width))
        lower[np.tril_indices(width)] = summary[width:]
        places = dict(zip(names, np.split(np.arange(width), np.cumsum(widths)[:-1]), strict=True))
        return cls(summary[:width], lower + np.tril(lower, -1).T, places)

    def among(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        at = np.concatenate([self.places[name] for name in names])
        return self.mean[at], self.covariance[np.ix_(at, at)]

    def imposed_on(self, features: Features, sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Continuous columns, mapped linearly so that they have exactly these means and covariances."""
        at, rows = [self.places[name][features.own(name)] for name in sample], np.array([*sample.values()])
        mean, covariance = self.mean[at], self.covariance[np.ix_(at, at)]
        units = np.sqrt(covariance.diagonal()) + (covariance.diagonal() == 0)
        rows = (rows - rows.mean(axis=1, keepdims=True)) / units[:, None]
        mapping = _power(covariance / np.outer(units, units), 0.5) @ _power(np.cov(rows, bias=True), -0.5)
        return dict(zip(sample, mean[:, None] + units[:, None] * (mapping @ rows), strict=True))


def _power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.maximum(values, SMALLEST_VARIANCE) ** exponent @ vectors.T


def extended(unrolled: Unrolled, moments: DataMoments, n: float) -> DataMoments | None:
    """The moments over more steps. Each further one is regressed on the next `lags`, as the data's
    earliest is on the rest.

    These are the Yule-Walker equations, so a lagged dependence too weak to earn an arc still counts.
    """
    mean, covariance, places = moments.mean, moments.covariance, dict(moments.places)

    def rows(first: int, count: int) -> np.ndarray:
        lags = range(first, first + count)
        return np.concatenate([places[lagged_name(name, lag)] for lag in lags for name in unrolled.series])

    given, own = rows(0, unrolled.lags), rows(unrolled.lags, 1)
    if n < ROWS_PER_COLUMN * len(given):
        return None
    units = np.sqrt(covariance.diagonal()[given]) + (covariance.diagonal()[given] == 0)
    correlation = covariance[np.ix_(given, given)] / np.outer(units, units)
    inverse = np.linalg.pinv(correlation, SMALLEST_VARIANCE, hermitian=True) / np.outer(units, units)
    slopes = covariance[np.ix_(own, given)] @ inverse
    intercept = mean[own] - slopes @ mean[given]
    residual = covariance[np.ix_(own, own)] - slopes @ covariance[np.ix_(given, own)]
    for step in range(1, unrolled.steps + 1):
        later = rows(step, unrolled.lags)
        for name in unrolled.series:
            oldest = places[lagged_name(name, unrolled.lags)]
            places[lagged_name(name, unrolled.lags + step)] = np.flatnonzero(np.isin(own, oldest)) + len(mean)
        across = slopes @ covariance[later]
        mean = np.append(mean, intercept + slopes @ mean[later])
        covariance = np.block([[covariance, across.T], [across, residual + across[:, later] @ slopes.T]])
    return DataMoments(mean, covariance, places)
