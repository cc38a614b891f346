"""The graphs along a path of penalties, refitted node by node for choosing among them."""

from dataclasses import replace

import numpy as np

from dgm.data.moments import correlation_matrix
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.kernels import cholesky
from dgm.kernels.cholesky import ROUNDING
from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.regressions import NodeFits, gaussian_deviance
from dgm.methods.precision.glasso.blocks import independent_blocks, restricted, subproblems
from dgm.methods.precision.glasso.solver import Penalty, advance, regressions, start

_TOLERANCE = 1e-3  # as a share of the penalty: enough to settle which entries are 0
_MOST_SWEEPS = 100


@fast_kernel
def _refit(
    correlation: np.ndarray, neighbours: np.ndarray, sizes: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's least-squares deviance and coefficients. Only its first n / 2 neighbours count."""
    deviances, coefficients, first = np.empty(len(sizes)), np.zeros(len(neighbours)), 0
    for j in range(len(sizes)):
        size = min(sizes[j], n // 2)
        gram, members, beta = np.empty((size, size)), neighbours[first:], coefficients[first:]
        for a in range(size):
            beta[a] = correlation[j, members[a]]
            for b in range(a + 1):
                gram[a, b] = correlation[members[a], members[b]]
        cholesky.solve(gram, beta, size)
        variance = 1.0
        for a in range(size):
            variance -= beta[a] * correlation[j, members[a]]
        deviances[j] = gaussian_deviance(max(variance, ROUNDING), size, n)
        first += sizes[j]
    return deviances, coefficients


def _fits(table: Table, penalty: Penalty) -> Arrays:
    correlation, found = table.cached(correlation_matrix), [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    # Among near-copies the graph turns on the last digits of the correlations.
    scale = min(penalty.level, max(abs(1 - penalty.level * penalty.l1_ratio), 1e-4))
    for columns in subproblems(independent_blocks(correlation, penalty)):
        problem = restricted(correlation, penalty, columns)
        state = start(*problem)
        advance(state, *problem, _TOLERANCE * scale, _MOST_SWEEPS)
        node, other, beta = regressions(state)
        found.append((columns[node], columns[other], beta))
    node, other, beta = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-np.abs(beta), node))
    other, sizes, zeros = other[order], np.bincount(node, minlength=table.p), np.zeros(table.p)
    deviance, refitted = _refit(correlation, other, sizes, table.n)
    per_node = np.arange(table.p), sizes, zeros + penalty.level, deviance, zeros, zeros, zeros, zeros + 1
    return vars(NodeFits(*per_node, other, beta[order], refitted))


def follow(penalty: Penalty, table: Table, levels: np.ndarray) -> NodeFits:
    """Each node's neighbours at each of the `levels`."""
    return NodeFits.join([_fits(table, replace(penalty, level=level)) for level in levels])
