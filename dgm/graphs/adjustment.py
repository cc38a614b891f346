"""What to adjust for, to estimate the total effect of one node on another."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dgm.graphs.equivalence import implied_arcs
from dgm.graphs.pdag import Pdag


class Adjustment(NamedTuple):
    parents: frozenset[int]  # of the cause. They decide the effect
    adjust: frozenset[int]
    affects: bool  # whether arcs lead from the cause to the outcome
    follows: bool  # whether they lead from the outcome to the cause


def _reached(starts: Iterable[int], barred: int, *steps: list[set[int]]) -> set[int]:
    """The `starts`, and the nodes that any steps lead to without passing through `barred`."""
    found, front = set(), set(starts)
    while front:
        found |= front
        front = set().union(*[step[node] for node in front for step in steps]) - found - {barred}
    return found


def adjustment(graph: Pdag, cause: int, outcome: int) -> Adjustment:
    """For a DAG, or for a graph from `orientations`, in all of whose DAGs the set is valid.

    It holds the cause's parents, which block every back-door path (Pearl, 2009). It also holds the other
    parents of the outcome and the mediators, which do so too and lower the variance (Henckel, Perkovic and
    Maathuis, 2022). So a confounder is included even if one of its two arcs was missed.

    With no path it holds the cause's parents alone. If an arc was missed, the others could be mediators.
    """
    parents = frozenset(graph.parents[cause])
    descendants = _reached(graph.children[cause], cause, graph.children, graph.neighbours)
    if outcome in parents:
        return Adjustment(parents, frozenset(), False, True)
    if outcome not in descendants:
        return Adjustment(parents, parents, False, graph.reaches(outcome, cause))
    mediators = descendants & _reached([outcome], cause, graph.parents)
    others = graph.parents[outcome].union(*[graph.parents[node] for node in mediators])
    return Adjustment(parents, parents | others - descendants - {cause}, True, False)


def _with_arc(graph: Pdag, source: int, target: int) -> Pdag:
    graph, recent = Pdag(graph.p, graph.arcs(), graph.edges()), {(source, target)}
    while recent:
        for a, b in sorted(recent):
            if b in graph.neighbours[a]:  # the rules can contradict each other if PC's tests did
                graph.orient(a, b)
        recent = implied_arcs(graph, recent)
    return graph


def orientations(graph: Pdag, cause: int, outcome: int) -> Iterator[Pdag]:
    """Split an equivalence class into parts, in each of which the effect is the same for all DAGs.

    Only an undirected edge at the cause that may start a path to the outcome has to be tried both ways
    (Guo and Perkovic, 2021).
    """
    leading = _reached([outcome], cause, graph.parents, graph.neighbours)
    if open_edges := graph.neighbours[cause] & leading:
        other = outcome if outcome in open_edges else min(open_edges)
        yield from orientations(_with_arc(graph, cause, other), cause, outcome)
        yield from orientations(_with_arc(graph, other, cause), cause, outcome)
    else:
        yield graph
