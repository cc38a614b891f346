"""Values that were carried forward, as a monthly figure is in a table of days, are no measurements.

Columns that change in the same few rows would otherwise correlate by chance far more than a test allows.
One that changes on its own, as a dose does, is harmless, and its repeats may be real.
"""

from dataclasses import replace

import numpy as np

from dgm.errors import listing
from dgm.model.dataset import Dataset
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

_JUDGED = 2_000  # rows
_HELD = 0.3  # the least share of the steps that are 0
_FEWEST_CHANGES = 10
_ROUNDED = 0.25  # if this share of the changes are the smallest, rounding hides the others
_TOGETHER = 0.75  # of the way from the changes that two columns share by chance, to all that they could


def _change_together(steps: np.ndarray) -> np.ndarray:
    """A mask of the columns that change almost only when some other does, or the other way round."""
    moved, known = (steps > 0).astype(float), (steps == steps).astype(float)
    own = moved.T @ known  # [i, j] counts the changes of i in the rows where j is known
    chance = own * own.T / (known.T @ known).clip(1)
    together = moved.T @ moved - chance > _TOGETHER * (np.minimum(own, own.T) - chance)
    together &= np.minimum(own, own.T) >= _FEWEST_CHANGES
    np.fill_diagonal(together, False)
    return together.any(axis=0)


def _are_held(cells: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """A mask of the columns that often repeat their last values together, and not at a limit such as 0."""
    inside = (cells > np.fmin.reduce(cells)) & (cells < np.fmax.reduce(cells))
    steps = np.where(inside[1:], np.abs(np.diff(cells, axis=0)), np.nan)[follows[1:]]
    changes = np.sum(steps > 0, axis=0)
    smallest = np.sum((steps > 0) & (steps < 1.5 * np.where(steps > 0, steps, np.inf).min(axis=0)), axis=0)
    held = np.sum(steps == 0, axis=0)
    found = (held > _HELD * (held + changes)) & (smallest < _ROUNDED * changes)
    found[found] = _change_together(steps[:, found])
    return found


def drop_carried_values(context: Context, dataset: Dataset) -> Dataset:
    table = dataset.nodes
    if dataset.rows.time is None or not context.mends or context.options.lags:
        return dataset
    order, visit = dataset.rows.sequence(table.n)
    columns = np.flatnonzero((table.kinds == "continuous") & (table.cached(profile).shape.sd > 0))
    if not (len(columns) and visit[:_JUDGED].any()):
        return dataset
    held = columns[_are_held(cells_at(table, order[:_JUDGED], columns), visit[:_JUDGED] > 0)]
    if not len(held):
        return dataset
    carried = np.zeros((table.n, len(held)), bool)
    carried[order[1:]] = (np.diff(cells_at(table, order, held), axis=0) == 0) & (visit[1:, None] > 0)

    def change(block: np.ndarray, rows: slice) -> np.ndarray:
        block = block.copy()
        block[:, held] = np.where(carried[rows], np.nan, block[:, held])
        return block

    context.account.treat(names := table.names[held], "repeats made missing")
    context.account.notes.append(
        f"These change in the same few rows, as if carried forward or shared by a group: {listing(names)}. "
        "Each run of equal values counts once, and its repeats as missing."
    )
    return replace(dataset, nodes=rewrite(context.job, table, table.columns, change))
