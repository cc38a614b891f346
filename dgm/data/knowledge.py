"""What the user knows about the graph beforehand."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dgm.data.table import Table
from dgm.errors import InputError


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Knowledge:
    """Rows of (source, target) column numbers. A statement about an edge lists both of its arcs."""

    required: np.ndarray = field(default_factory=_no_pairs)  # both arcs listed: adjacent, either way
    forbidden: np.ndarray = field(default_factory=_no_pairs)  # both arcs listed: not adjacent
    tiers: np.ndarray | None = None  # per column, -1 if unplaced; no arc points to an earlier tier
    weighted: np.ndarray = field(default_factory=_no_pairs)  # edges with a prior probability, listed once
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the `weighted` edges


def read_knowledge(source: Any, table: Table) -> Knowledge:
    if source is not None:
        raise InputError("Prior knowledge cannot be read yet.")
    return Knowledge()
