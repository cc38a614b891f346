"""Moves over orders of the nodes.

Given an order, each node takes the best parents among the candidates before it. A move takes one node
out of the order and puts it back elsewhere (Andrews et al., 2023), which can turn, add and drop many
arcs at once. Only passing a candidate changes any score, so a move takes as many scores at any p.
"""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import by_first_type, inlined, lean_kernel, subroutine
from dgm.kernels.structs import Struct
from dgm.methods.scored.candidates import CandidateParents
from dgm.methods.scored.dag import TOLERANCE, Dag, copy_without, position, rank_nodes
from dgm.methods.scored.scanning import is_linear
from dgm.methods.scored.search import stepwise, tableaux
from dgm.scores.scorer import FamilyScorer

PATIENCE = 3  # a node goes no further once the score has fallen this many times below where it began
Families = stepwise.Families | tableaux.Tableaux


load, copy, admit, score_with, toggle, improve = (
    by_first_type({tableaux.Tableaux: getattr(tableaux, name), stepwise.Families: getattr(stepwise, name)})
    for name in ("load", "copy", "admit", "score_with", "toggle", "improve")
)


@dataclass(frozen=True)
class Ordering(Struct):
    """An order, and the scratch space for moving nodes in it."""

    rank: np.ndarray  # any numbers that rise along the order
    near: np.ndarray  # the places of each node's candidates, by their rank when it last moved
    changes: np.ndarray  # what the score gains if the moving node goes just past each of them
    stack: np.ndarray
    effort: np.ndarray  # one count of the work done, which unlike time is the same in every run


@inlined
def _react(
    families: Families, order: Ordering, node: int, slot: int, out: int, place: int, first: bool
) -> float:
    """The node's score once its candidate at `place` has come `first`, or gone behind it.

    Its parents are read from `slot`. If that is `out` they follow, and otherwise `out` is scratch.
    """
    k, score = families.sizes[slot], families.scores[slot]
    if first:
        order.effort[0] += 1
        moved = k < families.parents.shape[1] and score_with(families, node, slot, place) > score + TOLERANCE
    else:
        other = families.candidates.nodes[families.candidates.starts[node] + place]
        moved = position(families.parents[slot], k, other) >= 0
    if not moved:
        if slot == out:
            admit(families, node, slot, place, first)
        return score
    if slot != out:
        copy(families, node, out)
    toggle(families, node, out, place)
    order.effort[0] += improve(families, node, out)
    return families.scores[out]


@subroutine
def _walk(
    families: Families, order: Ordering, node: int, first: int, stop: int, step: int, keep: bool
) -> None:
    """Take `node` past near[first:stop:step] and fill in `changes`. If `keep`, the families follow."""
    candidates, p = families.candidates, len(order.rank)
    start, own, change, falls = candidates.starts[node], node if keep else p, 0.0, 0
    if not keep:
        copy(families, node, own)
    for at in range(first, stop, step):
        if falls >= PATIENCE and not keep:
            order.changes[at] = -math.inf
            continue
        place = order.near[start + at]
        other, mirror = candidates.nodes[start + place], candidates.mirror[start + place]
        gain = -families.scores[own] - families.scores[other]
        gain += _react(families, order, node, own, own, place, step > 0)
        gain += _react(families, order, other, other, other if keep else p + 1, mirror, step < 0)
        change += gain
        falls += gain < -TOLERANCE and change < -TOLERANCE
        order.changes[at] = change


@inlined
def _sort(near: np.ndarray, nodes: np.ndarray, rank: np.ndarray, node: int) -> int:
    """Sort `near`, places in `nodes`, by rank. Returns how many come before `node`."""
    before = 0
    for j in range(len(near)):
        i, place = j, near[j]
        while i and rank[nodes[near[i - 1]]] > rank[nodes[place]]:
            near[i] = near[i - 1]
            i -= 1
        near[i] = place
        before += rank[nodes[place]] < rank[node]
    return before


@inlined
def _move(
    families: Families, order: Ordering, node: int, temperature: float, rng: np.random.Generator
) -> None:
    rank, start, end = order.rank, families.candidates.starts[node], families.candidates.starts[node + 1]
    near, nodes = order.near[start:end], families.candidates.nodes[start:end]
    before = _sort(near, nodes, rank, node)
    ways = (before - 1, -1, -1), (before, len(near), 1)
    for first, stop, step in ways:
        _walk(families, order, node, first, stop, step, False)
    # Gumbel noise draws each place with probability proportional to exp(change / temperature).
    best, chosen = -temperature * math.log(-math.log(rng.random())), -1
    for at in range(len(near)):
        if order.changes[at] > best - 15 * temperature:
            value = order.changes[at] - temperature * math.log(-math.log(rng.random()))
            if value > best:
                best, chosen = value, at
    if chosen >= 0:
        first, stop, step = ways[int(chosen >= before)]
        passed = rank[nodes[near[chosen]]]
        beyond = rank[nodes[near[chosen + step]]] if chosen + step != stop else passed + step
        landing = passed + (beyond - passed) * rng.random()
        if landing != passed and landing != beyond:  # a tie would leave a pair in no order
            _walk(families, order, node, first, chosen + step, step, True)
            rank[node] = landing


@lean_kernel
def _sweep(
    families: Families,
    dag: Dag,
    order: Ordering,
    visits: np.ndarray,
    temperature: float,
    rng: np.random.Generator,
) -> None:
    rank_nodes(dag, visits, order.rank, order.stack)
    for node in visits:
        load(families, node, dag.parents[node, : dag.sizes[node]], order.rank)
        order.effort[0] += improve(families, node, node)
    for node in visits:
        _move(families, order, node, temperature, rng)
    for node in visits:
        k = families.sizes[node]
        dag.sizes[node] = copy_without(families.parents[node], k, -1, dag.parents[node])
        dag.scores[node] = families.scores[node]


class Sweeper:
    """Moves the nodes of DAGs whose arcs are all among some candidate pairs."""

    def __init__(self, scorer: FamilyScorer, pairs: np.ndarray) -> None:
        candidates, p = CandidateParents.of(pairs, scorer.arc_prior), scorer.p
        self.families = (tableaux.Tableaux if is_linear(scorer) else stepwise.Families).of(scorer, candidates)
        near = np.arange(len(candidates.nodes)) - candidates.starts[candidates.owners()]
        self.order = Ordering(np.empty(p), near, np.empty(p), np.empty(p, np.int64), np.zeros(1, np.int64))
        self.tiers = scorer.arc_prior.target_tiers

    def sweep(self, dag: Dag, temperature: float, rng: np.random.Generator) -> int:
        """Move every node once, starting from a random order that fits `dag`. Returns the effort."""
        visits = rng.permutation(len(self.tiers))
        self.order.effort[0] = 0
        _sweep(
            self.families,
            dag,
            self.order,
            visits[np.argsort(self.tiers[visits], kind="stable")],
            temperature,
            rng,
        )
        return int(self.order.effort[0])
