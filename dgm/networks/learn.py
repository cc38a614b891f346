"""The parameters of a given DAG, from one pass over a table.

A gap removes its row only from the families that it touches.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.graphs.order import as_pairs, topological_order
from dgm.networks.network import Network
from dgm.networks.nodes import Discrete, Gaussian, check_size
from dgm.options import POSITIVE, choice, convert, parse, specs

SMALLEST_SD = 1e-7  # as a share of the column's spread: sums of squares cannot resolve less
SPARE_ROWS = 3  # a configuration needs this many more rows than coefficients for a regression of its own


class Family:
    """A column, its parents, and their sufficient statistics for each configuration of the discrete ones."""

    def __init__(self, columns: Sequence[Column], child: int, parents: Sequence[int]) -> None:
        self.columns, self.child, self.column = columns, child, columns[child]
        self.by = [j for j in parents if columns[j].kind != "continuous"]
        self.linear = [j for j in parents if columns[j].kind == "continuous"]
        self.shape = tuple(len(columns[j].levels) for j in self.by)
        self.discrete = self.column.kind != "continuous"
        if self.discrete and self.linear:
            raise InputError(
                f"The discrete {self.column.name!r} has the continuous parent "
                f"{self.names(self.linear)[0]!r}, which a conditional Gaussian network cannot hold. "
                "Reverse the arc, or bin the parent."
            )
        # Counts of states, or the products of (1, continuous parents, child).
        tail = (len(self.column.levels),) if self.discrete else (len(self.linear) + 2,) * 2
        check_size(self.column.name, self.shape, math.prod(tail))
        self.sums = np.zeros((math.prod(self.shape), *tail))

    def add(self, cells: np.ndarray, gaps: bool) -> None:
        """`cells` holds one variable per row."""
        family = cells[[*self.by, *self.linear, self.child]]
        if gaps:
            family = family[:, ~np.isnan(family).any(axis=0)]
        row = np.zeros(family.shape[1])
        for codes, size in zip(
            family, (*self.shape, self.sums.shape[1])[: len(self.by) + self.discrete], strict=False
        ):
            row = row * size + codes
        row = row.astype(np.intp)
        if self.discrete:
            self.sums += np.bincount(row, minlength=self.sums.size).reshape(self.sums.shape)
            return
        terms = np.vstack([np.ones(len(row)), family[len(self.by) :]])
        if not self.by:
            self.sums += terms @ terms.T
            return
        for i, j in np.ndindex(self.sums.shape[1:]):
            self.sums[:, i, j] += np.bincount(row, terms[i] * terms[j], len(self.sums))

    def names(self, numbers: Sequence[int]) -> list[str]:
        return [self.columns[j].name for j in numbers]

    def table(self, prior_size: float) -> Discrete:
        """The posterior mean when `prior_size` imaginary rows are spread evenly over the table (BDeu)."""
        weights = self.sums + prior_size / self.sums.size
        weights[weights.sum(axis=1) == 0] = 1  # maximum likelihood says nothing of an unseen configuration
        return Discrete(
            self.column.name,
            self.column.levels,
            (weights / weights.sum(axis=1, keepdims=True)).reshape(*self.shape, -1),
            self.names(self.by),
            rows=self.sums.sum(axis=1).reshape(self.shape),
            prior_rows=prior_size / len(self.sums),
        )

    def regression(self, origin: np.ndarray, bayes: bool) -> Gaussian:
        """Least squares, which is also the posterior mean under the prior 1 / variance."""
        pooled = self.sums.sum(axis=0)
        if not pooled[0, 0]:
            raise InputError(f"No row has both {self.column.name!r} and all its parents.")
        sums = np.where(self.sums[:, :1, :1] < len(self.linear) + SPARE_ROWS, pooled, self.sums)
        n = sums[:, 0, 0]
        mean = sums[:, 0, 1:] / n[:, None]
        scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * mean[:, None, :]
        spread = np.sqrt(pooled.diagonal()[1:] / pooled[0, 0])
        spread[spread == 0] = 1
        inverse = _inverse(scatter[:, :-1, :-1] / n[:, None, None], spread[:-1]) / n[:, None, None]
        slopes = np.einsum("cij,cj->ci", inverse, scatter[:, :-1, -1])
        squares = scatter[:, -1, -1] - np.einsum("ci,ci->c", slopes, scatter[:, :-1, -1])
        squares = np.maximum(squares, n * (SMALLEST_SD * spread[-1]) ** 2)
        freedom = np.maximum(n - len(self.linear) - 1, 1)
        mean += origin[[*self.linear, self.child]]
        x, y = mean[:, :-1], mean[:, -1]
        leverage = np.column_stack(
            [1 / n + np.einsum("ci,cij,cj->c", x, inverse, x), inverse.diagonal(0, 1, 2)]
        )
        errors = np.sqrt(leverage * (squares / freedom)[:, None])
        return Gaussian(
            self.column.name,
            (y - np.einsum("ci,ci->c", slopes, x)).reshape(self.shape),
            np.sqrt(squares / (freedom if bayes else n)).reshape(self.shape),
            {
                name: slope.reshape(self.shape)
                for name, slope in zip(self.names(self.linear), slopes.T, strict=True)
            },
            self.names(self.by),
            knots=self.column.knots or None,
            errors=errors.reshape(*self.shape, -1) if bayes else None,
            freedom=freedom.reshape(self.shape) if bayes else None,
        )


def _inverse(covariances: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Pseudo-inverses that drop constant and collinear directions, whatever the columns' units."""
    scale = np.outer(spread, spread)
    values, vectors = np.linalg.eigh(covariances / scale)
    inverted = np.divide(1, values, out=np.zeros_like(values), where=values > SMALLEST_SD**2)
    return (vectors * inverted[:, None, :]) @ vectors.transpose(0, 2, 1) / scale


