"""One group's estimate of each pair's weight, given neighbourhoods that all the groups share.

Two neighbours have their partial correlation given both ends' other neighbours. For any other pair that is
nearly the correlation of the two nodes' residuals. A pair with a binary end has its coefficient in that end's
logistic regression instead.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dgm.data.correlations import correlations
from dgm.data.moments import moments, unit_columns
from dgm.data.table import Table, row_batches
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.kernels.pairs import edge_keys
from dgm.model.regressors import unit_regressors

UNKNOWN = 1e6  # the variance of an estimate where one end is constant
_BLOCK = 256


class Effects(NamedTuple):
    """One entry for each pair."""

    weight: np.ndarray
    variance: np.ndarray  # if the rows are normal; that of Fisher's z, for a partial correlation
    kurtosis: np.ndarray  # the factor by which the rows' own tails multiply it


def _grams(
    table: Table, heads: np.ndarray, rest: sparse.csr_array
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of row numbers, and each row's correlations among its `heads` and its entries of `rest`."""
    sizes = np.diff(rest.indptr)
    for size in np.unique(sizes):
        alike, width = np.flatnonzero(sizes == size), heads.shape[1] + size
        for rows in (alike[batch] for batch in row_batches(len(alike), width**2)):
            sets = np.column_stack([heads[rows], rest.indices[rest.indptr[rows, None] + np.arange(size)]])
            grams = table.cached(correlations).among_each(sets.astype(np.int64), np.full(len(rows), width))
            yield rows, grams + 1e-6 * np.eye(width)


def regress(table: Table, neighbours: sparse.csr_array) -> sparse.csr_array:
    """Each node's least-squares coefficients on its row of `neighbours`."""
    coefficients = np.zeros(neighbours.nnz)
    for nodes, grams in _grams(table, np.arange(table.p)[:, None], neighbours):
        places = neighbours.indptr[nodes, None] + np.arange(grams.shape[1] - 1)
        coefficients[places] = np.linalg.solve(grams[:, 1:, 1:], grams[:, 1:, :1])[..., 0]
    return sparse.csr_array((coefficients, neighbours.indices, neighbours.indptr), neighbours.shape)


