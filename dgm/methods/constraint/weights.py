"""Edge weights, where the columns involved are numbers."""

import numpy as np

from dgm.data.table import Table
from dgm.graphs.pdag import Pdag
from dgm.methods.linear import arc_coefficients, inflation, numeric_columns, regressions

MOST_GIVEN = 30  # an undirected edge in a denser spot gets no weight


def edge_weights(table: Table, graph: Pdag) -> np.ndarray:
    """The arcs' standardised coefficients, and then the undirected edges' partial correlations; or NaN.

    Those are given the parents of either end and their common neighbours, so neither end comes first.
    """
    parents, neighbours, edges = graph.parents, graph.neighbours, graph.edges()
    numeric, sets = numeric_columns(table), []
    graded = numeric & (table.kinds != "binary")
    for a, b in edges.tolist():
        given = sorted(parents[a] | parents[b] | neighbours[a] & neighbours[b])
        linear = graded[a] and graded[b] and numeric[given].all()
        sets.append([a, *given, b] if linear and len(given) <= MOST_GIVEN else [])
    partial = np.full(len(edges), np.nan)
    for group, _, fit in regressions(table, sets):
        partial[group] = fit.slopes[:, 0] / np.sqrt(inflation(fit)[:, 0] * fit.residual)
    return np.append(arc_coefficients(table, graph.arcs()), partial)
