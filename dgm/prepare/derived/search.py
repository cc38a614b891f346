"""Find a table's relations: propose sets of columns from a glimpse, and confirm them on more rows."""

from collections.abc import Callable

import numpy as np

from dgm.data.spool import HELD_CELLS
from dgm.data.table import Table
from dgm.prepare.derived.candidates import ALL_AT_ONCE, candidate_sets, constant_run
from dgm.prepare.derived.relations import SPARE_ROWS, Relation, holds, linear_relations
from dgm.prepare.glimpse import numbers_at, some_rows
from dgm.prepare.profile import profile

GLIMPSED, CONFIRMED = 200, 20_000  # rows
FEWEST_VALUES = 30  # for two columns to rise together by no accident
ROUNDS = 3

Fill = Callable[[np.ndarray], np.ndarray]  # what is done with missing cells


def _rise_together(cells: np.ndarray) -> bool:
    """Whether one column is a monotone function of the other, such as its logarithm."""
    x, y = cells.T
    counts = sorted(len(np.unique(column)) for column in (x, y))
    steps = np.diff(x)
    if counts[0] < max(FEWEST_VALUES, counts[1] / 3) or max((steps >= 0).mean(), (steps <= 0).mean()) > 0.9:
        return False  # cumulative series rise together too
    if np.mean(x == y) > 0.5:
        return False  # and so do columns that are mostly at the same limit
    return any((np.diff(z[np.lexsort((z, x))]) >= 0).all() for z in (y, -y))


def _confirmed(cells: np.ndarray, columns: np.ndarray, p: int) -> list[Relation]:
    """The relations among as many of the first columns as have enough complete rows."""
    complete = np.logical_and.accumulate(cells == cells, axis=1)
    count = np.count_nonzero(complete.sum(axis=0) >= 1.2 * np.arange(1, cells.shape[1] + 1) + SPARE_ROWS)
    if count < 2:
        return []
    order = np.argsort(columns[:count])
    cells, columns = cells[complete[:, count - 1]][:, order], columns[order]
    found = [one._replace(columns=columns[one.columns]) for one in linear_relations(cells, p)]
    return [Relation(columns)] if count == 2 and not found and _rise_together(cells) else found


def _with_zeros(cells: np.ndarray) -> np.ndarray:
    """In place of the missing cells, which are overwritten."""
    np.copyto(cells, 0, where=np.isnan(cells))
    return cells


def _summable(cells: np.ndarray) -> np.ndarray:
    """The complete rows or, if they are too few, all with 0 for what is missing."""
    complete = ~np.isnan(cells).any(axis=1)
    return cells[complete] if complete.sum() >= 2 * SPARE_ROWS else _with_zeros(cells)


def _parts_of_a_whole(table: Table, columns: np.ndarray) -> np.ndarray:
    """Those of the columns, if any, that make up most of the table and have a constant sum."""
    run = constant_run(_summable(numbers_at(table, some_rows(table.n, 4 * SPARE_ROWS), columns)))
    if run is not None and (table.kinds[columns[run]] != "binary").all():
        rows = some_rows(table.n, min(CONFIRMED, max(GLIMPSED, HELD_CELLS // 8 // len(run))))
        if holds(_summable(numbers_at(table, rows, columns[run])), np.ones(len(run)), table.p, fitted=1):
            return columns[run]
    return columns[:0]


def _search(table: Table, present: np.ndarray, count: int, fill: Fill) -> list[Relation]:
    """Among the `present` columns, from a glimpse of `count` rows. Those that give way leave that mask."""
    found: list[Relation] = []
    for _ in range(ROUNDS):  # a total may hide behind its subtotals
        if len(columns := np.flatnonzero(present)) < 2:
            break
        glimpse = fill(numbers_at(table, some_rows(table.n, count), columns))
        if not (sets := [columns[one] for one in candidate_sets(glimpse, table.names[columns])]):
            break
        needed = np.unique(np.concatenate(sets))
        rows = some_rows(table.n, min(CONFIRMED, max(count, HELD_CELLS // len(needed))))
        cells = fill(numbers_at(table, rows, needed))
        for members in sets:
            members = members[present[members]]
            for relation in _confirmed(cells[:, np.searchsorted(needed, members)], members, table.p):
                found.append(relation)
                present[relation.columns[-1]] = False
        if present[columns].all():
            break
    return found


def find_relations(table: Table) -> list[Relation]:
    shape = table.cached(profile).shape
    present = (shape.high > shape.low) & (table.kinds != "nominal")
    if present.sum() < 3 or table.n < 2 * SPARE_ROWS:
        return []
    found, count = [], max(GLIMPSED, 2 * table.p) if table.p <= ALL_AT_ONCE else GLIMPSED
    if len(parts := _parts_of_a_whole(table, np.flatnonzero(present))):
        found.append(Relation(parts, constant_sum=True))
        present[parts[-1]] = False
    if (shape.seen == table.n).all():
        return found + _search(table, present, count, np.asarray)
    # Missing cells leave few rows complete. A total that skips them holds in every row, if they count as 0.
    found += _search(table, present, max(count, min(2_000, HELD_CELLS // 8 // table.p)), np.asarray)
    return found + _search(table, present, count, _with_zeros)
