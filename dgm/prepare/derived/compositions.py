"""Proportions: amounts that were divided by their sum. The graph is that of the log amounts.

Centred log-ratios are the log amounts less each row's mean. They sum to 0, which joins every pair. If the log
amounts have the precision Q, theirs is P = Q - v v', where v = Q 1 / sqrt(1' Q 1). Since Q is sparse, most
entries of P are -v_j v_k, which gives v. The lost mean is then drawn from its conditional distribution, in
which v'x is standard normal.
"""

import numpy as np

from dgm.data.table import Column, Table
from dgm.engine.job import Job
from dgm.model.terms import recorded
from dgm.prepare.glimpse import centred, numbers_at, some_rows, unrelated_noise
from dgm.prepare.profile import profile
from dgm.prepare.rewriting import rewrite

LEARNED = 20_000  # rows
MOST_FITTED = 200  # columns; among more parts, each entry of v v' is too small to matter
STEPS = 60
OUTLYING = 3  # standard errors


def _lost_direction(cells: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """v, for centred columns of which the mask `parts` marks those that sum to 0."""
    (n, p), variances = cells.shape, cells.var(axis=0)
    if p > MOST_FITTED or n < 2 * p + 10:
        precisions = parts / (variances + 1e-3 * variances[parts].mean())  # as if they were independent
        return precisions / np.sqrt(precisions.sum())
    scale = np.sqrt(np.where(parts, variances[parts].mean(), variances))  # the parts must still sum to 0
    precision = np.linalg.pinv((cells / scale).T @ (cells / scale) / (n - p), 1e-9, hermitian=True)
    own = precision.diagonal()
    v, errors = own * parts / np.sqrt(own @ parts), np.outer(own, own) / n
    for _ in range(STEPS):  # Geman and McClure's robust fit, in which the pairs with an edge hardly count
        misfits = (precision + np.outer(v, v)) ** 2 / (OUTLYING**2 * errors)
        weights = (1 - np.eye(p)) / errors / (1 + misfits) ** 2
        v = (v - (weights * precision) @ v / (weights @ v**2)) / 2
    return v / scale


def as_log_amounts(job: Job, table: Table, chosen: np.ndarray) -> tuple[Table, bool]:
    """Put back what the constant sum of some columns took away, and say whether logarithms were taken.

    None are, of columns that can be negative, have only a few levels or are ranks: a mean is put back.
    """
    shape, parts = table.cached(profile).shape, np.isin(np.arange(table.p), chosen)
    rows = some_rows(table.n, max(200, min(LEARNED, 4_000_000 // len(chosen))))
    cells = numbers_at(table, rows, chosen)
    squares = np.nansum(cells**2, axis=1)
    amounts = np.nanmin(cells) >= 0 and (table.kinds[chosen] == "continuous").any()
    logarithms = bool(amounts and np.ptp(squares) > 1e-3 * squares.mean())
    if not logarithms and len(chosen) >= table.n / 2:
        return table, False  # normalised arrays; no regression can use so many columns
    smallest = np.where(cells > 0, cells, np.nanmax(cells)).min(axis=0)

    def logs(cells: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(cells, smallest / 2)) if logarithms else cells

    middle = np.nanmean(logs(cells), axis=0)

    def log_ratios(block: np.ndarray, _: slice) -> np.ndarray:
        block = block.copy()
        values = logs(recorded(block[:, chosen], [table.columns[j] for j in chosen])) - middle
        block[:, chosen] = centred(values.T).T + middle + 0 * values
        return block

    columns = [Column(c.name, label=c.label) if parts[j] else c for j, c in enumerate(table.columns)]
    ratios = rewrite(job, table, columns, log_ratios)
    others = (table.kinds == "continuous") & (shape.seen == table.n) & (shape.sd > 0)
    fits = np.count_nonzero(parts | others) <= min(MOST_FITTED, table.n / 2 - 5)
    used = np.flatnonzero(parts | others if fits else parts)
    v = _lost_direction(centred(numbers_at(ratios, rows, used)), parts[used])
    noise, means = (
        unrelated_noise(ratios, job.rng("proportions", int(chosen[0]))),
        ratios.cached(profile).shape.mean,
    )

    def log_amounts(block: np.ndarray, rows: slice) -> np.ndarray:
        level = (noise[rows] - np.nan_to_num(block[:, used] - means[used]) @ v) / (v @ parts[used])
        return block + np.outer(level, parts)

    return rewrite(job, ratios, columns, log_amounts), logarithms
