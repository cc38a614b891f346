"""Moves over orders of the nodes.

Given an order, each node takes the best parents among the candidates before it. A move takes one node
out of the order and puts it back elsewhere (Andrews et al., 2023), which can turn, add and drop many
arcs at once. Only passing a candidate changes any score, so a move takes as many scores at any p.
"""

import math
from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.methods.scored.candidates import Candidates
from dgm.methods.scored.dag import TOLERANCE, Dag, copy_without, position, rank_nodes
from dgm.scores.scorer import Scorer, local_score

PATIENCE = 3  # a node goes no further once the score has fallen this many times below where it began


class Order(NamedTuple):
    """An order, and the scratch space for moving nodes in it."""

    rank: np.ndarray  # each node's place; half steps lie between
    candidates: Candidates
    near: np.ndarray  # the moving node's candidates, by rank
    changes: np.ndarray  # what the score gains if it moves just past each of them
    rows: np.ndarray  # three lists of parents
    effort: np.ndarray  # one count of the work done, which unlike time is the same in every run


@inner
def _choose_parents(scorer: Scorer, order: Order, node: int, row: np.ndarray, k: int) -> tuple[int, float]:
    """From row[:k], drop or else add the best parent until none helps. Returns the size and the score."""
    rank, trial, starts = order.rank, order.rows[2], order.candidates.starts
    score = local_score(scorer, node, row, k)
    while True:
        best, chosen = score, -1
        for i in range(k):
            copy_without(row, k, row[i], trial)
            value = local_score(scorer, node, trial, k - 1)
            if value > best + TOLERANCE:
                best, chosen = value, row[i]
        order.effort[0] += k * k
        if chosen >= 0:
            k = copy_without(row, k, chosen, row)
        else:
            for at in range(starts[node], starts[node + 1] if k < len(row) else 0):
                other = order.candidates.nodes[at]
                if rank[other] < rank[node] and position(row, k, other) < 0:
                    row[k] = other
                    value = local_score(scorer, node, row, k + 1)
                    order.effort[0] += k + 1
                    if value > best + TOLERANCE:
                        best, chosen = value, other
            if chosen < 0:
                return k, score
            row[k] = chosen
            k += 1
        score = best


@inlined
def _react(
    scorer: Scorer, order: Order, node: int, row: np.ndarray, k: int, score: float, other: int
) -> tuple[int, float]:
    """Update a node's parents now that `other` has moved to its other side."""
    if order.rank[other] > order.rank[node]:
        if position(row, k, other) >= 0:
            return _choose_parents(scorer, order, node, row, copy_without(row, k, other, row))
    elif k < len(row):
        row[k] = other
        order.effort[0] += k + 1
        if local_score(scorer, node, row, k + 1) > score + TOLERANCE:
            return _choose_parents(scorer, order, node, row, k + 1)
    return k, score


@inner
def _walk(
    scorer: Scorer, dag: Dag, order: Order, node: int, first: int, stop: int, step: int, keep: bool
) -> None:
    """Take `node` past near[first:stop:step] and fill in `changes`. If `keep`, the DAG follows."""
    rank, own, others = order.rank, order.rows[0], order.rows[1]
    home, change, falls = rank[node], 0.0, 0
    own_size, own_score = copy_without(dag.parents[node], dag.sizes[node], -1, own), dag.scores[node]
    for at in range(first, stop, step):
        if falls >= PATIENCE and not keep:
            order.changes[at] = -math.inf
            continue
        other = order.near[at]
        rank[node] = rank[other] + 0.5 * step
        before = own_score + dag.scores[other]
        own_size, own_score = _react(scorer, order, node, own, own_size, own_score, other)
        size = copy_without(dag.parents[other], dag.sizes[other], -1, others)
        size, score = _react(scorer, order, other, others, size, dag.scores[other], node)
        gain = own_score + score - before
        change += gain
        falls += gain < -TOLERANCE and change < -TOLERANCE
        order.changes[at] = change
        if keep:
            dag.sizes[other], dag.scores[other] = copy_without(others, size, -1, dag.parents[other]), score
    if keep:
        dag.sizes[node], dag.scores[node] = copy_without(own, own_size, -1, dag.parents[node]), own_score
    rank[node] = home


@inlined
def _sort_candidates(order: Order, node: int) -> tuple[int, int]:
    """Fill `near`. Returns how many candidates the node has, and how many come before it."""
    rank, near, starts = order.rank, order.near, order.candidates.starts
    count = before = 0
    for other in order.candidates.nodes[starts[node] : starts[node + 1]]:
        i = count
        while i and rank[near[i - 1]] > rank[other]:
            near[i] = near[i - 1]
            i -= 1
        near[i] = other
        count += 1
        before += rank[other] < rank[node]
    return count, before


@inlined
def _place(rank: np.ndarray, node: int, place: float) -> None:
    home = rank[node]
    for other in range(len(rank)):
        rank[other] += (place <= rank[other] < home) - (home < rank[other] <= place)
    rank[node] = place


@lean_kernel
def _sweep(
    scorer: Scorer, dag: Dag, order: Order, visits: np.ndarray, temperature: float, rng: np.random.Generator
) -> None:
    rank, near = order.rank, order.near
    rank_nodes(dag, visits, rank, near)
    for node in visits:
        dag.sizes[node], dag.scores[node] = _choose_parents(
            scorer, order, node, dag.parents[node], dag.sizes[node]
        )
        count, before = _sort_candidates(order, node)
        ways = (before - 1, -1, -1), (before, count, 1)
        for first, stop, step in ways:
            _walk(scorer, dag, order, node, first, stop, step, False)
        # Gumbel noise draws each place with probability proportional to exp(change / temperature).
        best, chosen = -temperature * math.log(-math.log(rng.random())), -1
        for at in range(count):
            value = order.changes[at] - temperature * math.log(-math.log(rng.random()))
            if value > best:
                best, chosen = value, at
        if chosen >= 0:
            first, stop, step = ways[int(chosen >= before)]
            _walk(scorer, dag, order, node, first, chosen + step, step, True)
            passed = rank[near[chosen]]
            beyond = rank[near[chosen + step]] if chosen + step != stop else len(rank) if step > 0 else -1
            _place(rank, node, passed + step * int(rng.random() * abs(beyond - passed)))


def sweep(
    scorer: Scorer, dag: Dag, candidates: Candidates, temperature: float, rng: np.random.Generator
) -> int:
    """Move every node once, starting from a random order that fits `dag`. Returns the effort."""
    p, rows = len(dag.sizes), np.empty((3, scorer.max_parents), np.int64)
    order = Order(np.empty(p), candidates, np.empty(p, np.int64), np.empty(p), rows, np.zeros(1, np.int64))
    _sweep(scorer, dag, order, rng.permutation(p), temperature, rng)
    return int(order.effort[0])
