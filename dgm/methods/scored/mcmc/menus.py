"""For few variables: the posterior summed over all orders, and all subsets of the likeliest parents.

A set of nodes is a bit mask. So is a subset of a node's menu, with one bit for each parent listed.
"""

import math
from typing import NamedTuple

import numpy as np

from dgm.kernels.counts import popcount
from dgm.kernels.jit import inlined, lean_kernel
from dgm.scores.scorer import Scorer, fresh_score

HALF = 10
MOST_NODES = 2 * HALF
HOPELESS = 30.0  # a set of parents that scores this far below one of its subsets is not extended
NEGLIGIBLE = 30.0  # a term this far below the largest, on the log scale, is left out of a sum


class Menus(NamedTuple):
    listed: np.ndarray  # p x K: each node's possible parents, in rising order
    halves: np.ndarray  # [node, 0 or 1, bits]: the menu's bits for the low or the high half of a set of nodes
    # [node, t, mask]: the log of the summed exp(score) of the subsets of `mask` lacking only bits below t.
    # So t = 0 is the score of the set itself, and t = K covers all its subsets.
    sums: np.ndarray
    # Per set of nodes, the log of the summed weight of its orders (Koivisto and Sood, 2004).
    orders: np.ndarray


@inlined
def on_menu(menus: Menus, node: int, nodes: int) -> int:
    return menus.halves[node, 0, nodes & (1 << HALF) - 1] | menus.halves[node, 1, nodes >> HALF]


@inlined
def lowest(nodes: int) -> int:
    return popcount(np.uint64((nodes & -nodes) - 1))


@inlined
def weigh_endings(menus: Menus, nodes: int, weights: np.ndarray) -> float:
    """The log of the summed weight of the orders of `nodes`.

    `weights` gets its running sum, to some scale, over the members with which an order may end.
    """
    width, count = menus.listed.shape[1], popcount(np.uint64(nodes))
    top, total, rest = -math.inf, 0.0, nodes
    for i in range(count):
        node = lowest(rest)
        weights[i] = menus.orders[nodes ^ 1 << node] + menus.sums[node, width, on_menu(menus, node, nodes)]
        top, rest = max(top, weights[i]), rest & rest - 1
    for i in range(count):
        if weights[i] > top - NEGLIGIBLE:
            total += math.exp(weights[i] - top)
        weights[i] = total
    return top + math.log(total)


@inlined
def draw_subset(menus: Menus, node: int, mask: int, rng: np.random.Generator) -> int:
    """A subset of `mask`, with probability proportional to exp(score)."""
    sums = menus.sums[node]
    for t in range(menus.listed.shape[1] - 1, -1, -1):
        if mask >> t & 1 and rng.random() >= math.exp(sums[t, mask] - sums[t + 1, mask]):
            mask ^= 1 << t
    return mask


@lean_kernel
def _fill(scorer: Scorer, menus: Menus, row: np.ndarray, weights: np.ndarray) -> None:
    p, width = menus.listed.shape
    for node in range(p):
        sums = menus.sums[node]
        scores, peaks = sums[0], sums[width]
        for mask in range(1 << width):
            smaller, k = mask & (mask - 1), popcount(np.uint64(mask))
            scores[mask], peak = -math.inf, peaks[smaller] if mask else -math.inf
            if k <= scorer.max_parents and (mask == 0 or scores[smaller] > peak - HOPELESS):
                rest = mask
                for i in range(k - 1, -1, -1):  # the slowest bit first, so that successive sets begin alike
                    row[i], rest = menus.listed[node, lowest(rest)], rest & rest - 1
                scores[mask] = fresh_score(scorer, node, row, k)
            peaks[mask] = max(peak, scores[mask])
        for t in range(width):
            for mask in range(1 << width):
                a, b = sums[t, mask], sums[t, mask ^ 1 << t] if mask >> t & 1 else -math.inf
                high, low = max(a, b), min(a, b)
                sums[t + 1, mask] = (
                    high + math.log1p(math.exp(low - high)) if low > high - NEGLIGIBLE else high
                )
    for nodes in range(1, 1 << p):
        menus.orders[nodes] = weigh_endings(menus, nodes, weights)


def new_menus(scorer: Scorer, affinity: np.ndarray, width: int) -> Menus:
    """List for each node the `width` other nodes of highest affinity[node, parent]."""
    p = len(affinity)
    ranking = np.argsort(np.where(np.eye(p), np.inf, -affinity), axis=1, kind="stable")
    listed = np.sort(ranking[:, :width])
    bits = np.zeros((p, MOST_NODES), np.int64)
    np.put_along_axis(bits, listed, 1 << np.arange(width), axis=1)
    halves = bits.reshape(p, 2, HALF) @ (np.arange(1 << HALF) >> np.arange(HALF)[:, None] & 1)
    menus = Menus(listed, halves.astype(np.int32), np.empty((p, width + 1, 1 << width)), np.zeros(1 << p))
    _fill(scorer, menus, np.empty(width + 1, np.int64), np.empty(p))
    return menus


def no_menus() -> Menus:
    return Menus(np.empty((0, 0), np.int64), np.empty((0, 0, 0), np.int32), np.empty((0, 0, 0)), np.empty(0))
