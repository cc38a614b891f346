"""A stage learns from a sample of the rows, and then rewrites all of them in bounded memory."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dgm.data.spool import HELD_CELLS, Mapped, spool
from dgm.data.store import is_store, open_store, write_store
from dgm.data.subsets import sample_size
from dgm.data.table import Column, Lazy, Table
from dgm.engine.job import Job, blocks
from dgm.model.dataset import Dataset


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
        Lazy((cells.shape[0], len(columns)), lambda rows: cells[rows, :]), tuple(columns), notes=table.notes
    )


def rewrite_columns(job: Job, table: Table, change: Callable[[np.ndarray], np.ndarray], cells: int) -> Table:
    """A table of `change(block)`, where a block is whole columns of about so many cells. It may drop rows."""
    parts = [slice(part.start, part.stop) for part in blocks(table.p, max(1, cells // table.n))]
    if table.n * table.p <= HELD_CELLS:
        held = table.read()
        return Table(np.hstack([change(held[:, part]) for part in parts]), table.columns, notes=table.notes)
    if job.folder:
        job.folder.mkdir(parents=True, exist_ok=True)
    file = tempfile.TemporaryFile(dir=job.folder)  # noqa: SIM115 (it lives as long as the table)
    shape = table.n, table.p
    file.truncate(8 * table.n * table.p)
    for rows, block in table.batches():
        np.memmap(file, np.float64, "r+", shape=shape, order="F")[rows] = block
    stored = Mapped(file, shape, order="F")
    for part in parts:
        changed = change(stored[:, part])
        np.memmap(file, np.float64, "r+", shape=shape, order="F")[: len(changed), part] = changed
    return Table(
        Lazy((len(changed), table.p), lambda rows: stored[rows, :]), table.columns, notes=table.notes
    )


def shareable(job: Job, table: Table, name: str) -> Table:
    """If the data is in a store, which other processes read, a table derived from it must be too."""
    if not (job.folder and job.table.path):
        return table
    path = job.folder / f"{name}.zarr"
    return open_store(path) if is_store(path) else write_store(table, path, derived=True)


def shared(job: Job, dataset: Dataset, name: str) -> Job:
    """The job of a dataset that was derived from its own, and that its units can read wherever they run."""
    names = iter((name, f"{name}-residuals"))
    return replace(
        job, dataset=dataset.with_tables(lambda t: t if t.path else shareable(job, t, next(names)))
    )
