"""For few variables: the posterior summed over all orders, and over all candidate parent sets.

A set of nodes is a bit mask. So is a subset of a node's candidate parents, with one bit for each.
"""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.counts import popcount
from dgm.kernels.jit import inlined, lean_kernel
from dgm.kernels.structs import Struct
from dgm.scores.scorer import FamilyScorer, fresh_score

HALF = 10
MOST_NODES = 2 * HALF
HOPELESS = 30.0  # a set of parents that scores this far below one of its subsets is not extended
NEGLIGIBLE = 30.0  # a term this far below the largest, on the log scale, is left out of a sum


@dataclass(frozen=True)
class ParentSets(Struct):
    listed: np.ndarray  # p x K: each node's candidate parents, in rising order
    halves: (
        np.ndarray
    )  # [node, 0 or 1, bits]: the candidates' bits for the low or the high half of a set of nodes
    # [node, t, mask]: the log of the summed exp(score) of the subsets of `mask` lacking only bits below t.
    # So t = 0 is the score of the set itself, and t = K covers all its subsets.
    sums: np.ndarray
    # Per set of nodes, the log of the summed weight of its orders (Koivisto and Sood, 2004).
    orders: np.ndarray


@inlined
def as_subset(sets: ParentSets, node: int, nodes: int) -> int:
    return sets.halves[node, 0, nodes & (1 << HALF) - 1] | sets.halves[node, 1, nodes >> HALF]


@inlined
def lowest(nodes: int) -> int:
    return popcount(np.uint64((nodes & -nodes) - 1))


@inlined
def weigh_endings(sets: ParentSets, nodes: int, weights: np.ndarray) -> float:
    """The log of the summed weight of the orders of `nodes`.

    `weights` gets its running sum, to some scale, over the members with which an order may end.
    """
    width, count = sets.listed.shape[1], popcount(np.uint64(nodes))
    top, total, rest = -math.inf, 0.0, nodes
    for i in range(count):
        node = lowest(rest)
        weights[i] = sets.orders[nodes ^ 1 << node] + sets.sums[node, width, as_subset(sets, node, nodes)]
        top, rest = max(top, weights[i]), rest & rest - 1
    for i in range(count):
        if weights[i] > top - NEGLIGIBLE:
            total += math.exp(weights[i] - top)
        weights[i] = total
    return top + math.log(total)


@inlined
def draw_subset(sets: ParentSets, node: int, mask: int, rng: np.random.Generator) -> int:
    """A subset of `mask`, with probability proportional to exp(score)."""
    sums = sets.sums[node]
    for t in range(sets.listed.shape[1] - 1, -1, -1):
        if mask >> t & 1 and rng.random() >= math.exp(sums[t, mask] - sums[t + 1, mask]):
            mask ^= 1 << t
    return mask


@lean_kernel
def _fill(scorer: FamilyScorer, sets: ParentSets, row: np.ndarray, weights: np.ndarray) -> None:
    p, width = sets.listed.shape
    for node in range(p):
        sums = sets.sums[node]
        scores, peaks = sums[0], sums[width]
        for mask in range(1 << width):
            smaller, k = mask & (mask - 1), popcount(np.uint64(mask))
            scores[mask], peak = -math.inf, peaks[smaller] if mask else -math.inf
            if k <= scorer.max_parents and (mask == 0 or scores[smaller] > peak - HOPELESS):
                rest = mask
                for i in range(k - 1, -1, -1):  # the slowest bit first, so that successive sets begin alike
                    row[i], rest = sets.listed[node, lowest(rest)], rest & rest - 1
                scores[mask] = fresh_score(scorer, node, row, k, False)
            peaks[mask] = max(peak, scores[mask])
        for t in range(width):
            for mask in range(1 << width):
                a, b = sums[t, mask], sums[t, mask ^ 1 << t] if mask >> t & 1 else -math.inf
                high, low = max(a, b), min(a, b)
                sums[t + 1, mask] = (
                    high + math.log1p(math.exp(low - high)) if low > high - NEGLIGIBLE else high
                )
    for nodes in range(1, 1 << p):
        sets.orders[nodes] = weigh_endings(sets, nodes, weights)


def new_parent_sets(scorer: FamilyScorer, affinity: np.ndarray, width: int) -> ParentSets:
    """List for each node the `width` other nodes of highest affinity[node, parent]."""
    p = len(affinity)
    ranking = np.argsort(np.where(np.eye(p), np.inf, -affinity), axis=1, kind="stable")
    listed = np.sort(ranking[:, :width])
    bits = np.zeros((p, MOST_NODES), np.int64)
    np.put_along_axis(bits, listed, 1 << np.arange(width), axis=1)
    halves = bits.reshape(p, 2, HALF) @ (np.arange(1 << HALF) >> np.arange(HALF)[:, None] & 1)
    sets = ParentSets(listed, halves.astype(np.int32), np.empty((p, width + 1, 1 << width)), np.zeros(1 << p))
    _fill(scorer, sets, np.empty(width + 1, np.int64), np.empty(p))
    return sets


def no_parent_sets() -> ParentSets:
    return ParentSets(
        np.empty((0, 0), np.int64), np.empty((0, 0, 0), np.int32), np.empty((0, 0, 0)), np.empty(0)
    )
