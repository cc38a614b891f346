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
from dgm.methods.nodewise.lasso.candidates import Candidates
from dgm.methods.penalised.regressions import BARRED, FREE, REQUIRED, NodeFits, binary_gain_limit
from dgm.methods.penalised.selection import model_cost
from dgm.model.dataset import Dataset
from dgm.model.knowledge import Knowledge
from dgm.model.regressors import residual_share

PATIENCE = 4  # a scan ends when its criterion has risen by the cost of this many neighbours

Traced = tuple[NodeFits, np.ndarray]  # the fits, and a scan's rows of (node, penalty, size, deviance)


@dataclass(frozen=True)
class LassoPlan:
    """What to fit: the nodes at given penalties or, with none, each at its best by the extended BIC."""

    knowledge: Knowledge
    penalties: np.ndarray = field(default_factory=lambda: np.empty(0))
    gamma: float = 0
    most_cost: float = 0  # a scan also keeps each fit that is best if a neighbour costs up to this
    scaled: bool = False
    logistic: bool = False
    covariates: int = 0  # how many of the table's last columns are in every regression, at no cost
    selecting: bool = True  # a refit with more neighbours than half the rows means nothing, so stop there


def choices(knowledge: Knowledge, p: int) -> int:
    """How many neighbours a node may choose from."""
    return p - 1 if knowledge.regulators is None else int(knowledge.regulators.sum())


def _unpacked(fits: np.ndarray, terms: np.ndarray, path: np.ndarray) -> Traced:
    return NodeFits.unpack(fits, terms), path.reshape(-1, 4)


