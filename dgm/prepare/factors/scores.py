"""Each row's values of the factors, to serve as covariates.

An estimated score u is its factor plus some of the columns' own noise. Conditioning on it would take that
noise out too, and leave the columns negatively correlated. Conditioning on a posterior draw,

    f = sqrt(reliability) u + sqrt(1 - reliability) xi,

leaves exactly the covariance that the model gives them. The draw's noise xi is chosen to be uncorrelated with
the columns, so that it adds no error of its own.
"""

import numpy as np

from dgm.data.correlations import is_dense
from dgm.data.moments import correlation_matrix, moments, unit_columns
from dgm.data.table import Table
from dgm.prepare.factors.search import Factors

_MOST_DECOMPOSED = 3_000  # rows


def signed(vectors: np.ndarray) -> np.ndarray:
    """Each column with its largest entry positive, whatever the order of the entries."""
    return vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])


def _combined(table: Table, weights: np.ndarray) -> np.ndarray:
    spread = table.cached(moments)
    return np.vstack([spread.standardise(block, table.n) @ weights for _, block in table.batches()])


def _unexplained_noise(table: Table, count: int) -> np.ndarray:
    """Orthonormal noise, less its regression on the columns. With very many columns that hardly matters."""
    noise = np.random.default_rng(0).standard_normal((table.n, count))
    noise -= noise.mean(axis=0)
    if is_dense(table):
        spread = table.cached(moments)
        products = sum(spread.standardise(block, table.n).T @ noise[rows] for rows, block in table.batches())
        gram = table.cached(correlation_matrix) + 1e-9 * np.eye(table.p)
        noise -= _combined(table, np.linalg.solve(gram, products))
    return np.linalg.qr(noise)[0]


def _quietest_rows(table: Table, columns: np.ndarray, factors: Factors, stretch: np.ndarray) -> np.ndarray:
    """With too few rows for that: the combinations of rows in which the whitened columns vary least.

    One that holds as much variance as the noise would put back is given length 0.
    """
    whitened = factors.whitening.root * stretch.astype(np.float32) @ table.cached(unit_columns)[columns]
    variances, combinations = np.linalg.eigh(whitened.T @ whitened + np.float32(table.p / table.n))
    return signed(combinations[:, : factors.count]) * np.sqrt(np.clip(1 - variances[: factors.count], 0, 1))


def draw_scores(table: Table, columns: np.ndarray, factors: Factors, scale: np.ndarray) -> np.ndarray:
    """For `factors` of these `columns`, which had length `scale` when the factors were learned."""
    n, p, count = table.n, len(columns), factors.count
    weights = np.zeros((table.p, count))
    stretch = table.cached(moments).sd[columns] * np.sqrt(n - 1) / scale
    weights[columns] = signed(factors.weights) * stretch[:, None]
    estimates = _combined(table, weights)
    if p >= 4 * n:  # even the quietest combination holds too much
        return estimates
    if n > min(p + 2 * count, _MOST_DECOMPOSED):
        noise = _unexplained_noise(table, count)
    else:
        noise = _quietest_rows(table, columns, factors, stretch)
    noise *= np.sqrt(1 - factors.reliabilities)
    return estimates * np.sqrt(1 - np.sum(noise**2, axis=0)) + noise
