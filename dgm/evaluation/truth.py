"""The true graph, and tables of edges, from wherever users keep them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse
from scipy.io import mmread

from dgm.errors import InputError, listing
from dgm.evaluation.simulate import PRECISION_FILE, TRUTH_FILE, Simulation, network_truth

_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(frozen=True)
class Truth:
    edges: pd.DataFrame
    precision: sparse.csr_array | None = None  # of the variables v0, v1...


def read_edges(source: Any) -> pd.DataFrame:
    """`source` and `target` as text, with `weight`, `probability`, `directed` and `selected` if they are filled."""
    where = "The table of edges"
    if not isinstance(source, pd.DataFrame):
        where = str(source)
        try:
            source = pd.read_csv(source, dtype=str, keep_default_na=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{where} cannot be read as a table of edges: {error}") from None
    table = source.rename(columns=lambda name: str(name).strip().lower())
    if "source" not in table:
        table = table.rename(columns={"from": "source", "to": "target"})
    if not {"source", "target"} <= set(table):
        raise InputError(f"{where} needs the columns source and target. It has {listing(source.columns)}.")
    edges = table[["source", "target"]].astype(str)
    for name in ("weight", "probability", "directed", "selected"):
        if name not in table:
            continue
        text = table[name].astype(object).fillna("").astype(str).str.strip().str.lower()
        is_flag = name in ("directed", "selected")
        values = text.map(_FLAGS) if is_flag else pd.to_numeric(text, errors="coerce")
        if (bad := values.isna() & ~text.isin(["", "na", "nan"])).any():
            wanted = "true or false" if is_flag else "a number"
            raise InputError(
                f"{where}: the column {name} holds {listing(text[bad], 1)}, where {wanted} belongs."
            )
        if values.notna().any() or not len(values):
            edges[name] = values.fillna(name == "selected").astype(bool) if is_flag else values.astype(float)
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
