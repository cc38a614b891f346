"""A stage learns from a sample of the rows, and then rewrites all of them in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np

from dgm.data.spool import spool
from dgm.data.store import is_store, open_store, write_store
from dgm.data.subsets import sample_size
from dgm.data.table import Column, Lazy, Table
from dgm.engine.job import Job, blocks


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


def shareable(job: Job, table: Table, name: str) -> Table:
    """If the data is in a store, which other processes read, a table derived from it must be too."""
    if not (job.folder and job.table.path):
        return table
    path = job.folder / f"{name}.zarr"
    return open_store(path) if is_store(path) else write_store(table, path)
