"""The graphs along a warm-started path, refitted node by node for choosing among them."""

from dataclasses import replace

import numpy as np

from dgm.data.moments import correlation_matrix
from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.kernels import cholesky
from dgm.kernels.cholesky import ROUNDING
from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.regressions import NodeFits, gaussian_deviance
from dgm.methods.precision.glasso.solver import Penalty, advance, carry_over, independent_blocks, start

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


def _regressions(table: Table, level: float, node: np.ndarray, other: np.ndarray, beta: np.ndarray) -> Arrays:
    order = np.lexsort((-np.abs(beta), node))
    other, sizes, zeros = other[order], np.bincount(node, minlength=table.p), np.zeros(table.p)
    deviance, refitted = _refit(table.cached(correlation_matrix), other, sizes, table.n)
    per_node = np.arange(table.p), sizes, zeros + level, deviance, zeros, zeros, zeros, zeros + 1
    return vars(NodeFits(*per_node, other, beta[order], refitted))


def follow(penalty: Penalty, table: Table, levels: np.ndarray) -> NodeFits:
    """Each node's neighbours at each of the falling `levels`."""
    correlation = table.cached(correlation_matrix)
    found = [[(np.empty(0, int), np.empty(0, int), np.empty(0))] for _ in levels]
    for block in independent_blocks(correlation, replace(penalty, level=levels[-1])):
        if len(block) == 1:
            continue
        own, local = correlation[np.ix_(block, block)], penalty.among(block)
        state = start(own, replace(local, level=levels[0]))
        for k, level in enumerate(levels):
            if k:
                carry_over(state, own, level / levels[k - 1])
            advance(state, own, replace(local, level=level), _TOLERANCE * level, _MOST_SWEEPS)
            node, other = np.divmod(np.flatnonzero(state["coefficients"] != 0), len(block))
            found[k].append((block[node], block[other], state["coefficients"][node, other]))
    columns = (map(np.concatenate, zip(*pieces, strict=True)) for pieces in found)
    return NodeFits.join(
        [_regressions(table, level, *arrays) for level, arrays in zip(levels, columns, strict=True)]
    )
