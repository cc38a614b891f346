"""The data's means and covariances, with a category as one indicator for each of its states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Table, row_batches
from dgm.kernels.least_squares import SMALLEST_VARIANCE
from dgm.model.additive import FEWEST_ROWS
from dgm.networks.factorisation import Factorisation

MOST_COLUMNS = 500  # a wider table's covariances would outweigh the rest of the run


def expand(cells: np.ndarray, states: int) -> np.ndarray:
    """A variable as rows of numbers: its indicators if it has states, and otherwise itself."""
    return (cells == np.arange(states)[:, None]).astype(float) if states else cells[None]


def _pool_rare(table: Table) -> dict[int, np.ndarray]:
    """Count a rare level as the commonest, for its covariances would give its rows' measurements away."""
    counts = {j: np.zeros(len(column.levels), int) for j, column in enumerate(table.columns) if column.levels}
    for _, block in table.batches():
        for j, count in counts.items():
            count += np.bincount(block[:, j].astype(np.intp), minlength=len(count))
    return {j: np.where(c < FEWEST_ROWS, c.argmax(), np.arange(len(c))) for j, c in counts.items()}


def summarise(table: Table) -> np.ndarray:
    """The means, and then the lower triangle of the covariances. Empty if the table is too wide."""
    states = [len(column.levels) for column in table.columns]
    width = sum(max(count, 1) for count in states)
    if width > MOST_COLUMNS:
        return np.empty(0)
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


class Moments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    places: dict[str, np.ndarray]  # each variable's rows

    @classmethod
    def of(cls, network: Factorisation, summary: np.ndarray) -> "Moments":
        widths = [len(network.discrete[name].states) if name in network.discrete else 1 for name in network]
        width = sum(widths)
        lower = np.zeros((width, width))
        lower[np.tril_indices(width)] = summary[width:]
        places = dict(zip(network, np.split(np.arange(width), np.cumsum(widths)[:-1]), strict=True))
        return cls(summary[:width], lower + np.tril(lower, -1).T, places)

    def among(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        at = np.concatenate([self.places[name] for name in names])
        return self.mean[at], self.covariance[np.ix_(at, at)]

    def imposed_on(self, sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Continuous columns, mapped linearly so that they have exactly these means and covariances."""
        (mean, covariance), rows = self.among([*sample]), np.array([*sample.values()])
        units = np.sqrt(covariance.diagonal()) + (covariance.diagonal() == 0)
        rows = (rows - rows.mean(axis=1, keepdims=True)) / units[:, None]
        mapping = _power(covariance / np.outer(units, units), 0.5) @ _power(np.cov(rows, bias=True), -0.5)
        return dict(zip(sample, mean[:, None] + units[:, None] * (mapping @ rows), strict=True))


def _power(covariance: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.maximum(values, SMALLEST_VARIANCE) ** exponent @ vectors.T
