"""Turn repeated measures and series into independent rows.

Each row is compared with the mean of its subject's earlier rows. These Helmert contrasts cancel the subject's
level, and are orthonormal, so they are the fixed-effects model exactly, at any number of subjects. In a
series, each column's contrast is then regressed on its own last values, measured from the same mean. That
leaves the innovations of an autoregression. Rows after a short gap in time and rows after a long one get
regressions of their own, so the dates may be irregular.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dgm.data.table import BATCH_CELLS
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.glimpse import cells_at, centred, design_at, given, some_columns, unit_length
from dgm.prepare.profile import profile, shape_of
from dgm.prepare.rewriting import rewrite_columns

MAX_ORDER = 14
ROWS_PER_LAG = 12
SMALLEST_CLASS = 40  # rows
LEARNED = 3_000, 48  # the rows and columns that choose the order
MOST_CROSSED = 100  # columns whose last values all enter every regression


@dataclass(frozen=True, eq=False)
class Series:
    """Rows in the order of subject and time."""

    visit: np.ndarray  # how many of its subject's rows come before each
    time: np.ndarray | None = None

    @cached_property
    def later(self) -> np.ndarray:
        """The rows that have a contrast."""
        return np.flatnonzero(self.visit)

    def contrasts(self, cells: np.ndarray, lags: int = 0) -> np.ndarray:
        """For each later row, itself and then the `lags` rows before it, less the mean of all before it.

        A row's own contrast is missing if it is, or if nothing is there to compare it with. A missing lag
        takes the value before it.
        """
        starts, later, seen = np.flatnonzero(self.visit == 0), self.later, cells == cells
        visit = self.visit[later, None]
        lowest = np.repeat(np.fmin.reduceat(cells, starts), np.diff(starts, append=len(cells)), axis=0)
        cells = np.where(seen, cells - lowest, 0)  # a constant subject gives exact zeros

        def earlier(values: np.ndarray) -> np.ndarray:
            before = np.zeros(values.shape)
            np.cumsum(values[:-1], axis=0, out=before[1:])
            return before[later] - before[later - visit[:, 0]]

        count = visit if seen.all() else earlier(seen)
        mean, scale = earlier(cells) / count.clip(1), np.sqrt(count / (count + 1))
        if not seen.all():
            own = (seen | (self.visit == 0)[:, None]) * np.arange(len(cells))[:, None]
            cells = np.take_along_axis(cells, np.maximum.accumulate(own), axis=0)
        found = np.array([(cells[later - lag] - mean) * (scale * (visit >= lag)) for lag in range(lags + 1)])
        usable = seen[later] & (count > 0)
        if lags:  # a column that is seldom seen twice in a row makes do with its last value
            unbroken = usable & seen[later - 1]
            usable = np.where(unbroken.sum(axis=0) > 0.7 * usable.sum(axis=0), unbroken, usable)
        found[0, ~usable] = np.nan
        return found

    def classes(self, order: int) -> list[np.ndarray]:
        """The later rows, grouped by the gap before them, to within a factor of 2, and by their visit."""
        assert self.time is not None
        gaps, smallest = np.diff(self.time)[self.later - 1], max(SMALLEST_CLASS, ROWS_PER_LAG * order)
        if len(gaps) < 2 * smallest or not gaps.any():
            return [np.arange(len(gaps))]
        octaves = np.log2(np.maximum(gaps / np.median(gaps[gaps > 0]), 2**-8)).round()
        octaves = octaves.clip(*np.sort(octaves)[[smallest - 1, -smallest]])
        label = 100 * octaves + np.minimum(self.visit[self.later], 3)
        for coarser in (100 * octaves + 3, np.full(len(gaps), 100 * np.sort(octaves)[len(gaps) // 2] + 3)):
            _, which, sizes = np.unique(label, return_inverse=True, return_counts=True)
            label = np.where(sizes[which] < smallest, coarser, label)
        return [np.flatnonzero(label == value) for value in np.unique(label)]


def _products(contrasts: np.ndarray) -> np.ndarray:
    """For each column, the products among its lags. A slight ridge copes with lags that do not vary."""
    by_column = np.ascontiguousarray(contrasts.transpose(2, 0, 1))
    products = by_column @ by_column.swapaxes(1, 2)
    return products + (1e-12 * products.max(axis=(1, 2))[:, None, None] + 1e-300) * np.eye(len(contrasts))


def _seen_only(contrasts: np.ndarray) -> np.ndarray:
    """Centred, and 0 at every lag where the row itself is missing."""
    return np.array([centred(lag + 0 * contrasts[0]) for lag in contrasts])


def _order(contrasts: np.ndarray) -> int:
    """The number of lags that is enough, by BIC, for nine columns in ten."""
    most, count = len(contrasts) - 1, contrasts.shape[1]
    # With the row itself last, the last row of the Cholesky factor holds what each further lag explains.
    last = np.linalg.cholesky(_products(np.roll(_seen_only(contrasts), -1, axis=0)))[:, -1]
    left = np.cumsum(last[:, ::-1] ** 2, axis=1)[:, ::-1]
    best = np.argmin(count * np.log(left) + np.log(count) * np.arange(most + 1), axis=1)
    return max(1, int(np.quantile(best, 0.9, method="higher")))


def _innovations(contrasts: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """What its own lags leave of each column, with mean 0 and the same variance in every class."""
    rest, squares = np.empty(contrasts.shape[1:]), np.zeros(contrasts.shape[2])
    seen = contrasts[0] == contrasts[0]
    for rows in classes:
        part = _seen_only(contrasts[:, rows])
        products = _products(part)
        slopes = np.linalg.solve(products[:, 1:, 1:], products[:, 1:, :1])[:, :, 0]
        left = part[0] - np.einsum("lij,jl->ij", part[1:], slopes)
        left *= np.sum(left**2, axis=0) > 1e-16 * products[:, 0, 0]  # else only rounding is left
        rest[rows] = unit_length(left) * np.sqrt(seen[rows].sum(axis=0))
        squares += np.sum(left**2, axis=0)
    return np.where(seen, rest * np.sqrt(squares / seen.sum(axis=0).clip(1)), np.nan)


def _with_mean_zero(contrasts: np.ndarray) -> np.ndarray:
    """One more row, with the same X'X and a mean of 0, since a method spends a row on the mean."""
    root = np.sqrt(len(contrasts) + 1)
    sums = contrasts.sum(axis=0)
    return np.vstack([contrasts - sums / (root * (root + 1)), -sums / root])


