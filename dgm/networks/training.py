"""The network of a run: choose the relations' scales, fit the nodes, and give their noise its shape."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.knots import pooled_knots
from dgm.data.subsets import sample, spread_over, with_declared_levels
from dgm.data.table import Lazy, Table
from dgm.model.lags import steps_back
from dgm.model.ordinal import ordered_columns
from dgm.model.training import Training
from dgm.networks.effects.moments import KNOTS, MOMENTS, SPREADS, is_narrow, summarise
from dgm.networks.learn import choose_nodes, fit_nodes
from dgm.networks.network import Network
from dgm.networks.nodes import Node
from dgm.networks.scales import SCORES, VALUES, ScaledVariable, own_scale, parents_scales, shared_spreads

MOST_ROWS = 20_000  # that choose the scales
ROWS_PER_PARENT = 5  # with fewer, the scales stand
NOT_NORMAL = 20  # Jarque and Bera's statistic


class Trainer:
    """Everything is by the variables' names."""

    def __init__(self, training: Training) -> None:
        self.training, self.table = training, with_declared_levels(training.table)
        self.places: dict[str, list[int]] = {}  # each variable's columns
        for j, name in enumerate(self.table.names):
            self.places.setdefault(name, []).append(j)
        self.skewed = [name for name, places in self.places.items() if len(places) == 2]
        self.when = steps_back(list(self.places), training.history.lags)
        self.parents: dict[str, list[str]] = {name: [] for name in self.places}
        for parent, child in training.arcs:
            self.parents[child].append(parent)
        # The graph is given the covariates, so they are parents of all, and each is of those after it.
        covariates = sorted(
            training.covariates, key=lambda name: not self.table.columns[self.places[name][0]].levels
        )
        for name in self.places:
            if name in covariates or not self.when[name][1]:
                self.parents[name] += covariates[: covariates.index(name) if name in covariates else None]

    @cached_property
    def variables(self) -> dict[str, ScaledVariable]:
        cells, variables = with_declared_levels(self.training.observed or self.table).cached(sample), {}
        cells = cells[spread_over(len(cells), MOST_ROWS)].T
        for name, at in self.places.items():
            unit = float(np.nanstd(cells[at[1]])) if len(at) > 1 else 0
            variables[name] = ScaledVariable(self.table.columns[at[0]], cells[at], unit or 1)
        return variables

    def _seen(self, name: str) -> np.ndarray:
        """The rows in which a variable and all its parents were observed."""
        return ~np.isnan(sum(self.variables[member].cells[0] for member in (name, *self.parents[name])))

    def _can_choose(self, name: str) -> bool:
        least = ROWS_PER_PARENT * (len(self.parents[name]) + 1)
        return not self.training.fixed_scales and bool(self.parents[name]) and self._seen(name).sum() >= least

    def _family(self, name: str) -> tuple[ScaledVariable, list[ScaledVariable]]:
        members, seen = [self.variables[member] for member in (name, *self.parents[name])], self._seen(name)
        child, *parents = members if seen.all() else (replace(x, cells=x.cells[:, seen]) for x in members)
        return child, parents

    @cached_property
    def own(self) -> dict[str, float]:
        """The scale of each variable's equation. Its past has the same, so that equations can be chained."""
        scored = self.training.scored.intersection(self.skewed)
        usual = {name: SCORES if self.when[name][0] in scored else VALUES for name in self.places}
        chosen = {
            name: own_scale(*self._family(name), usual) for name in self.skewed if self._can_choose(name)
        }
        return {name: chosen.get(self.when[name][0], usual[name]) for name in self.places}

    @cached_property
    def curved(self) -> dict[tuple[str, str], float]:
        """The arcs in which the parent is not on its own scale, and the scale that it is on."""
        if not self.skewed:
            return {}
        found: dict[tuple[str, str], float] = {}
        ordered, skewed = self.table.cached(ordered_columns), set(self.skewed)
        for name, parents in self.parents.items():
            if skewed.intersection(parents) and self._can_choose(name):
                in_order = ordered[[self.places[member][0] for member in (*parents, name)]].tolist()
                scales = parents_scales(*self._family(name), self.own, in_order)
                found |= {(p, name): s for p, s in zip(parents, scales, strict=True) if s != self.own[p]}
        return found

    def _design(self) -> tuple[Table, list[tuple[int, int]]]:
        """The variables on their own scales, then on any others that a child needs; and the arcs."""
        scaled = list(dict.fromkeys([*self.own.items(), *((p, s) for (p, _), s in self.curved.items())]))
        number = {key: j for j, key in enumerate(scaled)}
        arcs = [
            (number[parent, self.curved.get((parent, name), self.own[parent])], j)
            for j, (name, parents) in enumerate(self.parents.items())
            for parent in parents
        ]
        if not self.skewed:
            return self.table, arcs
        sources = [self.places[name][0 if scale == SCORES else -1] for name, scale in scaled]
        blends = {j: key for key, j in number.items() if SCORES < key[1] < VALUES}

        def read(rows: slice) -> np.ndarray:
            both = self.table.read(rows)
            block = both[:, sources]
            for j, (name, scale) in blends.items():
                block[:, j] = both[:, self.places[name]] @ self.variables[name].weights(scale)
            return block

        columns = tuple(self.table.columns[j] for j in sources)
        return Table(Lazy((self.table.n, len(columns)), read), columns), arcs

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        """The nodes, as yet without their curves."""
        fit = fit_nodes if self.training.saturated else choose_nodes
        return {node.name: node for node in fit(*self._design())[: len(self.places)]}

    def residuals(self, name: str) -> np.ndarray:
        """A Gaussian node's, in its standard deviations; NaN in the rows that lack any of its family."""
        columns = {}
        for member in (*self.parents[name], name):
            cells = np.nan_to_num(
                self.variables[member].on(self.curved.get((member, name), self.own[member]))
            )
            columns[member] = cells.astype(np.intp) if self.variables[member].column.levels else cells
        mean, _, sd = self._fitted[name].equation(columns)
        return np.where(self._seen(name), (columns[name] - mean) / sd, np.nan)

    @property
    def as_recorded(self) -> list[str]:
        """The skewed variables whose equations are of their values."""
        return [name for name in self.skewed if self.own[name] == VALUES]

    def nodes(self) -> list[Node]:
        nodes = dict(self._fitted)
        for (parent, name), scale in self.curved.items():
            curve = self.variables[parent].curve(self.own[parent], scale)
            nodes[name] = replace(nodes[name], curves=nodes[name].curves | {parent: curve})
        for name in self.as_recorded:
            nodes[name] = replace(nodes[name], noise=_shape(self.residuals(name)))
        changed = {*self.skewed, *(name for _, name in self.curved)}
        return [node.checked(nodes) if name in changed else node for name, node in nodes.items()]

    def network(self) -> Network:
        training = self.training
        return Network(
            self.nodes(),
            checked=True,
            history=training.history,
            adjusted_for=training.adjusted_for,
            unadjusted=Trainer(training.unadjusted).network() if training.unadjusted else None,
        )


