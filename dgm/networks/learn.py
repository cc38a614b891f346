"""The nodes of a given DAG, fitted to a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from dgm.data.options import ReadOptions
from dgm.data.readers.plain import plain_categories
from dgm.data.sources import open_table
from dgm.data.subsets import sample, with_declared_levels
from dgm.data.table import Column, Table
from dgm.errors import InputError, listing
from dgm.graphs.graph import Graph, as_named_pairs
from dgm.graphs.order import as_pairs, topological_order
from dgm.kernels.glm import FLAT, WEAK
from dgm.model.additive import MOST_PARAMETERS, Additive, fit_additive, is_coarse, size_of
from dgm.model.ordinal import ordered_columns
from dgm.networks.counting import FamilyCounts, cuts_of
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Gaussian, Logistic, Node, Ordinal
from dgm.networks.sufficient import FamilySums, add_up, regressions
from dgm.options import POSITIVE, choice, convert, parse, specs


def _prior_size(estimator: str, prior_size: float) -> float:
    """0 for maximum likelihood."""
    bayes = convert("estimator", choice("posterior", "ml"), estimator) == "posterior"
    return convert("prior_size", POSITIVE, prior_size) * bayes


def _parents(p: int, arcs: Any) -> list[list[int]]:
    parents: list[list[int]] = [[] for _ in range(p)]
    for parent, child in dict.fromkeys(map(tuple, arcs)):
        parents[child].append(parent)
    return parents


@dataclass(frozen=True)
class _Fitter:
    table: Table
    parents: Sequence[list[int]]
    prior_size: float

    @classmethod
    def of(cls, table: Table, arcs: Any, estimator: str, prior_size: float) -> "_Fitter":
        prior_size = _prior_size(estimator, prior_size)
        topological_order(table.p, arcs, table.names.tolist())
        return cls(table, _parents(table.p, as_pairs(arcs).tolist()), prior_size)

    @property
    def bayes(self) -> bool:
        return self.prior_size > 0

    def levels(self, child: int) -> list[int]:
        return [len(self.table.columns[parent].levels) for parent in self.parents[child]]

    def needs_regression(self, child: int) -> bool:
        return bool(self.table.columns[child].levels) and not all(self.levels(child))

    def saturated(self, children: Sequence[int]) -> dict[int, Node]:
        """With parameters of their own for each configuration of the discrete parents."""
        columns = self.table.columns
        families = [FamilySums(columns, j, self.parents[j]) for j in children if not columns[j].levels]
        counts = FamilyCounts(columns, {j: self.parents[j] for j in children if columns[j].levels})
        origin = add_up(self.table, families, counts)
        return {**counts.tables(self.prior_size), **regressions(families, origin, self.bayes)}

    def additive(self, child: int, ordered: np.ndarray) -> tuple[Node, Additive]:
        members = [*self.parents[child], child]
        columns = [self.table.columns[j] for j in members]
        cells = self.table.cached(sample).T[members]
        fit = fit_additive(cells, columns, ordered[members].tolist(), WEAK if self.bayes else FLAT)
        terms, column = list(zip(columns, fit.terms, strict=False)), columns[-1]
        slopes = {parent.name: term for parent, term in terms if not parent.levels}
        offsets = {parent.name: term for parent, term in terms if parent.levels}
        errors = [np.ravel(term.error) for term in (fit.constant, *slopes.values(), *offsets.values())]
        shared: dict[str, Any] = {
            "coefficients": {name: term.estimate for name, term in slopes.items()},
            "offsets": {name: term.estimate for name, term in offsets.items()},
            "errors": np.concatenate(errors) if self.bayes else None,
        }
        if column.levels:
            kind = Ordinal if ordered[child] else Logistic
            constant, cuts = fit.constant.estimate, cuts_of(column)
            rows = np.bincount(
                cells[-1, ~np.isnan(cells).any(axis=0)].astype(np.intp), minlength=len(column.levels)
            )
            return kind(column.name, column.levels, constant, rows=rows, cuts=cuts, **shared), fit
        df = max(fit.rows - fit.parameters + 1, 1)
        sd, knots = math.sqrt(fit.residual / (df if self.bayes else fit.rows)), column.knots or None
        return Gaussian(column.name, fit.constant.estimate, sd, knots=knots, freedom=df, **shared), fit

    def nodes(self, additive: Mapping[int, Node]) -> list[Node]:
        """They need no further checks."""
        nodes = self.saturated([j for j in range(self.table.p) if j not in additive]) | dict(additive)
        named = {node.name: node for node in nodes.values()}
        return [nodes[j].checked(named) if j in additive else nodes[j] for j in range(self.table.p)]

    def prefers_saturated(self, child: int, fit: Additive) -> bool:
        """Whether interactions, and a variance for each configuration, earn their parameters by BIC."""
        levels, states = self.levels(child), len(self.table.columns[child].levels)
        size = math.prod(filter(None, levels)) * (states - 1 if states else levels.count(0) + 2)
        cells = self.table.cached(sample)
        if self.needs_regression(child) or size > fit.rows or (not states and is_coarse(cells[:, child])):
            return False
        members = [*self.parents[child], child]
        family = Table(cells[:, members], tuple(self.table.columns[j] for j in members))
        last = family.p - 1
        counts = FamilyCounts(family.columns, {last: range(last)} if states else {})
        sums = counts if states else FamilySums(family.columns, last, range(last))
        add_up(family, [sums] if isinstance(sums, FamilySums) else [], counts)
        return sums.log_likelihood() - fit.log_likelihood >= (size - fit.parameters) * math.log(fit.rows) / 2


def fit_nodes(table: Table, arcs: Any, estimator: str = "posterior", prior_size: float = 1) -> list[Node]:
    """Tables and conditional Gaussian nodes, and a regression for a category with a continuous parent.

    `arcs` are (parent, child) column numbers. `estimator` is "posterior" or "ml".
    """
    fitter, additive = _Fitter.of(table, arcs, estimator, prior_size), {}
    for child in filter(fitter.needs_regression, range(table.p)):
        ordered = (np.arange(table.p) == child) & (table.kinds == "ordinal")
        additive[child] = fitter.additive(child, ordered)[0]
    return fitter.nodes(additive)


def choose_nodes(table: Table, arcs: Any) -> list[Node]:
    """For a learned graph: unless all columns are plain categories, each node is additive if that fits."""
    fitter, ordered, additive = _Fitter.of(table, arcs, "posterior", 1), table.cached(ordered_columns), {}
    mixed = "continuous" in table.kinds or ordered.any()
    for child, parents in enumerate(fitter.parents if mixed else ()):
        members = [*parents, child]
        small = size_of([table.columns[j] for j in members], ordered[members].tolist()) <= MOST_PARAMETERS
        if fitter.needs_regression(child) or (any(fitter.levels(child)) and small):
            node, fit = fitter.additive(child, ordered)
            if not fitter.prefers_saturated(child, fit):
                additive[child] = node
    return fitter.nodes(additive)


def fit_like(network: Factorisation, table: Table, estimator: str, prior_size: float) -> list[Node]:
    """For a table of the network's variables. Each node keeps its kind, and each state gets a free offset."""
    arcs = [(network.number[parent], network.number[child]) for parent, child in network.arcs]
    fitter, additive = _Fitter.of(table, arcs, estimator, prior_size), {}
    for child, node in enumerate(network.nodes.values()):
        if isinstance(node, Logistic | Ordinal) or (
            isinstance(node, Gaussian) and node.offsets and not node.by
        ):
            ordered = (np.arange(table.p) == child) & isinstance(node, Ordinal)
            additive[child] = fitter.additive(child, ordered)[0]
    return fitter.nodes(additive)