def _cross_lags_matter(innovations: np.ndarray, last: np.ndarray) -> bool:
    """Whether the other columns' last values predict the innovations better than chance.

    The test is lenient, since leaving them out in error costs more than the rows that they take.
    """
    (count, p), z = last.shape, unit_length(innovations)
    explained = count * np.sum(z**2 - given(z, last) ** 2)
    return bool(explained > (p - 1) * np.sum(z**2) + 2 * np.sqrt(2 * p * np.sum((z.T @ z) ** 2)))


def _within_subjects(job: Job, dataset: Dataset, design: np.ndarray) -> Dataset:
    table, (order, visit) = dataset.nodes, dataset.rows.sequence(dataset.nodes.n)
    complete = (table.cached(profile).shape.seen == table.n).all()

    def contrasts(cells: np.ndarray) -> np.ndarray:
        found = Series(visit).contrasts(cells[order])[0]
        return _with_mean_zero(found) if complete else found

    nodes = rewrite_columns(job, table, lambda cells: shape_of(cells).mean + contrasts(cells), BATCH_CELLS)
    return Dataset(nodes, Terms.of(contrasts(design)))


def _in_time(job: Job, dataset: Dataset, design: np.ndarray, time: np.ndarray) -> tuple[Dataset, int]:
    table, (order, visit) = dataset.nodes, dataset.rows.sequence(dataset.nodes.n)
    series = Series(visit, time[order])
    design = np.column_stack([design, (time - time.mean()) / time.std()])[order]  # a trend is a cause too
    known = series.contrasts(design, 1)
    to_effects = np.linalg.pinv(known[0], rcond=1e-9)

    def adjusted(cells: np.ndarray) -> np.ndarray:
        """In order, and less the covariates' part, which would otherwise blur the autoregression."""
        cells = cells[order] - np.fmin.reduce(cells)
        contrasts = series.contrasts(cells)[0]
        shares = (contrasts == contrasts).mean(axis=0).clip(1e-9)
        rest = cells - design @ (to_effects @ np.nan_to_num(contrasts) / shares)
        return rest * (shape_of(rest).sd > 1e-9 * shape_of(cells).sd)

    count = len(series.later)
    most = max(1, min(MAX_ORDER, count // (2 * ROWS_PER_LAG), int(np.median(visit[series.later])) - 1))
    columns = some_columns(np.ones(table.p, bool), min(LEARNED[1], max(BATCH_CELLS // table.n, 8)))
    glimpse = adjusted(cells_at(table, np.arange(table.n), columns))
    first = slice(np.searchsorted(np.cumsum(visit > 0), LEARNED[0]))
    lags = _order(Series(visit[first]).contrasts(glimpse[first], most))
    classes = series.classes(lags)

    def change(cells: np.ndarray) -> np.ndarray:
        return shape_of(cells).mean + _innovations(series.contrasts(adjusted(cells), lags), classes)

    nodes = rewrite_columns(job, table, change, BATCH_CELLS // (lags + 1))
    # The covariates' effects were estimated, and the error in them has passed through each column's filter.
    covariates = list(known)
    if table.p <= min(MOST_CROSSED, count / 10, BATCH_CELLS / table.n):
        last = series.contrasts(adjusted(table.read()), 1)[1]
        if _cross_lags_matter(centred(nodes.read()), last):
            covariates.append(last)
    return Dataset(nodes, Terms.of(np.hstack(covariates))), lags


def independent_rows(job: Job, dataset: Dataset) -> tuple[Dataset, int]:
    """The nodes and covariates of rows that share no subject and no past, and the number of lags used."""
    design = design_at(dataset.covariates, np.arange(dataset.nodes.n))
    if dataset.rows.time is None:
        return _within_subjects(job, dataset, design), 0
    return _in_time(job, dataset, design, dataset.rows.time)