def fit_network(table: Table, arcs: Any, estimator: str = "posterior", prior_size: float = 1) -> Network:
    """`arcs` are (parent, child) column numbers. `estimator` is "posterior", for its mean, or "ml"."""
    bayes = convert("estimator", choice("posterior", "ml"), estimator) == "posterior"
    prior_size = convert("prior_size", POSITIVE, prior_size)
    topological_order(table.p, arcs, table.names.tolist())
    parents: list[list[int]] = [[] for _ in range(table.p)]
    for parent, child in dict.fromkeys(map(tuple, as_pairs(arcs).tolist())):
        parents[child].append(parent)
    families = [Family(table.columns, child, parents[child]) for child in range(table.p)]
    origin = _add_covariance(table, families) if table.covariance_of else _add_rows(table, families)
    return Network(
        family.table(prior_size * bayes) if family.discrete else family.regression(origin, bayes)
        for family in families
    )


def _add_rows(table: Table, families: Sequence[Family]) -> np.ndarray:
    """Returns where the continuous columns were measured from. A distant origin would cancel digits."""
    origin = np.where(table.kinds == "continuous", np.nan, 0)
    for _, block in table.batches():
        for j in np.flatnonzero(np.isnan(origin)):
            if len(seen := block[~np.isnan(block[:, j]), j]):
                origin[j] = np.median(seen[:99])
        cells = np.subtract(block.T, origin[:, None], order="C")
        gaps = bool(np.isnan(cells).any())
        for family in families:
            family.add(cells, gaps)
    return origin


def _add_covariance(table: Table, families: Sequence[Family]) -> np.ndarray:
    """A covariance matrix tells nothing of the means, which are taken as 0."""
    covariance = table.read()
    for family in families:
        members = [*family.linear, family.child]
        family.sums[0, 0, 0] = table.n
        family.sums[0, 1:, 1:] = covariance[np.ix_(members, members)] * (table.n - 1)
    return np.zeros(table.p)


def fit_named(data: Any, arcs: Any, estimator: str, prior_size: float, reading: Mapping[str, Any]) -> Network:
    """`fit_network` for a user's data and arcs between names."""
    from dgm.data.options import ReadOptions
    from dgm.data.sources import open_table
    from dgm.graphs import Graph

    if unknown := reading.keys() - specs(ReadOptions).keys():
        raise InputError(f"There is no option {listing(sorted(unknown))}.")
    table = open_table(data, parse(ReadOptions, reading))
    number = {name: j for j, name in enumerate(table.names)}
    graph = arcs if isinstance(arcs, Graph) else Graph(arcs)
    if unknown := {str(name) for name in graph.nodes} - number.keys():
        raise InputError(
            f"The data have no variable {listing(sorted(unknown))}. They have {listing(number, 50)}."
        )
    numbered = [(number[str(parent)], number[str(child)]) for parent, child in graph.extension().arcs]
    return fit_network(table, numbered, estimator, prior_size)
