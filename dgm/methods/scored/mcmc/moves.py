"""Metropolis-Hastings moves on a DAG whose posterior is raised to the power `beta`.

A move first picks a node at random. No proposal depends on which moves would keep the graph acyclic, so
no neighbourhood is counted, and cycles are looked for only once a move would otherwise be accepted.
Parents are kept in rising order, so that a score's rounding never depends on the chain's past.
"""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.counts import popcount
from dgm.kernels.jit import inlined, subroutine
from dgm.kernels.structs import Struct
from dgm.methods.scored.dag import Dag, closes_cycle, copy_without, position, rank_nodes
from dgm.methods.scored.mcmc.proposals import Proposals, draw_parent, proposal_probability
from dgm.scores.scorer import FamilyScorer, is_costly, local_score, trial_score

ADD, DELETE, REPLACE, REVERSE = 0.35, 0.7, 0.8, 0.85  # cumulative shares; the rest redistribute


@dataclass(frozen=True)
class Mover(Struct):
    proposals: Proposals
    rows: np.ndarray  # three lists of nodes
    marks: np.ndarray  # for `closes_cycle`
    nodes: np.ndarray  # all of them


def new_mover(scorer: FamilyScorer, proposals: Proposals) -> Mover:
    rows = np.empty((3, 2 * scorer.max_parents + 2), np.int64)
    return Mover(proposals, rows, np.zeros((3, scorer.p), np.int64), np.arange(scorer.p))


@inlined
def _insert(row: np.ndarray, k: int, value: int) -> int:
    i = k
    while i and row[i - 1] > value:
        row[i] = row[i - 1]
        i -= 1
    row[i] = value
    return k + 1


@inlined
def _accepts(gain: float, hastings: float, rng: np.random.Generator) -> bool:
    return gain > -60 and rng.random() < math.exp(gain) * hastings


@inlined
def set_parents(dag: Dag, node: int, row: np.ndarray, k: int, score: float) -> None:
    dag.sizes[node], dag.scores[node] = copy_without(row, k, -1, dag.parents[node]), score


@inlined
def _change_parent(
    scorer: FamilyScorer,
    dag: Dag,
    mover: Mover,
    node: int,
    old: int,
    new: int,
    beta: float,
    rng: np.random.Generator,
) -> None:
    """Delete the parent `old`, add the parent `new`, or both; -1 stands for none."""
    row, before = mover.rows[0], dag.sizes[node]
    k = copy_without(dag.parents[node], before, old, row)
    hastings = before * proposal_probability(mover.proposals, node, old) if old >= 0 else 1.0
    if new >= 0:
        adjacent = (
            position(dag.parents[node], before, new) >= 0
            or position(dag.parents[new], dag.sizes[new], node) >= 0
        )
        if adjacent or new == node or k == scorer.max_parents:
            return
        k = _insert(row, k, new)
        hastings /= k * proposal_probability(mover.proposals, node, new)
    score = local_score(scorer, node, row, k)
    if _accepts(beta * (score - dag.scores[node]), hastings, rng) and (
        new < 0 or not closes_cycle(dag, new, node, mover.marks)
    ):
        set_parents(dag, node, row, k, score)


@inlined
def _reverse(
    scorer: FamilyScorer,
    dag: Dag,
    mover: Mover,
    parent: int,
    child: int,
    beta: float,
    rng: np.random.Generator,
) -> None:
    if dag.sizes[parent] == scorer.max_parents:
        return
    fewer, more = mover.rows[0], mover.rows[1]
    k = copy_without(dag.parents[child], dag.sizes[child], parent, fewer)
    m = _insert(more, copy_without(dag.parents[parent], dag.sizes[parent], -1, more), child)
    first, second = local_score(scorer, child, fewer, k), local_score(scorer, parent, more, m)
    gain = first + second - dag.scores[child] - dag.scores[parent]
    if _accepts(beta * gain, (k + 1) / m, rng) and not closes_cycle(dag, child, parent, mover.marks):
        set_parents(dag, child, fewer, k, first)
        set_parents(dag, parent, more, m, second)


@inlined
def _members(pool: np.ndarray, mask: int, out: np.ndarray) -> int:
    k = i = 0
    while mask >> i:
        out[k] = pool[i]
        k += (mask >> i) & 1
        i += 1
    return k


@subroutine
def _mask_score(scorer: FamilyScorer, mover: Mover, node: int, mask: int, rough: bool) -> float:
    k = _members(mover.rows[2], mask, mover.rows[0])
    return trial_score(scorer, node, mover.rows[0], k, rough) if k <= scorer.max_parents else -math.inf


