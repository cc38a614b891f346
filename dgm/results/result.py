"""A finished fit."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgm.data.moments import moments
from dgm.data.table import Column, Table
from dgm.methods.estimate import Estimate

EDGE_COLUMNS = ["source", "target", "probability", "weight", "lower", "upper", "directed"]


@dataclass
class Result:
    estimate: Estimate
    columns: tuple[Column, ...]
    n: int
    settings: dict[str, Any]  # JSON: the method, the seed and every option
    table: Table | None = None  # what the method saw; None once loaded from disk

    @classmethod
    def build(cls, estimate: Estimate, table: Table, settings: dict[str, Any]) -> "Result":
        if estimate.precision is not None and estimate.scale is None:
            estimate.scale = table.cached(moments).sd
        return cls(estimate, table.columns, table.n, settings, table)

    @property
    def names(self) -> np.ndarray:
        return np.array([column.name for column in self.columns], dtype=object)

    def edges(self, *, threshold: float | None = None) -> pd.DataFrame:
        edges = self.estimate.edges
        edges = edges[edges.selected if threshold is None else edges.probability > threshold]
        return edges.assign(source=self.names[edges.source], target=self.names[edges.target])[EDGE_COLUMNS]

    def save(self, run: Path) -> None:
        self.edges().to_csv(run / "edges.csv", index=False)


def load(run: str | os.PathLike[str]) -> Result:
    raise NotImplementedError
