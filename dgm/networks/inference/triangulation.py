"""From the scopes of factors to a tree of cliques, by greedy elimination (Kjaerulff 1990)."""

import heapq
import math
from collections.abc import Mapping, Sequence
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


def _eliminate(
    sizes: Mapping[str, int], scopes: Sequence[Scope], limit: int, weighted: bool
) -> dict[str, set[str]]:
    """The variables in order of elimination, with their neighbours then. Each step adds the fewest edges."""
    near: dict[str, set[str]] = {}
    for scope in scopes:
        for name in scope:
            near.setdefault(name, set()).update(scope)
    for name, others in near.items():
        others.remove(name)

    def cost(name: str) -> tuple[float, float, str]:
        others = near[name]
        # The first test spares a hub the quadratic count.
        if len(others) >= limit.bit_length() or (cells := math.prod(map(sizes.__getitem__, others))) > limit:
            return math.inf, len(others), name
        added = [sizes[a] * sizes[b] for a, b in combinations(others, 2) if b not in near[a]]
        return sum(added) if weighted else len(added), cells * sizes[name], name

    costs = {name: cost(name) for name in near}
    queue = sorted(costs.values())
    eliminated = {}
    while near:
        entry = fill, _, name = heapq.heappop(queue)
        if name not in near or entry != costs[name]:
            continue
        if fill == math.inf:
            raise TooLarge(name, len(near[name]))
        others = eliminated[name] = near.pop(name)
        touched = set(others)
        for other in others:
            near[other].remove(name)
        for a, b in combinations(others, 2):
            if b not in near[a]:
                touched |= near[a] & near[b]
                near[a].add(b)
                near[b].add(a)
        for other in touched:
            costs[other] = cost(other)
            heapq.heappush(queue, costs[other])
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
