"""Covariance selection (Dempster, 1972): the Gaussian maximum likelihood estimate given a graph.

It minimises tr(R Theta) - log det Theta over the Theta that are zero off the graph. Only the
correlations R on the graph's edges enter, and at the optimum the inverse of Theta equals them.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from dgm.errors import DgmWarning, RunError
from dgm.results.precision import is_positive_definite

LARGEST_PART = 5_000  # nodes that are solved together, as a dense matrix
SHRINKAGE = 0.01  # of the correlations towards 0, where the estimate does not exist
_UNBOUNDED = 1e7  # a diagonal past this means that a variable is a function of its neighbours
_GATHERED_CELLS = 100_000


def _symmetric(entries: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Any:
    """The matrix with `entries` at (rows, columns) and at their mirror images."""
    half = sparse.csr_array((np.where(rows == columns, entries / 2, entries), (rows, columns)), (size, size))
    return half + half.T


def _newton(size: int, source: np.ndarray, target: np.ndarray, correlation: np.ndarray) -> np.ndarray | None:
    """Theta's diagonal followed by its entries on the edges, or None if the likelihood is unbounded."""
    rows, columns = (np.concatenate([np.arange(size), ends]) for ends in (source, target))
    wanted = np.concatenate([np.ones(size), correlation])
    copies = np.where(rows == columns, 1.0, 2.0)
    chunks = np.array_split(np.arange(len(rows)), 1 + len(rows) * size // _GATHERED_CELLS)

    def factorise(entries: np.ndarray) -> tuple[np.ndarray, float]:
        factor, failed = lapack.dpotrf(_symmetric(entries, rows, columns, size).toarray(), lower=True)
        return factor, np.inf if failed else (copies * wanted) @ entries - 2 * np.log(factor.diagonal()).sum()

    def curvature(entries: np.ndarray) -> np.ndarray:
        """The Hessian's product: W D W on the graph, where W is the inverse of Theta."""
        half = np.ascontiguousarray((_symmetric(entries, rows, columns, size) @ covariance).T)
        return copies * np.concatenate([np.vecdot(half[rows[k]], covariance[columns[k]]) for k in chunks])

    def precondition(entries: np.ndarray) -> np.ndarray:
        """Theta D Theta on the graph, which would invert the Hessian if the graph were complete."""
        return (precision @ _symmetric(entries / copies, rows, columns, size) @ precision)[rows, columns]

    hessian, preconditioner = (
        LinearOperator((len(rows),) * 2, product, dtype=float) for product in (curvature, precondition)
    )
    theta = (rows == columns).astype(float)
    factor, loss = factorise(theta)
    for _ in range(200):
        lower = lapack.dpotri(factor, lower=True)[0]
        covariance = np.ascontiguousarray(lower + np.tril(lower, -1).T)
        precision = _symmetric(theta, rows, columns, size)
        descent = copies * (covariance[rows, columns] - wanted)
        tolerance = min(0.1, np.abs(descent).max())
        step = cg(hessian, descent, rtol=max(tolerance, 1e-4), maxiter=500, M=preconditioner)[0]
        decrement = descent @ step
        if decrement < 1e-10:
            return theta + step
        # Near the optimum a full step is safe (the loss is self-concordant), and rounding hides its gain.
        for length in 0.5 ** np.arange(60):
            factor, new_loss = factorise(theta + length * step)
            if new_loss <= loss - 0.1 * length * decrement or (decrement < 1e-3 and new_loss < np.inf):
                break
        theta, loss = theta + length * step, new_loss
        if theta.max() > _UNBOUNDED:
            break
    return None


def _leaves(p: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which edges go when leaves are plucked until none is left. They have a closed form."""
    ends = np.concatenate([source, target])
    # Each node keeps the sum of its edges' numbers: once one edge is left, that is its number.
    degree, total = np.bincount(ends, minlength=p), np.zeros(p, np.int64)
    np.add.at(total, ends, np.tile(np.arange(len(source)), 2))
    plucked = np.zeros(len(source), bool)
    for node in np.flatnonzero(degree == 1):
        while degree[node] == 1:
            edge = total[node]
            plucked[edge], degree[node] = True, 0
            node = source[edge] + target[edge] - node
            degree[node] -= 1
            total[node] -= edge
    return plucked


def _damped(matrix: Any) -> Any:
    """Shrink the off-diagonal entries until the matrix is positive definite."""
    diagonal = sparse.diags_array(matrix.diagonal())
    while not is_positive_definite(matrix):
        matrix = 0.9 * matrix + 0.1 * diagonal
    return matrix


def refit(own: Any, source: np.ndarray, target: np.ndarray, correlation: np.ndarray) -> Any:
    """A sparse positive definite precision matrix on the given edges, for columns of variance 1.

    The estimate adds up over pieces that share at most a node: Theta = I + sum(Theta_piece - I).
    `own`, the method's matrix, stands in for a piece that is too large.
    """
    p = own.shape[0]
    leaf = _leaves(p, source, target)
    r = correlation[leaf]
    collinear = 1 - r**2 < 1 / _UNBOUNDED
    shrunk, r = collinear.any(), np.where(collinear, (1 - SHRINKAGE) * r, r)
    diagonal = np.ones(p)
    for ends in (source, target):
        np.add.at(diagonal, ends[leaf], r**2 / (1 - r**2))
    off_diagonal = np.zeros(len(source))
    off_diagonal[leaf] = -r / (1 - r**2)

    core = np.flatnonzero(~leaf)
    graph = sparse.csr_array((np.ones(len(core)), (source[core], target[core])), (p, p))
    part = connected_components(graph, directed=False)[1][source[core]]
    order = np.argsort(part, kind="stable")
    for edges in np.split(core[order], np.flatnonzero(np.diff(part[order])) + 1) if len(core) else ():
        nodes, local = np.unique(np.concatenate([source[edges], target[edges]]), return_inverse=True)
        size, ends = len(nodes), local.reshape(2, -1)
        if size > LARGEST_PART:
            _warn(
                f"{size:,} variables are linked by cycles, and the likelihood is maximised for up to "
                f"{LARGEST_PART:,}. They keep the method's estimate, shrunk until it is positive definite."
            )
            rows, columns = (np.concatenate([np.arange(size), end]) for end in ends)
            kept = _damped(_symmetric(own[nodes[rows], nodes[columns]], rows, columns, size))
            theta = kept[rows, columns]
        else:
            theta = _newton(size, *ends, correlation[edges])
        if theta is None:
            shrunk, theta = True, _newton(size, *ends, (1 - SHRINKAGE) * correlation[edges])
        if theta is None:
            raise RunError("The refit did not converge.")
        diagonal[nodes] += theta[:size] - 1
        off_diagonal[edges] = theta[size:]
    if shrunk:
        _warn(
            "The likelihood has no maximum on this graph (collinear columns, or too few rows), "
            f"so the correlations concerned were shrunk by {SHRINKAGE:.0%}."
        )
    rows, columns = (np.concatenate([np.arange(p), ends]) for ends in (source, target))
    return _symmetric(np.concatenate([diagonal, off_diagonal]), rows, columns, p)


def _warn(message: str) -> None:
    warnings.warn(message, DgmWarning, stacklevel=4)
