"""Data from a known graph."""

import filecmp
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import click
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite

from dgm.engine.resources import allocated_memory
from dgm.errors import InputError, listing
from dgm.evaluation.models import DRAWS, Blueprint, as_counts, as_items, gaussian, with_factors
from dgm.evaluation.options import MODELS, SimulateOptions
from dgm.evaluation.shapes import draw_graph
from dgm.keywords import SimulateKeywords, spelled_out
from dgm.options import convert, flag, parse, specs

if TYPE_CHECKING:
    from dgm.networks.network import Network

TRUTH_FILE, PRECISION_FILE = "truth.csv", "precision.mtx"
SHAPE_DEGREES = {"hub": 2.34, "band": 4.0}
OWN_OPTIONS = {
    "mean": ("ising", "mixed"),
    "levels": ("ordinal",),
    "rate": ("counts",),
    "factors": ("gaussian", "ordinal", "counts", "dag"),
}


@dataclass(frozen=True)
class Simulation:
    data: pd.DataFrame
    truth: pd.DataFrame  # source, target, weight, directed
    precision: sparse.csr_array | None = None  # of a Gaussian model, given any factors

    def save(self, out: str | os.PathLike[str], format: str = "csv") -> None:
        """Write the files into a folder. That can be repeated, but never replaces other contents."""
        folder = Path(out)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --out a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as name:
            draft = Path(name)
            self._write(draft, format)
            for file in (f"data.{format}", TRUTH_FILE, PRECISION_FILE):
                old, new = folder / file, draft / file
                if old.exists() and not (new.exists() and filecmp.cmp(old, new, shallow=False)):
                    raise InputError(f"{old} exists and holds something else. Choose another --out.")
            for new in draft.iterdir():
                new.replace(folder / new.name)

    def _write(self, folder: Path, format: str) -> None:
        if format == "npy":
            np.save(folder / "data.npy", self.data.to_numpy())
        elif all(dtype.kind in "fi" for dtype in set(self.data.dtypes)):  # several times faster than pandas
            header = self.data.iloc[:0].to_csv(index=False).rstrip("\r\n")
            cells = self.data.to_numpy()
            np.savetxt(folder / "data.csv", cells, "%.8g", ",", header=header, comments="", encoding="utf-8")
        else:
            self.data.to_csv(folder / "data.csv", index=False)
        truth = self.truth.assign(directed=np.where(self.truth.directed, "true", "false"))
        truth.to_csv(folder / TRUTH_FILE, index=False, float_format="%.8g")
        if self.precision is not None:
            mmwrite(folder / PRECISION_FILE, self.precision, symmetry="symmetric", precision=8)


def variable_names(p: int) -> np.ndarray:
    return np.array([f"v{j}" for j in range(p)], dtype=object)


def network_truth(network: "Network") -> pd.DataFrame:
    return pd.DataFrame(list(network.arcs), columns=["source", "target"]).assign(weight=np.nan, directed=True)


def _require_memory(n: int, p: int, edges: float) -> None:
    needed, available = 24 * n * p + 200 * edges, allocated_memory()
    if needed > available:
        raise InputError(
            f"This simulation needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            "is available. Use a smaller --n or --p."
        )


def _from_network(model: Any, options: SimulateOptions, seed: int) -> Simulation:
    from dgm.networks.files import read_network
    from dgm.networks.network import Network

    if isinstance(model, str | os.PathLike) and Path(model).is_file():
        model = read_network(model)
    if not isinstance(model, Network):
        raise InputError(f"The model {str(model)!r} is neither a network file nor one of {listing(MODELS)}.")
    given = [
        flag(name)
        for name in ("p", "graph", "degree", "block", *OWN_OPTIONS)
        if vars(options)[name] is not None
    ]
    if given or options.format != "csv":
        raise InputError(
            f"A network fixes its own variables and graph: drop {', '.join(given) or '--format'}."
        )
    _require_memory(options.n, len(model.names), 0)
    return Simulation(model.sample(options.n, seed=seed), network_truth(model))


def _from_design(model: str, options: SimulateOptions, seed: int) -> Simulation:
    for name, models in OWN_OPTIONS.items():
        if vars(options)[name] is not None and model not in models:
            raise InputError(f"{flag(name)} is for {listing(models)}, and the model is {model}.")
    p, shape, degree = options.p or 100, options.graph or "random", options.degree
    if degree is None:
        degree = SHAPE_DEGREES.get(shape, 2.0 if DRAWS[model] is gaussian else 3.0)
    _require_memory(options.n, p, p * degree / 2)
    rng = np.random.default_rng(seed)
    # A DAG is shuffled too, or the order of its columns would give the arrows away.
    place = rng.permutation(p) if options.block or model == "dag" else np.arange(p)
    columns, binary = np.empty((p, options.n)), np.empty(p, bool)
    ends, draws = [], []
    for start in range(0, p, options.block or p):
        here = place[start : start + (options.block or p)]
        design = Blueprint(len(here), draw_graph(rng, shape, len(here), degree), shape, options.mean or 0.5)
        draw = DRAWS[model](rng, design, options.n)
        columns[here], binary[here] = draw.columns, draw.binary
        ends.append(here[design.pairs])
        draws.append((draw.weights, draw.precision))
    weights, blocks = zip(*draws, strict=True)
    if options.factors:
        columns = with_factors(rng, columns, options.factors)
    if model == "ordinal":
        columns = as_items(rng, columns, options.levels or 5)
    elif model == "counts":
        columns = as_counts(rng, columns, options.rate or 3)

    names, pairs = variable_names(p), np.concatenate(ends)
    data = pd.DataFrame(columns.T.astype(np.int64) if binary.all() else columns.T, columns=names, copy=False)
    if model == "mixed":
        data = data.astype(dict.fromkeys(names[binary], np.int64))
    source, target = (pairs if model == "dag" else np.sort(pairs, axis=1)).T
    truth = pd.DataFrame(
        {"source": names[source], "target": names[target], "weight": np.concatenate(weights)}
    )
    truth = truth.iloc[np.lexsort((target, source))].reset_index(drop=True).assign(directed=model == "dag")
    order = np.argsort(place)
    precision = sparse.block_diag(blocks, "csr")[order][:, order] if model == "gaussian" else None
    return Simulation(data, truth, precision)


@spelled_out(SimulateOptions)
def simulate(
    model: "str | os.PathLike[str] | Network" = "gaussian",
    *,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[SimulateKeywords],
) -> Simulation:
    """Draw a graph, and data from it.

    Parameters
    ----------
    model : {"gaussian", "ising", "mixed", "ordinal", "counts", "dag"}, Network or path
        The kind of model to draw, or a network to sample.
    seed : int
        The seed of all random numbers.
    out : path, optional
        A folder for the data and the true graph.

    Returns
    -------
    Simulation
        With `data`, the true edges in `truth` and, for a Gaussian model, its `precision`.

    Examples
    --------
    >>> simulation = dgm.simulate("ising", n=100, p=10)
    >>> simulation.data.shape
    (100, 10)
    """
    if unknown := set(options) - set(specs(SimulateOptions)):
        raise InputError(
            f"simulate does not take {listing(unknown)}. It takes {listing(specs(SimulateOptions))}."
        )
    parsed, seed = parse(SimulateOptions, options), convert("seed", click.IntRange(min=0), seed)
    if isinstance(model, str) and model.lower() in MODELS:
        simulation = _from_design(model.lower(), parsed, seed)
    else:
        simulation = _from_network(model, parsed, seed)
    if out is not None:
        simulation.save(out, parsed.format)
    return simulation
