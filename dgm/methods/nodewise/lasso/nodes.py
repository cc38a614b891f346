"""Fit a block of nodes, whatever the size of the table.

With few columns a Gaussian node searches them all. Otherwise a node is fitted among some candidates,
one matrix product checks the whole block's residuals against every column, and nodes that missed a
column are fitted again with it. So a neighbour that is marginally uncorrelated is still found.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dgm.data.correlations import correlations, is_dense
from dgm.data.moments import correlation_matrix, moments
from dgm.data.table import Table
from dgm.methods.nodewise.lasso import homotopy
from dgm.methods.penalised.regressions import BARRED, FREE, REQUIRED, NodeFits, binary_gain_limit
from dgm.methods.penalised.selection import model_cost
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge
from dgm.model.regressors import residual_share

PATIENCE = 4  # a scan ends when its criterion has risen by the cost of this many neighbours

Flat = tuple[np.ndarray, ...]  # what a kernel returns
Traced = tuple[NodeFits, np.ndarray]  # the fits, and a scan's rows of (node, penalty, size, criterion)


@dataclass(frozen=True)
class LassoPlan:
    """What to fit: the nodes at given penalties or, with none, each at its best by the extended BIC."""

    knowledge: Knowledge
    penalties: np.ndarray = field(default_factory=lambda: np.empty(0))
    gamma: float = 0
    least_cost: float = 0  # for a neighbour
    scaled: bool = False
    logistic: bool = False
    covariates: int = 0  # how many of the table's last columns are in every regression, at no cost
    selecting: bool = True  # a refit with more neighbours than half the rows means nothing, so stop there


def choices(knowledge: Knowledge, p: int) -> int:
    """How many neighbours a node may choose from."""
    return p - 1 if knowledge.regulators is None else int(knowledge.regulators.sum())


@dataclass
class _Gaussian:
    table: Table
    plan: LassoPlan
    columns: np.ndarray  # those in play, sorted. Roles, gradients and candidates go by place among them.
    first_candidates = 48

    @cached_property
    def costs(self) -> np.ndarray:
        plan, p = self.plan, self.table.p - self.plan.covariates
        possible = choices(plan.knowledge, p)
        costs = model_cost(
            np.arange(len(self.columns) - plan.covariates + 1),
            possible,
            self.table.n,
            plan.gamma,
            plan.least_cost,
        )
        return np.pad(costs, (plan.covariates, 0))

    def limit(self, roles: np.ndarray) -> int:
        """The most neighbours that a path may reach."""
        if self.plan.selecting:
            return min(roles.shape[-1], self.table.n // 2 + int((roles == REQUIRED).sum(-1).max()))
        return roles.shape[-1] if self.table.covariance_of else min(roles.shape[-1], self.table.n)

    def trace(self, gram: np.ndarray, nodes: np.ndarray, roles: np.ndarray) -> Flat:
        basis, plan, costs = np.empty((self.limit(roles), len(gram))), self.plan, self.costs
        return homotopy.trace(
            gram, nodes, roles, plan.penalties, plan.scaled, self.table.n, costs, PATIENCE * costs[1], basis
        )

    def trace_each(self, sets: list[np.ndarray], roles: np.ndarray) -> list[Flat]:
        """Fit the first column of each set on the rest."""
        sizes = np.array([len(columns) for columns in sets])
        padded = np.array([np.resize(columns, sizes.max()) for columns in sets])
        grams = self.table.cached(correlations).among_each(self.columns[padded], sizes)
        return [
            self.trace(gram[: len(columns), : len(columns)].copy(), np.zeros(1, int), role[None, columns])
            for gram, columns, role in zip(grams, sets, roles, strict=True)
        ]

    def marginal_gradients(self, nodes: np.ndarray) -> np.ndarray:
        return np.abs(self.table.cached(correlations).rows(nodes, self.columns))

    def gradients(self, fits: NodeFits) -> np.ndarray:
        """For each fit and column, the penalty below which that column would enter."""
        p = self.table.p
        own = replace(fits, size=np.ones_like(fits.size), neighbour=fits.node).matrix(
            np.ones(len(fits.node)), p
        )
        residuals = own - fits.matrix(fits.coefficient, p)
        gradients = np.abs(self.table.cached(correlations).combined(residuals, self.columns))
        if self.plan.scaled:
            gradients /= np.sqrt(fits.variance)[:, None]
        return gradients


def _standard_columns(table: Table) -> np.ndarray:
    columns = np.empty((table.p, table.n))
    for rows, block in table.batches():
        columns[:, rows] = table.cached(moments).standardise(block, table.n).T * np.sqrt(table.n)
    return columns


def logistic_units(table: Table) -> np.ndarray:
    """Each column's standard deviation as a logistic node sees it: 0/1 if binary, and else standardised."""
    sd = table.cached(moments).sd * np.sqrt(1 - 1 / table.n)
    return np.where((table.kinds == "binary") & (sd > 0), sd, 1)


