"""The true graph, and tables of edges, from wherever users keep them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from dgm.data.readers.delimited import read_rows
from dgm.errors import InputError, listing
from dgm.evaluation.simulate import PRECISION_FILE, TRUTH_FILE, Simulation, network_truth

_ENDS, _NUMBERS, _FLAGS = ("source", "target"), ("weight", "probability"), ("directed", "selected")
_TRUTH_VALUES = dict.fromkeys(("true", "t", "1", "yes", "y"), 1) | dict.fromkeys(
    ("false", "f", "0", "no", "n"), 0
)


@dataclass(frozen=True)
class Truth:
    edges: pd.DataFrame
    precision: sparse.csr_array | None = None  # of the variables v0, v1...


def _read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """The rows below the first one that names both ends, by line number."""
    rows = read_rows(path)
    for place, (_, header) in enumerate(rows):
        if {"source", "target"} <= set(map(_heading, header)):
            for line, fields in rows[place + 1 :]:
                if len(fields) > len(header):
                    raise InputError(
                        f"{path}, line {line}: {len(fields)} fields under {len(header)} headings."
                    )
            body = [(line, fields) for line, fields in rows[place + 1 :] if fields != header]
            cells = [fields + [""] * (len(header) - len(fields)) for _, fields in body]
            return pd.DataFrame(cells, [line for line, _ in body], header, dtype=object)
    raise InputError(f"{path} needs a header with the columns source and target.")


def _heading(name: object) -> str:
    heading = str(name).strip().lower()
    return {"from": "source", "to": "target"}.get(heading, heading)


def read_edges(source: Any) -> pd.DataFrame:
    """`source` and `target` as text, and those of `_NUMBERS` and `_FLAGS` that are filled in."""
    is_file = not isinstance(source, pd.DataFrame)
    table = (_read_table(source) if is_file else source).rename(columns=_heading)
    where = f"{source}, line" if is_file else "The table of edges, row"
    if any(list(table).count(name) > 1 for name in (*_ENDS, *_NUMBERS, *_FLAGS)) or {*_ENDS} - {*table}:
        raise InputError(f"A table of edges needs source and target, once each. It has {listing(table, 12)}.")

    def require(good: pd.Series, name: str, wanted: str) -> None:
        if not good.all():
            row, value = next(table[name][~good].items())
            raise InputError(f"{where} {row}: {name} is {value!r}, where {wanted} belongs.")

    edges = table[list(_ENDS)].astype(str)
    for name in _ENDS:
        require(table[name].notna() & (edges[name] != ""), name, "a variable's name")
    require(edges.source != edges.target, "target", "a variable other than the source")
    for name in (name for name in (*_NUMBERS, *_FLAGS) if name in table):
        text = table[name].astype(object).where(table[name].notna(), "").astype(str).str.lower()
        if name in _FLAGS:
            values, wanted = text.map(_TRUTH_VALUES), "true or false"
        else:  # a comma can only be a decimal mark in numbers this small
            values, wanted = pd.to_numeric(text.str.replace(",", "."), errors="coerce"), "a number"
        require(values.notna() | text.isin(["", "na", "nan"]), name, wanted)
        if values.notna().any() or not len(values):
            edges[name] = values.astype(float)
            if name in _FLAGS:
                edges[name] = edges[name].fillna(float(name == "selected")).astype(bool)
    return edges


def read_truth(source: Any) -> Truth:
    """From a simulation or its folder, a table of edges or its file, or a network or its file."""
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
