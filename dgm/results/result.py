"""A finished fit."""

import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from dgm.data.table import Column
from dgm.engine.fingerprint import file_contents
from dgm.errors import InputError
from dgm.model.estimate import Estimate
from dgm.results import sheets, storage, summary
from dgm.results.cuts import Cut, CutKeywords
from dgm.results.nodes.grouping import Grouping
from dgm.results.overwriting import NETWORK_FILES, RESULT_FILES, recall_inputs, refuse_input
from dgm.results.record import Record

if TYPE_CHECKING:
    import networkx
    from matplotlib.axes import Axes

    from dgm.methods.constraint.explain import Explanation
    from dgm.networks.effects.effect import Effect

REPORT_FILE = "report.html"
_RECORD = (
    "n",
    "settings",
    "directed",
    "reading",
    "versions",
    "correlations",
    "deviations",
    "inputs",
    "common_labels",
)
_BULKY = ("precision", "partial_correlations", "correlations", "tables")


class Result(Record):
    """A learned graph, as `dgm.fit` and `dgm.load` return it.

    Start with `summary()`, `edges()` and `nodes`. Where a method takes `**cut`, it takes the keywords with
    which `edges` selects edges, such as `fdr=0.05`.

    Attributes
    ----------
    n : int
        The number of rows, less those that were left out or used up by adjustments.
    directed : bool
        Whether the method learns arrows.
    settings : dict
        The method, the seed and the options of the fit.
    versions : dict
        The versions of dgm and of the libraries that it ran on.
    """

    def to_networkx(self, **cut: Unpack[CutKeywords]) -> "networkx.Graph":
        """The graph in NetworkX, with every variable as a node and the selected edges.

        Returns
        -------
        networkx.Graph
            A DiGraph for a directed method. There, an edge whose direction is open appears once, with the
            attribute `directed=False`. `weight` has a sign, so give algorithms `abs_weight` or `distance`.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=8, graph="band").data, "inverse")
        >>> result.to_networkx(top=5).number_of_edges()
        5
        """
        from dgm.results.export import Request, to_networkx

        return to_networkx(self, Request(Cut.parse(cut)))

    def effect(
        self,
        cause: str,
        outcome: str,
        *,
        start: Any = None,
        end: Any = None,
        state: Any = None,
        level: float = 0.95,
    ) -> "Effect":
        """The total causal effect of `cause` on `outcome`, with an interval.

        It needs a directed method. Where directions are open, the interval covers all the possibilities.

        Parameters
        ----------
        start, end : optional
            The two settings of the cause: by default its first two states, or its quartiles. The effect of
            a continuous cause is for one unit of it.
        state : optional
            The state of the outcome whose probability is meant: by default its second. "mean" takes the mean
            of states that are numbers.
        level : float
            Of the interval.

        Returns
        -------
        Effect
            A dict, whose entries are also attributes: `effect`, `lower`, `upper`, `adjust`, `sign`, `cases`
            and `summary`.

        Examples
        --------
        >>> from dgm.networks import Gaussian, Network
        >>> truth = Network([Gaussian("dose"), Gaussian("pain", coefficients={"dose": -2})])
        >>> result = dgm.fit(truth.sample(5000), "search", knowledge={"tiers": ["dose", "pain"]})
        >>> round(result.effect("dose", "pain").effect, 1)
        -2.0
        """
        from dgm.results.effects import effect

        return effect(self, cause, outcome, start, end, state, level)

    def why(self, a: str, b: str) -> "Explanation":
        """Why the pc method did or did not join two variables.

        Examples
        --------
        >>> data = dgm.simulate(n=2000, p=3, graph="band", degree=2).data  # v0 - v1 - v2
        >>> "v1" in str(dgm.fit(data, "pc").why("v0", "v2"))
        True
        """
        from dgm.methods.constraint.explain import why

        if self.method != "pc":
            raise InputError(f"Only a pc run records why an edge is absent, and this one used {self.method}.")
        return why(self.estimate, self.names, a, b)

    def plot(
        self,
        *,
        ax: "Axes | None" = None,
        labels: bool | None = None,
        modules: Grouping | None = None,
        **cut: Unpack[CutKeywords],
    ) -> "Axes":
        """Draw the graph with matplotlib, coloured by module.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, a new figure.
        labels : bool, optional
            Name all the variables, or none. By default, those that fit.
        modules : dict, DataFrame or path, optional
            Your own groups of variables, in place of those that dgm finds.
        **cut
            As in `edges`. `differences=True` draws what differs between the groups of rows.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=4, graph="band").data, "inverse")
        >>> ax = result.plot(modules={"early": ["v0", "v1"], "late": ["v2", "v3"]})
        """
        from dgm.results.pictures.figure import plot

        return plot(self, Cut.parse(cut), modules, ax, labels)

    def export(
        self,
        file: str | os.PathLike[str],
        *,
        matrix: str | None = None,
        modules: Grouping | None = None,
        **cut: Unpack[CutKeywords],
    ) -> None:
        """Write a graph, table, matrix, network, figure or report.

        Parameters
        ----------
        file : path
            Its extension chooses the format. `dgm export --help` lists them.
        matrix : str, optional
            Which p x p matrix a .mtx or .csv file holds.
        modules, **cut
            As in `plot`.

        Examples
        --------
        >>> result = dgm.fit(dgm.simulate(n=500, p=8, graph="band").data, "inverse")
        >>> result.export("graph.graphml", top=5)
        """
        from dgm.results.export import Request, export

        export(self, Path(file).expanduser(), Request(Cut.parse(cut), matrix, modules))

    def summary(self) -> str:
        """A few lines of text: what was found, what was done to the data, and any warnings."""
        return summary.summary(self)

    def __repr__(self) -> str:
        return f"<dgm.Result {summary.headline(self)[:-1]}>"

    def _repr_html_(self) -> str:
        return summary.notebook_html(self)

    def save(self, run: str | os.PathLike[str]) -> None:
        """Write the result to a folder that `dgm.load` can open, as a fit with `out` does."""
        run = Path(run)
        for name in RESULT_FILES:
            refuse_input(run / name, self.inputs)
        run.mkdir(parents=True, exist_ok=True)
        self._fit_network()
        for name in NETWORK_FILES:
            (run / name).unlink(missing_ok=True)
        if self.fitted is not None:
            from dgm.networks.writing import write_to_run

            write_to_run(self.fitted, run)
        stored = {item.name: getattr(self.estimate, item.name) for item in fields(Estimate)}
        stored |= {name: getattr(self, name) for name in _RECORD}
        stored["columns"] = [(column.name, column.kind, column.levels) for column in self.columns]
        stored["labels"] = {column.name: column.label for column in self.columns if column.label}
        path, report = run / storage.FILE_NAME, run / REPORT_FILE
        reported = file_contents(path) if report.exists() and path.exists() else None
        storage.write_fields(run, stored | {"has_network": self.fitted is not None})
        if reported and reported != file_contents(path):  # the report shows a result that is gone
            report.unlink()
        sheets.write_lists(run, self.edges(), self.nodes)
        self.folder = run


