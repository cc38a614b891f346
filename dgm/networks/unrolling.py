"""A network that was fitted with lags, laid out over more steps of time.

In the fitted network the past has no parents. But a change two steps ago also moves the values of one step
ago, by the same equations that hold now. So those steps get the equations too, and a past of their own.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from dgm.graphs.pdag import Pdag
from dgm.model.lags import lagged_name, steps_back
from dgm.networks.factorisation import Factorisation
from dgm.networks.nodes import Node


class Unrolled:
    """A `network` in which the last `steps` steps have parents too. `fitted` nodes keep their numbers."""

    def __init__(self, fitted: Factorisation, steps: int) -> None:
        lags = fitted.history.lags
        self.fitted, self.lags, self.steps, self.when = fitted, lags, steps, steps_back(fitted.names, lags)
        self.series = [name for name, lag in self.when.values() if lag == 1]  # a constant has no past
        earlier = [(name, lag) for lag in range(lags + 1, lags + steps + 1) for name in self.series]
        self.network = Factorisation(
            (self._node(*each) for each in [*self.when.values(), *earlier]), checked=True
        )

    def _earlier(self, name: str, steps: int) -> str:
        variable, lag = self.when[name]
        return lagged_name(variable, lag + steps) if lagged_name(variable, 1) in self.when else name

    def _node(self, variable: str, lag: int) -> Node:
        shift = lag if lag <= self.steps else max(lag - self.lags, 0)  # further back, a copy of the oldest
        node = self.fitted[lagged_name(variable, lag - shift)]
        moved: dict[str, Any] = {}
        for field in fields(node):
            if field.name in ("parents", "by"):
                moved[field.name] = tuple(self._earlier(name, shift) for name in getattr(node, field.name))
            elif field.name in ("coefficients", "offsets", "curves"):
                terms = getattr(node, field.name).items()
                moved[field.name] = {self._earlier(name, shift): term for name, term in terms}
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
