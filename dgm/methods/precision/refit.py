"""Covariance selection (Dempster, 1972): the Gaussian maximum likelihood estimate given a graph.

It minimises tr(R Theta) - log det Theta over the Theta that are zero off the graph. Only the
correlations R on the graph's edges enter, and at the optimum the inverse of Theta equals them.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from dgm.errors import DgmWarning, RunError
from dgm.methods.precision.elimination import Elimination, Inverse, sandwich, symmetric
from dgm.methods.precision.matrices import is_positive_definite

LARGEST_PART = 4_000  # nodes that elimination may leave to be solved as a dense matrix
SHRINKAGE = 0.01  # of the correlations towards 0, where the estimate does not exist
_DIRECT_UP_TO = 3_000  # free entries
_UNBOUNDED = 1e7  # a diagonal past this means that a variable is a function of its neighbours


def _newton(plan: Elimination, rows: np.ndarray, columns: np.ndarray, correlation: np.ndarray) -> Any:
    """Theta's diagonal followed by its entries on the edges, or None if the likelihood is unbounded.

    `rows` and `columns` list the same places. Conjugate gradients solve for each step.
    """
    size = len(rows) - len(correlation)
    wanted = np.concatenate([np.ones(size), correlation])
    copies = np.where(rows == columns, 1.0, 2.0)

    def loss(at: Inverse) -> float:
        return (copies * wanted) @ at.matrix - at.log_det

    def curvature(entries: np.ndarray) -> np.ndarray:
        return copies * inverse.sandwich(entries)

    def precondition(entries: np.ndarray) -> np.ndarray:
        """Theta D Theta on the graph, which would invert the Hessian if the graph were complete."""
        return sandwich(precision, entries / copies, rows, columns)

    hessian, preconditioner = (
        LinearOperator((len(rows),) * 2, product, dtype=float) for product in (curvature, precondition)
    )
    inverse = Inverse(plan, (rows == columns).astype(float))
    for _ in range(200):
        precision = symmetric(inverse.matrix, rows, columns, size)
        descent = copies * (inverse.entries - wanted)
        tolerance = np.clip(np.abs(descent).max(), 1e-3, 0.1)
        small = len(rows) <= _DIRECT_UP_TO
        step, stalled = cg(hessian, descent, rtol=tolerance, maxiter=100 if small else 500, M=preconditioner)
        if stalled and small:  # ill-conditioning slows the iterations, and not a direct solution
            w = np.linalg.inv(precision.toarray())
            across = w[rows][:, columns]
            information = w[rows][:, rows] * w[columns][:, columns] + across * across.T
            step = 2 * np.linalg.solve(information, descent / copies) / copies
        decrement = descent @ step
        if decrement < 1e-10:
            return inverse.matrix + step
        # Near the optimum a full step is safe (the loss is self-concordant), and rounding hides its gain.
        for length in 0.5 ** np.arange(60):
            moved = Inverse(plan, inverse.matrix + length * step)
            if loss(moved) <= (loss(inverse) - 0.1 * length * decrement if decrement > 1e-3 else np.inf):
                break
        inverse = moved
        if inverse.matrix.max() > _UNBOUNDED:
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
        size = len(nodes)
        rows, columns = (np.concatenate([np.arange(size), ends]) for ends in local.reshape(2, -1))
        plan = Elimination(rows, columns, size)
        if plan.dense_size > LARGEST_PART:
            _warn(
                f"{plan.dense_size:,} variables are densely linked, and the refit can handle at most "
                f"{LARGEST_PART:,}. That part of the matrix keeps the method's estimate, shrunk until it is "
                "positive definite."
            )
            kept = _damped(symmetric(own[nodes[rows], nodes[columns]], rows, columns, size))
            theta = kept[rows, columns]
        else:
            theta = _newton(plan, rows, columns, correlation[edges])
        if theta is None:
            shrunk, theta = True, _newton(plan, rows, columns, (1 - SHRINKAGE) * correlation[edges])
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
    return symmetric(np.concatenate([diagonal, off_diagonal]), rows, columns, p)


def _warn(message: str) -> None:
    warnings.warn(message, DgmWarning, stacklevel=4)