def load(run: str | os.PathLike[str], *, edges_only: bool = False) -> Result:
    """Open a finished run.

    Parameters
    ----------
    run : path
        The folder that a fit was given as `out`.
    edges_only : bool
        Save time by leaving out the matrices, the tables and the network.

    Examples
    --------
    >>> _ = dgm.fit(dgm.simulate(n=500, p=8).data, "inverse", out="run")
    >>> dgm.load("run").p
    8
    """
    run = Path(run).expanduser()
    stored = storage.read_fields(run, _BULKY if edges_only else ())
    stored["tables"] = stored["tables"] or {}
    if first_release := "inputs" not in stored:
        stored["inputs"] = recall_inputs(run, stored["settings"])
        stored["resamples"] = stored["info"].get("bootstrap", 0)
        stored["misfit"] = stored["settings"]["method"] == "shrinkage"
    labels = stored.get("labels", {})
    result = Result(
        Estimate(**{item.name: stored[item.name] for item in fields(Estimate) if item.name in stored}),
        tuple(
            Column(name, kind, tuple(levels), label=labels.get(name, ""))
            for name, kind, levels in stored["columns"]
        ),
        folder=run,
        **{name: stored[name] for name in _RECORD if name in stored},
    )
    if stored["has_network"] and not edges_only:
        from dgm.networks.files import read_network
        from dgm.networks.network import Network

        network = read_network(run)
        result.fitted = Network(network.nodes.values(), exact_knots=True) if first_release else network
    return result
