"""From each node's regression to one undirected graph."""

import numpy as np
import pandas as pd

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.table import Table, row_batches
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.nodewise.lasso.nodes import logistic_units
from dgm.methods.nodewise.weights import weight_per_coefficient
from dgm.methods.penalised.regressions import NodeFits
from dgm.model.estimate import Estimate, edge_table, sparse_precision
from dgm.model.knowledge import Knowledge


def _by_column(fits: NodeFits, figures: np.ndarray, p: int, unfitted: float) -> np.ndarray:
    whole = np.full(p, unfitted, figures.dtype)
    whole[fits.node] = figures
    return whole


def _neighbour_variances(table: Table, fits: NodeFits) -> np.ndarray:
    """Each neighbour's variance, given the node and the node's other neighbours."""
    variances, starts = np.empty(len(fits.neighbour)), np.cumsum(fits.size) - fits.size
    for size in np.unique(fits.size[fits.size > 0]):
        alike = np.flatnonzero(fits.size == size)
        for some in row_batches(len(alike), (size + 1) ** 2):
            terms = starts[alike[some], None] + np.arange(size)
            sets = np.column_stack([fits.node[alike[some]], fits.neighbour[terms]])
            matrices = table.cached(correlations).among_each(sets, np.full(len(sets), size + 1))
            variances[terms] = 1 / np.linalg.inv(matrices + 1e-6 * np.eye(size + 1)).diagonal(0, 1, 2)[:, 1:]
    return variances


def graph_of(table: Table, fits: NodeFits, logistic: np.ndarray, knowledge: Knowledge, rule: str) -> Estimate:
    """`fits` has one fit for each target, in any order; `logistic` marks the columns fitted that way."""
    p, names = table.p, table.names
    node, other, variance = fits.owner, fits.neighbour, _by_column(fits, fits.variance, p, 1)
    mutual = knowledge.is_target(other) & knowledge.is_regulator(node)  # the other end judged the pair too
    of_other = (
        variance[other]
        if mutual.all()
        else np.where(mutual, variance[other], _neighbour_variances(table, fits))
    )
    units = np.where(logistic, table.cached(logistic_units), 1)
    divisor = np.where(logistic[node], units[other], 1)
    ends = np.array([node, other])
    scale = weight_per_coefficient(~logistic[ends], np.array([variance[node], of_other]), units[ends])
    limit = np.where(logistic[ends].any(axis=0), np.inf, 1)  # of a partial correlation
    weights = np.clip(fits.coefficient * scale, -limit, limit)

    required = edge_keys(*knowledge.always_adjacent.T)
    keys = edge_keys(node, other)
    pairs = np.union1d(keys, required)
    pair = np.searchsorted(pairs, keys)
    votes = np.bincount(pair, minlength=len(pairs))
    weight = np.bincount(pair, weights, len(pairs)) / np.maximum(votes, 1)
    either = edge_table(*pair_ends(pairs), weight=weight)
    undisputed = (votes == 2) | np.isin(pairs, np.union1d(required, keys[~mutual]))
    rules = {"and": either.assign(selected=undisputed), "or": either}

    # The kernels centre every column. Put the means of 0/1 predictors back into the intercepts.
    shift = fits.coefficient / divisor * np.where(logistic, table.cached(moments).mean, 0)[other]
    intercept = _by_column(fits, fits.intercept, p, np.nan) - np.bincount(node, shift * logistic[node], p)
    nodes = {
        "name": names,
        "penalty": _by_column(fits, fits.penalty, p, np.nan),
        "neighbours": _by_column(fits, fits.size, p, 0),
        "intercept": intercept,
    }
    terms = {"node": names[node], "neighbour": names[other]}
    terms |= {"coefficient": fits.coefficient / divisor, "refitted": fits.refitted / divisor}
    return Estimate(
        rules[rule],
        rules=rules,
        precision=None
        if logistic.any() or knowledge.is_partial
        else sparse_precision(rules[rule], 1 / variance),
        tables={"nodes": pd.DataFrame(nodes), "coefficients": pd.DataFrame(terms)},
    )
