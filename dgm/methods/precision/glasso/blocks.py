"""A large penalty splits the graphical lasso into problems that are solved apart."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dgm.kernels.jit import fast_kernel
from dgm.methods.precision.glasso.solver import Penalty

SHARED_COLUMNS = 200  # smaller blocks share a problem, up to this many columns


@fast_kernel
def _labels(correlation: np.ndarray, l1: np.ndarray) -> np.ndarray:
    p = len(correlation)
    labels, stack = np.full(p, -1), np.empty(p, np.int64)
    for root in range(p):
        if labels[root] < 0:
            labels[root], stack[0], height = root, root, 1
            while height:
                height -= 1
                row, bound = correlation[stack[height]], l1[stack[height] % len(l1)]
                for i in range(p):
                    if abs(row[i]) > bound[i] and labels[i] < 0:
                        labels[i], stack[height] = root, i
                        height += 1
    return labels


def independent_blocks(correlation: np.ndarray, penalty: Penalty) -> list[np.ndarray]:
    """The solution's connected components, which thresholding gives (Mazumder and Hastie, 2012)."""
    labels = _labels(correlation, penalty.weights(len(correlation))[0])
    order = np.argsort(labels, kind="stable")
    bounds = np.flatnonzero(np.diff(labels[order], prepend=-1, append=-1)).tolist()
    return [order[start:stop] for start, stop in pairwise(bounds)]


def subproblems(blocks: list[np.ndarray]) -> list[np.ndarray]:
    """The sorted columns of each problem to solve. A column with no edge needs none."""
    blocks, p = sorted(blocks, key=len, reverse=True), sum(map(len, blocks))
    if len(blocks[0]) > 0.9 * p:  # which spares a copy of the correlations
        return [np.arange(p)]
    shared: list[list[np.ndarray]] = []
    room = 0
    for block in (block for block in blocks if len(block) > 1):
        if len(block) > room:
            shared.append([])
            room = SHARED_COLUMNS
        shared[-1].append(block)
        room -= len(block)
    return [np.sort(np.concatenate(some)) for some in shared]


def restricted(correlation: np.ndarray, penalty: Penalty, columns: np.ndarray) -> tuple[np.ndarray, Penalty]:
    """The problem on these columns, which are in rising order."""
    if len(columns) == len(correlation):
        return correlation, penalty
    inside = np.isin(penalty.pairs, columns).all(axis=1)
    pairs, factors = np.searchsorted(columns, penalty.pairs[inside]), penalty.factors[inside]
    return correlation[np.ix_(columns, columns)], replace(penalty, pairs=pairs, factors=factors)
