"""A table's categories in the two forms that `kernels.counts` counts. Get them with `table.cached`."""

from typing import NamedTuple

import numpy as np

from dgm.data.table import Table

MOST_PACKED_LEVELS = 16


class Codes(NamedTuple):
    cells: np.ndarray  # p x n uint16: each cell's level; 0 in a continuous column
    levels: np.ndarray  # per column; 1 for a continuous one


class Bits(NamedTuple):
    """With few categories, AND and popcount count 64 rows at a time."""

    masks: np.ndarray  # uint64: masks[first[j] + level] marks the rows that have that level in column j
    first: np.ndarray  # per column; -1 if it has more than MOST_PACKED_LEVELS


def category_codes(table: Table) -> Codes:
    levels = np.array([max(1, len(column.levels)) for column in table.columns])
    cells = np.zeros((table.p, table.n), np.uint16)
    varied = slice(None) if levels.min() > 1 else np.flatnonzero(levels > 1)
    for rows, block in table.batches():
        cells[varied, rows] = block[:, varied].astype(np.uint16).T
    return Codes(cells, levels)


def packed_bits(table: Table) -> Bits:
    cells, levels = table.cached(category_codes)
    widths = np.where(levels <= MOST_PACKED_LEVELS, levels, 0)
    first = np.where(widths > 0, np.cumsum(widths) - widths, -1)
    words = -(-table.n // 1024) * 16  # whole vector registers, so that loops have no scalar tail
    masks = np.zeros((widths.sum(), words * 8), np.uint8)
    for level in range(widths.max()):
        columns = np.flatnonzero(widths > level)
        packed = np.packbits(cells[columns] == level, axis=1, bitorder="little")
        masks[first[columns] + level, : packed.shape[1]] = packed
    return Bits(masks.view(np.uint64), first)
