"""The true graph, and tables of edges, from wherever users keep them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from dgm.data.readers.records import read_records
from dgm.errors import InputError
from dgm.evaluation.simulate import PRECISION_FILE, TRUTH_FILE, Simulation, network_truth
from dgm.graphs.graph import TRUTH_VALUES
from dgm.results.result import Result, load
from dgm.results.storage import FILE_NAME

_ENDS, _NUMBERS, _FLAGS = ("source", "target"), ("weight", "probability"), ("directed", "selected")


@dataclass(frozen=True)
class Truth:
    edges: pd.DataFrame
    precision: sparse.csr_array | None = None  # of the variables v0, v1...


def read_edges(source: Any) -> pd.DataFrame:
    """`source` and `target` as text, and those of `_NUMBERS` and `_FLAGS` that are filled in."""
    table, where = read_records(source, _ENDS, (*_NUMBERS, *_FLAGS), "The table of edges")

    def require(good: pd.Series, name: str, wanted: str) -> None:
        if not good.all():
            row, value = next(table[name][~good].items())
            raise InputError(f"{where} {row}: {name} is {value!r}, where {wanted} belongs.")

    edges = table[list(_ENDS)].astype(str)
    for name in _ENDS:
        require(edges[name] != "", name, "a variable's name")
    require(edges.source != edges.target, "target", "a variable other than the source")
    for name in (*_NUMBERS, *_FLAGS):
        text = table[name].astype(str).str.lower()
        if name in _FLAGS:
            values, wanted = text.map(TRUTH_VALUES), "true or false"
        else:  # a comma can only be a decimal mark in numbers this small
            values, wanted = (
                pd.to_numeric(text.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce"),
                "a number",
            )
        require(values.notna() | text.isin(["", "na", "nan"]), name, wanted)
        if values.notna().any() or not len(values):
            edges[name] = values.astype(float)
            if name in _FLAGS:
                edges[name] = edges[name].fillna(float(name == "selected")).astype(bool)
    return edges


def read_truth(source: Any) -> Truth:
    """From a simulation or its folder, a table of edges or its file, a network or its file, or a run."""
    if isinstance(source, str | os.PathLike) and Path(source, FILE_NAME).is_file():
        source = load(source, edges_only=True)
    if isinstance(source, Result):
        return Truth(read_edges(source.edges()))
    if isinstance(source, Simulation):
        return Truth(read_edges(source.truth), source.precision)
    if isinstance(source, pd.DataFrame):
        return Truth(read_edges(source))
    if not isinstance(source, str | os.PathLike):
        return Truth(read_edges(network_truth(source)))
    path = Path(source)
    if {".bif", ".json"} & {suffix.lower() for suffix in path.suffixes}:
        from dgm.networks.files import read_network

        return read_truth(read_network(path))
    if path.is_dir():
        path /= TRUTH_FILE
    edges, matrix = read_edges(path), path.with_name(PRECISION_FILE)
    if path.name != TRUTH_FILE or not matrix.is_file():
        return Truth(edges)
    try:
        return Truth(edges, sparse.csr_array(mmread(matrix)))
    except ValueError as error:
        raise InputError(f"{matrix} is not a Matrix Market file: {error}") from None
