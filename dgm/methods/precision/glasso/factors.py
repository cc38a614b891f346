"""Per-edge penalties, from the user's factors and from prior knowledge."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.names import clean
from dgm.data.readers.numbers import parse_number
from dgm.data.readers.records import read_records
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.knowledge import Knowledge

HEADER = ("source", "target", "factor")
_FORM = f"Give a table with the header {','.join(HEADER)} or, in Python, a symmetric p x p matrix."

Factors = dict[tuple[int, int], float]


def _listed(source: Any, names: list[str]) -> Factors:
    table, origin = read_records(source, HEADER, (), "--penalty-factors")
    numbers, factors = {name: j for j, name in enumerate(names)}, Factors()
    for line, *cells in table.itertuples():
        *ends, text = (clean(str(cell)) for cell in cells)
        where = f"{origin} {line}"
        if unknown := [end for end in ends if end not in numbers]:
            raise InputError(f"{where}: there is no variable {listing(unknown)}. They are {listing(names)}.")
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(f"{where}: the comma in the factor is ambiguous. Write it as 1.5 or 1500.")
        factor = parse_number(text.replace(",", "."))
        a, b = sorted(numbers[end] for end in ends)
        if factor is None or factor < 0 or a == b:
            raise InputError(f"{where}: give two different variables, and a factor of 0 or more.")
        if factors.setdefault((a, b), factor) != factor:
            raise InputError(f"{where}: this edge already has the factor {factors[a, b]:g}. Keep one.")
    return factors


def _from_matrix(source: Any, names: list[str]) -> Factors:
    try:
        if isinstance(source, pd.DataFrame):
            source = source.rename(index=str, columns=str).loc[names, names]
        matrix = np.array(source, float)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"--penalty-factors is not a matrix over the variables. {_FORM}") from None
    if matrix.shape != (len(names), len(names)):
        raise InputError(f"--penalty-factors has shape {matrix.shape}, for {len(names)} variables. {_FORM}")
    np.fill_diagonal(matrix, 1)
    if not (matrix >= 0).all() or not np.allclose(matrix, matrix.T):
        raise InputError("--penalty-factors must be symmetric, with no missing value and no negative entry.")
    where = np.nonzero(np.triu(matrix != 1))
    return dict(zip(zip(*np.array(where).tolist(), strict=True), matrix[where].tolist(), strict=True))


def _given(source: Any, names: list[str]) -> Factors:
    is_list = isinstance(source, pd.DataFrame) and "factor" in {str(name).lower() for name in source.columns}
    if is_list or isinstance(source, str | os.PathLike):
        return _listed(source, names)
    return {} if source is None else _from_matrix(source, names)


def edge_factors(source: Any, table: Table, knowledge: Knowledge) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose factor is not 1, and their factors. Knowledge overrides the user's."""
    factors = _given(source, table.names.tolist())
    for pairs, factor in ((knowledge.always_adjacent, 0.0), (knowledge.never_adjacent, np.inf)):
        factors |= dict.fromkeys(map(tuple, pairs.tolist()), factor)
    return np.array(list(factors), np.int64).reshape(-1, 2), np.array(list(factors.values()), float)
