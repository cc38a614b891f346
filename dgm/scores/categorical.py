"""Contingency tables of families. Learners ask for many that differ only in the last parent."""

from typing import NamedTuple

import numpy as np

from dgm.independence.counts import popcount
from dgm.kernels.jit import inner

PACKED_CELLS = 256  # larger tables are quicker to count row by row


class Categories(NamedTuple):
    levels: np.ndarray  # per column; 0 if it is continuous
    codes: np.ndarray  # p x n
    first: np.ndarray  # per column, the row in `bits` of its first level; -1 if it has none
    bits: np.ndarray  # per level, the set of rows that have it


class Tally(NamedTuple):
    """One thread's scratch space."""

    counts: np.ndarray  # the table; its length is the limit on cells
    cell: np.ndarray  # n
    held: np.ndarray  # the variables whose cells are in `masks`, ended by -1
    masks: np.ndarray  # the rows in each cell of the tables of held[:0], held[:1], held[:2]...
    sizes: np.ndarray  # how many rows that is


def new_tally(data: Categories, cells: int) -> Tally:
    masks = np.empty((PACKED_CELLS, data.bits.shape[1]), np.uint64)
    sizes, n = np.empty(PACKED_CELLS, np.int64), data.codes.shape[1]
    masks[0], sizes[0] = np.iinfo(np.uint64).max, n
    return Tally(np.empty(cells, np.int64), np.empty(n, np.uint32), np.full(16, -1), masks, sizes)


@inner
def locate_rows(data: Categories, variables: np.ndarray, m: int, cell: np.ndarray) -> None:
    """Each row's cell in the table of the categorical ones of m variables, the first changing fastest."""
    cell[:] = 0
    stride = 1
    for i in range(m):
        if data.levels[variables[i]]:
            codes, step = data.codes[variables[i]], np.uint32(stride)
            for row in range(len(cell)):
                cell[row] += step * codes[row]
            stride *= data.levels[variables[i]]


@inner
def count_rows(data: Categories, tally: Tally, variables: np.ndarray, m: int, cells: int) -> None:
    locate_rows(data, variables, m, tally.cell)
    counts = tally.counts
    counts[:cells] = 0
    for cell in tally.cell:
        counts[cell] += 1


@inner
def count_bits(data: Categories, tally: Tally, variables: np.ndarray, m: int) -> None:
    """The same table as `count_rows`, 64 rows at a time, reusing the leading variables of the last call."""
    bits, masks, sizes, held, counts = data.bits, tally.masks, tally.sizes, tally.held, tally.counts
    words = bits.shape[1]
    start, cells = 0, 1
    for i in range(m - 1):
        variable = variables[i]
        if held[i] != variable:
            held[i], held[i + 1] = variable, -1
            for level in range(data.levels[variable]):
                having = bits[data.first[variable] + level]
                for cell in range(cells):
                    child = start + cells * (level + 1) + cell
                    outer, within, size = masks[start + cell], masks[child], 0
                    if sizes[start + cell]:
                        for word in range(words):
                            both = outer[word] & having[word]
                            within[word] = both
                            size += popcount(both)
                    sizes[child] = size
        start, cells = start + cells, cells * data.levels[variable]
    variable = variables[m - 1]
    last = data.levels[variable] - 1
    for cell in range(cells):
        outer, left = masks[start + cell], sizes[start + cell]
        for level in range(last):
            size = 0
            if left:
                having = bits[data.first[variable] + level]
                for word in range(words):
                    size += popcount(outer[word] & having[word])
            counts[level * cells + cell] = size
            left -= size
        counts[last * cells + cell] = left
