"""Parts of a table: some of its columns, or a sample of its rows that fits in memory."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from dgm.data.spool import HELD_CELLS
from dgm.data.table import BATCH_CELLS, Lazy, Table, row_batches

FEWEST_SAMPLED = 2_000


@lru_cache(32)
def _scattered(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, most, False))


def spread_over(count: int, most: int) -> np.ndarray:
    """At most `most` sorted positions. They are irregular, so as not to keep step with a design."""
    return np.arange(count) if count <= most else _scattered(count, most).copy()


def sample_size(table: Table) -> int:
    """All the rows, unless the table is tall."""
    if table.n * table.p <= HELD_CELLS:
        return table.n
    return min(table.n, max(FEWEST_SAMPLED, BATCH_CELLS // table.p))


def sampled_rows(table: Table) -> np.ndarray:
    return spread_over(table.n, sample_size(table))


def take_rows(table: Table, which: np.ndarray) -> np.ndarray:
    """The rows at some sorted positions."""
    cells = np.empty((len(which), table.p))
    for rows, block in table.batches():
        start, stop = np.searchsorted(which, [rows.start, rows.stop])
        cells[start:stop] = block[which[start:stop] - rows.start]
    return cells


def sample(table: Table) -> np.ndarray:
    """The rows that a step learns from. Do not write to them."""
    return table.read() if sample_size(table) == table.n else take_rows(table, sampled_rows(table))


def only_columns(table: Table, which: np.ndarray) -> Table:
    def read(rows: slice) -> np.ndarray:
        parts = row_batches(rows.stop - rows.start, table.p)
        return np.vstack(
            [table.read(slice(rows.start + r.start, rows.start + r.stop))[:, which] for r in parts]
        )

    chosen = Lazy((table.n, len(which)), read)
    small = table.n * len(which) <= HELD_CELLS
    return Table(chosen[:, :] if small else chosen, tuple(table.columns[j] for j in which), notes=table.notes)


def recoded(table: Table, values: dict[int, np.ndarray]) -> Lazy:
    """The cells, with level k of column j as `values[j][k]`, and a missing one as the last of those."""

    def read(rows: slice) -> np.ndarray:
        block = table.read(rows).copy()
        for j, new in values.items():
            block[:, j] = new[np.nan_to_num(block[:, j], nan=-1).astype(np.intp)]
        return block

    return Lazy(table.values.shape, read)


def with_declared_levels(table: Table) -> Table:
    """The same table, with the levels that its source declares and that no row has."""
    positions = {
        j: np.array([*map(column.declared_levels.index, column.levels), np.nan])
        for j, column in enumerate(table.columns)
        if column.levels and set(column.levels) < set(column.declared_levels)
    }
    if not positions:
        return table
    columns = list(table.columns)
    for j in positions:
        kind = "nominal" if columns[j].kind == "binary" else columns[j].kind
        columns[j] = replace(columns[j], kind=kind, levels=columns[j].declared_levels, declared_levels=())
    return Table(recoded(table, positions), tuple(columns))
