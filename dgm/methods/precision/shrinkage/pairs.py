"""Between a dense precision matrix and a list of edges."""

from typing import Any

import numpy as np
import pandas as pd

from dgm.model.estimate import edge_table
from dgm.model.knowledge import Knowledge

_CACHED_ROWS = 32


def embedded(matrix: np.ndarray, varying: np.ndarray) -> np.ndarray:
    """A matrix over the columns that vary, widened to all columns: a constant one is isolated."""
    if varying.all():
        return matrix
    whole = np.eye(len(varying))
    whole[np.ix_(varying, varying)] = matrix
    return whole


def open_pairs(varying: np.ndarray, knowledge: Knowledge) -> np.ndarray:
    """Mark, above the diagonal, the pairs that are left for the data to decide."""
    marks = ~np.tri(len(varying), dtype=bool)
    marks[~varying] = marks[:, ~varying] = False
    marks[tuple(knowledge.always_adjacent.T)] = marks[tuple(knowledge.never_adjacent.T)] = False
    return marks


def _weights(precision: np.ndarray, entries: np.ndarray, source: Any, target: Any) -> np.ndarray:
    scale = 1 / np.sqrt(precision.diagonal())
    return (0 - scale[source] * scale[target] * entries).clip(-1, 1)


def weights_of(precision: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The marked pairs' partial correlations. Taking a few rows at a time spares a second p x p matrix."""
    values, done = np.empty(np.count_nonzero(marks)), 0
    for start in range(0, len(marks), _CACHED_ROWS):
        rows, later = slice(start, start + _CACHED_ROWS), slice(start, None)
        some = _weights(precision, precision[rows, later], (rows, None), later)[marks[rows, later]]
        values[done : done + len(some)] = some
        done += len(some)
    return values


def edges_among(
    precision: np.ndarray, marks: np.ndarray, kept: np.ndarray, knowledge: Knowledge, **figures: Any
) -> pd.DataFrame:
    """The marked pairs with the numbers `kept`, with their `figures`, and the required edges."""

    def table(source: np.ndarray, target: np.ndarray, **own: Any) -> pd.DataFrame:
        weight = _weights(precision, precision[source, target], source, target)
        return edge_table(source, target, weight=weight, **own)

    edges = table(*np.divmod(np.flatnonzero(marks)[kept], len(marks)), **figures)
    if not len(knowledge.always_adjacent):
        return edges
    required = table(*knowledge.always_adjacent.T, probability=1 if "probability" in figures else np.nan)
    return pd.concat([edges, required], ignore_index=True)
