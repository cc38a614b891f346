"""A separate regression for each configuration of a Gaussian node's discrete parents.

Their sufficient statistics take one pass over the data. A missing cell removes its row only from the
families that it touches.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dgm.data.table import Column, Table
from dgm.errors import InputError
from dgm.kernels.least_squares import least_squares
from dgm.networks.counting import FamilyCounts
from dgm.networks.nodes import Gaussian, check_size

EXTRA_ROWS = 3  # a configuration needs this many more rows than coefficients for a regression of its own
TRANSPOSED = 512  # rows at a time, which stay in the cache
NARROW = 250  # columns, up to which the products of all are quicker than those of each family


class _Batch:
    """Some rows of the table, measured from an origin."""

    def __init__(self, block: np.ndarray, origin: np.ndarray, codes: np.ndarray) -> None:
        self.codes, self.rows = codes, np.empty((len(block), len(origin) + 1))  # and a last column of ones
        np.subtract(block, origin, out=self.rows[:, :-1])
        self.rows[:, -1] = 1
        self.products = self.rows.T @ self.rows if len(origin) <= NARROW else None
        totals = self.rows.sum(axis=0) if self.products is None else self.products[-1]
        self.incomplete = set(np.flatnonzero(np.isnan(totals)).tolist())

    @cached_property
    def values(self) -> np.ndarray:
        """Like `codes`, with a row for each variable."""
        values = np.empty(self.rows.T.shape)
        for start in range(0, len(self.rows), TRANSPOSED):
            values[:, start : start + TRANSPOSED] = self.rows[start : start + TRANSPOSED].T
        return values


class FamilySums:
    """The products of (1, continuous parents, child), for each configuration of the discrete parents."""

    def __init__(self, columns: Sequence[Column], child: int, parents: Sequence[int]) -> None:
        self.columns, self.child, self.column = columns, child, columns[child]
        self.by = [j for j in parents if columns[j].kind != "continuous"]
        self.linear = [j for j in parents if columns[j].kind == "continuous"]
        self.shape = tuple(len(columns[j].levels) for j in self.by)
        tail = (len(self.linear) + 2,) * 2
        check_size(self.column.name, self.shape, math.prod(tail))
        self.sums = np.zeros((math.prod(self.shape), *tail))

    def add(self, batch: _Batch) -> None:
        numbers = [-1, *self.linear, self.child]
        whole = batch.incomplete.isdisjoint([*self.by, *numbers])
        if whole and not self.by and batch.products is not None:
            self.sums += batch.products.take(numbers, 0).take(numbers, 1)
            return
        terms, codes = batch.values[numbers], batch.codes[self.by] if self.by else batch.codes[:0]
        if not whole:
            complete = ~np.isnan(terms).any(axis=0) & ~np.isnan(batch.values[self.by]).any(axis=0)
            terms, codes = (
                terms.compress(complete, axis=1),
                codes.compress(complete, axis=1) if self.by else codes,
            )
        if not self.by:
            self.sums += terms @ terms.T
            return
        row = np.ravel_multi_index(codes, self.shape)
        for i, j in np.ndindex(self.sums.shape[1:]):
            self.sums[:, i, j] += np.bincount(row, terms[i] * terms[j], len(self.sums))

    def names(self, numbers: Sequence[int]) -> list[str]:
        return [self.columns[j].name for j in numbers]

    def log_likelihood(self) -> float:
        """At its maximum."""
        sd = regressions([self], np.zeros(len(self.columns)), bayes=False)[self.child].sd.ravel()
        return -float(self.sums[:, 0, 0] @ (np.log(math.tau * sd**2) + 1)) / 2


def _alike(families: Sequence[FamilySums], origin: np.ndarray, bayes: bool) -> Iterator[tuple[int, Gaussian]]:
    """For families with equally many continuous parents. Arrays have a row for each one's configurations."""
    sums, sizes = (
        np.concatenate([family.sums for family in families]),
        [len(family.sums) for family in families],
    )
    starts, d = np.cumsum([0, *sizes]).tolist(), len(families[0].linear)
    pooled = np.add.reduceat(sums, starts[:-1])
    if not pooled[:, 0, 0].all():
        unseen = families[int(pooled[:, 0, 0].argmin())]
        raise InputError(f"No row has both {unseen.column.name!r} and all its parents.")
    pooled = pooled.repeat(sizes, axis=0)
    sums = np.where(sums[:, :1, :1] < d + EXTRA_ROWS, pooled, sums)
    n = sums[:, 0, 0]
    mean = sums[:, 0, 1:] / n[:, None]
    scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * mean[:, None, :]
    units = np.sqrt(pooled.diagonal(0, 1, 2)[:, 1:] / pooled[:, :1, 0])
    slopes, residual, inverse = least_squares(scatter / n[:, None, None], units + (units == 0))
    # A predictor that never varies has the slope 0, and so leaves the intercept certain.
    varies = scatter.diagonal(0, 1, 2)[:, :-1] > 0
    inverse, squares = inverse * varies[:, None] * varies[:, :, None] / n[:, None, None], n * residual
    df = np.maximum(n - d - 1, 1)
    mean += origin[np.array([[*family.linear, family.child] for family in families])].repeat(sizes, axis=0)
    x, y = mean[:, :-1], mean[:, -1]
    leverage = np.column_stack([1 / n + np.einsum("ci,cij,cj->c", x, inverse, x), inverse.diagonal(0, 1, 2)])
    errors = np.sqrt(leverage * (squares / df)[:, None])
    intercept, sd = y - np.einsum("ci,ci->c", slopes, x), np.sqrt(squares / (df if bayes else n))
    for figures in (intercept, sd, slopes, errors, df):
        figures.flags.writeable = False
    for family, start, stop in zip(families, starts, starts[1:], strict=False):
        rows, shape, column = slice(start, stop), family.shape, family.column
        yield (
            family.child,
            Gaussian(
                column.name,
                intercept[rows].reshape(shape),
                sd[rows].reshape(shape),
                {name: slopes[rows, k].reshape(shape) for k, name in enumerate(family.names(family.linear))},
                tuple(family.names(family.by)),
                knots=np.array(column.knots) if column.knots else None,
                errors=errors[rows].reshape(*shape, -1) if bayes else None,
                freedom=df[rows].reshape(shape) if bayes else None,
            ),
        )


