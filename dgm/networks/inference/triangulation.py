"""From the scopes of factors to a tree of cliques, by greedy elimination (Kjaerulff 1990)."""

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from dgm.networks.inference.answer import TooLarge

Scope = tuple[str, ...]
SMALL_TREE = 2**20  # cells; for a larger tree a second heuristic is worth its time


class Cliques(NamedTuple):
    """Parents come before their children. Clique 0 is an empty root that joins all components."""

    members: list[list[str]]
    parents: list[int]
    separators: list[Scope]
    homes: list[int]  # for each scope, a clique that holds it
    cells: int


def clique_tree(sizes: Mapping[str, int], scopes: Sequence[Scope], limit: int) -> Cliques:
    """Raises `TooLarge` if the cliques would pass `limit` cells in all. Variables have two or more states."""
    for scope in scopes:
        if math.prod(sizes[name] for name in scope) > limit:
            raise TooLarge(scope[-1], len(scope) - 1)
    trees, refusal = [], None
    for weighted in (True, False):
        try:
            trees.append(_join(sizes, scopes, _eliminate(sizes, scopes, limit, weighted), limit))
        except TooLarge as error:
            refusal = error
        if trees and trees[0].cells <= SMALL_TREE:
            break
    if refusal and not trees:
        raise refusal
    return min(trees, key=lambda tree: tree.cells)


class _MoralGraph:
    """Keeps, as edges come and go, what eliminating each variable would cost."""

    def __init__(self, sizes: Mapping[str, int], scopes: Sequence[Scope], weighted: bool) -> None:
        self.near: dict[str, set[str]] = {name: set() for scope in scopes for name in scope}
        self.sizes, self.weights = sizes, sizes if weighted else dict.fromkeys(self.near, 1)
        self.around = dict.fromkeys(self.near, 0)  # the neighbours' weights, summed
        self.fill = dict.fromkeys(self.near, 0)  # the products of weights of neighbours not joined, summed
        self.cells = dict.fromkeys(self.near, 1)  # the neighbours' sizes, multiplied
        for scope in scopes:
            if len(scope) > 1:
                self.complete(scope)

    def complete(self, names: Collection[str]) -> set[str]:
        """Join all these variables. Returns those whose cost may have changed."""
        near, weights, around, fill, touched = self.near, self.weights, self.around, self.fill, set(names)
        for a, b in combinations(names, 2):
            if b not in near[a]:
                common, shared, weight = near[a] & near[b], 0, weights[a] * weights[b]
                touched |= common
                for name in common:
                    fill[name] -= weight
                    shared += weights[name]
                for end, other in (a, b), (b, a):
                    fill[end] += weights[other] * (around[end] - shared)
                    around[end] += weights[other]
                    self.cells[end] *= self.sizes[other]
                    near[end].add(other)
        return touched

    def remove(self, name: str) -> set[str]:
        """Take away a variable whose neighbours are all joined, and return them."""
        others, weight = self.near.pop(name), self.weights[name]
        for other in others:
            self.near[other].remove(name)
            self.around[other] -= weight
            self.fill[other] -= weight * (self.around[other] + self.weights[other] - self.around[name])
            self.cells[other] //= self.sizes[name]
        return others


def _eliminate(
    sizes: Mapping[str, int], scopes: Sequence[Scope], limit: int, weighted: bool
) -> dict[str, set[str]]:
    """The variables in order of elimination, with their neighbours then. Each step adds the fewest edges."""
    graph = _MoralGraph(sizes, scopes, weighted)
    near, fill, cells = graph.near, graph.fill, graph.cells

    def cost(name: str) -> tuple[float, int, str]:
        if cells[name] > limit:
            return math.inf, len(near[name]), name
        return fill[name], cells[name] * sizes[name], name

    queue, eliminated = sorted(map(cost, near)), {}
    while near:
        entry = added, _, name = heapq.heappop(queue)
        if name not in near or entry != cost(name):
            continue
        if added == math.inf:
            raise TooLarge(name, len(near[name]))
        touched = graph.complete(near[name]) - {name} if added else near[name]
        eliminated[name] = graph.remove(name)
        for other in touched:
            heapq.heappush(queue, cost(other))
    return eliminated


def _join(
    sizes: Mapping[str, int], scopes: Sequence[Scope], eliminated: dict[str, set[str]], limit: int
) -> Cliques:
    """Put the variables back, last first. Each extends the clique of its neighbours, or hangs one on it."""
    step = {name: i for i, name in enumerate(eliminated)}
    members: list[list[str]] = [[]]
    parents, separators, home = [0], [Scope()], dict[str, int]()
    for name, others in reversed(eliminated.items()):
        shared = sorted(others, key=step.__getitem__, reverse=True)
        host = home[shared[-1]] if shared else 0
        if not shared or len(members[host]) > len(shared):
            members.append(list(shared))
            parents.append(host)
            separators.append(tuple(shared))
            host = len(members) - 1
        members[host].append(name)
        home[name] = host
    cells = [math.prod(sizes[name] for name in clique) for clique in members]
    by_size = sorted(range(len(cells)), key=cells.__getitem__, reverse=True)
    if sum(cells) > limit:
        *rest, name = members[by_size[0]]
        raise TooLarge(name, len(rest))
    smallest = {name: clique for clique in by_size for name in members[clique]}
    homes = [smallest[s[0]] if len(s) == 1 else home[min(s, key=step.__getitem__)] for s in scopes]
    return Cliques(members, parents, separators, homes, sum(cells))
