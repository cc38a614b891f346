"""Between a dense precision matrix and a list of edges."""

from typing import Any

import numpy as np
import pandas as pd

from dgm.model.estimate import edge_table
from dgm.model.knowledge import Knowledge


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


def edges_among(
    partial: np.ndarray, marks: np.ndarray, kept: np.ndarray, knowledge: Knowledge, **figures: Any
) -> pd.DataFrame:
    """The entries `kept` of `partial[marks]` with their `figures`, and the required edges."""
    source, target = np.divmod(np.flatnonzero(marks)[kept], len(marks))
    edges = edge_table(source, target, weight=partial[source, target], **figures)
    if not len(knowledge.always_adjacent):
        return edges
    source, target = knowledge.always_adjacent.T
    certainty = 1 if "probability" in figures else np.nan
    required = edge_table(source, target, weight=partial[source, target], probability=certainty)
    return pd.concat([edges, required], ignore_index=True)
