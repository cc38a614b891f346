"""Work on groups of columns: here if the table is small, or else as units that a cluster can share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dgm.data.moments import unit_columns
from dgm.data.table import Column, Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.model.dataset import Dataset

SMALL = 1_000_000  # cells; with fewer, storing them for the units would cost more than the work
GROUP = 256  # columns

Work = Callable[[Table, Any], Arrays]


def groups_of(columns: np.ndarray) -> list[np.ndarray]:
    return [columns[start : start + GROUP] for start in range(0, len(columns), GROUP)]


def cells_of(table: Table) -> np.ndarray:
    """For `table.cached`, so that a process reads its table once for all its units."""
    return table.read()


def _run(work: Work, unit: Unit, task: Any) -> Arrays:
    return work(unit.table, task)


def share_out(job: Job, name: str, cells: np.ndarray, work: Work, tasks: Sequence[Any]) -> list[Arrays]:
    """`work(table, task)` for every task, on a table of these cells."""
    table = Table(cells, (Column(""),) * cells.shape[1])
    if cells.size < SMALL or len(tasks) < 2:
        return [work(table, task) for task in tasks]
    return job.within("columns", dataset=Dataset.of(table)).map(name, partial(_run, work), tasks)


def once(job: Job, name: str, cells: np.ndarray, compute: Callable[[], Arrays]) -> Arrays:
    """Work between rounds. If the table is large it is stored, since each task of a job array gets here."""
    return compute() if cells.size < SMALL else job.within("columns").once(name, compute)


def _strongest(count: int, table: Table, columns: np.ndarray) -> Arrays:
    unit, own = table.cached(unit_columns), np.arange(len(columns))
    sizes = np.abs(unit[columns] @ unit.T)
    sizes[own, columns] = 0
    partners, strengths = np.empty((len(columns), count), np.intp), np.empty((len(columns), count))
    for k in range(count):
        partners[:, k] = best = sizes.argmax(axis=1)
        strengths[:, k], sizes[own, best] = sizes[own, best], 0
    return {"partners": partners, "strengths": strengths}


def strongest_partners(
    job: Job, name: str, cells: np.ndarray, columns: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `columns`, the `count` most correlated others, and the absolute correlations."""
    parts = share_out(job, name, cells, partial(_strongest, count), groups_of(columns))
    partners, strengths = (np.vstack([part[key] for part in parts]) for key in ("partners", "strengths"))
    return partners, strengths
