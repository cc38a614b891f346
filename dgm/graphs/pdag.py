"""The working form of a graph: nodes 0 to p - 1, joined by arcs and undirected edges."""

from typing import Any

import numpy as np

from dgm.graphs.order import as_pairs


class Pdag:
    """A partially directed graph. `neighbours` are joined by undirected edges, and `adjacent` by any."""

    def __init__(self, p: int, arcs: Any = (), edges: Any = ()) -> None:
        self.p = p
        self.parents: list[set[int]] = [set() for _ in range(p)]
        self.children: list[set[int]] = [set() for _ in range(p)]
        self.neighbours: list[set[int]] = [set() for _ in range(p)]
        for source, target in as_pairs(arcs).tolist():
            self.children[source].add(target)
            self.parents[target].add(source)
        for a, b in as_pairs(edges).tolist():
            self.neighbours[a].add(b)
            self.neighbours[b].add(a)
        self.adjacent = [self.parents[a] | self.children[a] | self.neighbours[a] for a in range(p)]

    def arcs(self) -> np.ndarray:
        return as_pairs([(a, b) for a in range(self.p) for b in sorted(self.children[a])])

    def edges(self) -> np.ndarray:
        """The undirected edges, lower number first."""
        return as_pairs([(a, b) for a in range(self.p) for b in sorted(self.neighbours[a]) if a < b])

    def orient(self, source: int, target: int) -> None:
        self.neighbours[source].remove(target)
        self.neighbours[target].remove(source)
        self.children[source].add(target)
        self.parents[target].add(source)

    def unorient(self, source: int, target: int) -> None:
        self.children[source].remove(target)
        self.parents[target].remove(source)
        self.neighbours[source].add(target)
        self.neighbours[target].add(source)

    def remove(self, a: int, b: int) -> None:
        for joined in (self.parents, self.children, self.neighbours, self.adjacent):
            joined[a].discard(b)
            joined[b].discard(a)

    def reaches(self, source: int, target: int) -> bool:
        """Whether arcs lead from `source` to another node. The search grows from its narrower end."""
        seen, fronts, steps = ({source}, {target}), [{source}, {target}], (self.children, self.parents)
        while all(fronts):
            end = int(len(fronts[0]) > len(fronts[1]))
            fronts[end] = set().union(*[steps[end][node] for node in fronts[end]]) - seen[end]
            if not fronts[end].isdisjoint(seen[1 - end]):
                return True
            seen[end].update(fronts[end])
        return False
