"""A Bayesian network. Its methods import their machinery when called, so a query starts quickly."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from dgm.errors import InputError, listing
from dgm.graphs.graph import Graph
from dgm.model.lags import steps_back
from dgm.networks.factorisation import Evidence, Factorisation, observed
from dgm.networks.inference.answer import Answer
from dgm.networks.inference.engine import SAMPLES, Engine
from dgm.networks.nodes import Discrete, Gaussian, Node, names_in
from dgm.networks.unrolling import Unrolled
from dgm.options import COUNT, FRACTION, choice, convert

if TYPE_CHECKING:
    import pandas as pd

SEED = click.IntRange(min=0)
Values = Mapping[str, Any] | None  # variables' states or values


class Network(Factorisation):
    """A Bayesian network: a DAG, with each variable's distribution given its parents.

    Get one from `result.network()`, `dgm.read_network` or `Network.fit`, or build it from nodes. A query
    takes what was observed as `given`, and what was set by an intervention as `do`.

    Parameters
    ----------
    nodes : list
        A `Discrete`, `Gaussian`, `Logistic` or `Ordinal` node for each variable, in any order.

    Attributes
    ----------
    names : list of str
        The variables. `network[name]` is a variable's node.
    arcs : list of pairs
        The arrows, as (parent, child).
    kind : str
        "discrete", "Gaussian", "conditional Gaussian" or "mixed".
    """

    @classmethod
    def fit(
        cls, data: Any, arcs: Any, *, estimator: str = "posterior", prior_size: float = 1, **reading: Any
    ) -> "Network":
        """Estimate the parameters of a given DAG.

        Parameters
        ----------
        data : DataFrame, array or path
            Anything that `dgm.fit` reads.
        arcs : list of pairs, or Graph
            (parent, child) names.
        estimator : {"posterior", "ml"}
            The posterior mean, or maximum likelihood.
        prior_size : float
            How many imaginary rows the prior of a table of probabilities is worth.
        **reading
            The options of `dgm.import_data`.

        Examples
        --------
        >>> dgm.Network.fit(dgm.simulate(p=3).data, [("v0", "v1")]).arcs
        [('v0', 'v1')]
        """
        from dgm.networks.learn import fit_named

        return cls(fit_named(data, arcs, estimator, prior_size, reading), checked=True)

    def refit(
        self, data: "pd.DataFrame", *, estimator: str = "posterior", prior_size: float = 1
    ) -> "Network":
        """A network with the same graph and states, whose parameters are estimated from `data`.

        `estimator` and `prior_size` are as in `Network.fit`.
        """
        from dgm.networks.learn import fit_like
        from dgm.networks.observations import as_table

        return Network(fit_like(self, as_table(self, data), estimator, prior_size))

    @cached_property
    def graph(self) -> Graph:
        """The DAG, for questions about its structure."""
        return Graph(self.arcs, nodes=self.names)

    def d_separated(self, x: Any, y: Any, given: Any = ()) -> bool:
        """Whether the graph makes `x` independent of `y` given `given`. Each is a name or a list of names.

        Examples
        --------
        >>> from dgm.networks import Discrete, Network
        >>> rain = Discrete("rain", ["no", "yes"], [0.75, 0.25])
        >>> network = Network([rain, Discrete("lawn", ["dry", "wet"], [[0.5, 0.5], [0, 1]], "rain")])
        >>> network.d_separated("rain", "lawn")
        False
        """
        return self.graph.d_separated(x, y, given)

    def parameters(self, variables: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """A DataFrame of the parameters, with credible intervals if the network was fitted to data."""
        from dgm.networks.parameters import parameter_table

        return parameter_table(self, self._variables(variables), convert("level", FRACTION, level))

    def sample(self, n: int, seed: int = 0) -> "pd.DataFrame":
        """Simulate `n` independent rows, as a DataFrame.

        Examples
        --------
        >>> from dgm.networks import Discrete, Network
        >>> rain = Discrete("rain", ["no", "yes"], [0.75, 0.25])
        >>> network = Network([rain, Discrete("lawn", ["dry", "wet"], [[0.5, 0.5], [0, 1]], "rain")])
        >>> network.sample(100, seed=1).shape
        (100, 2)
        """
        from dgm.networks.sampling import sample

        return sample(self, convert("n", click.IntRange(min=0), n), convert("seed", SEED, seed))

    def log_likelihood(self, data: "pd.DataFrame", *, by_row: bool = False) -> Any:
        """The log-likelihood of a DataFrame, or with `by_row` of each row. It may have missing values."""
        from dgm.networks.observations import row_log_likelihoods

        rows = row_log_likelihoods(self._engine, data)
        return rows if by_row else float(rows.sum())

    def log_probability(self, given: Mapping[str, Any], *, do: Values = None) -> float:
        """The logarithm of `probability`, accurate even for tiny ones. Minus infinity means impossible."""
        engine, evidence = self._conditions(given, do)
        return engine.log_probability(evidence)

    def probability(self, given: Mapping[str, Any], *, do: Values = None) -> float:
        """The probability of the states in `given`. If that has a continuous variable, it is a density."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_probability(given, do=do)))

    def query(
        self,
        variables: Any = None,
        given: Values = None,
        *,
        do: Values = None,
        method: str = "auto",
        samples: int = SAMPLES,
        seed: int = 0,
    ) -> Answer:
        """The distribution of each variable, given observations and interventions.

        Parameters
        ----------
        variables : str or list of str, optional
            By default, all.
        given : dict, optional
            The states or values that were observed.
        do : dict, optional
            The states or values that were imposed. Their variables no longer listen to their parents.
        method : {"auto", "exact", "weighting"}
            "auto" is exact where that is possible, and otherwise likelihood weighting.
        samples, seed : int
            For likelihood weighting.

        Returns
        -------
        dict
            {variable: {state: probability}}, or {variable: {"mean": m, "sd": s}} for a Gaussian one.
            A sampled answer has standard errors of the same shape as its attribute `errors`.

        Examples
        --------
        >>> from dgm.networks import Discrete, Network
        >>> rain = Discrete("rain", ["no", "yes"], [0.75, 0.25])
        >>> network = Network([rain, Discrete("lawn", ["dry", "wet"], [[1, 0], [0, 1]], "rain")])
        >>> network.query("rain", given={"lawn": "wet"})
        {'rain': {'no': 0.0, 'yes': 1.0}}
        >>> network.query("rain", do={"lawn": "wet"})
        {'rain': {'no': 0.75, 'yes': 0.25}}
        """
        method = convert("method", choice("auto", "exact", "weighting"), method)
        samples, seed = convert("samples", COUNT, samples), convert("seed", SEED, seed)
        engine, evidence = self._conditions(given, do)
        return engine.marginals(self._variables(variables), evidence, method, samples, seed)

    def joint(self, variables: Any, given: Values = None, *, do: Values = None) -> dict[Any, Any]:
        """The joint distribution of several variables, given observations and interventions.

        It is {(state, ...): probability} if they are discrete, and has a "mean" and a "covariance" if they
        are continuous.

        Examples
        --------
        >>> from dgm.networks import Discrete, Network
        >>> rain = Discrete("rain", ["no", "yes"], [0.75, 0.25])
        >>> network = Network([rain, Discrete("lawn", ["dry", "wet"], [[0.5, 0.5], [0, 1]], "rain")])
        >>> round(network.joint(["rain", "lawn"])["no", "wet"], 3)
        0.375
        """
        engine, evidence = self._conditions(given, do)
        return engine.joint(self._variables(variables), evidence)

    def most_probable(self, given: Values = None, *, do: Values = None) -> dict[str, Any]:
        """The most probable explanation: the likeliest states and values of all variables together.

        Examples
        --------
        >>> from dgm.networks import Discrete, Network
        >>> rain = Discrete("rain", ["no", "yes"], [0.75, 0.25])
        >>> network = Network([rain, Discrete("lawn", ["dry", "wet"], [[0.5, 0.5], [0, 1]], "rain")])
        >>> network.most_probable(given={"lawn": "wet"})["rain"]
        'no'
        """
        engine, evidence = self._conditions(given, do)
        best = engine.most_probable(evidence)
        return {name: best[name] for name in self.names}

    def predict(self, data: Any, variable: str, *, seed: int = 0, **reading: Any) -> "pd.DataFrame":
        """Predict one variable for each row of a table, from the row's other values.

        Parameters
        ----------
        data : DataFrame or path
            Columns are matched by name. A missing cell, an absent column and a state that the network lacks
            are all summed or integrated out. A variable that was cut into levels takes raw values too.
            If the run had lags, each row's past comes from the rows before it.
        variable : str
            What to predict. Its own column, if there is one, is ignored.
        seed : int
            For the rows that have to be sampled.
        **reading
            `missing`, `header`, `sheet` and the like, as for `dgm.fit`.

        Returns
        -------
        DataFrame
            A row for each of the data's, with a column for each state, or `mean` and `sd`.
            `attrs["error"]` is the largest Monte Carlo error of a row, and 0 if all are exact.

        Examples
        --------
        >>> import pandas as pd
        >>> from dgm.networks import Gaussian, Logistic, Network
        >>> network = Network([Gaussian("dose"), Logistic("cured", ["no", "yes"], coefficients={"dose": 2})])
        >>> network.predict(pd.DataFrame({"dose": [0, 1]}), "cured").round(2)
             no   yes
        0  0.50  0.50
        1  0.12  0.88
        """
        from dgm.networks.prediction.table import predict

        return predict(self, data, variable, convert("seed", SEED, seed), reading)

    def save(self, path: Any) -> None:
        """Write a .json file or, for a discrete network, a .bif file."""
        from dgm.networks.writing import write_network

        write_network(self, path)

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self)

    def _conditions(self, given: Values, do: Values) -> tuple[Engine, Evidence]:
        """An intervention is evidence in a network where its variable has no parents (Pearl, 2009)."""
        seen, imposed = self._evidence(given), self._evidence(do)
        if both := [name for name in imposed if name in seen]:
            raise InputError(f"{listing(both)} cannot be both observed and set. Keep --given or --do.")
        if not imposed:
            return self._engine, seen
        when = steps_back(self.names, self.history.lags)
        steps = max(when[name][1] for name in imposed)  # a change in the past also moves the steps since
        nodes = Unrolled(self, steps).network.nodes if steps else self.nodes
        roots = {name: _imposed(self[name], value).checked({}) for name, value in imposed.items()}
        return Engine(Factorisation((nodes | roots).values(), checked=True)), seen | imposed

    def _variables(self, variables: Any) -> list[str]:
        names = () if variables is None else names_in(variables)
        return list(dict.fromkeys(self[name].name for name in names)) or self.names

    def _evidence(self, given: Any) -> Evidence:
        if given is not None and not hasattr(given, "items"):
            raise InputError(
                "Evidence and interventions must map variables to states or values, as in {'smoke': 'yes'}."
            )
        pairs = () if given is None else given.items()
        return {name: observed(self[name], value) for name, value in pairs}


def _imposed(node: Node, value: Any) -> Node:
    """A root with a probability or density of 1 at `value`, so that it adds nothing to the evidence's."""
    if isinstance(node, Gaussian):
        sd = math.exp(node.log_jacobian(value)) / math.sqrt(math.tau)
        return Gaussian(node.name, node.to_scores(value), sd, knots=node.knots)
    return Discrete(node.name, node.states, np.arange(len(node.states)) == value)