class _Logistic(_Gaussian):
    first_candidates = 12

    def trace_each(self, sets: list[np.ndarray], roles: np.ndarray) -> list[Flat]:
        from dgm.methods.nodewise.lasso.logistic import trace

        z, units = self.table.cached(_standard_columns), self.table.cached(logistic_units)
        tolerance = 0.1 if self.plan.selecting else 1e-6
        traced: list[Flat] = []
        for places, role in zip(sets, roles, strict=True):
            columns = self.columns[places]
            design, role = z[columns], role[places]
            y = (design[0] > 0).astype(float)
            design[0] = 1
            weights = (role == FREE) / units[columns]
            patience = PATIENCE * self.costs[1 + self.plan.covariates]
            limits = self.limit(role), binary_gain_limit(len(y), y.sum())
            traced.append(
                trace(design, y, weights, self.plan.penalties, self.costs, patience, *limits, tolerance)
            )
        return traced

    def marginal_gradients(self, nodes: np.ndarray) -> np.ndarray:
        return super().marginal_gradients(nodes) * self.table.cached(logistic_units)[self.columns]

    def gradients(self, fits: NodeFits) -> np.ndarray:
        z = self.table.cached(_standard_columns)
        eta = fits.matrix(fits.coefficient, self.table.p) @ z + fits.intercept[:, None]
        residuals = (z[fits.node] > 0) - (1 + np.tanh(eta / 2)) / 2
        z = z if len(self.columns) == len(z) else z[self.columns]
        return np.abs(residuals @ z.T) * (self.table.cached(logistic_units)[self.columns] / self.table.n)


def _roles(table: Table, nodes: np.ndarray, columns: np.ndarray, plan: LassoPlan) -> np.ndarray:
    roles, varies = np.full((len(nodes), len(columns)), FREE, np.int8), table.cached(moments).sd > 0
    for pairs, role in ((plan.knowledge.always_adjacent, REQUIRED), (plan.knowledge.never_adjacent, BARRED)):
        arcs = np.concatenate([pairs, pairs[:, ::-1]])
        node, other = arcs[np.isin(arcs[:, 0], nodes) & np.isin(arcs[:, 1], columns)].T
        roles[np.searchsorted(nodes, node), np.searchsorted(columns, other)] = role
    own = columns[: len(columns) - plan.covariates]
    roles[:, np.flatnonzero(~varies[own] | ~plan.knowledge.is_regulator(own))] = BARRED
    roles[np.arange(len(nodes)), np.searchsorted(columns, nodes)] = BARRED
    roles[~varies[nodes]] = BARRED
    roles[:, len(own) :] = REQUIRED
    return roles


def _widened(columns: np.ndarray, gradients: np.ndarray, count: int) -> np.ndarray:
    """`columns`, and the `count` others with the largest gradients. Those that may not enter have -1."""
    best = np.argpartition(gradients, -min(count, len(gradients)))[-count:]
    return np.concatenate([columns, np.sort(best[gradients[best] >= 0])])