@subroutine
def _deal(
    scorer: FamilyScorer,
    mover: Mover,
    nodes: tuple[int, int],
    start: tuple[int, int],
    goal: tuple[int, int],
    shared: int,
    beta: float,
    rng: np.random.Generator,
) -> tuple[int, int, float]:
    """One Gibbs pass that gives each member of `shared` to the first node, the second or both.

    Sets of parents are bit masks over the pool. Returns them and the pass's probability. If `goal` is
    not negative, the pass is steered to end there.
    """
    (a, b), chance, size = start, 1.0, popcount(np.uint64(shared))
    rough = is_costly(scorer, nodes[0], size), is_costly(scorer, nodes[1], size)  # it is only a proposal
    score_a, score_b = (
        _mask_score(scorer, mover, nodes[0], a, rough[0]),
        _mask_score(scorer, mover, nodes[1], b, rough[1]),
    )
    while shared:
        bit = shared & -shared
        shared ^= bit
        other_a, other_b = (
            _mask_score(scorer, mover, nodes[0], a ^ bit, rough[0]),
            _mask_score(scorer, mover, nodes[1], b ^ bit, rough[1]),
        )
        in_a, out_a = (score_a, other_a) if a & bit else (other_a, score_a)
        in_b, out_b = (score_b, other_b) if b & bit else (other_b, score_b)
        top = max(in_a + out_b, out_a + in_b, in_a + in_b)
        if top == -math.inf:
            return a, b, 0.0
        only_a, only_b = math.exp(beta * (in_a + out_b - top)), math.exp(beta * (out_a + in_b - top))
        both = math.exp(beta * (in_a + in_b - top))
        if goal[0] < 0:
            u = rng.random() * (only_a + only_b + both)
            to_a, to_b = u >= only_b, u < only_b + both
        else:
            to_a, to_b = goal[0] & bit != 0, goal[1] & bit != 0
        chance *= (only_b if not to_a else both if to_b else only_a) / (only_a + only_b + both)
        a, score_a = (a | bit, in_a) if to_a else (a & ~bit, out_a)
        b, score_b = (b | bit, in_b) if to_b else (b & ~bit, out_b)
    return a, b, chance


@subroutine
def _redistribute(
    scorer: FamilyScorer,
    dag: Dag,
    mover: Mover,
    parent: int,
    child: int,
    beta: float,
    rng: np.random.Generator,
) -> None:
    """Reverse an arc and deal the other parents of its two ends out again.

    Turning an arc mostly makes its ends need each other's parents, and frees them of some of their own.
    Single arcs would get there only through far less likely DAGs. The parents' union stays the same, so
    the result is acyclic exactly when the plain reversal is.
    """
    if closes_cycle(dag, child, parent, mover.marks):
        return
    pool = mover.rows[2]
    size = _insert(pool, copy_without(dag.parents[child], dag.sizes[child], -1, pool), child)
    for other in dag.parents[parent, : dag.sizes[parent]]:
        if position(pool, size, other) < 0:
            size = _insert(pool, size, other)
    if size > 62:
        return
    of_parent = of_child = 0
    for i in range(size):
        of_parent |= (position(dag.parents[parent], dag.sizes[parent], pool[i]) >= 0) << i
        of_child |= (position(dag.parents[child], dag.sizes[child], pool[i]) >= 0) << i
    arc, turned = 1 << position(pool, size, parent), 1 << position(pool, size, child)
    shared, nodes = (of_parent | of_child) ^ arc, (parent, child)
    # Starting with every parent given to both shows best which are needed, unless the tables get too large.
    everything = shared if rng.random() < 0.5 else 0
    start = of_parent | everything | turned, (of_child | everything) ^ arc
    a, b, forth = _deal(scorer, mover, nodes, start, (-1, -1), shared, beta, rng)
    if forth == 0:
        return
    first, second = _mask_score(scorer, mover, parent, a, False), _mask_score(scorer, mover, child, b, False)
    gain = beta * (first + second - dag.scores[parent] - dag.scores[child])
    k = _members(pool, a, mover.rows[1])
    needed = rng.random() * forth * k / dag.sizes[child] * math.exp(-gain)  # of the pass back, to accept
    if needed >= 1:
        return
    start = (a | everything) ^ turned, b | everything | arc
    if _deal(scorer, mover, nodes, start, (of_parent, of_child), shared, beta, rng)[2] > needed:
        set_parents(dag, parent, mover.rows[1], k, first)
        set_parents(dag, child, mover.rows[0], _members(pool, b, mover.rows[0]), second)


@subroutine
def move(
    scorer: FamilyScorer, dag: Dag, mover: Mover, beta: float, count: int, rng: np.random.Generator
) -> None:
    """Propose `count` moves."""
    rank_nodes(dag, mover.nodes, mover.marks[2], mover.marks[1])
    for _ in range(count):
        node, kind = int(rng.random() * len(dag.sizes)), rng.random()
        if kind >= ADD and dag.sizes[node] == 0:
            continue
        old = dag.parents[node, int(rng.random() * dag.sizes[node])] if kind >= ADD else -1
        if kind < REPLACE:
            new = -1 if ADD <= kind < DELETE else draw_parent(mover.proposals, node, rng)
            _change_parent(scorer, dag, mover, node, old, new, beta, rng)
        elif kind < REVERSE:
            _reverse(scorer, dag, mover, old, node, beta, rng)
        else:
            _redistribute(scorer, dag, mover, old, node, beta, rng)
