"""Message passing on a junction tree that is laid out in flat arrays (Jensen, Lauritzen and Olesen 1990).

An item is a table over some of a clique's variables: a factor, or the separator above a clique.
A link joins an item to a clique, and holds the item's stride along each of the clique's axes.
"""

import math
from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import jitable, kernel

SUMS, LOG_SUMS, LOG_MAXIMA = range(3)  # what `collect` computes
# What `_sweep` does to each pair of cells. Numba would compile it anew for each plain integer.
MULTIPLY, ADD, EXP_OF_EXCESS, SUM_INTO, MAX_INTO = np.arange(5)
SMALLEST = 1e-250  # products that might fall below this are redone in logarithms
RUN = 128  # cells in an inner loop


class TreeLayout(NamedTuple):
    """An array with the suffix `_at` holds where each part of the array of that name starts."""

    beliefs_at: np.ndarray  # by clique
    sizes_at: np.ndarray  # by clique
    sizes: np.ndarray  # the number of states on each axis
    links_at: np.ndarray  # by clique; its first link is to its own separator
    links: np.ndarray  # the item
    strides_at: np.ndarray  # by link
    strides: np.ndarray
    items_at: np.ndarray  # the factors, and then each clique's separator


@jitable()
def _offsets(sizes: np.ndarray, strides: np.ndarray, count: int) -> np.ndarray:
    """The item's cell for each of the `count` combinations of these axes, in C order."""
    offsets, filled = np.zeros(count, np.uint32), 1
    for axis in range(len(sizes) - 1, -1, -1):
        for i in range(filled, filled * sizes[axis]):
            offsets[i] = offsets[i - filled] + strides[axis]
        filled *= sizes[axis]
    return offsets


@kernel
def _sweep(
    action: np.integer, tree: TreeLayout, clique: int, link: int, beliefs: np.ndarray, items: np.ndarray
) -> None:
    """Pair each cell of a clique with its cell in an item. Two short lists of offsets replace a long one."""
    sizes = tree.sizes[tree.sizes_at[clique] : tree.sizes_at[clique + 1]]
    strides = tree.strides[tree.strides_at[link] : tree.strides_at[link + 1]]
    first, last = tree.beliefs_at[clique], tree.beliefs_at[clique + 1]
    split, run = len(sizes), 1
    while split > 0 and run < RUN:
        split -= 1
        run *= sizes[split]
    outer = _offsets(sizes[:split], strides[:split], (last - first) // run)
    inner = _offsets(sizes[split:], strides[split:], run)
    for block in range(len(outer)):
        cells = beliefs[first + block * run :]
        item = items[tree.items_at[tree.links[link]] + outer[block] :]
        if action == MULTIPLY:
            for i in range(run):
                cells[i] *= item[inner[i]]
        elif action == SUM_INTO:
            for i in range(run):
                item[inner[i]] += cells[i]
        elif action == ADD:
            for i in range(run):
                cells[i] += item[inner[i]]
        elif action == MAX_INTO:
            for i in range(run):
                item[inner[i]] = max(item[inner[i]], cells[i])
        else:
            for i in range(run):
                cells[i] = math.exp(cells[i] - item[inner[i]]) if cells[i] > -math.inf else 0.0


@jitable()
def _item(tree: TreeLayout, link: int, items: np.ndarray) -> np.ndarray:
    return items[tree.items_at[tree.links[link]] : tree.items_at[tree.links[link] + 1]]


@jitable()
def _fill(cells: np.ndarray, value: float) -> None:
    for i in range(len(cells)):
        cells[i] = value


@jitable()
def _extremes(cells: np.ndarray) -> tuple[float, float, float]:
    """The least cell, the least of 1 and the positive cells, and the greatest."""
    least, positive, greatest = math.inf, 1.0, -math.inf
    for cell in cells:
        least, greatest = min(least, cell), max(greatest, cell)
        positive = min(positive, cell if cell > 0 else 1.0)
    return least, positive, greatest


@kernel
def collect(mode: int, tree: TreeLayout, beliefs: np.ndarray, items: np.ndarray, sums: np.ndarray) -> float:
    """Pass messages to the root, and return the log of the sum, or maximum, of the factors' product.

    The factors are in `items`: at most 1 for `SUMS`, and logarithms otherwise. `sums`, all 0 at first,
    receives each clique's sum over its separator. Returns NaN if `SUMS` could underflow.
    """
    total, neutral = 0.0, 1.0 if mode == SUMS else 0.0
    for clique in range(len(tree.links_at) - 2, -1, -1):
        _fill(beliefs[tree.beliefs_at[clique] : tree.beliefs_at[clique + 1]], neutral)
        up, bound = tree.links_at[clique], 1.0
        for link in range(up + 1, tree.links_at[clique + 1]):
            least, positive, greatest = _extremes(_item(tree, link, items))
            if least != neutral or greatest != neutral:
                bound *= positive
                _sweep(MULTIPLY if mode == SUMS else ADD, tree, clique, link, beliefs, items)
        message, marginal = _item(tree, up, items), _item(tree, up, sums)
        if mode == SUMS and bound < SMALLEST:
            return math.nan
        if mode != SUMS:
            _fill(message, -math.inf)
            _sweep(MAX_INTO, tree, clique, up, beliefs, items)
        if mode == LOG_SUMS:
            _sweep(EXP_OF_EXCESS, tree, clique, up, beliefs, items)
        if mode != LOG_MAXIMA:
            _sweep(SUM_INTO, tree, clique, up, beliefs, sums)
            for i in range(len(message)):
                message[i] = marginal[i] if mode == SUMS else message[i] + math.log(marginal[i])
        scale = _extremes(message)[2]
        total += math.log(scale) if mode == SUMS else scale
        if total == -math.inf:
            break
        for i in range(len(message)):
            message[i] = message[i] / scale if mode == SUMS else message[i] - scale
    return total


@kernel
def distribute(
    tree: TreeLayout, wanted: np.ndarray, beliefs: np.ndarray, items: np.ndarray, sums: np.ndarray
) -> None:
    """After `collect`, replace each wanted item by its posterior. Every separator must be wanted."""
    _fill(_item(tree, tree.links_at[0], items), 1.0)
    for clique in range(len(tree.links_at) - 1):
        up = tree.links_at[clique]
        posterior, marginal = _item(tree, up, items), _item(tree, up, sums)
        for i in range(len(posterior)):
            posterior[i] = posterior[i] / marginal[i] if marginal[i] > 0 else 0.0
        _sweep(MULTIPLY, tree, clique, up, beliefs, items)
        for link in range(up + 1, tree.links_at[clique + 1]):
            if wanted[tree.links[link]]:
                _fill(_item(tree, link, items), 0.0)
                _sweep(SUM_INTO, tree, clique, link, beliefs, items)
