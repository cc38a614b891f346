"""Columns that only repeat an unordered category: its code, another spelling, a level's dummy."""

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Table
from dgm.prepare.derived.relations import Relation
from dgm.prepare.indicators import FEWEST_IN_LEVEL

REPEATS = 40  # rows that must repeat an earlier row's level, and its value, for that to be no accident


def _steady(cells: np.ndarray, category: int, columns: np.ndarray) -> np.ndarray:
    """Those of the columns that are the same in successive rows of a level. Most fail on the first few."""
    order = np.argsort(cells[:, category], kind="stable")
    repeats = np.flatnonzero(np.diff(cells[order, category]) == 0)
    for some in (repeats[:: len(repeats) // 8 + 1], repeats[:: len(repeats) // 100 + 1], repeats):
        changes = cells[np.ix_(order[some], columns)] - cells[np.ix_(order[some + 1], columns)]
        columns = columns[~(np.abs(changes) > 0).any(axis=0)]
    return columns


def _is_recoding(pair: np.ndarray, has_labels: bool) -> bool:
    """Of the first column. A coarser category, such as a city's country, is a variable in its own right."""
    pair = pair[~np.isnan(pair).any(axis=1)]
    levels, values = np.unique(pair, axis=0).T
    if len(pair) - len(levels) < REPEATS or len(np.unique(levels)) < len(levels):
        return False
    if len(pair) - np.unique(pair[:, 1], return_counts=True)[1].max() < FEWEST_IN_LEVEL:
        return False
    sizes = np.unique(values, return_counts=True)[1]
    return not has_labels or sizes.max() == 1 or (len(sizes) == 2 and sizes.min() == 1)


def find_recodings(table: Table) -> list[Relation]:
    if not len(categories := np.flatnonzero(table.kinds == "nominal")):
        return []
    cells, present, found = table.cached(sample), np.ones(table.p, bool), []
    known = np.count_nonzero(cells == cells, axis=0)
    for category in categories.tolist():
        if not present[category]:
            continue
        others = np.flatnonzero(present & (np.arange(table.p) != category))
        for other in _steady(cells, category, others):
            pair, has_labels = cells[:, [category, other]], table.kinds[other] in ("nominal", "binary")
            # A category that is often missing cannot stand in for a column that is not.
            if known[category] >= 0.9 * known[other] and _is_recoding(pair, has_labels):
                found.append(Relation(np.array([category, other])))
                present[other] = False
    return found
