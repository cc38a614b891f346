"""Gaps among categories, drawn from a Bayesian network: structural EM (Friedman, 1998) with Gibbs sampling.

Tables of conditional probabilities hold the interactions between parents that a regression would miss.
"""

import numpy as np

from dgm.data.table import Table
from dgm.prepare.columns.conditionals import draw_levels
from dgm.prepare.profile import profile

MOST_CELLS = 1_000_000  # in one node's table
PRIOR_ROWS = 1.0


class Codes:
    """Some rows with their gaps filled in, columns first."""

    def __init__(self, cells: np.ndarray, targets: list[int], rng: np.random.Generator) -> None:
        self.z = np.nan_to_num(cells.T).astype(np.intp, order="C")
        self.gaps = {j: np.flatnonzero(np.isnan(cells[:, j])) for j in targets}
        for j, rows in self.gaps.items():
            if len(rows) < len(cells):
                self.z[j, rows] = rng.choice(np.delete(self.z[j], rows), len(rows))

    def cells(self) -> np.ndarray:
        return self.z.T.astype(float, order="C")


class Blankets:
    """Each gap is drawn given its node's parents, children and children's other parents."""

    def __init__(self, table: Table) -> None:
        self.sizes = np.array([len(column.levels) for column in table.columns])
        self.targets = np.flatnonzero(table.cached(profile).shape.seen < table.n).tolist()
        self.families: list[list[int]] = []  # each node's parents, and then itself
        self.memberships: list[list[int]] = []  # the families that each node is in
        self.logs: list[np.ndarray] = []

    def start(self, cells: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> Codes:
        return Codes(cells, self.targets, rng)

    def connect(self, block: Codes, parents: list[list[int]]) -> None:
        self.families, self.memberships = [], [[] for _ in parents]
        for j, some in enumerate(parents):
            fitting = np.cumprod(self.sizes[some], dtype=float) * self.sizes[j] <= MOST_CELLS
            self.families.append([*some[: fitting.sum()], j])
            for member in self.families[j]:
                self.memberships[member].append(j)

    def _learn(self, block: Codes) -> None:
        self.logs = []
        for family in self.families:
            shape = tuple(self.sizes[family])
            cell = np.ravel_multi_index(tuple(block.z[family]), shape)
            counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape) + PRIOR_ROWS / np.prod(shape)
            self.logs.append(np.log(counts / counts.sum(axis=-1, keepdims=True)))

    def sweep(self, block: Codes, rng: np.random.Generator, *, learn: bool) -> None:
        if learn:
            self._learn(block)
        for j, rows in block.gaps.items():
            levels = np.arange(self.sizes[j])
            logits = np.zeros((len(rows), len(levels)))
            for child in self.memberships[j]:
                where = (levels if k == j else block.z[k, rows, None] for k in self.families[child])
                logits += self.logs[child][tuple(where)]
            block.z[j, rows] = draw_levels(logits, rng)

    def temper(self, block: Codes, rng: np.random.Generator) -> None:
        """A category is drawn whole."""
