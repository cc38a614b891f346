"""A finished fit."""

import os
import platform
import sys
import warnings
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import BATCH_CELLS, Column, Table
from dgm.errors import DgmWarning, InputError
from dgm.methods.precision import matrices
from dgm.methods.registry import METHODS
from dgm.model.estimate import Estimate
from dgm.results import cuts, sheets, storage, summary
from dgm.results.correlations import edge_correlations, look_up
from dgm.results.cuts import EDGE_COLUMNS
from dgm.results.overwriting import RESULT_FILES, Inputs, find_inputs, recall_inputs, refuse_input

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

    from dgm.methods.constraint.explain import Explanation
    from dgm.networks.network import Network

NETWORK_FILE = "network.json"
_LIBRARIES = ("dgm", "numpy", "scipy", "numba", "pandas", "dask", "zarr")
_RECORD = ("n", "settings", "directed", "reading", "versions", "correlations", "deviations", "inputs")
_BULKY = ("precision", "partial_correlations", "correlations", "tables")


@dataclass(eq=False, repr=False)
class Result:
    """A learned graph. `dgm.fit` and `dgm.load` return one.

    Where a method takes `**cut`, it takes the `threshold`, `fdr`, `top` and `rule` of `edges`.
    """

    estimate: Estimate
    columns: tuple[Column, ...]
    n: int
    settings: dict[str, Any]  # JSON: the method, the seed and every option
    directed: bool = False  # whether the method learns arrows
    reading: list[str] = field(default_factory=list)  # how the data was read
    versions: dict[str, str] = field(default_factory=dict)
    correlations: pd.DataFrame | None = None  # from `edge_correlations`
    deviations: Any = None  # the sample ones, which a method's own `scale` may shrink
    fitted: "Network | None" = None
    pending: Table | None = None  # the data, until the network has been fitted to it
    inputs: Inputs = field(default_factory=dict)  # the files that were read, which nothing may replace

    @classmethod
    def build(cls, estimate: Estimate, table: Table, settings: dict[str, Any]) -> "Result":
        """Add to `estimate` all that is needed later from `table`, which may then change or go."""
        versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        versions["python"] = platform.python_version()
        directed = METHODS[settings["method"]].directed
        result = cls(
            replace(estimate), table.columns, table.n, settings, directed, list(table.notes), versions
        )
        result.inputs = find_inputs(settings)
        if estimate.precision is not None:
            result.deviations = table.cached(moments).sd
        if estimate.precision is not None and not directed:
            result.correlations = edge_correlations(estimate, table)
        if estimate.dag is not None and table.n * table.p <= BATCH_CELLS:
            # Fitting the network can cost more than finding the graph, so it waits until it is wanted.
            result.pending = replace(table, values=table.read().copy())
        elif estimate.dag is not None:
            result.pending = table
            result._fit_network()
        return result

    def _fit_network(self) -> None:
        if self.pending is None:
            return
        from dgm.networks.learn import fit_network

        try:
            self.fitted = fit_network(self.pending, np.asarray(self.estimate.dag))
        except InputError as error:  # the graph is still worth having
            self.estimate.notes = [*self.estimate.notes, f"No network was fitted to the graph. {error}"]
        self.pending = None

    @property
    def method(self) -> str:
        return self.settings["method"]

    @property
    def p(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> np.ndarray:
        """The variables, in the order of the matrices' rows."""
        return np.array([column.name for column in self.columns], dtype=object)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The method's further results, such as a penalty path or traces."""
        return {name: table for name, table in self.estimate.tables.items() if not name.startswith("_")}

    @property
    def info(self) -> dict[str, Any]:
        """What the method chose or learned, such as its penalty or prior."""
        return self.estimate.info

    @property
    def nodes(self) -> pd.DataFrame:
        """One row per variable: its name, kind and degree, then the method's own figures."""
        edges = self.estimate.edges
        kinds = [column.kind for column in self.columns]
        nodes = pd.DataFrame(
            {"name": self.names, "kind": kinds, "degree": self.degrees(edges[edges["selected"]])}
        )
        own = self.tables.get("nodes", pd.DataFrame())
        repeated = {*nodes.columns, "node", "variable"}
        return nodes.assign(**{name: cells.to_numpy() for name, cells in own.items() if name not in repeated})

    def degrees(self, edges: pd.DataFrame) -> np.ndarray:
        """How many of `edges`, which are between column numbers, meet each variable."""
        return np.bincount(np.concatenate([edges["source"], edges["target"]]), minlength=self.p)

    def cut(self, **cut: Any) -> pd.DataFrame:
        """Like `edges`, with column numbers for names and with every detail."""
        return cuts.cut(self.estimate, self.names, **cut)

    def edges(
        self,
        *,
        threshold: float | None = None,
        fdr: float | None = None,
        top: int | None = None,
        rule: str | None = None,
        details: bool = False,
    ) -> pd.DataFrame:
        """The method's own selection of edges or, with no refit, another one.

        `threshold` takes those with a probability above it, `fdr` the largest set whose mean of
        1 - probability is at most that, and `top` so many of the best. `rule` joins a node-wise
        method's neighbourhoods in another way. `details` adds the method's own columns.
        """
        edges = self.cut(threshold=threshold, fdr=fdr, top=top, rule=rule)
        columns = {name: edges[name].to_numpy() for name in (edges.columns if details else EDGE_COLUMNS)}
        return pd.DataFrame(columns | {end: self.names[columns[end]] for end in ("source", "target")})

    def _unit_precision(self) -> Any:
        if self.estimate.precision is None:
            raise InputError(
                "This run has no precision matrix, which takes a Gaussian model of continuous columns. "
                "The edges' weights are in `edges()`."
            )
        return self.estimate.precision

    @cached_property
    def positive_definite(self) -> bool:
        """Whether the method's precision matrix is, leaving out constant columns."""
        matrix = matrices.rescaled(self._unit_precision(), np.ones(self.p))
        varying = np.flatnonzero(self.deviations)
        return matrices.is_positive_definite(
            matrix if len(varying) == self.p else matrix[varying][:, varying]
        )

    def _refit(self, cut: dict[str, Any]) -> Any:
        from dgm.methods.precision.refit import refit

        own, edges = matrices.rescaled(self._unit_precision(), np.ones(self.p)), self.cut(**cut)
        if self.correlations is None:
            raise InputError("Only the graph of an undirected method can be refitted.")
        correlation = look_up(self.correlations, edges, self.p)
        return refit(own, edges["source"].to_numpy(), edges["target"].to_numpy(), correlation)

    def precision(self, *, refit: bool = False, **cut: Any) -> Any:
        """The p x p inverse covariance in the (transformed) data's units: scipy.sparse if it is sparse.

        `refit` gives the maximum likelihood estimate on the selected graph, which is positive definite.
        """
        matrix = self._refit(cut) if refit else self._uncut(cut)
        if not refit and not self.positive_definite:
            warnings.warn(summary.INDEFINITE, DgmWarning, stacklevel=2)
        shrunk = None if refit else self.estimate.scale
        return matrices.rescaled(matrix, self.deviations if shrunk is None else shrunk)

    def partial_correlations(self, *, refit: bool = False, **cut: Any) -> Any:
        """`precision` as each pair's correlation given all other variables. The diagonal is 1."""
        matrix = self._refit(cut) if refit else self._uncut(cut)
        own = None if refit else self.estimate.partial_correlations
        return matrices.partial_correlations(matrix) if own is None else own.copy()

    def _uncut(self, cut: dict[str, Any]) -> Any:
        if any(value is not None for value in cut.values()):
            raise InputError("The method's own matrix cannot be cut again. Ask for the refit as well.")
        return self._unit_precision()

    def to_networkx(self, **cut: Any) -> "networkx.Graph":
        """Every variable, and an edge for each row of `edges`. A directed method gives a DiGraph.

        There, an edge whose direction is open appears once, with the attribute `directed=False`.
        """
        from dgm.results.export import to_networkx

        return to_networkx(self, cut)

    def network(self) -> "Network":
        """The Bayesian network of a directed method, with its parameters fitted to the data."""
        self._fit_network()
        if self.fitted is None:
            remedy = "Its summary says why." if self.directed else "Use --method search, pc or dag-mcmc."
            raise InputError(f"This {self.method} run has no Bayesian network. {remedy}")
        return self.fitted

    def why(self, a: str, b: str) -> "Explanation":
        """Why the pc method did or did not join two variables."""
        from dgm.methods.constraint.explain import why

        if self.method != "pc":
            raise InputError(f"Only a pc run records why an edge is absent, and this one used {self.method}.")
        return why(self.estimate, self.names, a, b)

    def plot(self, *, ax: "Axes | None" = None, labels: bool | None = None, **cut: Any) -> "Axes":
        """Draw the graph with matplotlib. `labels` names all nodes or none; by default, those that fit."""
        from dgm.results.pictures import figure

        if ax is None:
            from matplotlib import pyplot

            ax = figure.new_axes(pyplot.figure(**figure.canvas(self)))
        return figure.draw(self, ax, labels, cut)

    def export(self, file: str | os.PathLike[str], *, matrix: str | None = None, **cut: Any) -> None:
        """Write a graph, table, matrix, network, figure or report, by the extension of `file`."""
        from dgm.results.export import export

        export(self, Path(file).expanduser(), matrix, cut)

    def summary(self) -> str:
        """What was found, with the notes and warnings."""
        return summary.summary(self)

    def __repr__(self) -> str:
        return f"<dgm.Result {summary.headline(self)[:-1]}>"

    def _repr_html_(self) -> str:
        return summary.notebook_html(self)

    def save(self, run: str | os.PathLike[str]) -> None:
        """Write the files that `load` reads, and then edges.csv."""
        run = Path(run)
        for name in RESULT_FILES:
            refuse_input(run / name, self.inputs)
        run.mkdir(parents=True, exist_ok=True)
        self._fit_network()
        if self.fitted is not None:
            from dgm.networks.files import write_network

            write_network(self.fitted, run / NETWORK_FILE)
        else:
            (run / NETWORK_FILE).unlink(missing_ok=True)
        stored = {item.name: getattr(self.estimate, item.name) for item in fields(Estimate)}
        stored |= {name: getattr(self, name) for name in _RECORD}
        stored["columns"] = [(column.name, column.kind, column.levels) for column in self.columns]
        storage.write_fields(run, stored | {"has_network": self.fitted is not None})
        sheets.write_edge_list(run, self.edges(), self.names)


def load(run: str | os.PathLike[str], *, edges_only: bool = False) -> Result:
    """Open a finished run. `edges_only` saves time by leaving out matrices, tables and the network."""
    run = Path(run).expanduser()
    stored = storage.read_fields(run, _BULKY if edges_only else ())
    stored["tables"] = stored["tables"] or {}
    if first_release := "inputs" not in stored:
        stored["inputs"] = recall_inputs(run, stored["settings"])
    result = Result(
        Estimate(**{item.name: stored[item.name] for item in fields(Estimate) if item.name in stored}),
        tuple(Column(name, kind, tuple(levels)) for name, kind, levels in stored["columns"]),
        **{name: stored[name] for name in _RECORD if name in stored},
    )
    if stored["has_network"] and not edges_only:
        from dgm.networks.files import read_network

        result.fitted = read_network(run / NETWORK_FILE)
        result.fitted.exact_knots = first_release
    return result
