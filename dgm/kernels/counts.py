"""Contingency tables, for tests, scores and parameters alike.

A column is either `codes`, each row's level, or one bit mask of rows for each level. With few levels the
masks are quicker, since AND and popcount take 64 rows at a time.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from dgm.kernels.jit import inlined, inner, kernel


def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


popcount: Any = intrinsic(_popcount)  # the number of bits set in a uint64; only kernels can call it


@inlined
def _refine(groups: np.ndarray, values: np.ndarray, width: int) -> None:
    for row in range(len(groups)):
        groups[row] = groups[row] * np.uint32(width) + values[row]


@inner
def locate_rows(codes: np.ndarray, levels: np.ndarray, columns: np.ndarray, out: np.ndarray) -> int:
    """Write each row's cell in the table of `columns` to `out` (n uint32), and return the number of cells.

    The last column changes fastest. One with fewer than two levels is passed over.
    """
    out[:] = 0
    cells = 1
    for column in columns:
        if levels[column] > 1:
            _refine(out, codes[column], levels[column])
            cells *= levels[column]
    return cells


@kernel
def configurations(codes: np.ndarray, levels: np.ndarray, columns: np.ndarray, out: np.ndarray) -> int:
    """`locate_rows` for a table of any size: the bound on the numbers that it returns never passes n.

    Whenever there are more cells than rows, those that occur are renumbered in order.
    """
    n, bound = len(out), 1
    for row in range(n):
        out[row] = 0
    for column in columns:
        _refine(out, codes[column], levels[column])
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


@inner
def tally(groups: np.ndarray, bound: int, values: np.ndarray, width: int, counts: np.ndarray) -> None:
    """Fill the flat `counts[group * width + value]`, for rows numbered below `bound`."""
    for cell in range(bound * width):
        counts[cell] = 0
    for row in range(len(groups)):
        counts[np.uint64(groups[row]) * np.uint64(width) + values[row]] += 1


@inlined
def intersect(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> int:
    """Write the mask of the rows that are in both, and return how many they are."""
    size = 0
    for word in range(len(out)):
        both = first[word] & second[word]
        out[word] = both
        size += popcount(both)
    return size


@inlined
def tally_masks(
    groups: np.ndarray, sizes: np.ndarray, by: np.ndarray, counts: np.ndarray, strides: tuple[int, int]
) -> None:
    """Like `tally`, for `groups` given as masks of `sizes` rows, and a column given as its levels' masks.

    A count goes to group * strides[0] + level * strides[1].
    """
    last = len(by) - 1
    for group in range(len(sizes)):
        within, rest = groups[group], sizes[group]
        for level in range(last):
            size = 0
            if rest:
                having = by[level]
                for word in range(len(within)):
                    size += popcount(within[word] & having[word])
            counts[group * strides[0] + level * strides[1]] = size
            rest -= size
        counts[group * strides[0] + last * strides[1]] = rest
