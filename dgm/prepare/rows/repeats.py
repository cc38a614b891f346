"""Rows that are in the table more than once, and would count as more evidence than they are."""

import numpy as np

from dgm.data.table import Table
from dgm.engine.job import Job
from dgm.model.dataset import Dataset
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at, centred, mostly_tied, some_columns, unit_length
from dgm.prepare.rewriting import rewrite

SCREENED = 8  # columns whose values must repeat before whole rows are compared
JUDGED, WITNESSES = 48, 5  # columns that are looked at, and the most that vouch for one repeat
FEWEST_VALUES = 20  # with fewer, a column holds items or small counts
COPIES, GAP = 5, 6  # a row has at most so many replicates, and the next is this much further, in squares
MOST_COMPARED = 3_000  # rows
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
        chances[(column == 0) | (column == values[0])] = 1  # rows with nothing to record all look the same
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


def _distances(table: Table, columns: np.ndarray) -> np.ndarray:
    """Squared, between all rows, as shares of the usual one, over some standardised columns."""
    z = unit_length(centred(cells_at(table, np.arange(table.n), columns))) * np.sqrt(table.n / len(columns))
    halves, ones = np.einsum("ij,ij->i", z, z)[:, None] / 2, np.ones((table.n, 1))
    distances = np.hstack([-z, halves, ones], dtype="f4") @ np.hstack([z, ones, halves], dtype="f4").T
    np.fill_diagonal(distances, np.inf)
    return distances


def _replicates(table: Table) -> np.ndarray:
    """A mask of the rows of a wide table that all but repeat an earlier one, as a second assay does."""
    none = np.zeros(table.n, bool)
    if table.p < max(JUDGED, table.n / 2) or not 2 * COPIES < table.n <= MOST_COMPARED:
        return none
    measured = (table.kinds == "continuous") & ~table.cached(mostly_tied)  # nearly empty rows look the same
    if measured.sum() < JUDGED or _distances(table, some_columns(measured, JUDGED)).min() > 1 / GAP:
        return none
    distances = _distances(table, some_columns(measured, 10 * JUDGED))
    nearest = np.sort(distances, axis=1)[:, : COPIES + 1].clip(1e-6)
    # In a cluster or a smooth series, the distances to a row's neighbours rise with no such gap.
    reach = np.max(nearest[:, :-1] * (nearest[:, 1:] > GAP * nearest[:, :-1]), axis=1)
    reach = np.minimum(reach, np.median(nearest[:, -1]) / GAP)
    close = (distances <= reach[:, None]) & (reach[:, None] > 0)
    return np.tril(close & close.T).any(axis=1)


def only_rows(job: Job, dataset: Dataset, kept: np.ndarray) -> Dataset:
    """`kept` is a mask."""
    table, about = dataset.nodes, dataset.nodes.annotations
    nodes = rewrite(job, table, table.columns, lambda block, rows: block[kept[rows]])
    nodes.annotations = about and Table(about.read()[kept], about.columns)
    return Dataset(nodes, dataset.covariates.take(kept), dataset.rows.take(kept))


def _count_once(context: Context, dataset: Dataset, repeats: np.ndarray, verb: str) -> Dataset:
    if not repeats.any():
        return dataset
    context.account.notes.append(
        f"Repeated rows count once: {repeats.sum():,} of the {len(repeats):,} {verb} an earlier row."
    )
    return only_rows(context.job, dataset, ~repeats)


def count_repeats_once(context: Context, dataset: Dataset) -> Dataset:
    return (
        _count_once(context, dataset, _repeats(dataset.nodes), "copy")
        if context.options.automatic
        else dataset
    )


def count_replicates_once(context: Context, dataset: Dataset) -> Dataset:
    return _count_once(context, dataset, _replicates(dataset.nodes), "all but copy")
