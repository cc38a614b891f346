"""Contingency tables of families. Learners ask for many that differ only in the last parent."""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.counts import intersect, locate_rows, tally, tally_masks
from dgm.kernels.jit import inner
from dgm.kernels.structs import Struct

PACKED_CELLS = 256  # larger tables are quicker to count row by row


@dataclass(frozen=True)
class Categories(Struct):
    levels: np.ndarray  # per column; 0 if it is continuous
    codes: np.ndarray  # p x n
    first: np.ndarray  # per column, the row in `bits` of its first level; -1 if it has none
    bits: np.ndarray  # per level, the set of rows that have it


@dataclass(frozen=True)
class Tally(Struct):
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
def count_rows(data: Categories, scratch: Tally, node: int, parents: np.ndarray) -> None:
    """The table of a family, with the node changing fastest."""
    bound = locate_rows(data.codes, data.levels, parents, scratch.cell)
    tally(scratch.cell, bound, data.codes[node], data.levels[node], scratch.counts)


@inner
def count_bits(data: Categories, scratch: Tally, variables: np.ndarray, m: int) -> None:
    """The table of m variables, the first changing fastest. It reuses the leading ones of the last call."""
    bits, masks, sizes, held = data.bits, scratch.masks, scratch.sizes, scratch.held
    start, cells = 0, 1
    for i in range(m - 1):
        variable = variables[i]
        if held[i] != variable:
            held[i], held[i + 1] = variable, -1
            for level in range(data.levels[variable]):
                having = bits[data.first[variable] + level]
                for cell in range(start, start + cells):
                    part = cell + cells * (level + 1)
                    sizes[part] = intersect(masks[cell], having, masks[part]) if sizes[cell] else 0
        start, cells = start + cells, cells * data.levels[variable]
    last = variables[m - 1]
    by = bits[data.first[last] : data.first[last] + data.levels[last]]
    tally_masks(masks[start:], sizes[start : start + cells], by, scratch.counts, (1, cells))
