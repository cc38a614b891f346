"""Correlations on demand, so that neither a p x p matrix nor all the rows need be in memory.

Get them with `table.cached(correlations)`.
"""

from collections.abc import Iterator
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from dgm.data.moments import correlation_matrix, moments, unit_columns
from dgm.data.table import BATCH_CELLS, Table
from dgm.kernels.jit import lean_kernel
from dgm.kernels.products import add_products

DENSE_COLUMNS = 3_000  # up to here the whole matrix is small, and quicker
HELD_BYTES = 2e9  # beyond this the table is read again for each request


class Correlations:
    def rows(self, indices: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Their float32 correlations with every column, or with sorted `columns` that include them."""
        raise NotImplementedError

    def lookup(self, indices: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A matrix that holds their `rows`, each once, and where each of the `indices` is in it."""
        needed = np.unique(indices)
        return self.rows(needed, columns), np.searchsorted(needed, indices)

    def combined(self, weights: Any, columns: np.ndarray | None = None) -> np.ndarray:
        """`weights @ R[:, columns]` as float32, for sparse `weights`. A row costs as one of `rows` does."""
        raise NotImplementedError

    def among_each(self, sets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """For each row of `sets`, the float64 matrix among its first `sizes` columns, padded with zeros."""
        raise NotImplementedError

    def among(self, indices: np.ndarray) -> np.ndarray:
        """The float64 matrix among these columns."""
        return self.among_each(np.asarray(indices, np.int64)[None], np.array([len(indices)]))[0]


def _some(matrix: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    return matrix if columns is None or len(columns) == matrix.shape[1] else matrix[:, columns]


class _Dense(Correlations):
    def __init__(self, table: Table) -> None:
        self.matrix = table.cached(correlation_matrix)

    def rows(self, indices: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        return _some(self.matrix[indices], columns).astype(np.float32, order="C")

    def lookup(self, indices: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            (self.matrix, indices) if len(columns) == len(self.matrix) else super().lookup(indices, columns)
        )

    def combined(self, weights: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return _some(weights @ self.matrix, columns).astype(np.float32)

    def among_each(self, sets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        matrices = np.zeros((*sets.shape, sets.shape[1]))
        _gather(self.matrix, sets, sizes, matrices)
        return matrices


@lean_kernel
def _gather(matrix: np.ndarray, sets: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    for s in range(len(sets)):
        for a in range(sizes[s]):
            row = np.uint64(sets[s, a])
            for b in range(a + 1):
                out[s, a, b] = out[s, b, a] = matrix[row, np.uint64(sets[s, b])]


class _Products(Correlations):
    """Products of the standardised columns."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def _slabs(self) -> Iterator[np.ndarray]:
        """All the columns, as rows, over successive stretches of the observations."""
        table = self.table
        if is_held(table):
            yield table.cached(unit_columns)
        else:
            for _, block in table.batches():
                yield table.cached(moments).standardise(block, table.n).T.astype(np.float32, order="C")

    def rows(self, indices: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        total = reduce(iadd, (slab[indices] @ _some(slab.T, columns) for slab in self._slabs()))
        places = indices if columns is None else np.searchsorted(columns, indices)
        total[np.arange(len(indices)), places] = 1
        return total

    def combined(self, weights: Any, columns: np.ndarray | None = None) -> np.ndarray:
        return reduce(
            iadd, ((weights.astype(np.float32) @ slab) @ _some(slab.T, columns) for slab in self._slabs())
        )

    def among_each(self, sets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        count, width = sets.shape
        matrices, starts = np.zeros((count, width, width)), np.arange(count) * width
        sets, sizes = np.ascontiguousarray(sets, np.int64), np.ascontiguousarray(sizes, np.int64)
        for slab in self._slabs():
            add_products(slab, sets, sizes, sets, sizes, starts, True, matrices.reshape(count * width, width))
        # Rounded columns are not quite of length 1, and two copies must not correlate above 1.
        diagonal = np.arange(width)
        scales = np.maximum(matrices[:, diagonal, diagonal], 0.5) ** -0.5
        matrices *= scales[:, :, None]
        matrices *= scales[:, None]
        matrices[:, diagonal, diagonal] = diagonal < sizes[:, None]
        return matrices


def is_dense(table: Table) -> bool:
    """Whether `correlations` holds the whole `correlation_matrix`."""
    smaller = 8 * table.p**2 <= min(4 * table.n * table.p, HELD_BYTES)
    return table.p <= DENSE_COLUMNS or smaller or bool(table.covariance_of)


def is_held(table: Table) -> bool:
    """Whether `correlations` holds the `unit_columns` instead."""
    return not is_dense(table) and 4 * table.n * table.p <= HELD_BYTES


def correlations(table: Table) -> Correlations:
    return _Dense(table) if is_dense(table) else _Products(table)


def correlation_bytes(table: Table) -> int:
    """The memory that `correlations` needs in each process."""
    held = 16 * table.p**2 if is_dense(table) else min(4 * table.n * table.p, int(HELD_BYTES))
    return held + 32 * min(BATCH_CELLS, table.n * table.p)
