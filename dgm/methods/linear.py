"""A DAG as linear regressions: its arcs' coefficients, and the precision matrix that they imply."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.table import BATCH_CELLS, Table
from dgm.independence.gaussian import COLLINEAR

NEARLY_COLLINEAR = 1e-3  # the share of its variance that others leave a column


def inverses(table: Table, sets: list[list[int]]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For groups of the sets that are not empty: their numbers, columns and inverse correlation matrices.

    A floor under the eigenvalues makes collinear columns share a coefficient.
    """
    by_size = defaultdict(list)
    for number, columns in enumerate(sets):
        if columns:
            by_size[len(columns)].append(number)
    for size, numbers in by_size.items():
        for group in np.array_split(numbers, min(len(numbers), 1 + len(numbers) * size**2 // BATCH_CELLS)):
            members = np.array([sets[number] for number in group])
            values, vectors = np.linalg.eigh(
                table.cached(correlations).among_each(members, np.full(len(group), size))
            )
            floored = np.maximum(values, COLLINEAR / 100)
            yield group, members, vectors / floored[:, None] @ vectors.swapaxes(1, 2)


def _families(table: Table, arcs: np.ndarray) -> list[list[int]]:
    """Each node and then its parents, if it is continuous and they are continuous or binary; else nothing."""
    levels, families = [len(column.levels) for column in table.columns], [[node] for node in range(table.p)]
    for source, target in arcs.tolist():
        families[target].append(source)
    return [[] if levels[each[0]] or max(levels[j] for j in each) > 2 else each for each in families]


def arc_coefficients(table: Table, arcs: np.ndarray, turned: np.ndarray | None = None) -> np.ndarray:
    """Each arc's standardised coefficient in the regression of its target on all its parents, or NaN.

    Where `turned`, it is the target's coefficient in the regression of the source on the rest of the family.
    """
    found = np.full(len(arcs), np.nan)
    by_target = np.argsort(arcs[:, 1], kind="stable")
    first = np.searchsorted(arcs[by_target, 1], np.arange(table.p))
    for nodes, members, inverse in inverses(table, _families(table, arcs)):
        rows = by_target[first[nodes, None] + np.arange(members.shape[1] - 1)]
        own = inverse.diagonal(axis1=1, axis2=2)
        predicted = own[:, :1] if turned is None else np.where(turned[rows], own[:, 1:], own[:, :1])
        found[rows] = -inverse[:, 0, 1:] / predicted
    return found


def in_data_units(table: Table, edges: pd.DataFrame, rows: Any = True) -> pd.DataFrame:
    """Keep the weights as `standardised`, and turn those of `rows` into the target's units per source's."""
    edges = edges.assign(standardised=edges["weight"])
    if edges["weight"].notna().any():
        sd = table.cached(moments).sd
        ratio = sd[edges["target"]] / np.where(sd > 0, sd, np.inf)[edges["source"]]
        edges[["weight", "lower", "upper"]] *= np.where(rows, ratio, 1)[:, None]
    return edges


def dag_precision(table: Table, dag: np.ndarray) -> tuple[Any, np.ndarray]:
    """The Gaussian DAG's (I - B)' D^-1 (I - B) for columns of variance 1, and which are nearly collinear.

    The matrix is None unless all the columns are continuous.
    """
    from scipy.sparse import csr_array

    entries, rows, columns, collinear = [], [], [], np.zeros(table.p, bool)
    for nodes, members, inverse in inverses(table, _families(table, dag)):
        entries.append((inverse[:, 0] / np.sqrt(inverse[:, :1, 0])).ravel())
        rows.append(nodes.repeat(members.shape[1]))
        columns.append(members.ravel())
        collinear[members[inverse.diagonal(axis1=1, axis2=2) > 1 / NEARLY_COLLINEAR]] = True
    if (table.kinds != "continuous").any():
        return None, collinear
    root = csr_array((np.concatenate(entries), (np.concatenate(rows), np.concatenate(columns))))
    return (root.T @ root).tocsr(), collinear