def _gathered(model: _Gaussian, sets: list[np.ndarray], traced: list[Flat]) -> Traced:
    """Join single nodes' results, turning positions among their candidates into column numbers."""
    parts = []
    for places, (fits, terms, path) in zip(sets, traced, strict=True):
        columns = model.columns[places]
        fits, terms, path = fits.copy(), terms.copy(), path.copy()
        fits[::8] = path[::4] = columns[0]
        terms[::3] = columns[terms[::3].astype(int)]
        parts.append((fits, terms, path))
    fits, terms, path = map(np.concatenate, zip(*parts, strict=True))
    return NodeFits.unpack(fits, terms), path.reshape(-1, 4)


def _among_candidates(model: _Gaussian, nodes: np.ndarray, roles: np.ndarray) -> Traced:
    sets, own = [], np.searchsorted(model.columns, nodes)
    for node, role, gradients in zip(own, roles, model.marginal_gradients(nodes), strict=True):
        gradients[role != FREE] = -1
        sets.append(
            _widened(np.r_[node, np.flatnonzero(role == REQUIRED)], gradients, model.first_candidates)
        )
    results: dict[int, Flat] = {}
    pending, each = list(range(len(nodes))), max(len(model.plan.penalties), 1)
    while pending:
        tried = [sets[b] for b in pending]
        traced = model.trace_each(tried, roles[pending])
        results.update(zip(pending, traced, strict=True))
        fits = _gathered(model, tried, traced)[0]
        fits = fits.where(np.arange(len(fits.node)) % each == each - 1)  # each node's least penalised
        missed = []
        for b, gradients, penalty, size in zip(
            pending, model.gradients(fits), fits.penalty, fits.size, strict=True
        ):
            gradients[roles[b] == BARRED] = gradients[sets[b]] = -1
            full = model.plan.selecting and size >= model.table.n // 2
            if gradients.max() > penalty + 1e-6 and not full:
                sets[b] = _widened(sets[b], gradients, model.first_candidates // 2 + 2 * size)
                missed.append(b)
        pending = missed
    return _gathered(model, sets, [results[b] for b in range(len(nodes))])


def regress(table: Table, nodes: np.ndarray, plan: LassoPlan) -> Traced:
    """Fit `nodes`, which are in rising order."""
    columns, regulators = np.arange(table.p), plan.knowledge.regulators
    screened = plan.logistic or not is_dense(table)
    if screened and regulators is not None:
        columns = np.union1d(np.r_[np.flatnonzero(regulators), columns[len(regulators) :]], nodes)
    roles = _roles(table, nodes, columns, plan)
    model = (_Logistic if plan.logistic else _Gaussian)(table, plan, columns)
    if screened:
        return _among_candidates(model, nodes, roles)
    fits, terms, path = model.trace(table.cached(correlation_matrix), nodes, roles)
    return NodeFits.unpack(fits, terms), path.reshape(-1, 4)


def fit_nodes(dataset: Dataset, nodes: np.ndarray, plan: LassoPlan) -> Traced:
    """`regress` given the covariates. Every node's figures are on the scale of `dataset.table`."""
    if not plan.logistic or dataset.residuals is None:
        return regress(dataset.table, nodes, plan)
    covariates, share = dataset.covariates.rank, residual_share(dataset)
    fits, path = regress(dataset.regressors, nodes, replace(plan, covariates=covariates))
    is_node = fits.neighbour < dataset.nodes.p
    neighbour = fits.neighbour[is_node]
    fits = replace(
        fits,
        size=fits.size - covariates,
        variance=fits.variance / share[fits.node] ** 2,
        neighbour=neighbour,
        coefficient=fits.coefficient[is_node] * share[neighbour],
        refitted=fits.refitted[is_node] * share[neighbour],
    )
    return fits, path - [0, 0, covariates, 0]
