"""The inverse of a sparse positive definite matrix, at the matrix's own entries only.

Rounds of Gaussian elimination remove nodes that have few neighbours and are not adjacent. What remains is
inverted densely, and Takahashi's equations (Erisman and Tinney, 1975) carry the inverse back.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from dgm.kernels.pairs import edge_keys, pair_ends

_DENSE_NODES = 100  # so few are quicker to invert than to eliminate
_MOST_NEIGHBOURS = 32
_GATHERED_CELLS = 100_000


def symmetric(entries: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Any:
    """The sparse matrix with `entries` at (rows, columns) and at their mirror images."""
    half = sparse.csr_array((np.where(rows == columns, entries / 2, entries), (rows, columns)), (size, size))
    return half + half.T


def sandwich(outer: Any, entries: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A D A at (rows, columns), for a symmetric A, sparse or dense, and the D with `entries` there."""
    size = outer.shape[0]
    if size**2 < 50 * len(rows):  # dense products are then quicker than picking entries out
        inner, outer = np.zeros((size, size)), outer.toarray() if sparse.issparse(outer) else outer
        inner[rows, columns] = inner[columns, rows] = entries
        return (outer @ inner @ outer)[rows, columns]
    half = symmetric(entries, rows, columns, size) @ outer
    if sparse.issparse(outer):
        return (outer @ half)[rows, columns]
    half = np.ascontiguousarray(half.T)
    chunks = np.array_split(np.arange(len(rows)), 1 + len(rows) * size // _GATHERED_CELLS)
    return np.concatenate([np.vecdot(half[rows[k]], outer[columns[k]]) for k in chunks])


class _Round(NamedTuple):
    """A spoke joins a pivot to a neighbour. Two spokes of one pivot fill the entry between their ends."""

    pivots: np.ndarray  # this and the next three are places in the vector of entries
    spokes: np.ndarray
    hubs: np.ndarray  # each spoke's pivot
    filled: np.ndarray  # by each ordered pair of spokes
    first: np.ndarray  # the pair's positions in `spokes`
    second: np.ndarray


class Elimination:
    """The plan for matrices with entries at (rows, columns): each pair once, and the diagonal."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, size: int) -> None:
        keys = own = edge_keys(rows, columns)
        ties, rounds = np.random.default_rng(0).random(size), []
        while True:
            a, b = pair_ends(keys)
            nodes, lower, higher = a[a == b], a[a < b], b[a < b]
            a, b = np.concatenate([lower, higher]), np.concatenate([higher, lower])
            degree = np.bincount(a, minlength=size)
            if len(nodes) <= _DENSE_NODES or degree[nodes].min() > _MOST_NEIGHBOURS:
                break
            chosen, rank = np.zeros(size, bool), degree + ties
            chosen[nodes] = degree[nodes] <= min(2 * degree[nodes].min(), _MOST_NEIGHBOURS)
            chosen[a[rank[a] > rank[b]]] = False
            order = np.argsort(a[chosen[a]], kind="stable")
            hub, end = a[chosen[a]][order], b[chosen[a]][order]
            first = np.repeat(np.arange(len(hub)), degree[hub])
            second = np.searchsorted(hub, hub)[first] + np.arange(len(first)) - np.searchsorted(first, first)
            pivots, filled = np.flatnonzero(chosen), edge_keys(end[first], end[second])
            rounds.append(
                _Round(
                    edge_keys(pivots, pivots), edge_keys(hub, end), edge_keys(hub, hub), filled, first, second
                )
            )
            keys = np.union1d(keys[~(chosen[np.array(pair_ends(keys))].any(axis=0))], filled)
        every = np.sort(np.concatenate([keys, *(r.pivots for r in rounds), *(r.spokes for r in rounds)]))
        self.rounds = [
            r._replace(**{name: np.searchsorted(every, getattr(r, name)) for name in r._fields[:4]})
            for r in rounds
        ]
        self.length = len(every)
        self.own, self.rest = np.searchsorted(every, own), np.searchsorted(every, keys)
        self.dense_size = len(nodes)
        self.rest_rows, self.rest_columns = np.searchsorted(np.sort(nodes), pair_ends(keys))

    def forward(self, entries: np.ndarray) -> np.ndarray:
        """Eliminate. Afterwards a spoke holds its multiplier, and `rest` holds the Schur complement."""
        values = np.zeros(self.length, entries.dtype)
        values[self.own] = entries
        for r in self.rounds:
            spokes = values[r.spokes]
            values[r.spokes] = multipliers = spokes / values[r.hubs]
            shares = np.where(r.first == r.second, 1, 0.5)  # a pair comes in both orders
            np.subtract.at(values, r.filled, shares * multipliers[r.first] * spokes[r.second])
        return values

    def backward(self, values: np.ndarray, rest_inverse: np.ndarray) -> np.ndarray:
        """The inverse at the matrix's own entries, from the result of `forward`."""
        inverse = np.zeros_like(values)
        inverse[self.rest] = rest_inverse
        for r in reversed(self.rounds):
            multipliers = values[r.spokes]
            np.subtract.at(inverse, r.spokes[r.first], inverse[r.filled] * multipliers[r.second])
            inverse[r.pivots] = 1 / values[r.pivots]
            np.subtract.at(inverse, r.hubs, multipliers * inverse[r.spokes])
        return inverse[self.own]


class Inverse:
    """W, the inverse of the matrix with these entries, whose `log_det` is NaN if it is not definite."""

    def __init__(self, plan: Elimination, entries: np.ndarray) -> None:
        self.plan, self.matrix, self.log_det = plan, entries, np.nan
        with np.errstate(all="ignore"):
            values = plan.forward(entries)
        rest = symmetric(values[plan.rest], plan.rest_rows, plan.rest_columns, plan.dense_size)
        factor, failed = lapack.dpotrf(rest.toarray(), lower=True)
        pivots = np.concatenate([factor.diagonal() ** 2, *(values[r.pivots] for r in plan.rounds)])
        if not failed and (pivots > 0).all():
            self.log_det = np.log(pivots).sum()
            lower = lapack.dpotri(factor, lower=True)[0]
            self.dense = np.ascontiguousarray(lower + np.tril(lower, -1).T)
            self.rest = self.dense[plan.rest_rows, plan.rest_columns]
            self.entries = plan.backward(values, self.rest)

    def sandwich(self, entries: np.ndarray) -> np.ndarray:
        """W D W for the D with these entries: minus the derivative of W along D, by a complex step."""
        plan, step = self.plan, 1e-100
        values = plan.forward(self.matrix + 1j * step * entries)
        change = sandwich(self.dense, values.imag[plan.rest], plan.rest_rows, plan.rest_columns)
        return -plan.backward(values, self.rest - 1j * change).imag / step
