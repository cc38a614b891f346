"""Topological order, and the cycles that prevent one."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from dgm.errors import InputError


class CycleError(InputError):
    """The arcs form a directed cycle.

    `cycle` lists its nodes, each pointing to the next.
    """

    def __init__(self, cycle: Sequence[Any]) -> None:
        super().__init__(cycle)
        self.cycle = list(cycle)

    def __str__(self) -> str:
        shown = [repr(node) for node in self.cycle[:12]] + ["..."] * (len(self.cycle) > 12)
        return f"The arcs form a cycle: {' -> '.join([*shown, shown[0]])}. Remove or reverse one of them."


def as_pairs(pairs: Any) -> np.ndarray:
    """Any sequence of pairs of node numbers, even an empty one, as a k x 2 array."""
    return np.asarray(pairs, np.int64).reshape(-1, 2)


def topological_order(p: int, arcs: Any, names: Sequence[Any] | None = None) -> np.ndarray:
    """The nodes with every parent before its children, and otherwise the lowest number first.

    Raises `CycleError`, which speaks of `names` if they are given.
    """
    arcs = as_pairs(arcs)
    children: list[list[int]] = [[] for _ in range(p)]
    for source, target in arcs.tolist():
        children[source].append(target)
    waiting = np.bincount(arcs[:, 1], minlength=p).tolist()
    ready = [node for node in range(p) if not waiting[node]]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, child)
    if len(order) < p:
        cycle = _cycle({target: source for source, target in arcs.tolist() if waiting[source]})
        raise CycleError(cycle if names is None else [names[node] for node in cycle])
    return np.array(order, np.int64)


def _cycle(parent: dict[int, int]) -> list[int]:
    """Every node left unordered has an unordered parent, so a walk up must repeat itself."""
    steps: dict[int, int] = {}
    node = min(parent)
    while node not in steps:
        steps[node] = len(steps)
        node = parent[node]
    return [node, *reversed(list(steps)[steps[node] + 1 :])]
