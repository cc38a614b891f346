"""A separate table row or regression for each configuration of a node's discrete parents.

Their sufficient statistics take one pass over the data. A missing cell removes its row only from the
families that it touches.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dgm.data.table import Column, Table
from dgm.errors import InputError
from dgm.kernels.counts import count_table
from dgm.kernels.least_squares import least_squares
from dgm.networks.nodes import Discrete, Gaussian, check_size

EXTRA_ROWS = 3  # a configuration needs this many more rows than coefficients for a regression of its own


def cuts_of(column: Column) -> Any:
    """The knots of a column that was cut into levels pair each cut with its level."""
    return [cut for cut, _ in column.knots] or None


class _Batch(NamedTuple):
    """Some rows of the table. `codes` and `values` have a row for each variable."""

    codes: np.ndarray
    values: np.ndarray  # empty if there are only categories, and none is missing
    levels: np.ndarray
    incomplete: np.ndarray


class FamilySums:
    """A column, its parents, and their sufficient statistics for each configuration of the discrete ones."""

    def __init__(self, columns: Sequence[Column], child: int, parents: Sequence[int]) -> None:
        self.columns, self.child, self.column = columns, child, columns[child]
        self.by = [j for j in parents if columns[j].kind != "continuous"]
        self.linear = [j for j in parents if columns[j].kind == "continuous"]
        self.shape = tuple(len(columns[j].levels) for j in self.by)
        self.discrete = self.column.kind != "continuous"
        # Counts of states, or the products of (1, continuous parents, child).
        tail = (len(self.column.levels),) if self.discrete else (len(self.linear) + 2,) * 2
        check_size(self.column.name, self.shape, math.prod(tail))
        self.sums = np.zeros((math.prod(self.shape), *tail))

    def add(self, batch: _Batch) -> None:
        members = np.array([*self.by, *self.linear, self.child])
        codes, values, levels = batch.codes, batch.values, batch.levels
        if batch.incomplete[members].any():
            complete = ~np.isnan(values[members]).any(axis=0)
            values = values[members].compress(complete, axis=1)
            codes = codes[members].compress(complete, axis=1) if codes.size else codes
            levels, members = levels[members], np.arange(len(members))
        if self.discrete:
            self.sums += count_table(codes, levels, members).reshape(self.sums.shape)
            return
        terms = np.vstack([np.ones(values.shape[1]), values[members[len(self.by) :]]])
        if not self.by:
            self.sums += terms @ terms.T
            return
        row = np.ravel_multi_index(codes[members[: len(self.by)]], self.shape)
        for i, j in np.ndindex(self.sums.shape[1:]):
            self.sums[:, i, j] += np.bincount(row, terms[i] * terms[j], len(self.sums))

    def names(self, numbers: Sequence[int]) -> list[str]:
        return [self.columns[j].name for j in numbers]

    def log_likelihood(self) -> float:
        """At its maximum."""
        if self.discrete:
            shares = self.sums / np.maximum(self.sums.sum(axis=1, keepdims=True), 1)
            return float(np.log(shares[shares > 0]) @ self.sums[shares > 0])
        sd = self.regression(np.zeros(len(self.columns)), bayes=False).sd.ravel()
        return -float(self.sums[:, 0, 0] @ (np.log(math.tau * sd**2) + 1)) / 2

    def table(self, prior_size: float) -> Discrete:
        """The posterior mean when `prior_size` imaginary rows are spread evenly over the table (BDeu)."""
        weights = self.sums + prior_size / self.sums.size
        weights[weights.sum(axis=1) == 0] = 1  # maximum likelihood says nothing of an unseen configuration
        return Discrete(
            self.column.name,
            self.column.levels,
            (weights / weights.sum(axis=1, keepdims=True)).reshape(*self.shape, -1),
            self.names(self.by),
            rows=self.sums.sum(axis=1).reshape(self.shape),
            prior_rows=prior_size / len(self.sums),
            cuts=cuts_of(self.column),
        )

    def regression(self, origin: np.ndarray, bayes: bool) -> Gaussian:
        """Least squares, which is also the posterior mean under the prior 1 / variance."""
        pooled = self.sums.sum(axis=0)
        if not pooled[0, 0]:
            raise InputError(f"No row has both {self.column.name!r} and all its parents.")
        sums = np.where(self.sums[:, :1, :1] < len(self.linear) + EXTRA_ROWS, pooled, self.sums)
        n = sums[:, 0, 0]
        mean = sums[:, 0, 1:] / n[:, None]
        scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * mean[:, None, :]
        units = np.sqrt(pooled.diagonal()[1:] / pooled[0, 0])
        units[units == 0] = 1
        slopes, residual, inverse = least_squares(scatter / n[:, None, None], units)
        # A predictor that never varies has the slope 0, and so leaves the intercept certain.
        varies = scatter.diagonal(0, 1, 2)[:, :-1] > 0
        inverse, squares = inverse * varies[:, None] * varies[:, :, None] / n[:, None, None], n * residual
        df = np.maximum(n - len(self.linear) - 1, 1)
        mean += origin[[*self.linear, self.child]]
        x, y = mean[:, :-1], mean[:, -1]
        leverage = np.column_stack(
            [1 / n + np.einsum("ci,cij,cj->c", x, inverse, x), inverse.diagonal(0, 1, 2)]
        )
        errors = np.sqrt(leverage * (squares / df)[:, None])
        return Gaussian(
            self.column.name,
            (y - np.einsum("ci,ci->c", slopes, x)).reshape(self.shape),
            np.sqrt(squares / (df if bayes else n)).reshape(self.shape),
            {
                name: slope.reshape(self.shape)
                for name, slope in zip(self.names(self.linear), slopes.T, strict=True)
            },
            self.names(self.by),
            knots=self.column.knots or None,
            errors=errors.reshape(*self.shape, -1) if bayes else None,
            freedom=df.reshape(self.shape) if bayes else None,
        )


def add_up(table: Table, families: Sequence[FamilySums]) -> np.ndarray:
    """Returns where the continuous columns were measured from. A distant origin would cancel digits."""
    return _add_covariance(table, families) if table.covariance_of else _add_rows(table, families)


def _add_rows(table: Table, families: Sequence[FamilySums]) -> np.ndarray:
    origin = np.where(table.kinds == "continuous", np.nan, 0)
    levels = np.array([len(column.levels) for column in table.columns])
    for _, block in table.batches():
        for j in np.flatnonzero(np.isnan(origin)):
            if len(seen := block[~np.isnan(block[:, j]), j]):
                origin[j] = np.median(seen[:99])
        incomplete = np.isnan(block.sum(axis=0))
        needed = block if incomplete.any() or not levels.all() else block[:0]
        with np.errstate(invalid="ignore"):  # the codes of other cells are never read
            codes = (block if levels.any() else block[:0]).astype(np.uint16).T.copy()
        batch = _Batch(codes, np.subtract(needed.T, origin[:, None], order="C"), levels, incomplete)
        for family in families:
            family.add(batch)
    return origin


def _add_covariance(table: Table, families: Sequence[FamilySums]) -> np.ndarray:
    """A covariance matrix tells nothing of the means, which are taken as 0."""
    covariance = table.read()
    for family in families:
        members = [*family.linear, family.child]
        family.sums[0, 0, 0] = table.n
        family.sums[0, 1:, 1:] = covariance[np.ix_(members, members)] * (table.n - 1)
    return np.zeros(table.p)
