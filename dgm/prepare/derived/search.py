"""Find a table's relations: propose sets of columns from a glimpse, and confirm them on more rows."""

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


def _parts_of_a_whole(table: Table, rows: np.ndarray, parts: np.ndarray) -> bool:
    cells = numbers_at(table, rows, parts)
    complete = ~np.isnan(cells).any(axis=1)
    cells = cells[complete] if complete.sum() >= 2 * SPARE_ROWS else np.nan_to_num(cells)
    return holds(cells, np.ones(len(parts)), table.p, fitted=1)


def find_relations(table: Table) -> list[Relation]:
    shape = table.cached(profile).shape
    present = (shape.high > shape.low) & (table.kinds != "nominal")
    if present.sum() < 3 or table.n < 2 * SPARE_ROWS:
        return []
    # Missing cells leave few rows complete.
    count = max(GLIMPSED, 2 * table.p) if table.p <= ALL_AT_ONCE else GLIMPSED
    if (shape.seen < table.n).any():
        count = max(count, min(2_000, HELD_CELLS // 8 // table.p))
    rows, columns = some_rows(table.n, count), np.flatnonzero(present)
    glimpse, found = numbers_at(table, rows, columns), []

    run = constant_run(glimpse)
    if run is not None and (table.kinds[columns[run]] != "binary").all():
        enough = some_rows(table.n, min(CONFIRMED, max(GLIMPSED, HELD_CELLS // 8 // len(run))))
        if _parts_of_a_whole(table, enough, columns[run]):
            found.append(Relation(columns[run], constant_sum=True))
            present[columns[run[-1]]] = False

    for _ in range(ROUNDS):
        left = present[columns]
        if not left.all():
            columns, glimpse = columns[left], glimpse[:, left]
        if len(columns) < 2 or not (
            sets := [columns[s] for s in candidate_sets(glimpse, table.names[columns])]
        ):
            break
        needed = np.unique(np.concatenate(sets))
        rows = some_rows(table.n, min(CONFIRMED, max(count, HELD_CELLS // len(needed))))
        cells = numbers_at(table, rows, needed)
        for members in sets:
            members = members[present[members]]
            for relation in _confirmed(cells[:, np.searchsorted(needed, members)], members, table.p):
                found.append(relation)
                present[relation.columns[-1]] = False
        if present[columns].all():
            break
    return found
