"""The tables of discrete nodes, counted and estimated all at once.

A missing cell removes its row only from the families that it touches.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from dgm.data.table import Column, row_batches
from dgm.kernels.jit import kernel
from dgm.networks.nodes import Discrete, check_size

BLOCK = 4096  # rows at a time, which stay in the cache


def cuts_of(column: Column) -> Any:
    """The knots of a column that was cut into levels pair each cut with its level."""
    return [cut for cut, _ in column.knots] or None


@kernel
def _count(
    codes: np.ndarray,
    levels: np.ndarray,
    members: np.ndarray,
    ends: np.ndarray,
    starts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Family f has `members[ends[f]:ends[f + 1]]`, and its table begins at `starts[f]`."""
    cells, signs = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int16)
    for family in range(len(ends) - 1):
        table = counts[starts[family] : starts[family + 1]]
        for first in range(0, codes.shape[1], BLOCK):
            rows = min(BLOCK, codes.shape[1] - first)
            for i in range(rows):
                cells[i] = signs[i] = 0
            for member in members[ends[family] : ends[family + 1]]:
                column, width = codes[member, first:], np.int32(levels[member])
                for i in range(rows):
                    cells[i] = cells[i] * width + column[i]
                    signs[i] |= column[i]
            for i in range(rows):
                if signs[i] >= 0:
                    table[np.uint32(cells[i])] += 1


class FamilyCounts:
    """Of some discrete columns, each with its discrete parents."""

    def __init__(self, columns: Sequence[Column], parents: Mapping[int, Sequence[int]]) -> None:
        self.columns, self.levels = columns, [len(column.levels) for column in columns]
        self.families = [(*own, child) for child, own in parents.items()]
        self.shapes = [[self.levels[j] for j in family] for family in self.families]
        for child, shape in zip(parents, self.shapes, strict=True):
            check_size(columns[child].name, shape[:-1], shape[-1])
        self.starts = np.cumsum([0, *map(math.prod, self.shapes)])
        self.counts = np.zeros(self.starts[-1], np.int64)

    def add(self, codes: np.ndarray) -> None:
        """`codes` are int16, with a row for each column, and -1 for a missing value."""
        members = np.fromiter(chain.from_iterable(self.families), np.int64)
        ends = np.cumsum([0, *map(len, self.families)])
        _count(codes, np.array(self.levels), members, ends, self.starts, self.counts)

    def add_columns(self, codes: Sequence[np.ndarray]) -> None:
        for rows in row_batches(len(codes[0]), len(codes)):
            self.add(np.concatenate([each[rows] for each in codes], dtype=np.int16).reshape(len(codes), -1))

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row of each table, its number of cells and where they begin."""
        states = np.array([shape[-1] for shape in self.shapes])
        widths = states.repeat(np.diff(self.starts) // states)
        return widths, np.cumsum(widths) - widths

    def log_likelihood(self) -> float:
        """At its maximum."""
        widths, firsts = self._rows()
        totals, seen = np.add.reduceat(self.counts, firsts).repeat(widths), self.counts > 0
        return float(self.counts[seen] @ np.log(self.counts[seen] / totals[seen]))

    def tables(self, prior_size: float) -> dict[int, Discrete]:
        """The posterior means when `prior_size` imaginary rows are spread evenly over each table (BDeu)."""
        if not self.families:
            return {}
        (widths, firsts), sizes = self._rows(), np.diff(self.starts)
        seen = np.add.reduceat(self.counts, firsts).astype(float)
        weights = self.counts + (prior_size / sizes).repeat(sizes)
        if not prior_size:  # maximum likelihood says nothing of an unseen configuration
            weights += (seen == 0).repeat(widths)
        chances = weights / np.add.reduceat(weights, firsts).repeat(widths)
        chances.flags.writeable = seen.flags.writeable = False
        cells, rows, tables = self.starts.tolist(), np.searchsorted(firsts, self.starts).tolist(), {}
        for f, ((*parents, child), shape) in enumerate(zip(self.families, self.shapes, strict=True)):
            column = self.columns[child]
            tables[child] = Discrete(
                column.name,
                column.levels,
                chances[cells[f] : cells[f + 1]].reshape(shape),
                tuple([self.columns[j].name for j in parents]),
                rows=seen[rows[f] : rows[f + 1]].reshape(shape[:-1]),
                prior_rows=prior_size / (rows[f + 1] - rows[f]),
                cuts=cuts_of(column),
            )
        return tables
