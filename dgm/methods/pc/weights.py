"""Edge weights and a precision matrix, where the columns involved are continuous."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.table import BATCH_CELLS, Table
from dgm.graphs.pdag import Pdag
from dgm.independence.gaussian import COLLINEAR

NEARLY_COLLINEAR = 1e-3  # the share of its variance that others leave a column
MOST_GIVEN = 30  # an undirected edge in a denser spot gets no weight


def _inverses(table: Table, sets: list[list[int]]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For groups of continuous sets: their numbers, columns and inverse correlation matrices.

    A floor under the eigenvalues makes collinear columns share a coefficient.
    """
    continuous, by_size = (table.kinds == "continuous").tolist(), defaultdict(list)
    for number, columns in enumerate(sets):
        if columns and all(continuous[column] for column in columns):
            by_size[len(columns)].append(number)
    for size, numbers in by_size.items():
        for group in np.array_split(numbers, min(len(numbers), 1 + len(numbers) * size**2 // BATCH_CELLS)):
            members = np.array([sets[number] for number in group])
            values, vectors = np.linalg.eigh(
                table.cached(correlations).among_each(members, np.full(len(group), size))
            )
            yield (
                group,
                members,
                vectors / np.maximum(values, COLLINEAR / 100)[:, None] @ vectors.swapaxes(1, 2),
            )


def edge_weights(table: Table, graph: Pdag, arcs: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For the arcs and then the undirected edges; NaN where a category is involved.

    An arc has its coefficient, in the data's units, when its target is regressed on all its parents.
    An edge has its partial correlation given the parents of either end and their common neighbours.
    """
    parents, neighbours, sd = graph.parents, graph.neighbours, table.cached(moments).sd
    coefficients: dict[tuple[int, int], float] = {}
    families = [[node, *sorted(parents[node])] if parents[node] else [] for node in range(table.p)]
    for _, members, inverse in _inverses(table, families):
        spread = sd[members[:, 1:]]
        slopes = (
            -inverse[:, 0, 1:] / inverse[:, :1, 0] * sd[members[:, :1]] / np.where(spread > 0, spread, np.inf)
        )
        pairs = zip(
            members[:, 1:].ravel().tolist(), members[:, 0].repeat(slopes.shape[1]).tolist(), strict=True
        )
        coefficients.update(zip(pairs, slopes.ravel().tolist(), strict=True))

    sets = [
        [a, b, *sorted(parents[a] | parents[b] | neighbours[a] & neighbours[b])] for a, b in edges.tolist()
    ]
    partial = np.full(len(edges), np.nan)
    for group, _, inverse in _inverses(
        table, [columns * (len(columns) <= MOST_GIVEN + 2) for columns in sets]
    ):
        partial[group] = -inverse[:, 0, 1] / np.sqrt(inverse[:, 0, 0] * inverse[:, 1, 1])
    return np.append([coefficients.get((a, b), np.nan) for a, b in arcs.tolist()], partial)


def dag_precision(table: Table, dag: np.ndarray) -> tuple[Any, np.ndarray]:
    """The Gaussian DAG's (I - B)' D^-1 (I - B) for columns of variance 1, and which are nearly collinear.

    The matrix is None unless all the columns are continuous.
    """
    from scipy.sparse import csr_array

    families = [[node] for node in range(table.p)]
    for source, target in dag.tolist():
        families[target].append(source)
    entries, rows, columns, collinear = [], [], [], np.zeros(table.p, bool)
    for nodes, members, inverse in _inverses(table, families):
        entries.append((inverse[:, 0] / np.sqrt(inverse[:, :1, 0])).ravel())
        rows.append(nodes.repeat(members.shape[1]))
        columns.append(members.ravel())
        collinear[members[inverse.diagonal(axis1=1, axis2=2) > 1 / NEARLY_COLLINEAR]] = True
    if (table.kinds != "continuous").any():
        return None, collinear
    root = csr_array((np.concatenate(entries), (np.concatenate(rows), np.concatenate(columns))))
    return (root.T @ root).tocsr(), collinear
