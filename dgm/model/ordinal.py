"""Which ordinal columns really are in order.

A few whole numbers may be a rating, or mere codes for categories. A rating is predicted from the other
columns about as well by an ordinal regression as by a contingency table, and codes are not. Both are fitted
by forward selection, and compared by BIC and BDeu.
"""

import math

import numpy as np

from dgm.data.subsets import spread_over, take_rows
from dgm.data.table import Table
from dgm.kernels.glm import fit_categories
from dgm.kernels.jit import kernel

MOST_ROWS, FEWEST_ROWS, MOST_CELLS = 2_000, 300, 4_000_000
MOST_PAIRS = 50_000  # of an ordinal column and another, beyond which none is judged by itself
MOSTLY = 4  # ordinal columns for each continuous one, beyond which they are first judged as a whole
PROBES = 8  # of them
CANDIDATES = 8  # predictors that a table may choose from
MOST_PREDICTORS = 12
BINS = 4  # of a continuous predictor in a table
# What regressions gain, as a multiple of what tables gain. They take more predictors, so 1 is no tie.
CLEAR_LOSS, CLEAR_WIN = 0.6, 1.25


@kernel
def _evidence(counts: np.ndarray) -> float:
    """BDeu for a table with a row for each configuration of the parents."""
    row, cell, total = 1 / len(counts), 1 / counts.size, 0.0
    for j in range(len(counts)):
        rows = 0
        for count in counts[j]:
            total += math.lgamma(count + cell) - math.lgamma(cell)
            rows += count
        total -= math.lgamma(rows + row) - math.lgamma(row)
    return total


class _Columns:
    """A sample of the rows, both as numbers and as categories. Only checks come here with missing cells."""

    def __init__(self, table: Table) -> None:
        cells = take_rows(
            table, spread_over(table.n, min(max(MOST_CELLS // table.p, FEWEST_ROWS), MOST_ROWS))
        ).T.copy()
        cells = np.where(np.isnan(cells), 0, cells)
        self.penalty = np.log(cells.shape[1]) / 2
        self.selection = np.log(table.p)  # for choosing a predictor among so many
        self.levels = np.array([len(column.levels) or BINS for column in table.columns])
        self.codes = np.zeros(cells.shape, np.int64)
        for j, column in enumerate(table.columns):
            cuts = () if column.levels else np.quantile(cells[j], np.arange(1, BINS) / BINS)
            self.codes[j] = cells[j] if column.levels else np.searchsorted(cuts, cells[j])
        self.starts = np.cumsum(self.levels) - self.levels
        self.indicators = np.zeros((self.levels.sum(), cells.shape[1]), np.float32)
        np.put_along_axis(self.indicators, self.codes + self.starts[:, None], 1, axis=0)
        cells -= cells.mean(axis=1, keepdims=True)
        spread = np.where(table.kinds == "nominal", 0, cells.std(axis=1))
        self.numbers = cells / np.where(spread > 0, spread, np.inf)[:, None]

    def _table(self, j: int, groups: np.ndarray | int = 0, bound: int = 1) -> float:
        """The log evidence of column j's table given some groups of rows."""
        counts = np.bincount(groups * self.levels[j] + self.codes[j], minlength=bound * self.levels[j])
        return _evidence(counts.reshape(bound, -1))

    def _candidates(self, j: int) -> list[int]:
        counts = self.indicators @ self.indicators[self.starts[j] : self.starts[j] + self.levels[j]].T
        alone = np.array([*map(_evidence, np.split(counts.astype(np.int64), self.starts[1:]))])
        return [i for i in np.argsort(-alone)[: CANDIDATES + 1].tolist() if i != j]

    def table_gain(self, j: int) -> float:
        others, groups, bound, best = self._candidates(j), np.zeros_like(self.codes[j]), 1, self._table(j)
        while others and bound < len(groups):
            trials = [(groups * self.levels[i] + self.codes[i], bound * self.levels[i]) for i in others]
            scores = np.array([self._table(j, *trial) for trial in trials])
            if scores.max() <= best + self.selection:
                break
            best, (groups, bound) = scores.max(), trials[scores.argmax()]
            del others[scores.argmax()]
        return best - self._table(j)

    def regression_gain(self, j: int) -> float:
        residual, chosen = self.numbers[j], [j]
        while len(chosen) <= min(MOST_PREDICTORS, len(self.levels) - 1):
            agreement = abs(self.numbers @ residual)
            agreement[chosen] = -1
            predictors = self.numbers[[*chosen[1:], best := int(agreement.argmax())]]
            slopes = np.linalg.lstsq(predictors @ predictors.T, predictors @ self.numbers[j])[0]
            rest = self.numbers[j] - slopes @ predictors
            if rest @ rest >= residual @ residual * np.exp(-2 * (self.penalty + self.selection) / len(rest)):
                break
            residual, chosen = rest, [*chosen, best]
        fit = fit_categories(self.numbers[chosen[1:]], self.codes[j], int(self.levels[j]), ordered=True)
        return fit.log_likelihood - self.penalty * len(fit.parameters) - self._table(j)


def ordered_columns(table: Table) -> np.ndarray:
    """Whether each column is ordinal, with an order that its dependence follows. Call it through `cached`."""
    # Whoever cuts a measurement into levels wants its dependence free to take any shape.
    ordered = np.array([c.kind == "ordinal" and len(c.levels) > 2 and not c.knots for c in table.columns])
    if not ordered.any():
        return ordered
    columns, ordinal = _Columns(table), np.flatnonzero(ordered)
    many = len(ordinal) * table.p > MOST_PAIRS
    # Numbers fit nearly deterministic codes badly, so where these prevail their order must earn its place.
    if many or len(ordinal) > MOSTLY * np.sum(table.kinds == "continuous"):
        probes = ordinal[spread_over(len(ordinal), PROBES)]
        if sum(map(columns.regression_gain, probes)) <= CLEAR_WIN * sum(map(columns.table_gain, probes)):
            return np.zeros(table.p, bool)
    for j in [] if many else ordinal.tolist():
        table_gain = columns.table_gain(j)
        ordered[j] = table_gain == 0 or columns.regression_gain(j) >= CLEAR_LOSS * table_gain
    return ordered
