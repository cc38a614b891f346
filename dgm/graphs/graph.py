"""Graphs whose nodes have names."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs import equivalence, separation
from dgm.graphs.order import topological_order
from dgm.graphs.pdag import Pdag

Pair = tuple[Any, Any]
TRUTH_VALUES = dict.fromkeys(("true", "t", "1", "1.0", "yes", "y"), True) | dict.fromkeys(
    ("false", "f", "0", "0.0", "no", "n"), False
)


class Graph:
    """A DAG, or a partially directed graph with no directed cycle. It does not change once built.

    Parameters
    ----------
    arcs : list of pairs
        (source, target) names.
    edges : list of pairs
        The undirected edges.
    nodes : list
        Any nodes that have neither.

    Examples
    --------
    >>> chain = dgm.graphs.Graph([("a", "b"), ("b", "c")])
    >>> chain.d_separated("a", "c", given="b")
    True
    >>> chain.equivalence_class().arcs
    ()
    """

    def __init__(
        self, arcs: Iterable[Pair] = (), edges: Iterable[Pair] = (), nodes: Iterable[Any] = ()
    ) -> None:
        arcs, edges = as_named_pairs(arcs), as_named_pairs(edges)
        self.nodes = tuple(dict.fromkeys([*nodes, *(node for pair in arcs + edges for node in pair)]))
        self._numbers = {node: number for number, node in enumerate(self.nodes)}
        self._graph = self._numbered(arcs, edges)
        topological_order(len(self.nodes), self._graph.arcs(), self.nodes)
        for a, b in edges:
            if a == b or b in self.parents(a) or b in self.children(a):
                cause = "joins a node to itself" if a == b else "is also listed as an arc"
                raise InputError(f"The edge between {a!r} and {b!r} {cause}. Remove it.")

    @classmethod
    def from_edges(cls, table: Any, nodes: Iterable[Any] = ()) -> "Graph":
        """From a DataFrame like `result.edges()`. Without a `directed` column, every row is an arc."""
        if missing := [name for name in ("source", "target") if name not in table]:
            raise InputError(f"A table of edges needs the column {listing(missing)}.")
        pairs = list(zip(table["source"], table["target"], strict=True))
        words = [str(flag).strip().lower() for flag in table.get("directed", [True] * len(pairs))]
        if unclear := sorted(set(words) - {*TRUTH_VALUES, "", "na", "nan", "none", "<na>"}):
            raise InputError(f"The column directed holds {listing(unclear, 3)}, where true or false belongs.")
        flags = [TRUTH_VALUES.get(word, False) for word in words]
        arcs = [pair for pair, flag in zip(pairs, flags, strict=True) if flag]
        return cls(arcs, [pair for pair, flag in zip(pairs, flags, strict=True) if not flag], nodes)

    @cached_property
    def arcs(self) -> tuple[Pair, ...]:
        """The directed edges, as (source, target)."""
        return self._named(self._graph.arcs())

    @cached_property
    def edges(self) -> tuple[Pair, ...]:
        """The undirected edges."""
        return self._named(self._graph.edges())

    @property
    def is_dag(self) -> bool:
        """Whether every edge is directed."""
        return not self.edges

    def parents(self, node: Hashable) -> set[Any]:
        """The nodes with an arc to `node`."""
        return {self.nodes[other] for other in self._graph.parents[self._number(node)]}

    def children(self, node: Hashable) -> set[Any]:
        """The nodes with an arc from `node`."""
        return {self.nodes[other] for other in self._graph.children[self._number(node)]}

    def neighbours(self, node: Hashable) -> set[Any]:
        """The nodes joined to `node` by an undirected edge."""
        return {self.nodes[other] for other in self._graph.neighbours[self._number(node)]}

    def topological_order(self) -> list[Any]:
        """The nodes, with every parent before its children."""
        return [self.nodes[node] for node in topological_order(len(self.nodes), self._graph.arcs())]

    def v_structures(self) -> tuple[tuple[Any, Any, Any], ...]:
        """Every a -> middle <- b with a and b not adjacent, as (a, middle, b)."""
        return self._named(equivalence.v_structures(self._graph))

    def extension(self) -> "Graph":
        """A DAG with these arcs, a direction for every edge, and no new v-structure."""
        return Graph(self._named(self._dag.arcs()), nodes=self.nodes)

    def equivalence_class(self) -> "Graph":
        """The CPDAG: an arc stays directed only if it points the same way in every equivalent DAG."""
        pairs, directed = equivalence.equivalence_class(len(self.nodes), self._dag.arcs())
        return Graph(self._named(pairs[directed]), self._named(pairs[~directed]), self.nodes)

    def is_equivalent(self, other: "Graph") -> bool:
        """Whether the two graphs imply the same independences."""
        return self.equivalence_class() == other.equivalence_class()

    def markov_blanket(self, node: Hashable) -> set[Any]:
        """The nodes given which `node` is independent of all the others."""
        return {self.nodes[other] for other in separation.markov_blanket(self._graph, self._number(node))}

    def d_separated(self, x: Any, y: Any, given: Any = ()) -> bool:
        """Whether the graph implies that `x` and `y` are independent given `given`: each a node or a list."""
        xs, ys, zs = self._group(x), self._group(y), self._group(given)
        if shared := sorted(xs & ys | xs & zs | ys & zs):
            names = listing(self.nodes[node] for node in shared)
            raise InputError(f"{names} may appear in only one of x, y and given.")
        return separation.d_separated(self._dag, xs, ys, zs)

    def hamming_distance(self, other: "Graph") -> int:
        """The structural Hamming distance: how many pairs are joined differently in the two graphs."""
        wider = Graph(self.arcs, self.edges, other.nodes)
        return equivalence.hamming_distance(wider._graph, wider._numbered(other.arcs, other.edges))

    def to_networkx(self) -> Any:
        """A `DiGraph`, in which an undirected edge appears once, with the attribute `directed=False`."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.arcs, directed=True)
        graph.add_edges_from(self.edges, directed=False)
        return graph

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    def __repr__(self) -> str:
        return f"<Graph: {len(self.nodes)} nodes, {len(self.arcs)} arcs, {len(self.edges)} undirected edges>"

    @cached_property
    def _content(self) -> Hashable:
        return frozenset(self.nodes), frozenset(self.arcs), frozenset(map(frozenset, self.edges))

    @cached_property
    def _dag(self) -> Pdag:
        arcs, consistent = equivalence.extension(len(self.nodes), self._graph.arcs(), self._graph.edges())
        if not consistent:
            raise InputError(
                "No DAG fits this graph: every way to direct its edges adds a v-structure or a cycle. "
                "Direct or remove some of them."
            )
        return Pdag(len(self.nodes), arcs)

    def _number(self, node: Hashable) -> int:
        if node not in self._numbers:
            raise InputError(f"The graph has no node {node!r}. Its nodes are {listing(self.nodes)}.")
        return self._numbers[node]

    def _group(self, nodes: Any) -> set[int]:
        single = isinstance(nodes, str) or not isinstance(nodes, Iterable)
        if single or (isinstance(nodes, tuple) and nodes in self._numbers):
            nodes = [nodes]
        return {self._number(node) for node in nodes}

    def _numbered(self, arcs: Iterable[Pair], edges: Iterable[Pair]) -> Pdag:
        numbered = ([(self._numbers[a], self._numbers[b]) for a, b in pairs] for pairs in (arcs, edges))
        return Pdag(len(self.nodes), *numbered)

    def _named(self, rows: Any) -> tuple[Any, ...]:
        return tuple(tuple(self.nodes[node] for node in row) for row in np.asarray(rows).tolist())


def as_named_pairs(pairs: Iterable[Any]) -> list[Any]:
    pairs = list(pairs)
    for pair in pairs:
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(
                f"{pair!r} is not a pair of nodes. Give a list such as [('a', 'b'), ('b', 'c')]."
            )
    return pairs
