"""The nodes of a network and how they are joined: all that inference, sampling and the writers need."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs.order import topological_order
from dgm.model.lags import History
from dgm.networks.nodes import Discrete, Gaussian, Node

Evidence = dict[str, Any]  # a discrete variable's position among its states, or a Gaussian one's value


def observed(node: Node, value: Any) -> int | float:
    """A state or value as it stands in `Evidence`."""
    if not isinstance(node, Gaussian):
        return node.position(value)
    try:
        return float(np.asarray_chkfinite(value, float).item())
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{node.name!r} is continuous, so it needs a finite number, not {value!r}."
        ) from None


class Factorisation:
    """A joint distribution: the product of each node's distribution given its parents.

    The keywords describe a run's network. The first three are those of `Training`. With `exact_knots`, as in
    a run of dgm 0.1, the knots are rows' own values, which are not to be written again. Nodes that are
    `checked` already hold arrays that fit their parents.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        *,
        history: History = History(),  # noqa: B008 (it is immutable)
        adjusted_for: Iterable[str] = (),
        unadjusted: "Factorisation | None" = None,
        exact_knots: bool = False,
        checked: bool = False,
    ) -> None:
        self.history, self.adjusted_for, self.unadjusted = history, tuple(adjusted_for), unadjusted
        self.exact_knots = exact_knots
        nodes = list(nodes)
        if not nodes or not all(isinstance(node, Node) and isinstance(node.name, str) for node in nodes):
            raise InputError("A network is a list of one or more nodes, such as Discrete, named by text.")
        self.nodes: dict[str, Node] = {node.name: node for node in nodes}
        if len(self.nodes) < len(nodes):
            counts = Counter(node.name for node in nodes)
            raise InputError(f"More than one variable is called {counts.most_common(1)[0][0]!r}.")
        self.names = list(self.nodes)
        for node in () if checked else nodes:
            self._check_parents(node)
        self.number = {name: j for j, name in enumerate(self.names)}
        self.arcs = [(parent, node.name) for node in nodes for parent in node.parents]
        numbered = [(self.number[parent], self.number[child]) for parent, child in self.arcs]
        self.order = [self.names[j] for j in topological_order(len(nodes), numbered, self.names)]
        if not checked:
            self.nodes = {node.name: node.checked(self.nodes) for node in nodes}
        self.discrete = {name: node for name, node in self.nodes.items() if not isinstance(node, Gaussian)}
        self.gaussian = {name: node for name, node in self.nodes.items() if isinstance(node, Gaussian)}

    def _check_parents(self, node: Node) -> None:
        for name in node.parents:
            continuous = isinstance(self[name], Gaussian)
            if name in node.coefficients and not continuous:
                remedy = "by= or offsets=" if isinstance(node, Gaussian) else "offsets="
                raise InputError(
                    f"{name!r} is discrete, so it has no coefficient in {node.name!r}: use {remedy}."
                )
            if name not in node.coefficients and continuous:
                raise InputError(
                    f"The continuous {name!r} has no states to select the distribution of {node.name!r}. "
                    "It takes a coefficient, in a Gaussian, Logistic or Ordinal node."
                )
        if len(set(node.parents)) < len(node.parents):
            raise InputError(f"{node.name!r} has the same parent twice.")

    def __getitem__(self, name: str) -> Node:
        if not isinstance(name, str) or name not in self.nodes:
            folded = {known.casefold(): known for known in self.names}
            close = [folded[match] for match in get_close_matches(str(name).casefold(), folded, 1)]
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"There is no variable {name!r}.{hint} The variables are {listing(self.names, 50)}."
            )
        return self.nodes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __repr__(self) -> str:
        return (
            f"<{self.kind} network: {len(self.names):,} variables, {len(self.arcs):,} arcs, "
            f"{self.parameter_count:,} parameters>"
        )

    def _about(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("history", "adjusted_for", "unadjusted", "exact_knots")
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._about()), (list(self.nodes.values()),)

    @property
    def kind(self) -> str:
        if not self.gaussian or not self.discrete:
            return "Gaussian" if self.gaussian else "discrete"
        return (
            "mixed" if any(node.coefficients for node in self.discrete.values()) else "conditional Gaussian"
        )

    @property
    def tables(self) -> list[Discrete]:
        return [node for node in self.discrete.values() if isinstance(node, Discrete)]

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        return sum(node.parameter_count for node in self.nodes.values())

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.names}
        for parent, child in self.arcs:
            children[parent].append(child)
        return children

    def relabelled(self, labels: Mapping[str, Mapping[Any, Any]]) -> Self:
        """With other labels for some states: {variable: {old: new}}."""
        if not labels:
            return self
        nodes = self.nodes | {
            name: replace(node, states=[labels[name].get(state, state) for state in node.states])
            for name, node in self.discrete.items()
            if name in labels
        }
        about = self._about()
        about["unadjusted"] = self.unadjusted and self.unadjusted.relabelled(labels)
        return type(self)(nodes.values(), **about, checked=True)

    def discrete_parents(self, node: Node) -> list[Any]:
        return [self.discrete[name] for name in node.parents if name in self.discrete]

    def scores(self, evidence: Evidence) -> dict[str, Any]:
        """The evidence as nodes take it."""
        return {
            name: self.gaussian[name].to_scores(value) if name in self.gaussian else value
            for name, value in evidence.items()
        }

    def ancestry(self, names: Iterable[str]) -> list[str]:
        """`names` and their ancestors, parents first. No other node bears on their distribution."""
        found = set(names)
        for name in reversed(self.order):
            if name in found:
                found.update(self.nodes[name].parents)
        return [name for name in self.order if name in found]
