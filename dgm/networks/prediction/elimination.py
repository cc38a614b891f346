"""Variable elimination for many rows at once, where all that is hidden is discrete.

A factor holds logarithms, with an axis for each of its variables and a last one for the rows.
"""

import math
from collections.abc import Mapping

import numpy as np

from dgm.networks.prediction.group import RowGroup, normalised

MOST_CELLS = 2**18  # for one row


def plan(group: RowGroup) -> tuple[list[str], float]:
    """An order of elimination that ends in the target, and its cells for each row; infinite if too many."""
    sizes = group.sizes
    near = {name: {name} for name in sizes}
    for node in group.factors:
        for name in (scope := sizes.keys() & (node.name, *node.parents)):
            near[name] |= scope
    costs = {name: math.prod(sizes[other] for other in near[name]) for name in group.hidden[:0:-1]}
    order, cells = [], sizes[group.target]
    while costs:
        order.append(name := min(costs, key=costs.__getitem__))
        if (cells := cells + costs.pop(name)) > MOST_CELLS:
            return [], math.inf
        for other in near[name] - {name}:
            near[other] = (near[other] | near[name]) - {name}
            if other in costs:
                costs[other] = math.prod(sizes[each] for each in near[other])
    return [*order, group.target], cells


def eliminate(group: RowGroup, order: list[str], cells: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    """The target's probabilities, states by rows. A hidden variable is held at its cell where it has one."""
    sizes, known = group.sizes, group.network.scores(group.known(cells))
    places = {name: place for place, name in enumerate(order)}
    buckets: list[list[tuple[list[int], np.ndarray]]] = [[] for _ in order]
    for node in group.factors:
        scope = sorted(places[name] for name in (node.name, *node.parents) if name in places)
        grid = np.indices([*(sizes[order[place]] for place in scope), 1], sparse=True)
        logs = node.log_factor(known | {order[place]: axis for place, axis in zip(scope, grid, strict=False)})
        buckets[scope[0]].append((scope, logs))
    for name in places.keys() & cells.keys():
        agrees = np.isnan(cells[name]) | (cells[name] == np.arange(sizes[name])[:, None])
        buckets[places[name]].append(([places[name]], np.where(agrees, 0, -np.inf)))
    for bucket in buckets:
        scope, logs = sorted({place for own, _ in bucket for place in own}), np.zeros(1)
        for own, part in sorted(bucket, key=lambda factor: factor[1].size):
            logs = logs + part.reshape([*(sizes[order[place]] if place in own else 1 for place in scope), -1])
        chances, summed = normalised(logs)
        if len(scope) > 1:
            buckets[scope[1]].append((scope[1:], summed))
    return np.broadcast_to(chances, (len(chances), rows))
