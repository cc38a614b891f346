"""A full set of dummies sums to 1, so any one of them can stand in for the rest. All keep their edges.

Leaving one out would make its level the baseline of every other column. Here each column gets a baseline of
its own, the one that the most levels share, and the table is measured from there instead of from its mean.
That adds one direction of variance: the dummies become uncorrelated, as Poisson counts of the levels would
be, and a dummy is joined to a column only if its level departs from that column's baseline.
"""

from dataclasses import replace

import numpy as np

from dgm.data.subsets import only_columns
from dgm.data.table import Column, Table
from dgm.model.dataset import Dataset
from dgm.model.terms import Terms
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at, centred, some_rows, unit_length, unrelated_noise
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

LEARNED = 20_000  # rows
MOST_COLUMNS = 300
DEPARTS = 3.0  # standard errors


def set_aside(dataset: Dataset, names: list[str]) -> Dataset:
    """The dummies wait among the covariates while the other columns are transformed and filled in."""
    table, aside = dataset.nodes, np.isin(dataset.nodes.names, names)
    cells = only_columns(table, np.flatnonzero(aside)).read()
    cells = np.where(cells == cells, cells, np.nanmean(cells, axis=0))
    dummies = Terms(cells, tuple(Column(c.name, label=c.label) for c in np.array(table.columns)[aside]))
    nodes = only_columns(table, np.flatnonzero(~aside))
    return replace(dataset, nodes=nodes, covariates=dataset.covariates + dummies)


def bring_back(context: Context, dataset: Dataset) -> Dataset:
    """Undo `set_aside`. The dummies return as numbers."""
    if not (names := [name for one in context.account.dummies for name in one]):
        return dataset
    table, terms, aside = dataset.nodes, dataset.covariates, np.isin(dataset.covariates.names, names)
    columns = [*table.columns, *np.array(terms.columns)[aside]]
    position = {name: j for j, name in enumerate(context.job.table.names.tolist())}
    order = np.argsort([position.get(c.name, len(position)) for c in columns], kind="stable")  # lags go last
    nodes = rewrite(
        context.job,
        table,
        [columns[j] for j in order],
        lambda block, rows: np.hstack([block, terms.cells[rows][:, aside]])[:, order],
    )
    covariates = Terms(terms.cells[:, ~aside], tuple(np.array(terms.columns)[~aside]))
    return replace(dataset, nodes=nodes, covariates=covariates)


def _baselines(effects: np.ndarray, shares: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """For each column, the mean effect of the largest group of levels that cannot be told apart.

    `effects` has a row for each level, and `errors` is each column's standard error over all rows.
    """
    apart = np.sqrt(1 / shares + 1 / shares[:, None])[:, :, None] * errors
    groups = np.abs(effects - effects[:, None]) < DEPARTS * apart
    spread = np.abs(effects - np.median(effects, axis=0))
    best = np.argmax(groups.sum(axis=1) - spread / (2 * spread.max(axis=0) + 1e-300), axis=0)
    weights = groups[best, :, np.arange(len(best))].T * shares[:, None]
    departs = np.abs(effects) > DEPARTS * np.sqrt(1 / shares - 1)[:, None] * errors
    return departs.any(axis=0) * np.sum(weights * effects, axis=0) / weights.sum(axis=0)


def _direction(table: Table, dummies: np.ndarray) -> np.ndarray:
    """From the baseline to the mean, in every column."""
    rows = some_rows(table.n, max(500, min(LEARNED, 4_000_000 // table.p)))
    cells, n = centred(cells_at(table, rows, np.arange(table.p))), len(rows)
    shares = table.cached(profile).shape.mean[dummies]
    levels = cells[:, dummies]
    means = np.linalg.lstsq(levels, cells, rcond=1e-7)[0]
    means -= shares @ means
    rest = cells - levels @ means
    left = np.sum(rest**2, axis=0) / (np.sum(cells**2, axis=0) + 1e-300)
    used = np.flatnonzero(left > 1e-9)
    used = used[np.argsort(left[used])[: min(MOST_COLUMNS, n // 4)]]  # those that the levels move most
    # A level's effect on a column given the other columns is its mean times their precision matrix.
    z, lengths = unit_length(rest[:, used]), np.linalg.norm(rest[:, used], axis=0)
    precision = np.linalg.pinv(z.T @ z, 1e-9, hermitian=True)
    errors = np.sqrt(precision.diagonal() / n / (n - len(used) - len(dummies)))
    baselines = _baselines(means[:, used] / lengths @ precision, shares, errors)
    direction = -(z @ baselines) @ rest
    direction[dummies] = shares
    return direction


def uncouple_dummies(context: Context, dataset: Dataset) -> Dataset:
    table = dataset.table
    for number, names in enumerate(context.account.dummies):
        direction = _direction(table, np.flatnonzero(np.isin(table.names, names)))
        noise = unrelated_noise(table, context.job.rng("dummies", number))
        table = _moved(context, table, noise, direction)
    if table is dataset.table:
        return dataset
    return replace(dataset, residuals=table) if (table.kinds != "continuous").any() else Dataset.of(table)


def _moved(context: Context, table: Table, noise: np.ndarray, direction: np.ndarray) -> Table:
    return rewrite(
        context.job, table, table.columns, lambda block, rows: block + np.outer(noise[rows], direction)
    )
