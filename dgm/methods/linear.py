"""A DAG as regressions: its arcs' coefficients, and the precision matrix that they imply."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.codes import category_codes
from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.subsets import sample
from dgm.data.table import BATCH_CELLS, Table
from dgm.kernels.glm import fit_categories
from dgm.kernels.least_squares import LeastSquares, least_squares
from dgm.model.additive import MOST_PARAMETERS, fit_additive, size_of
from dgm.model.ordinal import ordered_columns

NEARLY_COLLINEAR = 1e-3  # the share of its variance that others leave a column


def numeric_columns(table: Table) -> np.ndarray:
    """Which columns are one number: continuous, binary or in order."""
    return np.array([len(column.levels) <= 2 for column in table.columns]) | table.cached(ordered_columns)


def regressions(table: Table, sets: list[list[int]]) -> Iterator[tuple[np.ndarray, np.ndarray, LeastSquares]]:
    """For groups of the sets that are not empty: their numbers, their columns, and the standardised
    regression of the last column on the others."""
    by_size = defaultdict(list)
    for number, columns in enumerate(sets):
        if columns:
            by_size[len(columns)].append(number)
    for size, numbers in by_size.items():
        for group in np.array_split(numbers, min(len(numbers), 1 + len(numbers) * size**2 // BATCH_CELLS)):
            members = np.array([sets[number] for number in group])
            matrices = table.cached(correlations).among_each(members, np.full(len(group), size))
            yield group, members, least_squares(matrices)


def inflation(fit: LeastSquares) -> np.ndarray:
    """For each predictor, one over the variance that the other predictors and the response leave it."""
    return fit.inverse.diagonal(axis1=1, axis2=2) + fit.slopes**2 / fit.residual[:, None]


def _log_odds(table: Table, members: list[int]) -> np.ndarray:
    """`_additive_coefficients` for categories that are each one number, without the general bookkeeping."""
    (codes, levels), (mean, sd) = table.cached(category_codes), table.cached(moments)
    *parents, target = members
    predictors = (codes[parents] - mean[parents, None]) / np.where(sd[parents], sd[parents], 1)[:, None]
    ordered = bool(levels[target] > 2)
    fit, slopes = (
        fit_categories(predictors, codes[target], levels[target], ordered),
        np.arange(len(parents)) + (not ordered),
    )
    return np.column_stack([fit.parameters[slopes], np.sqrt(fit.covariance[slopes, slopes])])


def _additive_coefficients(table: Table, members: list[int]) -> np.ndarray:
    """Each predictor's standardised coefficient and its error, where the response is the last member."""
    columns, ordered = [table.columns[j] for j in members], table.cached(ordered_columns)[members].tolist()
    figures = np.full((len(members) - 1, 2), np.nan)
    if len(columns[-1].levels) != 1 and size_of(columns, ordered) <= MOST_PARAMETERS:
        fit = fit_additive(table.cached(sample).T[members], columns, ordered)
        # A category's offsets are measured from its first level, so the second is one step up.
        figures[:] = [np.reshape(term, (2, -1))[:, :2][:, -1] for term in fit.terms]
    sd = table.cached(moments).sd[members]
    return figures * sd[:-1, None] / (1 if columns[-1].levels else sd[-1] or np.inf)


def coefficients(table: Table, arcs: np.ndarray, given: list[frozenset[int]]) -> np.ndarray:
    """Each source's standardised coefficient in its target's regression on it and on the `given` columns.

    The second column has standard errors. A categorical target's coefficients are in log odds. They are NaN
    unless both ends are one number.
    """
    numeric, rows = numeric_columns(table), defaultdict(list)
    for row, ((source, target), others) in enumerate(zip(arcs.tolist(), given, strict=True)):
        if numeric[source] and numeric[target]:
            rows[target, others if source in others else others | {source}].append(row)
    families = [[*sorted(parents), target] for target, parents in rows]
    linear = [each if not table.columns[each[-1]].levels and numeric[each].all() else [] for each in families]
    figures: dict[int, np.ndarray] = {}
    for group, members, fit in regressions(table, linear):
        variance = fit.residual[:, None] / max(table.n - members.shape[1], 1)
        errors = np.sqrt(fit.inverse.diagonal(axis1=1, axis2=2) * variance)
        figures.update(zip(group.tolist(), np.stack([fit.slopes, errors], axis=-1), strict=True))
    coded = numeric & [len(column.levels) > 1 for column in table.columns]
    found = np.full((len(arcs), 2), np.nan)
    for number, (family, own) in enumerate(zip(families, rows.values(), strict=True)):
        if not linear[number]:
            figures[number] = (_log_odds if coded[family].all() else _additive_coefficients)(table, family)
        found[own] = figures[number][np.searchsorted(family[:-1], arcs[own, 0])]
    return found


def parent_sets(p: int, dag: np.ndarray) -> list[frozenset[int]]:
    parents: list[list[int]] = [[] for _ in range(p)]
    for source, target in dag.tolist():
        parents[target].append(source)
    return list(map(frozenset, parents))


def arc_coefficients(table: Table, arcs: np.ndarray, turned: np.ndarray | None = None) -> np.ndarray:
    """Each arc's standardised coefficient in the regression of its target on all its parents, or NaN.

    Where `turned`, it is the target's coefficient in the regression of the source on the rest of the family.
    """
    parents, arcs = parent_sets(table.p, arcs), arcs.copy()
    given = [parents[target] for target in arcs[:, 1].tolist()]
    for row in () if turned is None else np.flatnonzero(turned).tolist():
        given[row] -= {arcs[row, 0]}
        arcs[row] = arcs[row, ::-1]
    return coefficients(table, arcs, given)[:, 0]


def in_data_units(table: Table, edges: pd.DataFrame, rows: Any = True) -> pd.DataFrame:
    """Keep the weights as `standardised`, and turn those of `rows` into the target's units per source's."""
    edges = edges.assign(standardised=edges["weight"])
    if edges["weight"].notna().any():
        sd = table.cached(moments).sd
        units = np.where(table.kinds == "continuous", sd, 1)  # log odds have none
        ratio = units[edges["target"]] / np.where(sd > 0, sd, np.inf)[edges["source"]]
        edges[["weight", "lower", "upper"]] *= np.where(rows, ratio, 1)[:, None]
    return edges


def dag_precision(table: Table, dag: np.ndarray) -> tuple[Any, np.ndarray]:
    """The Gaussian DAG's (I - B)' D^-1 (I - B) for columns of variance 1, and which are nearly collinear.

    The matrix is None unless all the columns are continuous.
    """
    from scipy.sparse import csr_array

    entries, rows, columns, collinear = [], [], [], np.zeros(table.p, bool)
    continuous, numeric = table.kinds == "continuous", numeric_columns(table)
    families = [[*parents, node] for node, parents in enumerate(parent_sets(table.p, dag))]
    linear = [each if continuous[each[-1]] and numeric[each].all() else [] for each in families]
    for nodes, members, fit in regressions(table, linear):
        equations = np.column_stack([-fit.slopes, np.ones(len(nodes))])
        entries.append((equations / np.sqrt(fit.residual)[:, None]).ravel())
        rows.append(nodes.repeat(members.shape[1]))
        columns.append(members.ravel())
        collinear[members[np.column_stack([inflation(fit), 1 / fit.residual]) > 1 / NEARLY_COLLINEAR]] = True
    if not continuous.all():
        return None, collinear
    root = csr_array((np.concatenate(entries), (np.concatenate(rows), np.concatenate(columns))))
    return (root.T @ root).tocsr(), collinear
