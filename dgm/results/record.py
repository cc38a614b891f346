"""What a finished fit holds, and the tables and matrices that follow from it."""

import platform
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import BATCH_CELLS, Column, Table
from dgm.errors import DgmWarning, InputError
from dgm.methods.precision import matrices
from dgm.methods.registry import METHODS
from dgm.model.estimate import WEIGHT_IN, Estimate
from dgm.model.training import Training
from dgm.results.correlations import edge_correlations, look_up
from dgm.results.cuts import EDGE_COLUMNS, Cut, CutKeywords, candidates, chosen
from dgm.results.links import signs
from dgm.results.nodes.centrality import centralities, predictability
from dgm.results.nodes.grouping import Grouping, read_modules
from dgm.results.nodes.modules import Modules, find_modules
from dgm.results.overwriting import Inputs, find_inputs

if TYPE_CHECKING:
    from dgm.networks.network import Network

INDEFINITE = (
    "The precision matrix is not positive definite, which does not affect the edges. If you need a matrix "
    "that is, use `precision(refit=True)` or `dgm export --matrix refit`."
)
_LIBRARIES = ("dgm", "numpy", "scipy", "numba", "pandas", "dask", "zarr")


@dataclass(eq=False, repr=False)
class Record:
    """The part of a `Result` that its summary, exports and pictures are made from."""

    estimate: Estimate
    columns: tuple[Column, ...]
    n: int
    settings: dict[str, Any]  # JSON: the method, the seed and every option
    directed: bool = False  # whether the method learns arrows
    reading: list[str] = field(default_factory=list)  # how the data was read
    common_labels: list[str] = field(default_factory=list)  # which a report may show
    versions: dict[str, str] = field(default_factory=dict)
    correlations: pd.DataFrame | None = None  # from `edge_correlations`
    deviations: Any = None  # the sample ones, which a method's own `scale` may shrink
    fitted: "Network | None" = None
    pending: Training | None = None  # the data, until the network has been fitted to it
    inputs: Inputs = field(default_factory=dict)  # the files that were read, which nothing may replace
    folder: Path | None = None  # the run that it was loaded from or saved to

    @classmethod
    def build(
        cls, estimate: Estimate, table: Table, settings: dict[str, Any], training: Training | None = None
    ) -> Self:
        """Add to `estimate` all that is needed later from `table`, which may then change or go."""
        versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        versions["python"] = platform.python_version()
        directed = METHODS[settings["method"]].directed
        result = cls(
            replace(estimate),
            table.columns,
            table.n,
            settings,
            directed,
            list(table.notes),
            versions=versions,
        )
        result.inputs = find_inputs(settings)
        if estimate.precision is not None:
            result.deviations = table.cached(moments).sd
        if estimate.precision is not None and not directed:
            result.correlations = edge_correlations(estimate, table)
        if training and training.table.n * training.table.p <= BATCH_CELLS:
            # Fitting the network can cost more than finding the graph, so it waits until it is wanted.
            result.pending = training.copy()
        elif training:
            result.pending = training
            result._fit_network()
        return result

    def _fit_network(self) -> None:
        if self.pending is None:
            return
        from dgm.networks.training import Trainer, summaries

        try:
            self.fitted = (trainer := Trainer(self.pending)).network()
            self.estimate.tables = self.estimate.tables | summaries(trainer, self.fitted)
        except InputError as error:  # the graph is still worth having
            self.estimate.notes = [*self.estimate.notes, f"No network was fitted to the graph. {error}"]
        self.pending = None

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.settings["method"]

    @property
    def p(self) -> int:
        """The number of variables."""
        return len(self.columns)

    @cached_property
    def names(self) -> np.ndarray:
        """The variables' names, in the order of the matrices' rows and columns."""
        return np.array([column.name for column in self.columns], dtype=object)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Further results as DataFrames by name, such as "preparation", "factors" or a penalty "path"."""
        return {name: table for name, table in self.estimate.tables.items() if not name.startswith("_")}

    @property
    def info(self) -> dict[str, Any]:
        """A dict of what the method chose or learned, such as its penalty or its prior."""
        return self.estimate.info

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each variable's kind as it was modelled: continuous, binary, ordinal or nominal."""
        return np.array([column.kind for column in self.columns])

    @cached_property
    def loadings(self) -> np.ndarray:
        """Each variable's correlation with each hidden factor, as an array with a row for each variable."""
        if (table := self.estimate.tables.get("loadings")) is None:
            return np.empty((self.p, 0))
        return table.set_index("name").reindex(self.names).fillna(0).to_numpy(float)

    @cached_property
    def _found_modules(self) -> Modules:
        return find_modules(self.estimate.edges[self.estimate.edges["selected"]], self.loadings, self.n)

    def partition(self, modules: Grouping | None = None) -> Modules:
        """The modules that the edges and factors show, or else the given ones, by column number."""
        return self._found_modules if modules is None else read_modules(modules, self.columns)

    def centrality(
        self, *, modules: Grouping | None = None, group: str | None = None, rule: str | None = None
    ) -> pd.DataFrame:
        """Each variable's module, and how central it is.

        Parameters
        ----------
        modules : dict, DataFrame or path, optional
            Your own groups of variables, for the bridge strength, in place of those that dgm finds.
        group, rule : str, optional
            As in `edges`.

        Returns
        -------
        DataFrame
            `name`, `module`, then `degree`, `strength`, `expected_influence`, `bridge_strength` and
            `predictability`, each with its 95% interval, and `hub_probability`.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=4, graph="band").data, "inverse")
        >>> result.centrality(modules={"early": ["v0", "v1"], "late": ["v2"]})["module"].tolist()
        ['early', 'early', 'late', 'unassigned']
        """
        partition = self.partition(modules)
        edges = candidates(self.estimate, Cut.parse({"group": group, "rule": rule}))
        if self.estimate.misfit:  # its probabilities only rank the edges, so they give no intervals
            edges = edges.assign(probability=np.nan)
        continuous, sign = self.kinds == "continuous", signs(edges, self.kinds == "nominal")
        explained = predictability(self.estimate, continuous) if group is None else np.full(self.p, np.nan)
        table = pd.DataFrame({"name": self.names, "module": partition.by_variable})
        return table.join(centralities(edges, sign, partition.number, explained, self.n))

    @property
    def nodes(self) -> pd.DataFrame:
        """A DataFrame with a row for each variable: its name, module, centralities and diagnostics."""
        central, labels = self.centrality(), [column.label for column in self.columns]
        columns: dict[Any, Any] = {"name": self.names, "kind": self.kinds}
        columns |= {"degree": central["degree"]} | ({"label": labels} if any(labels) else {}) | dict(central)
        for name, cells in self.tables.get("nodes", pd.DataFrame()).items():
            if name not in (*columns, "node", "variable"):
                columns[name] = cells.to_numpy()
        return pd.DataFrame(columns)

    def cut(self, **cut: Unpack[CutKeywords]) -> pd.DataFrame:
        """Like `edges`, with column numbers for names and with every detail."""
        return chosen(self.estimate, self.names, Cut.parse(cut))

    def edge_list(self, cut: Cut, details: bool = False) -> pd.DataFrame:
        """What `edges` and `differences` give, for a cut that has been checked."""
        edges = chosen(self.estimate, self.names, cut)
        headings = list(edges.columns) if details else EDGE_COLUMNS
        if cut.differences:
            weights = [name for name in edges.columns if name.startswith(WEIGHT_IN)]
            headings = ["source", "target", "probability", *weights, *(["selected"] if details else [])]
        columns = {name: edges[name].to_numpy() for name in headings}
        return pd.DataFrame(columns | {end: self.names[columns[end]] for end in ("source", "target")})

    def edges(
        self,
        *,
        threshold: float | None = None,
        fdr: float | None = None,
        top: int | None = None,
        rule: str | None = None,
        group: str | None = None,
        around: str | Iterable[str] | None = None,
        details: bool = False,
    ) -> pd.DataFrame:
        """The edges as a DataFrame: the method's default selection, or one that you choose.

        Give at most one of `threshold`, `fdr` and `top`. Nothing is fitted again.

        Parameters
        ----------
        threshold : float, optional
            Select the edges with a probability above this.
        fdr : float, optional
            Select as many edges as possible at this false discovery rate, such as 0.05.
        top : int, optional
            Select this many: the most probable, or the strongest.
        rule : {"mean", "and", "or"}, optional
            How to combine the two regressions that judge an edge, in quasi-bayes and the lasso methods.
        group : str, optional
            Give the edges of this group, in a fit with `groups`.
        around : str or list of str, optional
            Keep only the edges of these variables.
        details : bool
            Add the method's further columns, such as p-values.

        Returns
        -------
        DataFrame
            `source`, `target`, the `probability` that the edge exists, its `weight` with a 95% interval
            from `lower` to `upper`, and whether it is `directed`. The most probable edges come first.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=8, graph="band").data, "inverse")
        >>> len(result.edges(top=3))
        3
        """
        limits = {"threshold": threshold, "fdr": fdr, "top": top}
        return self.edge_list(Cut.parse(limits | {"rule": rule, "group": group, "around": around}), details)

    def differences(self, *, details: bool = False, **cut: Unpack[CutKeywords]) -> pd.DataFrame:
        """The pairs whose edge differs between the groups of a fit with `groups`.

        Parameters
        ----------
        details : bool
            Add `selected`.
        **cut
            The `threshold`, `fdr`, `top` and `around` of `edges`.

        Returns
        -------
        DataFrame
            `source`, `target`, the `probability` of a difference, and `weight_<group>` for each group.

        Examples
        --------
        >>> data = dgm.simulate(n=400, p=6).data.assign(arm=["a", "b"] * 200)
        >>> list(dgm.fit(data, groups="arm").differences(fdr=0.1).columns)
        ['source', 'target', 'probability', 'weight_a', 'weight_b']
        """
        return self.edge_list(Cut.parse({**cut, "differences": True}), details)

    def _unit_precision(self) -> Any:
        if self.estimate.precision is None:
            raise InputError(
                "This run has no precision matrix, which exists only when all columns are modelled as "
                "continuous. The edges' weights are in the list of edges."
            )
        return self.estimate.precision

    @cached_property
    def positive_definite(self) -> bool:
        """Whether `precision()` is positive definite. Constant columns are ignored."""
        matrix = matrices.rescaled(self._unit_precision(), np.ones(self.p))
        varying = np.flatnonzero(self.deviations)
        return matrices.is_positive_definite(
            matrix if len(varying) == self.p else matrix[varying][:, varying]
        )

    def _refit(self, cut: CutKeywords) -> Any:
        from dgm.methods.precision.refit import refit

        own, edges = matrices.rescaled(self._unit_precision(), np.ones(self.p)), self.cut(**cut)
        if self.correlations is None:
            raise InputError("Only the graph of an undirected method can be refitted.")
        if cut.get("group") is not None or cut.get("differences"):
            raise InputError(
                "Only the graph of all the rows can be refitted. Fit a group's rows by themselves."
            )
        correlation = look_up(self.correlations, edges, self.p)
        return refit(own, edges["source"].to_numpy(), edges["target"].to_numpy(), correlation)

    def precision(self, *, refit: bool = False, names: bool = False, **cut: Unpack[CutKeywords]) -> Any:
        """The precision matrix, which is the inverse of the covariance matrix.

        It is a `scipy.sparse` array where the estimate is sparse. It is in the data's units, or in normal
        scores for a transformed column, and is conditional on any covariates and hidden factors.

        Parameters
        ----------
        refit : bool
            Give the maximum likelihood estimate on the selected graph, which is positive definite.
        names : bool
            Give a dense DataFrame, with the variables' names on both axes.
        **cut
            The graph to refit, as in `edges`.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=3, graph="band").data, "inverse")
        >>> list(result.precision(names=True).index)
        ['v0', 'v1', 'v2']
        """
        matrix = self._refit(cut) if refit else self._uncut(cut)
        if not refit and not self.positive_definite:
            warnings.warn(INDEFINITE, DgmWarning, stacklevel=2)
        shrunk = None if refit else self.estimate.scale
        matrix = matrices.rescaled(matrix, self.deviations if shrunk is None else shrunk)
        return self.with_names(matrix) if names else matrix

    def partial_correlations(
        self, *, refit: bool = False, names: bool = False, **cut: Unpack[CutKeywords]
    ) -> Any:
        """The matrix of each pair's correlation with all other variables held fixed.

        Its diagonal is 1. It takes the same arguments as `precision`.
        """
        matrix = self._refit(cut) if refit else self._uncut(cut)
        own = None if refit else self.estimate.partial_correlations
        matrix = matrices.partial_correlations(matrix) if own is None else own.copy()
        return self.with_names(matrix) if names else matrix

    def with_names(self, matrix: Any) -> pd.DataFrame:
        """A p x p matrix, dense or sparse, as a DataFrame."""
        return pd.DataFrame(
            matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), self.names, self.names
        )

    def _uncut(self, cut: CutKeywords) -> Any:
        if Cut.parse(cut).given:
            raise InputError(
                "Only the refitted matrix can follow another selection of edges. Ask for the refit as well."
            )
        return self._unit_precision()

    def network(self) -> "Network":
        """The Bayesian network of a directed method, with its parameters fitted to the data.

        Examples
        --------
        >>> network = dgm.fit(dgm.simulate("dag", p=4).data, "search").network()
        >>> list(network.query("v0", given={"v1": 1.5})["v0"])
        ['mean', 'sd']
        """
        self._fit_network()
        if self.fitted is None:
            remedy = "Its summary says why." if self.directed else "Use --method search, pc or dag-mcmc."
            raise InputError(f"This {self.method} run has no Bayesian network. {remedy}")
        return self.fitted
