"""Structural models of mixed kinds, whose true effects come from running them with the cause set."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

KINDS = ("continuous", "continuous", "binary", "binary", "ordinal", "nominal")
ANSWERS, GROUPS = np.array(["no", "yes"]), np.array(["a", "b", "c"])
TRUTH_ROWS = 200_000


@dataclass(frozen=True)
class Structural:
    """Variable j follows from those before it, through one linear index and noise of its kind."""

    kinds: np.ndarray
    weights: np.ndarray  # [parent, child]
    intercepts: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, p: int = 8, degree: float = 3) -> "Structural":
        arcs = np.triu(rng.random((p, p)) < degree / (p - 1), 1)
        weights = arcs * rng.uniform(0.4, 1.2, (p, p)) * rng.choice([-1, 1], (p, p))
        return cls(rng.choice(KINDS, p), weights, rng.normal(0, 0.5, p))

    @classmethod
    def treatment(cls) -> "Structural":
        """Severity, treatment and death. The sicker are treated more often, and treatment saves lives."""
        weights = np.array([[0, 1.5, 1.5], [0, 0, -1], [0, 0, 0]])
        return cls(np.array(["continuous", "binary", "binary"]), weights, np.zeros(3))

    @property
    def names(self) -> list[str]:
        return [f"v{j}" for j in range(len(self.kinds))]

    def run(self, n: int, rng: np.random.Generator, do: tuple[int, float] | None = None) -> np.ndarray:
        """Values and codes, by rows. The noise does not depend on what is set."""
        cells, influence = np.zeros((2, len(self.kinds), n))
        for j, kind in enumerate(self.kinds):
            index = self.intercepts[j] + self.weights[:j, j] @ influence[:j]
            if kind == "continuous":
                cells[j] = index + rng.standard_normal(n)
            elif kind == "nominal":
                cells[j] = np.argmax(np.outer([0, 1, -1], index) + rng.gumbel(size=(3, n)), axis=0)
            else:
                cells[j] = np.digitize(
                    index + rng.logistic(size=n), [0] if kind == "binary" else [-1.5, 0, 1.5]
                )
            if do and do[0] == j:
                cells[j] = do[1]
            effects = {"nominal": [0, 1, -1], "ordinal": [-1, -1 / 3, 1 / 3, 1]}.get(kind)
            influence[j] = np.take(effects, cells[j].astype(int)) if effects else cells[j]
        return cells

    def table(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        labels = {"binary": ANSWERS, "nominal": GROUPS, "ordinal": np.arange(1, 5)}
        columns = [
            labels[kind][cells.astype(int)] if kind in labels else cells
            for kind, cells in zip(self.kinds, self.run(n, rng), strict=True)
        ]
        return pd.DataFrame(dict(zip(self.names, columns, strict=True)))

    def effect(self, cause: int, outcome: int) -> float:
        """Of the value or code 1 against 0, on the outcome's mean or the probability of its second state."""
        before, after = (self.run(TRUTH_ROWS, np.random.default_rng(0), (cause, x))[outcome] for x in (0, 1))
        if self.kinds[outcome] == "continuous":
            return float(np.mean(after - before))
        return float(np.mean(after == 1) - np.mean(before == 1))

    def connected_pairs(self) -> np.ndarray:
        """The (cause, outcome) pairs that a path joins."""
        return np.argwhere(np.triu(np.linalg.inv(np.eye(len(self.kinds)) - (self.weights != 0)) > 0.5, 1))
