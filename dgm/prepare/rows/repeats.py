"""Rows that are in the table more than once, and would count as more evidence than they are."""

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at, some_columns
from dgm.prepare.rewriting import rewrite

SCREENED = 8  # columns whose values must repeat before whole rows are compared
JUDGED, WITNESSES = 48, 5  # columns that are looked at, and the most that vouch for one repeat
FEWEST_VALUES = 20  # with fewer, a column holds items or small counts
CHANCE = 1e-3  # the expected number of true ties below which a tie is a repeat


def _hashes(cells: np.ndarray) -> np.ndarray:
    """One 64-bit number for each row."""
    bits = np.where(cells == cells, cells + 0.0, np.nan).view(np.uint64)
    odd = np.random.default_rng(0).integers(2**63, size=cells.shape[1], dtype=np.uint64) * 2 + 1
    bits = (bits ^ (bits >> 32)) * odd  # round numbers differ only in their high bits
    return (bits ^ (bits >> 29)).sum(axis=1)


def _originals(hashes: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it."""
    _, first, which = np.unique(hashes, return_index=True, return_inverse=True)
    return first[which]


def _tie_chances(column: np.ndarray) -> np.ndarray:
    """For each cell, the chance that another row has its value; 1 in a column that cannot vouch for it."""
    seen = column == column
    values, which, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
    chances = np.ones(len(column))
    if len(values) >= max(min(FEWEST_VALUES, 0.9 * seen.sum()), 3):
        # A value that is seen once is as likely as the grid of recorded values makes it.
        grid = np.diff(values).min() / (values[-1] - values[0])
        chances[seen] = np.maximum(
            (counts[which] - 1) / len(column), max(grid, (counts > 1).mean() / len(column))
        )
    return chances


def _cannot_be_ties(table: Table, distinct: np.ndarray) -> np.ndarray:
    """Which of the distinct rows no other would equal by chance.

    Only a row's few rarest values count, since the columns are not independent.
    """
    columns = some_columns(table.kinds == "continuous", JUDGED)
    rarest = np.ones((WITNESSES, len(distinct)))
    for part in np.array_split(columns, -(-len(columns) // SCREENED)):
        chances = [_tie_chances(column) for column in cells_at(table, distinct, part).T]
        rarest = np.sort(np.vstack([rarest, *chances]), axis=0)[:WITNESSES]
    return rarest.prod(axis=0) * len(distinct) ** 2 / 2 < CHANCE


def _repeats(table: Table) -> np.ndarray:
    """A mask of the rows that repeat an earlier one."""
    rows, screened = np.arange(table.n), np.flatnonzero(table.kinds == "continuous")[:SCREENED]
    if not len(screened) or np.diff(np.sort(_hashes(cells_at(table, rows, screened)))).all():
        return np.zeros(table.n, bool)
    originals = _originals(np.concatenate([_hashes(block) for _, block in table.batches()]))
    later = originals < rows
    if not later.any():
        return later
    telling = np.zeros(table.n, bool)
    telling[~later] = _cannot_be_ties(table, rows[~later])
    return later & telling[originals]


def only_rows(job: Job, dataset: Dataset, kept: np.ndarray) -> Dataset:
    """`kept` is a mask."""
    table, about = dataset.nodes, dataset.nodes.annotations
    nodes = rewrite(job, table, table.columns, lambda block, rows: block[kept[rows]])
    nodes.annotations = about and Table(about.read()[kept], about.columns)
    return Dataset(nodes, dataset.covariates.take(kept), dataset.rows.take(kept))


def count_repeats_once(context: Context, dataset: Dataset) -> Dataset:
    if not context.options.automatic or not (repeats := _repeats(dataset.nodes)).any():
        return dataset
    context.account.notes.append(
        f"Repeated rows count once: {repeats.sum():,} of the {len(repeats):,} copy an earlier row."
    )
    return only_rows(context.job, dataset, ~repeats)
