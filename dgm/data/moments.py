"""Means, spreads and correlations of a table, in one pass over its rows and in bounded memory.

Call these through `table.cached`. They take cells as they are stored, so levels count as 0, 1, 2...
A constant column has correlation 0 with every other.
"""

from typing import NamedTuple

import numpy as np

from dgm.data.table import Table


class Moments(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray  # divisor n - 1, with the `unseen` variance; exactly 0 for a constant column

    def standardise(self, block: np.ndarray, n: int) -> np.ndarray:
        """Centre and scale rows so that each whole column has length 1."""
        scale = np.divide(1, self.sd * np.sqrt(n - 1), out=np.zeros_like(self.sd), where=self.sd > 0)
        centred = block - self.mean
        centred *= scale
        return centred


def moments(table: Table) -> Moments:
    if table.covariance_of:
        return Moments(np.zeros(table.p), np.sqrt(table.read().diagonal()))
    # Measuring from the first row keeps a distant origin from cancelling digits.
    origin = table.read(slice(0, 1))[0]
    mean, squares = np.zeros(table.p), np.zeros(table.p)
    for rows, block in table.batches():
        block = block - origin
        block_mean = block.mean(axis=0)
        block -= block_mean
        gap, share = block_mean - mean, len(block) / rows.stop
        squares += np.einsum("ij,ij->j", block, block) + gap**2 * rows.start * share
        mean += gap * share
    # The spread is about the rounded mean, or columns that vary in their last bits could correlate above 1.
    centre = origin + mean
    squares += table.n * (centre - origin - mean) ** 2
    squares /= [1 - column.unseen for column in table.columns]
    return Moments(centre, np.sqrt(squares / (table.n - 1)))


def correlation_matrix(table: Table) -> np.ndarray:
    """All p x p correlations, in float64."""
    spread = table.cached(moments)
    if table.covariance_of:
        scale = np.divide(1, spread.sd, out=np.zeros(table.p), where=spread.sd > 0)
        matrix = table.read() * np.outer(scale, scale)
    else:
        blocks = (spread.standardise(block, table.n) for _, block in table.batches())
        first = next(blocks)
        matrix = first.T @ first
        for block in blocks:
            matrix += block.T @ block
    np.fill_diagonal(matrix, 1)
    return matrix


def unit_columns(table: Table) -> np.ndarray:
    """The standardised columns as the rows of a p x n float32 array: products of rows are correlations."""
    spread = table.cached(moments)
    columns = np.empty((table.p, table.n), np.float32)
    for rows, block in table.batches():
        columns[:, rows] = spread.standardise(block, table.n).T
    return columns
