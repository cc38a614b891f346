"""Cut continuous columns into equally frequent levels."""

import numpy as np

from dgm.data.subsets import sample
from dgm.data.table import Column, Kind, Table
from dgm.engine.job import Job
from dgm.prepare.account import Account
from dgm.prepare.rewriting import rewrite

LABELS = {1: ("all",), 2: ("low", "high"), 3: ("low", "medium", "high")}


def _between(low: float, high: float) -> float:
    """The shortest decimal that separates two values, so that a cut point is no row's measurement."""
    middles = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((middle for middle in middles if low < middle < high), low)


def cut_points(cells: np.ndarray, levels: int) -> np.ndarray:
    """The bounds between the levels. Ties stay together, so there may be fewer levels."""
    values, counts = np.unique(cells[cells == cells], return_counts=True)
    if len(values) < 2:
        return values[:0]
    shares = np.cumsum(counts)[:-1] / counts.sum()
    last = np.unique(np.abs(shares - np.arange(1, levels)[:, None] / levels).argmin(axis=1))
    return np.array([_between(values[k], values[k + 1]) for k in last])


def discretise(job: Job, table: Table, levels: int, account: Account) -> Table:
    cells, columns = table.cached(sample), list(table.columns)
    cuts = {j: cut_points(cells[:, j], levels) for j in np.flatnonzero(table.kinds == "continuous")}
    for j, points in cuts.items():
        labels = LABELS.get(len(points) + 1) or tuple(f"q{k + 1}" for k in range(len(points) + 1))
        kind: Kind = "binary" if len(labels) == 2 else "ordinal"
        columns[j] = Column(
            columns[j].name, kind, labels, knots=tuple((cut, k) for k, cut in enumerate(points.tolist()))
        )
        account.treat([columns[j].name], "cut at " + ", ".join(map(repr, points.tolist())))

    def change(block: np.ndarray, _: slice) -> np.ndarray:
        block = block.copy()
        for j, points in cuts.items():
            block[:, j] = np.where(np.isnan(block[:, j]), np.nan, np.searchsorted(points, block[:, j]))
        return block

    account.notes.append(
        f"Cut the continuous columns into {levels} equally frequent levels. "
        "The table 'preparation' has the cut points."
    )
    return rewrite(job, table, columns, change)
