"""A Bayesian network. Its methods import their machinery when called, so a query starts quickly."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs.order import topological_order
from dgm.networks.nodes import Discrete, Gaussian, Node, names_in
from dgm.options import COUNT, FRACTION, choice, convert

if TYPE_CHECKING:
    import pandas as pd

    from dgm.graphs import Graph
    from dgm.networks.inference.answer import Answer
    from dgm.networks.inference.exact import Exact

Evidence = dict[str, Any]  # a discrete variable's position among its states, or a Gaussian one's value
SEED = click.IntRange(min=0)


class Network:
    """A joint distribution: the product of each node's distribution given its parents.

    Gaussian nodes may have parents of either kind, and discrete nodes only discrete ones.
    """

    exact_knots = False  # in a run of dgm 0.1, knots are rows' own values, which are not to be written again

    def __init__(self, nodes: Iterable[Node]) -> None:
        nodes = list(nodes)
        if not nodes or not all(isinstance(node, Node) and isinstance(node.name, str) for node in nodes):
            raise InputError("A network is a list of one or more Discrete or Gaussian nodes, named by text.")
        self.nodes: dict[str, Node] = {node.name: node for node in nodes}
        if len(self.nodes) < len(nodes):
            counts = Counter(node.name for node in nodes)
            raise InputError(f"More than one variable is called {counts.most_common(1)[0][0]!r}.")
        self.names = list(self.nodes)
        for node in nodes:
            self._check_parents(node)
        self.number = {name: j for j, name in enumerate(self.names)}
        self.arcs = [(parent, node.name) for node in nodes for parent in node.parents]
        numbered = [(self.number[parent], self.number[child]) for parent, child in self.arcs]
        self.order = [self.names[j] for j in topological_order(len(nodes), numbered, self.names)]
        self.nodes = {node.name: node.checked(self.discrete_parents(node)) for node in nodes}
        self.discrete = {name: node for name, node in self.nodes.items() if isinstance(node, Discrete)}
        self.gaussian = {name: node for name, node in self.nodes.items() if isinstance(node, Gaussian)}

    def _check_parents(self, node: Node) -> None:
        for i, name in enumerate(node.parents):
            discrete = isinstance(self[name], Discrete)
            if discrete and i >= len(node.by):
                raise InputError(f"{name!r} is discrete, so it has no coefficient in {node.name!r}: use by=.")
            if not discrete and i < len(node.by):
                raise InputError(
                    f"The continuous {name!r} cannot select the distribution of {node.name!r}: a continuous "
                    "variable can be a parent only of another, through a coefficient."
                )
        if len(set(node.parents)) < len(node.parents):
            raise InputError(f"{node.name!r} has the same parent twice.")

    @classmethod
    def fit(
        cls, data: Any, arcs: Any, *, estimator: str = "posterior", prior_size: float = 1, **reading: Any
    ) -> "Network":
        """Estimate the parameters of the DAG `arcs`, pairs of names, from anything that `dgm.fit` reads."""
        from dgm.networks.learn import fit_named

        return fit_named(data, arcs, estimator, prior_size, reading)

    def refit(
        self, data: "pd.DataFrame", *, estimator: str = "posterior", prior_size: float = 1
    ) -> "Network":
        """The same variables, states and arcs, with parameters estimated from `data`."""
        from dgm.networks.learn import fit_network
        from dgm.networks.observations import as_table

        arcs = [(self.number[parent], self.number[child]) for parent, child in self.arcs]
        return fit_network(as_table(self, data), arcs, estimator, prior_size)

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

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (list(self.nodes.values()),)

    @property
    def kind(self) -> str:
        return "discrete" if not self.gaussian else "conditional Gaussian" if self.discrete else "Gaussian"

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        tables = sum(node.table.size - node.table[..., 0].size for node in self.discrete.values())
        return tables + sum(node.sd.size * (len(node.coefficients) + 2) for node in self.gaussian.values())

    @cached_property
    def graph(self) -> "Graph":
        from dgm.graphs import Graph

        return Graph(self.arcs, nodes=self.names)

    def discrete_parents(self, node: Node) -> list[Any]:
        return [self.nodes[name] for name in node.by]

    def ancestry(self, names: Iterable[str]) -> list[str]:
        """`names` and their ancestors, parents first. No other node bears on their distribution."""
        found = set(names)
        for name in reversed(self.order):
            if name in found:
                found.update(self.nodes[name].parents)
        return [name for name in self.order if name in found]

    def d_separated(self, x: Any, y: Any, given: Any = ()) -> bool:
        """Whether the graph makes `x` independent of `y` given `given`. Each is a name or a list of names."""
        return self.graph.d_separated(x, y, given)

    def parameters(self, variables: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """One row per parameter, with its credible interval if the network was fitted."""
        from dgm.networks.parameters import parameter_table

        return parameter_table(self, self._variables(variables), convert("level", FRACTION, level))

    def sample(self, n: int, seed: int = 0) -> "pd.DataFrame":
        """`n` independent rows. Discrete variables are categorical columns of their labels."""
        from dgm.networks.sampling import sample

        return sample(self, convert("n", click.IntRange(min=0), n), convert("seed", SEED, seed))

    def log_likelihood(self, data: "pd.DataFrame", *, by_row: bool = False) -> Any:
        """The log probability, or density, of the rows. Missing cells are summed or integrated out."""
        from dgm.networks.observations import row_log_likelihoods

        rows = row_log_likelihoods(self, data)
        return rows if by_row else float(rows.sum())

    def log_probability(self, given: Mapping[str, Any]) -> float:
        """Of the states or values of some or all variables; minus infinity if they are impossible."""
        return self.exact.log_probability(self._evidence(given))

    def probability(self, given: Mapping[str, Any]) -> float:
        """See `log_probability`, which does not underflow. With a Gaussian variable this is a density."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_probability(given)))

    def query(
        self,
        variables: Any = None,
        given: Mapping[str, Any] | None = None,
        *,
        method: str = "auto",
        samples: int = 100_000,
        seed: int = 0,
    ) -> "Answer":
        """{variable: {state: probability}}, or {variable: {"mean": m, "sd": s}} for a Gaussian one.

        `method` is "exact", "weighting" (likelihood weighting with `samples` and `seed`), or "auto", which
        is exact unless that is too large, and then warns.
        """
        from dgm.networks.inference import marginals

        method = convert("method", choice("auto", "exact", "weighting"), method)
        samples, seed = convert("samples", COUNT, samples), convert("seed", SEED, seed)
        return marginals(self, self._variables(variables), self._evidence(given), method, samples, seed)

    def joint(self, variables: Any, given: Mapping[str, Any] | None = None) -> dict[Any, Any]:
        """{(state, ...): probability} for discrete variables; "mean" and "covariance" for Gaussian ones."""
        return self.exact.joint(self._variables(variables), self._evidence(given))

    def most_probable(self, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The most probable explanation: the likeliest states and values of all variables together."""
        return self.exact.most_probable(self._evidence(given))

    def save(self, path: Any) -> None:
        """Write a .json file or, for a discrete network, a .bif file."""
        from dgm.networks.files import write_network

        write_network(self, path)

    @cached_property
    def exact(self) -> "Exact":
        from dgm.networks.inference.exact import Exact

        return Exact(self)

    def _variables(self, variables: Any) -> list[str]:
        names = () if variables is None else names_in(variables)
        return list(dict.fromkeys(self[name].name for name in names)) or self.names

    def _evidence(self, given: Any) -> Evidence:
        if given is not None and not hasattr(given, "items"):
            raise InputError("Evidence must map variables to states or values, as in {'smoke': 'yes'}.")
        pairs = () if given is None else given.items()
        return {name: _observed(self[name], value) for name, value in pairs}


def _observed(node: Node, value: Any) -> int | float:
    if isinstance(node, Discrete):
        return node.position(value)
    try:
        return float(np.asarray_chkfinite(value, float).item())
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{node.name!r} is continuous, so it needs a finite number, not {value!r}."
        ) from None
