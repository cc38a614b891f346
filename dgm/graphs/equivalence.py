"""Markov equivalence: DAGs with the same skeleton and v-structures imply the same independences."""

import heapq
from collections.abc import Callable, Iterable
from itertools import combinations
from typing import Any

import numpy as np

from dgm.graphs.order import as_pairs
from dgm.graphs.pdag import Pdag

Arc = tuple[int, int]
TripleTest = Callable[[int, int, int], bool]


def v_structures(graph: Pdag) -> list[tuple[int, int, int]]:
    """Every a -> middle <- b with a < b not adjacent, as (a, middle, b)."""
    return [
        (a, middle, b)
        for middle, parents in enumerate(graph.parents)
        for a, b in combinations(sorted(parents), 2)
        if b not in graph.adjacent[a]
    ]


def implied_arcs(graph: Pdag, recent: Iterable[Arc], no_collider: TripleTest | None = None) -> set[Arc]:
    """The undirected edges near the `recent` arcs that Meek's (1995) four rules now orient.

    Three of the rules rest on a triple a - middle - b that is known to be no v-structure. That is any
    triple with a and b not adjacent, unless `no_collider(a, middle, b)` is given to say which.
    """
    parents, neighbours, adjacent = graph.parents, graph.neighbours, graph.adjacent
    passes = no_collider or (lambda a, middle, b: b not in adjacent[a])

    def implied(a: int, b: int) -> bool:
        return (
            any(passes(c, a, b) for c in parents[a])
            or not graph.children[a].isdisjoint(parents[b])
            or any(passes(c, a, d) for c, d in combinations(neighbours[a] & parents[b], 2))
            or any(passes(c, a, b) for d in adjacent[a] & parents[b] for c in neighbours[a] & parents[d])
        )

    ends = {node for arc in recent for node in arc}
    near = {(a, b) for a in ends.union(*[neighbours[end] for end in ends]) for b in neighbours[a]}
    return {arc for arc in near if implied(*arc)}


def equivalence_class(p: int, arcs: Any, fixed: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a DAG's arcs, in the same order, and which point the same way in every equivalent DAG.

    An undirected pair has its lower number first. `fixed` marks arcs whose direction is known beforehand.
    """
    arcs = as_pairs(arcs)
    dag, graph = Pdag(p, arcs), Pdag(p, edges=arcs)
    recent = {
        (a, b) for a, b in arcs.tolist() if len(dag.parents[b] & dag.adjacent[a]) < len(dag.parents[b]) - 1
    }
    if fixed is not None:
        recent.update((a, b) for a, b in arcs[np.asarray(fixed, bool)].tolist())
    while recent:
        for arc in recent:
            graph.orient(*arc)
        recent = implied_arcs(graph, recent)
    directed = np.array([b in graph.children[a] for a, b in arcs.tolist()], bool)
    return np.where(directed[:, None], arcs, np.sort(arcs, axis=1)), directed


def extension(p: int, arcs: Any, edges: Any, rank: Any = None) -> tuple[np.ndarray, bool]:
    """A DAG that keeps the acyclic `arcs` and directs the `edges`, and whether it adds no v-structure.

    Dor and Tarsi (1992): take away, again and again, a childless node whose undirected edges can all
    point to it. If there is none, no consistent extension exists, and the childless node with the
    fewest such edges is taken. Among equals, the node of highest `rank` (by default, number) goes first.
    """
    graph, dag = Pdag(p, arcs, edges), as_pairs(arcs).tolist()
    rank = list(range(p)) if rank is None else np.asarray(rank).tolist()

    def harm(node: int) -> int:
        around = graph.adjacent[node]
        safe = all(len(around & graph.adjacent[other]) == len(around) - 1 for other in graph.neighbours[node])
        return 0 if safe else len(graph.neighbours[node])

    # Taking nodes away only ever lowers the harm, so a node's newest entry leaves the heap first.
    heap: list[tuple[int, int, int]] = []
    harmless: set[int] = set()
    changed, consistent = list(range(p)), True
    while True:
        for node in changed:
            if node not in harmless and not graph.children[node]:
                heapq.heappush(heap, (cost := harm(node), -rank[node], node))
                if not cost:
                    harmless.add(node)
        if not heap:
            return as_pairs(sorted(dag)), consistent
        cost, _, node = heapq.heappop(heap)
        consistent &= not (cost and graph.neighbours[node])
        dag += [[other, node] for other in graph.neighbours[node]]
        changed = list(graph.adjacent[node])
        for other in changed:
            graph.remove(node, other)


def hamming_distance(first: Pdag, second: Pdag) -> int:
    """How many pairs are joined differently: in one graph only, or with another direction or none."""
    changed = (
        (first.parents[a] ^ second.parents[a])
        | (first.children[a] ^ second.children[a])
        | (first.neighbours[a] ^ second.neighbours[a])
        for a in range(first.p)
    )
    return sum(map(len, changed)) // 2
