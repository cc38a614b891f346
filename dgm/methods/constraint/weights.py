"""Edge weights, where the columns involved are continuous."""

import numpy as np

from dgm.data.table import Table
from dgm.graphs.pdag import Pdag
from dgm.methods.linear import arc_coefficients, inverses

MOST_GIVEN = 30  # an undirected edge in a denser spot gets no weight


def edge_weights(table: Table, graph: Pdag) -> np.ndarray:
    """The arcs' standardised coefficients, and then the undirected edges' partial correlations; or NaN.

    Those are given the parents of either end and their common neighbours, so neither end comes first.
    """
    parents, neighbours, edges = graph.parents, graph.neighbours, graph.edges()
    levels, sets = [len(column.levels) for column in table.columns], []
    for a, b in edges.tolist():
        given = sorted(parents[a] | parents[b] | neighbours[a] & neighbours[b])
        linear = not levels[a] and not levels[b] and all(levels[column] <= 2 for column in given)
        sets.append([a, b, *given] if linear and len(given) <= MOST_GIVEN else [])
    partial = np.full(len(edges), np.nan)
    for group, _, inverse in inverses(table, sets):
        partial[group] = -inverse[:, 0, 1] / np.sqrt(inverse[:, 0, 0] * inverse[:, 1, 1])
    return np.append(arc_coefficients(table, graph.arcs()), partial)
