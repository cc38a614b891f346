"""The stage that puts each row's past beside it, as further columns.

Given enough of their past, the rows of a series are independent, so no other model of time is needed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.model.dataset import Dataset
from dgm.model.lags import earlier_rows, lagged_name
from dgm.model.roles import FEWEST_ROWS
from dgm.model.rows import Rows
from dgm.model.terms import Terms, indicators
from dgm.prepare.account import Account
from dgm.prepare.adjustment import as_continuous
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rows.wandering import from_recent_level, memory, wander

Centring = Callable[[np.ndarray], np.ndarray]  # cells -> cells[windows], each less a level

SHARED_TIMES = 0.25  # the share of rows that may have the time of the row before
SHORT_SERIES = 3.0  # standard errors: how far estimating the subjects' levels may bias an autocorrelation


def _windows(rows: Rows, n: int, lags: int, account: Account) -> np.ndarray:
    """[k, i] is the row k steps before the i-th of those that have an unbroken past."""
    order, visit = rows.sequence(n)
    follows = visit > 0
    if account.time:  # else the subjects may take turns in the table
        assert rows.time is not None
        steps = np.diff(rows.time[order], prepend=rows.time[order[0]])
        if (shared := np.count_nonzero(steps[follows] == 0)) > SHARED_TIMES * follows.sum():
            raise InputError(
                f"{shared:,} rows have the same {account.time!r} as another, so --lags cannot tell which "
                "came first. If the table holds several series, tell them apart with --subject."
            )
    earlier = earlier_rows(rows if account.time else Rows(rows.subject), n, lags)[:, order]
    return earlier[:, earlier[-1] >= 0]


def _within_subjects(cells: np.ndarray, subject: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """cells[windows], with each subject's level replaced by the mean of all.

    Taking off the plain mean of T rows would give any two of them a correlation of -1/T, which looks like a
    lagged effect (Nickell, 1981). Weighting the L rows of the window by u, and the others alike, makes it
    u^2 L + (1 - u L)^2 / (T - L) - 2 u. That is 0 for the u taken here, so white noise stays white.
    """
    seen, shape = cells == cells, (subject.max() + 1, cells.shape[1])
    origins, sums, sizes = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape)
    np.fmax.at(origins, subject, cells)
    mean, cells = np.nansum(cells, axis=0) / seen.sum(axis=0).clip(1), cells - origins[subject]
    np.add.at(
        sums, subject, np.nan_to_num(cells)
    )  # from its own origin, a constant subject gives exact zeros
    np.add.at(sizes, subject, seen)
    own, window, length = subject[windows[0]], cells[windows], seen[windows].sum(axis=0)
    inside, others = np.nansum(window, axis=0), sizes[own] - length
    others[others == 0] = np.nan  # with no value to tell the level by, the cell is missing
    root = np.sqrt(others / sizes[own])
    return window + mean - (1 - root) * inside / length.clip(1) - root * (sums[own] - inside) / others


def _renamed(columns: list[Column], lag: int) -> list[Column]:
    return [
        replace(c, name=lagged_name(c.name, lag), label=c.label and lagged_name(c.label, lag))
        for c in columns
    ]


def _covariates(terms: Terms, centre: Centring | None, windows: np.ndarray) -> Terms:
    """A covariate moves the past values too, so its own past is adjusted for as well."""
    columns = list(terms.columns)
    if centre is None or not terms:
        cells = terms.cells[windows]
    else:
        cells = centre(indicators(terms.cells, columns))
        columns = [
            Column(f"{c.name}={level}" if len(c.levels) > 2 else c.name)
            for c in columns
            for level in c.levels[1:] or [""]
        ]
    return Terms(np.hstack(list(cells)), tuple(c for k in range(len(windows)) for c in _renamed(columns, k)))


def _levelled(subject: np.ndarray | None, windows: np.ndarray, account: Account) -> np.ndarray | None:
    """A mask of the windows whose subject has a further row to tell its level by; None if too few have."""
    if subject is None:
        return None
    sizes = np.bincount(subject)[subject[windows[0]]]
    if (sizes > len(windows)).sum() < len(sizes) / 2:
        account.warnings.append(
            f"Most subjects have no more than {len(windows)} rows, too few to estimate each subject's mean. "
            "So the lagged arcs may only reflect lasting differences between subjects."
        )
        return None
    if np.sqrt(len(sizes)) * np.mean(1 / sizes) > SHORT_SERIES:
        account.warnings.append(
            f"With only about {np.median(sizes):.0f} rows for each subject, a variable's effect on its own "
            "next value is understated, and weak lagged arcs may be false."
        )
    return sizes > len(windows)


def _describe(account: Account, columns: list[Column], lags: int, kept: int, n: int) -> None:
    by = f"in order of {account.time!r}" if account.time else "in the table's order"
    account.notes.append(
        f"Time series {by}: {lagged_name(columns[0].name, lags)!r} is {columns[0].name!r} {lags} "
        f"{'step' if lags == 1 else 'steps'} earlier. {kept:,} of the {n:,} rows were used: those with "
        "enough earlier rows of the same subject and no gap in time."
    )


def add_lags(context: Context, dataset: Dataset) -> Dataset:
    """The rows that it returns have no subject and no time: they count as independent, and are left alone."""
    lags, table, rows, account = context.options.lags, dataset.nodes, dataset.rows, context.account
    if not lags or not rows.are_dependent:
        return dataset
    context.job.require_memory("--lags", 24 * (lags + 1) * table.n * table.p, 0, "Use fewer lags or columns.")
    windows = _windows(rows, table.n, lags, account)
    if windows.shape[1] < FEWEST_ROWS + (lags + 1) * dataset.covariates.width:
        raise InputError(
            f"Only {windows.shape[1]:,} of the {table.n:,} rows follow {lags} others of the same subject at "
            "even steps of time, too few to learn from. Give fewer --lags, or a --time that counts the steps."
        )
    cells, columns, centre = table.read(), list(table.columns), None
    # A network keeps its categories, and a category has no level to take off.
    numbers = table.kinds == "continuous" if context.directed else table.kinds != "nominal"
    levelled = _levelled(rows.subject, windows, account)
    if levelled is not None and rows.subject is not None:
        windows = windows[:, levelled]
        centre = partial(_within_subjects, subject=rows.subject, windows=windows)
    blocks = cells[windows]
    if centre:
        blocks[:, :, numbers] = centre(cells[:, numbers])
    continuous, subjects = table.kinds == "continuous", 1 if rows.subject is None else rows.subject.max() + 1
    if context.mends and wander(blocks[0][:, continuous], blocks[1][:, continuous], subjects):
        numbers = numbers if centre else continuous
        centre = partial(from_recent_level, rows=rows, windows=windows)
        blocks[:, :, numbers] = centre(cells[:, numbers])
        account.notes.append(
            "Some series wander like random walks, which would make them seem to predict each other. So each "
            f"series is measured from the average of its last {memory(windows.shape[1]):.0f} or so values."
        )
    if levelled is not None:
        if not context.directed:
            columns = as_continuous(table, account)
        if not numbers.all():
            account.warnings.append(
                f"The categories {listing(table.names[~numbers])} cannot be centred on each subject's mean, "
                "so their arcs may reflect lasting differences between subjects."
            )

    shape = table.cached(profile).shape
    varying = np.flatnonzero(shape.low < shape.high)
    lagged = [c for lag in range(1, lags + 1) for c in _renamed([columns[j] for j in varying], lag)]
    if taken := {c.name for c in lagged} & set(context.job.table.names):
        raise InputError(
            f"--lags would name a column {listing(sorted(taken), 1)}, which exists. Rename that."
        )
    _describe(account, [columns[j] for j in varying] or columns, lags, windows.shape[1], table.n)
    account.dummies += [
        [lagged_name(name, lag) for name in names] for lag in range(1, lags + 1) for names in account.dummies
    ]
    nodes = Table(np.hstack([blocks[0], *blocks[1:, :, varying]]), (*columns, *lagged), notes=table.notes)
    weight = None if rows.weight is None else rows.weight[windows[0]]
    return Dataset(nodes, _covariates(dataset.covariates, centre, windows), Rows(weight=weight))
