"""How clearly the cells show each edge of a fitted graph.

An edge is judged by its ends' covariance given the columns that could otherwise explain it: those on the
other short paths between them. Their remaining neighbours would only add noise. In a decomposable graph of
exact columns this is the likelihood ratio test, which can be far stronger than either end's own regression.
"""

import numpy as np


def shortcuts(closeness: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The edges whose ends are both closer to a third column. Only those can be the work of its noise."""
    sizes, found = closeness.astype(np.float32), np.zeros_like(edges)
    np.fill_diagonal(sizes, 0)
    source, target = np.nonzero(np.triu(edges))
    found[source, target] = np.minimum(sizes[source], sizes[target]).max(axis=1) > sizes[source, target]
    return found | found.T


def _separators(edges: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For each edge, a mask of the source's neighbours on paths of two or three steps to the target."""
    own, other, each = edges[source], edges[target], np.arange(len(source))
    own[each, target] = other[each, source] = False
    return own & (other | ((other & ~own).astype(np.float32) @ edges.astype(np.float32) > 0))


def shown_covariances(latent: np.ndarray, observed: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each edge's covariance given its separators, and the product of its ends' deviations in the cells.

    The graph is that of `latent`, and `observed` adds the cells' noise. Entry j, k has j's separators.
    """
    source, target = np.nonzero(edges)
    between, precision = _separators(edges, source, target), np.linalg.inv(latent)
    sizes, found = between.sum(axis=1), np.array([np.zeros_like(latent), np.ones_like(latent)])
    for size in np.unique(sizes):
        some = np.flatnonzero(sizes == size)
        ends = source[some], target[some]
        members = np.column_stack([*ends, np.nonzero(between[some])[1].reshape(len(some), size)])
        local = members[:, :, None], members[:, None]
        weights = np.linalg.solve(latent[local], np.eye(size + 2, 2))
        given = np.linalg.inv(weights[:, :2])
        weights = weights @ given  # of the two ends' residuals
        spread = weights.mT @ observed[local] @ weights
        found[0][ends] = -precision[ends] * np.linalg.det(given)
        found[1][ends] = np.sqrt(spread[:, 0, 0] * spread[:, 1, 1])
    return found
