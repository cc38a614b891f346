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
# Tasks are bundled, since each unit costs the driver some milliseconds.
UNIT_CELLS, FEWEST_UNITS = 1_000_000, 12

Work = Callable[[Table, Any], Arrays]
Directions = Callable[[Table], np.ndarray]  # like `unit_columns`


def groups_of(columns: np.ndarray) -> list[np.ndarray]:
    return [columns[start : start + GROUP] for start in range(0, len(columns), GROUP)]


def cells_of(table: Table) -> np.ndarray:
    """For `table.cached`, so that a process reads its table once for all its units."""
    return table.read()


def nameless(values: Any) -> Dataset:
    """Some cells, or a store's, for rounds that share them."""
    return Dataset.of(Table(values, (Column(""),) * values.shape[1]))


def _run_bundle(work: Work, unit: Unit, tasks: Sequence[Any]) -> Arrays:
    """The tasks' arrays end to end: many small ones are slow to store and to load."""
    found, bundle = [work(unit.table, task) for task in tasks], {}
    for key in found[0]:
        bundle[key] = np.concatenate([np.ravel(part[key]) for part in found])
        bundle[f"{key}.shapes"] = np.array([np.shape(part[key]) for part in found], np.intp)
    return bundle


def _unbundle(bundle: Arrays) -> list[Arrays]:
    def parts(key: str) -> list[np.ndarray]:
        shapes = bundle[f"{key}.shapes"]
        return list(map(np.reshape, np.split(bundle[key], shapes.prod(axis=1).cumsum()[:-1]), shapes))

    keys = [key for key in bundle if not key.endswith(".shapes")]
    return [dict(zip(keys, arrays, strict=True)) for arrays in zip(*map(parts, keys), strict=True)]


def share_out(
    job: Job, name: str, cells: np.ndarray | Dataset, work: Work, tasks: Sequence[Any]
) -> list[Arrays]:
    """`work(table, task)` for every task, on a table of these cells. All results have the same keys."""
    dataset = cells if isinstance(cells, Dataset) else nameless(cells)
    if (size := dataset.table.n * dataset.table.p) < SMALL or len(tasks) < 2:
        return [work(dataset.table, task) for task in tasks]
    count = min(len(tasks), max(FEWEST_UNITS, size // UNIT_CELLS))
    bundles = [[tasks[k] for k in some] for some in np.array_split(range(len(tasks)), count)]
    found = job.within("columns", dataset=dataset).map(name, partial(_run_bundle, work), bundles)
    return [part for bundle in found for part in _unbundle(bundle)]


def once(job: Job, name: str, cells: np.ndarray, compute: Callable[[], Arrays]) -> Arrays:
    """Work between rounds. If the table is large it is stored, since each task of a job array gets here."""
    return compute() if cells.size < SMALL else job.within("columns").once(name, compute)


def _strongest(directions: Directions, count: int, table: Table, columns: np.ndarray) -> Arrays:
    unit, own = table.cached(directions), np.arange(len(columns))
    sizes = np.abs(unit[columns] @ unit.T)
    sizes[own, columns] = 0
    partners, strengths = np.empty((len(columns), count), np.intp), np.empty((len(columns), count))
    for k in range(count):
        partners[:, k] = best = sizes.argmax(axis=1)
        strengths[:, k], sizes[own, best] = sizes[own, best], 0
    return {"partners": partners, "strengths": strengths}


def strongest_partners(
    job: Job,
    name: str,
    cells: np.ndarray | Dataset,
    columns: np.ndarray,
    count: int,
    directions: Directions = unit_columns,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `columns`, the `count` most correlated others, and the absolute correlations."""
    parts = share_out(job, name, cells, partial(_strongest, directions, count), groups_of(columns))
    partners, strengths = (np.vstack([part[key] for part in parts]) for key in ("partners", "strengths"))
    return partners, strengths
