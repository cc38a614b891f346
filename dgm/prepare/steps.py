"""What every step of preparation shares: it learns from a sample of rows, then rewrites all of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dgm.data.sheet import HELD_CELLS, spool
from dgm.data.store import is_store, open_store, write_store
from dgm.data.table import BATCH_CELLS, Column, Lazy, Table, row_batches
from dgm.engine.job import Job, blocks
from dgm.prepare.profile import spread_over

FEWEST_SAMPLED = 2_000


@dataclass
class Account:
    """What was done to the table, for the user. It is JSON."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    treatments: dict[str, list[str]] = field(default_factory=dict)  # by column name
    gaps: dict[str, float] = field(default_factory=dict)  # the share of a column that was filled in
    factors: list[dict[str, object]] = field(default_factory=list)

    def treat(self, names: Iterable[str], treatment: str) -> None:
        for name in names:
            self.treatments.setdefault(name, []).append(treatment)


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


def rewrite(
    job: Job, table: Table, columns: Sequence[Column], change: Callable[[np.ndarray, slice], np.ndarray]
) -> Table:
    """A table of `change(block, rows)`, where the blocks are of the sample's size."""
    parts = [slice(part.start, part.stop) for part in blocks(table.n, sample_size(table))]
    if len(parts) == 1:
        return Table(change(table.read(), parts[0]), tuple(columns), notes=table.notes)
    if job.folder:
        job.folder.mkdir(parents=True, exist_ok=True)
    cells = spool((change(table.read(rows), rows) for rows in parts), len(columns), job.folder)
    return Table(
        Lazy((table.n, len(columns)), lambda rows: cells[rows, :]), tuple(columns), notes=table.notes
    )


def only_columns(table: Table, which: np.ndarray) -> Table:
    def read(rows: slice) -> np.ndarray:
        parts = row_batches(rows.stop - rows.start, table.p)
        return np.vstack(
            [table.read(slice(rows.start + r.start, rows.start + r.stop))[:, which] for r in parts]
        )

    chosen = Lazy((table.n, len(which)), read)
    small = table.n * len(which) <= HELD_CELLS
    return Table(chosen[:, :] if small else chosen, tuple(table.columns[j] for j in which), notes=table.notes)


def shareable(job: Job, table: Table, name: str) -> Table:
    """If the data is in a store, which other processes read, a table derived from it must be too."""
    if not (job.folder and job.table.path):
        return table
    path = job.folder / f"{name}.zarr"
    return open_store(path) if is_store(path) else write_store(table, path)


def indicators(cells: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Predictors for a regression: a column of categories becomes one 0/1 column per level but the first."""
    if not any(len(column.levels) > 2 for column in columns):
        return cells
    return np.column_stack(
        [
            cells[:, j, None] == np.arange(1, len(column.levels)) if len(column.levels) > 2 else cells[:, j]
            for j, column in enumerate(columns)
        ]
    ).astype(float, copy=False)
