"""The whole inverse of a sparse positive definite matrix.

Nodes with few neighbours are eliminated one by one, and LAPACK inverts the dense rest. Each eliminated
node's row of the inverse is then a short sum of rows that are known, as in a sweep.
"""

import numpy as np
from scipy.linalg import lapack

from dgm.kernels.jit import fast_kernel
from dgm.methods.penalised.rows import combine_rows

_SPARSE = 10  # eliminating a node pays while it is joined to under one in so many of the others


@fast_kernel
def _eliminate(matrix: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, int]:
    """Eliminate in place, fewest neighbours first. Returns an order of the nodes, and how many are left.

    Those come first, and the others follow in the reverse of their elimination.
    """
    p = len(matrix)
    order, members, left = np.arange(p), np.empty(p, np.uint32), p
    while left > 1:
        key = p * p
        for i in range(left):
            key = min(key, degrees[np.uint64(order[i])] * p + i)
        if key // p * _SPARSE > left:
            break
        left -= 1
        node = order[key % p]
        order[key % p], order[left] = order[left], node
        row, size = matrix[node], 0
        for i in range(left):
            if row[np.uint64(order[i])] != 0:
                members[size] = order[i]
                size += 1
        for a in members[:size]:
            share = row[a] / row[node]
            degrees[a] -= 1
            for b in members[:size]:
                degrees[a] += matrix[a, b] == 0
                matrix[a, b] -= share * row[b]
    return order, left


@fast_kernel
def _substitute(matrix: np.ndarray, order: np.ndarray, left: int, inverse: np.ndarray) -> None:
    """Complete `inverse`, of which the lower triangle among the first `left` nodes is known."""
    members, beta = np.empty(len(order), np.int32), np.empty(len(order))
    for k in range(len(order)):
        if k >= left:
            row, size = matrix[order[k]], 0
            for i in range(k):
                if row[np.uint64(order[i])] != 0:
                    members[size], beta[size] = i, -row[order[i]] / row[order[k]]
                    size += 1
            combine_rows(inverse, members, beta, size, inverse[k, :k])
            inverse[k, k] = 1 / row[order[k]]
            for a in range(size):
                inverse[k, k] += beta[a] * inverse[k, members[a]]
        for i in range(k):
            inverse[i, k] = inverse[k, i]


def invert(matrix: np.ndarray, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The inverse with its nodes in some order, and that order. None if the matrix is not definite.

    `degrees` counts each node's neighbours. Both arguments are overwritten.
    """
    order, left = _eliminate(matrix, degrees)
    factor, failed = lapack.dpotrf(
        matrix[np.ix_(order[:left], order[:left])].T, clean=False, overwrite_a=True
    )
    if failed or not (matrix.diagonal() > 0).all():
        return None
    inverse = np.empty_like(matrix)
    inverse[:left, :left] = lapack.dpotri(factor, overwrite_c=True)[0].T
    _substitute(matrix, order, left, inverse)
    return inverse, order
