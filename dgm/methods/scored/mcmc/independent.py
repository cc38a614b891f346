"""Independence proposals: a DAG drawn without regard to the present one, so from any mode.

`ParentSets` give exact draws of an order and a DAG that fits it, in proportion to the DAG's posterior.
Alone, those would favour DAGs that fit many orders. So the order is made an auxiliary variable with a known
law q(order | DAG), and a draw is accepted with probability q(new) / q(old). That leaves the posterior
over DAGs exactly as it is. q builds the order from its end: it takes away a childless node, chosen in
proportion to the size of its ancestry. That is nearly uniform over the orders, so many draws are accepted.
"""

import math

import numpy as np

from dgm.kernels.counts import popcount
from dgm.kernels.jit import inlined, inner, subroutine
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.mcmc.parent_sets import ParentSets, as_subset, draw_subset, lowest, weigh_endings


@subroutine
def _order_chance(
    parents: np.ndarray, order: np.ndarray, draw: bool, ancestry: np.ndarray, rng: np.random.Generator
) -> float:
    """q(order | DAG), after drawing the order from q if asked to. Parents are given as sets of nodes."""
    p = len(parents)
    for node in range(p):
        ancestry[node] = parents[node] | 1 << node
    for via in range(p):  # Warshall's closure
        through = ancestry[via]
        for node in range(p):
            ancestry[node] |= through * (ancestry[node] >> via & 1)
    for node in range(p):
        ancestry[node] = popcount(np.uint64(ancestry[node]))
    left, chance = (1 << p) - 1, 1.0
    for place in range(p - 1, -1, -1):
        childless, total = left, 0
        for node in range(p):
            childless &= ~(parents[node] * (left >> node & 1))
        for node in range(p):
            total += ancestry[node] * (childless >> node & 1)
        ticket = int(rng.random() * total) if draw else -1
        while ticket >= 0:
            order[place] = lowest(childless)
            ticket -= ancestry[order[place]]
            childless &= childless - 1
        chance *= ancestry[order[place]] / total
        left ^= 1 << order[place]
    return chance


@inlined
def _draw(
    sets: ParentSets, order: np.ndarray, parents: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> None:
    p, width = sets.listed.shape
    left = (1 << p) - 1
    for place in range(p - 1, -1, -1):
        weigh_endings(sets, left, weights)
        u, rest = rng.random() * weights[place], left
        for i in range(place):
            rest &= rest - (weights[i] <= u)
        node = order[place] = lowest(rest)
        mask = draw_subset(sets, node, as_subset(sets, node, left), rng)
        parents[node] = 0
        for i in range(width):
            parents[node] |= (mask >> i & 1) << sets.listed[node, i]
        left ^= 1 << node


@inner
def propose_independently(
    dag: Dag, sets: ParentSets, count: int, lists: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> None:
    """Make `count` proposals, unless none could come back to `dag`. `lists` and `weights` are scratch."""
    order, parents, ancestry = lists[0], lists[1], lists[2]
    for node in range(len(order)):
        parents[node] = 0
        for i in range(dag.sizes[node]):
            parents[node] |= 1 << dag.parents[node, i]
        mask = as_subset(sets, node, parents[node])
        if popcount(np.uint64(mask)) < dag.sizes[node] or sets.sums[node, 0, mask] == -math.inf:
            return
    chance = _order_chance(parents, order, True, ancestry, rng)
    for _ in range(count):
        _draw(sets, order, parents, weights, rng)
        proposed = _order_chance(parents, order, False, ancestry, rng)
        if rng.random() * chance < proposed:
            chance = proposed
            for node in range(len(order)):
                rest = parents[node]
                dag.sizes[node], dag.scores[node] = 0, sets.sums[node, 0, as_subset(sets, node, rest)]
                while rest:
                    dag.parents[node, dag.sizes[node]] = lowest(rest)
                    dag.sizes[node] += 1
                    rest &= rest - 1