def _numbered(arcs: Any, columns: Sequence[Column]) -> list[tuple[int, int]]:
    number = {column.name: j for j, column in enumerate(columns)}
    pairs = arcs.extension().arcs if isinstance(arcs, Graph) else as_named_pairs(arcs)
    nodes = arcs.nodes if isinstance(arcs, Graph) else chain.from_iterable(pairs)
    rank = {name: k for k, name in enumerate(dict.fromkeys(map(str, nodes)))}  # the order of a table's axes
    if unknown := rank.keys() - number.keys():
        raise InputError(
            f"The data have no variable {listing(sorted(unknown))}. They have {listing(number, 50)}."
        )
    pairs = sorted(pairs, key=lambda pair: rank[str(pair[0])])
    return [(number[str(parent)], number[str(child)]) for parent, child in pairs]


def fit_named(
    data: Any, arcs: Any, estimator: str, prior_size: float, reading: Mapping[str, Any]
) -> list[Node]:
    """`fit_nodes` for a user's data and arcs between names."""
    if not reading and (plain := plain_categories(data)):
        (columns, codes), prior_size = plain, _prior_size(estimator, prior_size)
        counts = FamilyCounts(columns, dict(enumerate(_parents(len(columns), _numbered(arcs, columns)))))
        counts.add_columns(codes)
        return list(counts.tables(prior_size).values())
    if unknown := reading.keys() - specs(ReadOptions).keys():
        raise InputError(f"There is no option {listing(sorted(unknown))}.")
    table = with_declared_levels(open_table(data, parse(ReadOptions, reading)))
    return fit_nodes(table, _numbered(arcs, table.columns), estimator, prior_size)