def summaries(trainer: Trainer, network: Network) -> dict[str, pd.DataFrame]:
    """The tables that a run keeps for its effects."""
    table, narrow = trainer.table, is_narrow(trainer.table)
    tables = {MOMENTS: pd.DataFrame({"moment": summarise(table) if narrow else np.empty(0)})}
    if as_recorded := trainer.as_recorded:
        knots = [
            (network.number[name], *knot) for name in as_recorded for knot in trainer.variables[name].knots
        ]
        tables[KNOTS] = pd.DataFrame(knots, columns=["node", "value", "score"])
    if narrow and network.gaussian and not table.covariance_of:
        numbers = np.array([network.number[name] for name in network.gaussian])
        a, b, factor = shared_spreads(np.array([*map(trainer.residuals, network.gaussian)]))
        tables[SPREADS] = pd.DataFrame({"a": numbers[a], "b": numbers[b], "factor": factor})
    return tables


def _shape(residuals: np.ndarray) -> tuple[tuple[float, float], ...] | None:
    """Knots from residuals to normal deviates, unless they are normal."""
    from scipy.special import ndtri

    if not len(residuals := residuals[residuals == residuals]):
        return None
    unit = (residuals - residuals.mean()) / (residuals.std() or 1)
    if len(unit) * (np.mean(unit**3) ** 2 / 6 + (np.mean(unit**4) - 3) ** 2 / 24) < NOT_NORMAL:
        return None
    values, counts = np.unique(residuals, return_counts=True)
    knots = pooled_knots(values, ndtri((np.cumsum(counts) - counts / 2) / len(unit)), counts)
    return knots if len(knots) > 1 else None
