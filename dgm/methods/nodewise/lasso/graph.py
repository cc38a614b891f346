"""From each node's regression to one undirected graph."""

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.nodewise.lasso.nodes import logistic_units
from dgm.methods.penalised.regressions import Regressions
from dgm.model.estimate import Estimate, edge_table, sparse_precision
from dgm.model.knowledge import Knowledge


def graph_of(
    table: Table, fits: Regressions, logistic: np.ndarray, knowledge: Knowledge, rule: str
) -> Estimate:
    """`fits` has one fit for each column, in any order; `logistic` marks the columns fitted that way.

    With conditional variances v, node j's coefficient on k implies the partial correlation
    b sqrt(v_k / v_j). A logistic coefficient counts as the linear one with the same average slope,
    except between two binary nodes, where it is the Ising coupling itself.
    """
    p, names, order = table.p, table.names, np.argsort(fits.node)
    node, other, variance = fits.owner, fits.neighbour, fits.variance[order]
    units = np.where(logistic, table.cached(logistic_units), 1)
    divisor = np.where(logistic[node], units[other], 1)
    linear = fits.coefficient * np.where(logistic, units * variance, 1)[node]
    partial = np.clip(linear * np.sqrt(variance[other] / variance[node]), -1, 1)
    weights = np.where(logistic[node] & logistic[other], fits.coefficient / divisor, partial)

    required = edge_keys(*knowledge.always_adjacent.T)
    keys = edge_keys(node, other)
    pairs = np.union1d(keys, required)
    pair = np.searchsorted(pairs, keys)
    votes = np.bincount(pair, minlength=len(pairs))
    weight = np.bincount(pair, weights, len(pairs)) / np.maximum(votes, 1)
    either = edge_table(*pair_ends(pairs), weight=weight)
    rules = {"and": either.assign(selected=(votes == 2) | np.isin(pairs, required)), "or": either}

    # The kernels centre every column. Put the means of 0/1 predictors back into the intercepts.
    shift = fits.coefficient / divisor * np.where(logistic, table.cached(moments).mean, 0)[other]
    intercept = fits.intercept[order] - np.bincount(node, shift * logistic[node], p)
    nodes = {
        "name": names,
        "penalty": fits.penalty[order],
        "neighbours": fits.size[order],
        "intercept": intercept,
    }
    terms = {"node": names[node], "neighbour": names[other]}
    terms |= {"coefficient": fits.coefficient / divisor, "refitted": fits.refitted / divisor}
    return Estimate(
        rules[rule],
        rules=rules,
        precision=None if logistic.any() else sparse_precision(rules[rule], 1 / variance),
        tables={"nodes": pd.DataFrame(nodes), "coefficients": pd.DataFrame(terms)},
    )
