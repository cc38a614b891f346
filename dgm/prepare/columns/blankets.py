"""Missing categories, drawn from a Bayesian network: structural EM (Friedman, 1998) with Gibbs sampling.

Tables of conditional probabilities hold the interactions between parents that a regression would miss.
"""

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Table
from dgm.prepare.context import Context
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

MOST_CELLS = 1_000_000  # in one node's table
PRIOR_ROWS = 1.0
ROUNDS = 3
LEARNING_SWEEPS = 8
FILLING_SWEEPS = 12


class CodeBlock:
    """Some rows with their missing cells filled in, columns first."""

    def __init__(self, cells: np.ndarray, targets: list[int], rng: np.random.Generator) -> None:
        self.z = np.nan_to_num(cells.T).astype(np.intp, order="C")
        self.missing = {j: np.flatnonzero(np.isnan(cells[:, j])) for j in targets}
        for j, rows in self.missing.items():
            if len(rows) < len(cells):
                self.z[j, rows] = rng.choice(np.delete(self.z[j], rows), len(rows))

    def cells(self) -> np.ndarray:
        return self.z.T.astype(float, order="C")


class Blankets:
    """Each missing cell is drawn given its node's parents, children and children's other parents."""

    def __init__(self, table: Table) -> None:
        self.sizes = np.array([len(column.levels) for column in table.columns])
        self.targets = np.flatnonzero(table.cached(profile).shape.seen < table.n).tolist()
        self.families: list[list[int]] = []  # each node's parents, and then itself
        self.memberships: list[list[int]] = []  # the families that each node is in
        self.logs: list[np.ndarray] = []

    def connect(self, parents: list[list[int]]) -> None:
        self.families, self.memberships = [], [[] for _ in parents]
        for j, some in enumerate(parents):
            fitting = np.cumprod(self.sizes[some], dtype=float) * self.sizes[j] <= MOST_CELLS
            self.families.append([*some[: fitting.sum()], j])
            for member in self.families[j]:
                self.memberships[member].append(j)

    def _learn(self, block: CodeBlock) -> None:
        self.logs = []
        for family in self.families:
            shape = tuple(self.sizes[family])
            cell = np.ravel_multi_index(tuple(block.z[family]), shape)
            counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape) + PRIOR_ROWS / np.prod(shape)
            self.logs.append(np.log(counts / counts.sum(axis=-1, keepdims=True)))

    def sweep(self, block: CodeBlock, rng: np.random.Generator, *, learn: bool) -> None:
        if learn:
            self._learn(block)
        for j, rows in block.missing.items():
            levels = np.arange(self.sizes[j])
            logits = np.zeros((len(rows), len(levels)))
            for child in self.memberships[j]:
                where = (levels if k == j else block.z[k, rows, None] for k in self.families[child])
                logits += self.logs[child][tuple(where)]
            block.z[j, rows] = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def fill_from_network(context: Context, table: Table) -> Table:
    """For a table of nothing but categories. The network is searched for anew as the cells improve."""
    model, rng = Blankets(table), context.job.rng("completion")
    codes = CodeBlock(table.cached(sample), model.targets, rng)
    for number in range(ROUNDS if np.count_nonzero(np.ptp(codes.z, axis=1)) > 1 else 0):
        arcs = np.asarray(
            context.pilot(f"missing-{number}", Table(codes.cells(), table.columns), "search").dag
        )
        model.connect([arcs[arcs[:, 1] == j, 0].tolist() for j in range(table.p)])
        for _ in range(LEARNING_SWEEPS):
            model.sweep(codes, rng, learn=True)

    def change(cells: np.ndarray, rows: slice) -> np.ndarray:
        if len(cells) == table.n:
            return codes.cells()
        stream = context.job.rng("filling", rows.start)
        part = CodeBlock(cells, model.targets, stream)
        for _ in range(FILLING_SWEEPS if model.families else 0):
            model.sweep(part, stream, learn=False)
        return part.cells()

    return rewrite(context.job, table, table.columns, change)
