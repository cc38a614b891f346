"""Per-edge penalties, from the user's factors and from prior knowledge."""

import os
import re
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.names import clean
from dgm.data.readers.delimited import read_rows
from dgm.data.table import Table
from dgm.errors import InputError, listing
from dgm.model.knowledge import Knowledge

HEADER = ("source", "target", "factor")
_FORM = f"Give a table with the header {','.join(HEADER)} or, in Python, a symmetric p x p matrix."

Factors = dict[tuple[int, int], float]


def _listed(rows: list[list[str]], origin: str, names: list[str]) -> Factors:
    headings = [[cell.strip().lower() for cell in row] for row in rows]
    header = next((i for i, row in enumerate(headings) if set(HEADER) <= set(row)), None)
    if header is None:
        raise InputError(f"{origin} has no header. {_FORM}")
    numbers, factors = {name: j for j, name in enumerate(names)}, Factors()
    for row in rows[header + 1 :]:
        *ends, text = (dict(zip(headings[header], row, strict=False)).get(name, "") for name in HEADER)
        where = f"{origin}, in the row {','.join(row)!r}"
        if unknown := [end for end in ends if end not in numbers]:
            raise InputError(f"{where}: there is no variable {listing(unknown)}. They are {listing(names)}.")
        if len(row) > len(headings[header]) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise InputError(f"{where}: the comma in the factor is ambiguous. Write it as 1.5 or 1500.")
        factor = pd.to_numeric(text.replace(",", "."), errors="coerce")
        a, b = sorted(numbers[end] for end in ends)
        if not factor >= 0 or a == b:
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
    if isinstance(source, str | os.PathLike):
        return _listed([row for _, row in read_rows(source)], str(source), names)
    if isinstance(source, pd.DataFrame) and "factor" in {str(name).lower() for name in source.columns}:
        rows = [
            [clean(str(cell)) for cell in row] for row in [source.columns, *source.astype(object).to_numpy()]
        ]
        return _listed(rows, "--penalty-factors", names)
    return {} if source is None else _from_matrix(source, names)


def edge_factors(source: Any, table: Table, knowledge: Knowledge) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose factor is not 1, and their factors. Knowledge overrides the user's."""
    factors = _given(source, table.names.tolist())
    for pairs, factor in ((knowledge.always_adjacent, 0.0), (knowledge.never_adjacent, np.inf)):
        factors |= dict.fromkeys(map(tuple, pairs.tolist()), factor)
    return np.array(list(factors), np.int64).reshape(-1, 2), np.array(list(factors.values()), float)