def _given_both(
    table: Table, neighbours: sparse.csr_array, j: np.ndarray, k: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Partial correlations given the neighbours of either end, and how many those are."""
    own = sparse.eye_array(table.p, format="csr")
    either = neighbours[j] + neighbours[k]
    either = sparse.csr_array(either - either * (own[j] + own[k]))
    either.eliminate_zeros()
    found = np.empty(len(j))
    for pairs, grams in _grams(table, np.column_stack([j, k]), either):
        rest = grams[:, :2, :2] - grams[:, :2, 2:] @ np.linalg.solve(grams[:, 2:, 2:], grams[:, 2:, :2])
        found[pairs] = rest[:, 0, 1] / np.sqrt(rest[:, 0, 0] * rest[:, 1, 1])
    return found, np.diff(either.indptr)


def _residuals(table: Table, coefficients: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """As rows of length 1, and the lengths that they had."""
    unit = table.cached(unit_columns)
    residuals = unit - coefficients.astype(np.float32) @ unit
    lengths = np.maximum(np.linalg.norm(residuals, axis=1), 1e-4)
    return residuals / lengths[:, None], lengths.astype(float)


def _scan(coefficients: sparse.csr_array, floor: float, unit: Unit, nodes: range) -> Arrays:
    residuals = _residuals(unit.table, coefficients)[0]
    products = residuals[nodes.start : nodes.stop] @ residuals[nodes.start :].T
    row, column = np.nonzero(np.triu(np.abs(products) * np.sqrt(unit.table.n) >= floor, 1))
    return {"pairs": edge_keys(nodes.start + row, nodes.start + column)}


def scan(job: Job, neighbours: sparse.csr_array, floor: float) -> np.ndarray:
    """The keys of the pairs whose residuals have a |z| of `floor` or more."""
    tasks = blocks(job.table.p, max(_BLOCK, job.table.p // 64))
    parts = job.map("scan", partial(_scan, regress(job.table, neighbours), floor), tasks)
    return np.concatenate([part["pairs"] for part in parts])


def _linear(
    table: Table, neighbours: sparse.csr_array, j: np.ndarray, k: np.ndarray
) -> tuple[Effects, np.ndarray]:
    """Also each node's conditional standard deviation."""
    coefficients, sizes = regress(table, neighbours), np.diff(neighbours.indptr)
    (residuals, lengths), products, kurtosis = _residuals(table, coefficients), *np.empty((2, len(j)))
    for some in row_batches(len(j), 32 * table.n):
        first, second = residuals[j[some]], residuals[k[some]]
        r = products[some] = np.vecdot(first, second).clip(-0.999, 0.999)
        influence = first * second - r[:, None] * (first * first + second * second) / 2
        kurtosis[some] = table.n * np.vecdot(influence, influence) / (1 - r**2) ** 2
    given, joined = np.maximum(sizes[j], sizes[k]), np.flatnonzero((neighbours + neighbours.T)[j, k])
    products[joined], given[joined] = _given_both(table, neighbours, j[joined], k[joined])
    return Effects(products, 1 / np.maximum(table.n - 3 - given, 1), kurtosis), lengths


def _logistic(
    neighbours: sparse.csr_array, listed: sparse.csr_array, unit: Unit, nodes: np.ndarray
) -> Arrays:
    """Each node's coefficient on every column `listed` for it, by a Newton step from its neighbours' fit."""
    from dgm.kernels.glm import WEAK, fit_categories

    table, columns, rows = unit.dataset.nodes, unit.dataset.cached(unit_regressors), []
    for node in nodes:
        own, tried = neighbours[[node]].indices, listed[[node]].indices
        x, y = np.sqrt(table.n - 1) * columns[np.r_[own, table.p : len(columns)]], columns[node] > 0
        fit = fit_categories(x, y, 2)
        design, others = np.vstack([np.ones(table.n), x]), np.sqrt(table.n - 1) * columns[tried]
        chance = (1 + np.tanh(fit.parameters @ design / 2)) / 2
        weighted = others * (chance * (1 - chance))
        shared = weighted @ design.T
        variance = 1 / (WEAK + np.vecdot(weighted, others) - np.vecdot(shared @ fit.covariance, shared))
        coefficient, member = variance * (others @ (y - chance)), np.searchsorted(tried, own)
        coefficient[member] = fit.parameters[1 : len(own) + 1]
        variance[member] = fit.covariance.diagonal()[1 : len(own) + 1]
        rows.append((np.full(len(tried), node), tried, coefficient, np.sqrt(variance)))
    names = ("node", "other", "coefficient", "error")
    return dict(zip(names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


def _symmetric(p: int, j: np.ndarray, k: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(2 * len(j)), (np.r_[j, k], np.r_[k, j])), (p, p))


def effects(job: Job, neighbours: sparse.csr_array, j: np.ndarray, k: np.ndarray) -> Effects:
    """Of the pairs (j, k), which are in the order of their keys and include all the `neighbours`."""
    table, sd = job.table, job.table.cached(moments).sd
    (weight, variance, kurtosis), lengths = _linear(table, neighbours, j, k)
    binary = (table.kinds == "binary") & (sd > 0)
    if len(nodes := np.flatnonzero(binary)):
        tasks = [nodes[block.start : block.stop] for block in blocks(len(nodes), max(32, len(nodes) // 64))]
        parts = job.map("couplings", partial(_logistic, neighbours, _symmetric(table.p, j, k)), tasks)
        node, other, coefficient, error = (
            np.concatenate([part[name] for part in parts]) for name in parts[0]
        )
        pair = np.searchsorted(edge_keys(j, k), edge_keys(node, other))
        units = np.where(binary, 1 / np.where(sd > 0, sd, 1), lengths)[other]
        ends = np.bincount(pair, minlength=len(j))
        coupling, error = (
            np.bincount(pair, x * units, len(j)) / np.maximum(ends, 1) for x in (coefficient, error)
        )
        weight, variance = np.where(ends > 0, coupling, weight), np.where(ends > 0, error**2, variance)
        kurtosis[ends > 0] = 1
    known = (sd[j] > 0) & (sd[k] > 0)
    return Effects(weight * known, np.where(known, variance, UNKNOWN), np.where(known, kurtosis, 1))
