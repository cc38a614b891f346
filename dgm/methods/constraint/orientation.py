"""From the skeleton to arrows: prior knowledge, then colliders, then Meek's rules.

Stronger evidence goes first and equal evidence is applied at once, so the order of the columns plays no
part. An arrow that contradicts another, or would close a cycle, is left out and listed as a conflict.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dgm.graphs.equivalence import Arc, implied_arcs
from dgm.graphs.order import CycleError, as_pairs, topological_order
from dgm.graphs.pdag import Pdag
from dgm.model.knowledge import Knowledge

NO_MIDDLE = -1
TIED = "equal evidence points an edge both ways"
CYCLE = "it would close a directed cycle"
DROPPED = "the only direction that the prior knowledge allows would close a directed cycle"


class Conflict(NamedTuple):
    """Something that the evidence asks for, and the graph lacks."""

    wanted: str
    source: int
    middle: int
    target: int
    problem: str


class Orientation:
    def __init__(self, p: int, pairs: np.ndarray) -> None:
        self.graph = Pdag(p, edges=pairs)
        self.conflicts: list[Conflict] = []
        self._refused: dict[Arc, str] = {}
        self._against: dict[tuple[int, int, int], float] = {}  # the evidence that a triple is no collider

    def follow_knowledge(self, knowledge: Knowledge, pairs: np.ndarray, log_p: np.ndarray) -> np.ndarray:
        """Direct the edges that may point only one way. Return those that must go, to avoid a cycle."""
        forward, backward = knowledge.allows(*pairs.T), knowledge.allows(*pairs.T[::-1])
        forced = np.flatnonzero(forward != backward)
        arcs = np.where(forward[:, None], pairs, pairs[:, ::-1])[forced]
        strength = np.where(
            knowledge.requires(*arcs.T), np.inf, np.minimum(-log_p[forced].astype(np.float32), 1e30)
        )
        self._apply(set(map(tuple, arcs.tolist())))
        self._refused.clear()
        for group in _strongest_first(arcs, strength):  # only those on a cycle are still undirected
            self._apply({(a, b) for (a, b), _ in group})
        for a, b in self._refused:
            self.graph.remove(a, b)
            self.conflicts.append(Conflict("edge", a, NO_MIDDLE, b, DROPPED))
        return np.sort(as_pairs(list(self._refused)), axis=1)

    def follow_colliders(self, triples: np.ndarray, evidence: np.ndarray) -> None:
        for (a, middle, b), weight in zip(
            triples[evidence < 0].tolist(), evidence[evidence < 0].tolist(), strict=True
        ):
            self._against[a, middle, b] = self._against[b, middle, a] = -weight
        for group in _strongest_first(triples[evidence > 0], evidence[evidence > 0]):
            problems = [self._objection(a, middle, b, weight) for (a, middle, b), weight in group]
            accepted = [triple for (triple, _), problem in zip(group, problems, strict=True) if not problem]
            self._apply({(end, middle) for a, middle, b in accepted for end in (a, b)})
            for ((a, middle, b), _), problem in zip(group, problems, strict=True):
                if problem := problem or self._refusal(a, middle, b):
                    self.conflicts.append(Conflict("collider", a, middle, b, problem))

    def follow_rules(self) -> None:
        recent = set(map(tuple, self.graph.arcs().tolist()))
        while recent:
            wanted = (
                implied_arcs(self.graph, recent, lambda *triple: triple in self._against)
                - self._refused.keys()
            )
            recent = self._apply(wanted)
            self.conflicts += [
                Conflict("arc", a, NO_MIDDLE, b, self._refused[a, b]) for a, b in wanted - recent
            ]
        self.conflicts += [
            Conflict("no collider", a, middle, b, "other evidence directs both edges")
            for a, middle, b in self._against
            if a < b and {a, b} <= self.graph.parents[middle]
        ]

    def conflict_table(self, names: np.ndarray, rank: np.ndarray) -> pd.DataFrame:
        """The conflicts by name, in an order that owes nothing to that of the columns."""
        table = pd.DataFrame(self.conflicts, columns=list(Conflict._fields))
        source, middle, target = (table[end].to_numpy(int) for end in ("source", "middle", "target"))
        swap = (middle != NO_MIDDLE) & (rank[source] > rank[target])
        table["source"], table["target"] = names[np.where(swap, [target, source], [source, target])]
        table["middle"] = np.append(names, "")[middle]
        return table.sort_values(list(table.columns), ignore_index=True)

    def _objection(self, a: int, middle: int, b: int, weight: float) -> str:
        parents, children = self.graph.parents[middle], self.graph.children[middle]
        if a in children or b in children:
            return "prior knowledge or a stronger collider directs an edge the other way"
        for end in (a, b):
            if end not in parents and any(self._against.get((end, middle, c), 0) > weight for c in parents):
                return "it would make a collider that stronger evidence denies"
        return self._refusal(a, middle, b)

    def _refusal(self, a: int, middle: int, b: int) -> str:
        return max(self._refused.get((a, middle), ""), self._refused.get((b, middle), ""))

    def _apply(self, arcs: set[Arc]) -> set[Arc]:
        """Direct these edges at once, except where that is impossible, and return the new arcs."""
        graph = self.graph
        arcs = {(a, b) for a, b in arcs if b in graph.neighbours[a]}
        if not arcs:
            return arcs
        tied = {(a, b) for a, b in arcs if (b, a) in arcs}
        for arc in arcs - tied:
            graph.orient(*arc)
        cyclic = _on_cycles(graph, arcs - tied)
        for arc in cyclic:
            graph.unorient(*arc)
        self._refused |= dict.fromkeys(tied, TIED) | dict.fromkeys(cyclic, CYCLE)
        return arcs - tied - cyclic


def _on_cycles(graph: Pdag, arcs: set[Arc]) -> set[Arc]:
    if len(arcs) > graph.p:  # one look at the whole graph usually spares a search for each
        with suppress(CycleError):
            topological_order(graph.p, graph.arcs())
            return set()
    return {(a, b) for a, b in arcs if graph.reaches(b, a)}


def _strongest_first(rows: np.ndarray, strength: np.ndarray) -> Iterator[list[Any]]:
    """Groups of (row, strength) that are equally strong."""
    order = np.argsort(-strength)
    items = zip(rows[order].tolist(), strength[order].tolist(), strict=True)
    return (list(group) for _, group in groupby(items, itemgetter(1)))