@dataclass
class _Gaussian:
    table: Table
    plan: LassoPlan
    columns: np.ndarray  # those in play, sorted. Roles, gradients and candidates go by place among them.
    first_candidates = 48

    @cached_property
    def costs(self) -> np.ndarray:
        """Of each number of neighbours: the node's own in one row, and the strictest in another."""
        plan, sizes = self.plan, np.arange(len(self.columns) - self.plan.covariates + 1)
        possible = choices(plan.knowledge, self.table.p - plan.covariates)
        costs = [
            model_cost(sizes, possible, self.table.n, plan.gamma, least) for least in (0, plan.most_cost)
        ]
        return np.pad(costs, ((0, 0), (plan.covariates, 0)))

    @property
    def patience(self) -> float:
        return PATIENCE * self.costs[0, 1 + self.plan.covariates]

    def limit(self, roles: np.ndarray) -> int:
        """The most neighbours that a path may reach."""
        if self.plan.selecting:
            return min(roles.shape[-1], self.table.n // 2 + int((roles == REQUIRED).sum(-1).max()))
        return roles.shape[-1] if self.table.covariance_of else min(roles.shape[-1], self.table.n)

    def trace(self, grams: np.ndarray, labels: np.ndarray, nodes: np.ndarray, roles: np.ndarray) -> Traced:
        basis, plan = np.empty((self.limit(roles), roles.shape[1])), self.plan
        settings = plan.penalties, plan.scaled, self.table.n, self.costs, self.patience
        return _unpacked(*homotopy.trace(grams, labels, nodes, roles, *settings, basis))

    def trace_among(self, candidates: Candidates) -> Traced:
        labels = np.ascontiguousarray(self.columns[candidates.places])
        grams = self.table.cached(correlations).among_each(labels, candidates.sizes)
        return self.trace(grams, labels, np.zeros(len(labels), int), candidates.own_roles())

    def marginal_gradients(self, nodes: np.ndarray) -> np.ndarray:
        return self.table.cached(correlations).rows(nodes, self.columns)

    def gradients(self, fits: NodeFits) -> np.ndarray:
        """For each fit and column, up to its sign, the lasso penalty below which that column would enter."""
        p, ones = self.table.p, np.ones_like(fits.size)
        own = replace(fits, size=ones, neighbour=fits.node).matrix(ones, p)
        return self.table.cached(correlations).combined(own - fits.matrix(fits.coefficient, p), self.columns)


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

    def trace_among(self, candidates: Candidates) -> Traced:
        from dgm.methods.nodewise.lasso.logistic import trace

        z, units = self.table.cached(_standard_columns), self.table.cached(logistic_units)
        settings = self.plan.penalties, self.costs, self.patience, 0.1 if self.plan.selecting else 1e-6
        traced = []
        for places, roles, size in zip(
            candidates.places, candidates.own_roles(), candidates.sizes, strict=True
        ):
            columns, roles = self.columns[places[:size]], roles[:size]
            design = z[columns]
            y = (design[0] > 0).astype(float)
            design[0] = 1
            limits = self.limit(roles), binary_gain_limit(len(y), y.sum())
            traced.append(trace(design, columns, y, (roles == FREE) / units[columns], *settings, *limits))
        return _unpacked(*map(np.concatenate, zip(*traced, strict=True)))

    def marginal_gradients(self, nodes: np.ndarray) -> np.ndarray:
        return super().marginal_gradients(nodes) * np.float32(self.table.cached(logistic_units)[self.columns])

    def gradients(self, fits: NodeFits) -> np.ndarray:
        z = self.table.cached(_standard_columns)
        eta = fits.matrix(fits.coefficient, self.table.p) @ z + fits.intercept[:, None]
        residuals = (z[fits.node] > 0) - (1 + np.tanh(eta / 2)) / 2
        z = z if len(self.columns) == len(z) else z[self.columns]
        units = self.table.cached(logistic_units)[self.columns] / self.table.n
        return np.multiply(residuals @ z.T, units, dtype=np.float32)


def _roles(table: Table, nodes: np.ndarray, columns: np.ndarray, plan: LassoPlan) -> np.ndarray:
    roles, varies = np.full((len(nodes), len(columns)), FREE, np.int8), table.cached(moments).sd > 0
    for pairs, role in ((plan.knowledge.always_adjacent, REQUIRED), (plan.knowledge.never_adjacent, BARRED)):
        if not len(pairs):
            continue
        arcs = np.concatenate([pairs, pairs[:, ::-1]])
        node, other = arcs[np.isin(arcs[:, 0], nodes) & np.isin(arcs[:, 1], columns)].T
        roles[np.searchsorted(nodes, node), np.searchsorted(columns, other)] = role
    own = columns[: len(columns) - plan.covariates]
    roles[:, np.flatnonzero(~varies[own] | ~plan.knowledge.is_regulator(own))] = BARRED
    roles[np.arange(len(nodes)), np.searchsorted(columns, nodes)] = BARRED
    roles[~varies[nodes]] = BARRED
    roles[:, len(own) :] = REQUIRED
    return roles


def _among_candidates(model: _Gaussian, nodes: np.ndarray, roles: np.ndarray) -> Traced:
    plan, first = model.plan, np.full(len(nodes), model.first_candidates)
    candidates = Candidates.required(np.searchsorted(model.columns, nodes), roles)
    candidates = candidates.widened(model.marginal_gradients(nodes), np.full(len(nodes), -1.0), first)
    found, paths = [], []
    while True:
        fits, path = model.trace_among(candidates)
        last = fits.take(np.flatnonzero(np.diff(fits.node, append=-1)))  # each node's least penalised
        bounds = (last.penalty + 1e-6) * (np.sqrt(last.variance) if plan.scaled else 1)
        bounds[plan.selecting & (last.size >= model.table.n // 2)] = np.inf
        wider = candidates.widened(model.gradients(last), bounds, model.first_candidates // 2 + 2 * last.size)
        missed = wider.sizes > candidates.sizes
        found.append(vars(fits.take(np.flatnonzero(~np.isin(fits.node, last.node[missed])))))
        paths.append(path[~np.isin(path[:, 0], last.node[missed])])
        if not missed.any():
            break
        candidates = wider.where(missed)
    fits, path = NodeFits.join(found), np.concatenate(paths)
    return fits.take(np.argsort(fits.node, kind="stable")), path[np.argsort(path[:, 0], kind="stable")]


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
    return model.trace(table.cached(correlation_matrix)[None], columns[None], nodes, roles)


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
