"""Counting the rows of a table by their categories, for tests, scores and parameters alike."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from dgm.data.table import Table
from dgm.kernels.jit import kernel

MOST_PACKED_LEVELS = 16


class Codes(NamedTuple):
    cells: np.ndarray  # p x n uint16: each cell's level; 0 in a continuous column
    levels: np.ndarray  # per column; 1 for a continuous one


class Bits(NamedTuple):
    """With few categories, AND and popcount count 64 rows at a time."""

    masks: np.ndarray  # uint64: masks[first[j] + level] marks the rows that have that level in column j
    first: np.ndarray  # per column; -1 if it has more than MOST_PACKED_LEVELS


def category_codes(table: Table) -> Codes:
    """Call through `table.cached`."""
    levels = np.array([max(1, len(column.levels)) for column in table.columns])
    cells = np.zeros((table.p, table.n), np.uint16)
    varied = slice(None) if levels.min() > 1 else np.flatnonzero(levels > 1)
    for rows, block in table.batches():
        cells[varied, rows] = block[:, varied].astype(np.uint16).T
    return Codes(cells, levels)


def packed_bits(table: Table) -> Bits:
    """Call through `table.cached`."""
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


def count_logs(n: int) -> np.ndarray:
    """k log k for k = 0 to n, the terms of every multinomial likelihood."""
    counts = np.arange(n + 1.0)
    return counts * np.log(np.maximum(counts, 1))


def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


popcount: Any = intrinsic(_popcount)  # the number of bits set in a uint64; only kernels can call it


@kernel
def configurations(cells: np.ndarray, levels: np.ndarray, columns: np.ndarray, out: np.ndarray) -> int:
    """Number each row's combination of `columns` into `out` (n uint32), and return a bound on the numbers.

    The last column changes fastest. Whenever there are more combinations than rows, those that occur
    are renumbered in order, so the bound never passes n.
    """
    n, bound = len(out), 1
    for row in range(n):
        out[row] = 0
    for column in columns:
        values, width = cells[column], np.uint32(levels[column])
        for row in range(n):
            out[row] = out[row] * width + values[row]
        bound *= levels[column]
        if bound > n:
            numbers = np.zeros(bound, np.uint32)
            for row in range(n):
                numbers[out[row]] = 1
            bound = 0
            for combination in range(len(numbers)):
                seen = numbers[combination]
                numbers[combination] = bound
                bound += seen
            for row in range(n):
                out[row] = numbers[out[row]]
    return bound


@kernel
def tally(groups: np.ndarray, bound: int, values: np.ndarray, width: int, counts: np.ndarray) -> None:
    """Fill the flat int32 `counts[group * width + value]` for `groups` from `configurations`."""
    for cell in range(bound * width):
        counts[cell] = 0
    for row in range(len(groups)):
        counts[np.uint64(groups[row]) * np.uint64(width) + values[row]] += 1


@kernel
def split_masks(masks: np.ndarray, count: int, by: np.ndarray, out: np.ndarray, origin: np.ndarray) -> int:
    """Intersect each of the first `count` masks with each of `by`, and return how many are not empty.

    Those go to `out` in order, and `origin` gets the number of the mask that each came from.
    """
    kept = 0
    for group in range(count):
        for level in range(len(by)):
            anything = np.uint64(0)
            for word in range(masks.shape[1]):
                both = masks[group, word] & by[level, word]
                out[kept, word] = both
                anything |= both
            origin[kept] = group
            kept += anything != 0
    return kept


@kernel
def tally_masks(masks: np.ndarray, count: int, sizes: np.ndarray, by: np.ndarray, counts: np.ndarray) -> None:
    """Like `tally`, for groups given as masks of `sizes` rows and a column given as its levels' masks."""
    width = len(by)
    for group in range(count):
        rest = sizes[group]
        for level in range(width - 1):
            total = 0
            for word in range(masks.shape[1]):
                total += popcount(masks[group, word] & by[level, word])
            counts[group * width + level] = total
            rest -= total
        counts[group * width + width - 1] = rest