def regressions(families: Sequence[FamilySums], origin: np.ndarray, bayes: bool) -> dict[int, Gaussian]:
    """Least squares, which is also the posterior mean under the prior 1 / variance."""
    groups: dict[int, list[FamilySums]] = {}
    for family in families:
        groups.setdefault(len(family.linear), []).append(family)
    return dict(fitted for group in groups.values() for fitted in _alike(group, origin, bayes))


def add_up(table: Table, families: Sequence[FamilySums], counts: FamilyCounts) -> np.ndarray:
    """Returns where the continuous columns were measured from. A distant origin would cancel digits."""
    if table.covariance_of:
        return _add_covariance(table, families)
    levelled = table.kinds != "continuous"
    origin = np.where(levelled, 0, np.nan)
    for _, block in table.batches():
        if len(unknown := np.flatnonzero(np.isnan(origin))):
            head = np.sort(block[:99, unknown], axis=0)  # with the missing values last
            origin[unknown] = head[np.sum(head == head, axis=0) // 2, np.arange(len(unknown))]
            late = unknown[np.isnan(origin[unknown])]
            origin[late] = np.fmin.reduce(block[:, late])
        codes = np.empty(block.T.shape if levelled.any() else (0, 0), np.int16)
        if levelled.any():
            with np.errstate(invalid="ignore"):  # the codes of continuous columns are never read
                codes[:] = np.fmax(block, -1).astype(np.int16).T
        if counts.families:
            counts.add(codes)
        if families:
            batch = _Batch(block, origin, codes)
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
