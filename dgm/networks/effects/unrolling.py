"""A network that was fitted with lags, laid out over more steps of time.

In the fitted network the past has no parents. But a change two steps ago also moves the values of one step
ago, by the same equations that hold now. So those steps get the equations too, and a past of their own.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from dgm.graphs.pdag import Pdag
from dgm.kernels.least_squares import SMALLEST_VARIANCE
from dgm.model.lags import lagged_name
from dgm.networks.effects.moments import Moments
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Node

ROWS_PER_COLUMN = 2  # with fewer, a regression on all the other steps cannot tell the earlier ones' moments


def steps_back(network: Factorisation, lags: int) -> dict[str, tuple[str, int]]:
    """For each node, the variable whose value it is, and how many steps ago."""
    past = {lagged_name(name, lag): (name, lag) for name in network for lag in range(1, lags + 1)}
    return {name: past.get(name, (name, 0)) for name in network}


class Unrolled:
    """A `network` in which the last `steps` steps have parents too. `fitted` nodes keep their numbers."""

    def __init__(self, fitted: Factorisation, lags: int, steps: int) -> None:
        self.fitted, self.lags, self.steps, self.when = fitted, lags, steps, steps_back(fitted, lags)
        self.series = [name for name, lag in self.when.values() if lag == 1]  # a constant has no past
        earlier = [(name, lag) for lag in range(lags + 1, lags + steps + 1) for name in self.series]
        self.network = Factorisation(self._node(*each) for each in [*self.when.values(), *earlier])

    def _earlier(self, name: str, steps: int) -> str:
        variable, lag = self.when[name]
        return lagged_name(variable, lag + steps) if lagged_name(variable, 1) in self.when else name

    def _node(self, variable: str, lag: int) -> Node:
        if lag > self.steps:
            return replace(self.fitted[lagged_name(variable, self.lags)], name=lagged_name(variable, lag))
        node = self.fitted[variable]
        moved: dict[str, Any] = {}
        for field in fields(node):
            if field.name in ("parents", "by"):
                moved[field.name] = [self._earlier(name, lag) for name in getattr(node, field.name)]
            elif field.name in ("coefficients", "offsets"):
                terms = getattr(node, field.name).items()
                moved[field.name] = {self._earlier(name, lag): term for name, term in terms}
        return replace(node, name=lagged_name(variable, lag), **moved)

    def graph(self, graph: Pdag) -> Pdag:
        """A graph of the fitted nodes, repeated at each step."""
        numbers = np.array(
            [
                [self.network.number[self._earlier(name, step)] for name in self.fitted]
                for step in range(self.steps + 1)
            ]
        )
        return Pdag(
            len(self.network.names), *(numbers[:, x].reshape(-1, 2) for x in (graph.arcs(), graph.edges()))
        )

    def moments(self, moments: Moments, n: float) -> Moments | None:
        """Each further step is regressed on the next `lags`, as the data's earliest is on the rest.

        These are the Yule-Walker equations, so a lagged dependence too weak to earn an arc still counts.
        """
        mean, covariance, places = moments.mean, moments.covariance, dict(moments.places)

        def rows(first: int, count: int) -> np.ndarray:
            lags = range(first, first + count)
            return np.concatenate([places[lagged_name(name, lag)] for lag in lags for name in self.series])

        given, own = rows(0, self.lags), rows(self.lags, 1)
        if n < ROWS_PER_COLUMN * len(given):
            return None
        units = np.sqrt(covariance.diagonal()[given]) + (covariance.diagonal()[given] == 0)
        correlation = covariance[np.ix_(given, given)] / np.outer(units, units)
        inverse = np.linalg.pinv(correlation, SMALLEST_VARIANCE, hermitian=True) / np.outer(units, units)
        slopes = covariance[np.ix_(own, given)] @ inverse
        intercept = mean[own] - slopes @ mean[given]
        residual = covariance[np.ix_(own, own)] - slopes @ covariance[np.ix_(given, own)]
        for step in range(1, self.steps + 1):
            later = rows(step, self.lags)
            for name in self.series:
                oldest = places[lagged_name(name, self.lags)]
                places[lagged_name(name, self.lags + step)] = oldest - own[0] + len(mean)
            across = slopes @ covariance[later]
            mean = np.append(mean, intercept + slopes @ mean[later])
            covariance = np.block([[covariance, across.T], [across, residual + across[:, later] @ slopes.T]])
        return Moments(mean, covariance, places)
