"""Whether rows that are close, in time or by subject, are more alike than rows that are further apart.

The measure is a ratio of two points on the variogram. In a table that is merely sorted, by a column or by
anything else, a row is as far from the next as from the third next. In a series it is nearer.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dgm.data.subsets import spread_over
from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.prepare.glimpse import NEARBY, cells_at, centred, design_at, given, some_columns, unit_length
from dgm.prepare.profile import profile

ROWS, COLUMNS = 1_000, 48  # that a test looks at
FEWEST_ROWS = 12
CLEAR = 4.5  # standard errors
MATTERS = 0.12  # the share of the variogram; two such columns add 3% to the variance of their correlation
SORT_KEYS = 3


class Triples(NamedTuple):
    """Positions of rows, each with a near partner and a far one."""

    own: np.ndarray
    near: np.ndarray
    far: np.ndarray


def _alike(cells: np.ndarray, triples: Triples, fewest: int) -> bool:
    """Whether, in `fewest` columns or more, near rows clearly differ less (or more) than far ones do."""
    count = len(triples.own)
    if count < FEWEST_ROWS or cells.shape[1] < fewest:
        return False
    own = cells[triples.own]
    near, far = np.abs(own - cells[triples.near]), np.abs(own - cells[triples.far])
    seen = ~np.isnan(near + far)
    usual = np.where(seen, far, 0).mean(axis=0)
    gain = np.where(seen, far - near, 0) / np.where(usual > 0, usual, np.inf)
    mean = gain.mean(axis=0)
    matters = np.abs(1 - (1 - mean) ** 2) > MATTERS
    if matters.sum() < fewest:
        return False
    # Columns that are short of rows can be clear together. Their sum allows for their correlations.
    gain = np.column_stack([gain, gain.sum(axis=1)])
    clear = np.abs(gain.mean(axis=0)) > CLEAR * gain.std(axis=0) / np.sqrt(count)
    return bool((clear[:-1] & matters).sum() >= fewest or (clear[-1] and np.median(matters) > 0.5))


def _sort_keys(cells: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The columns by which the rows are sorted, among the consecutive pairs that `tied` marks."""
    steps = np.nan_to_num(np.diff(cells, axis=0))
    keys: list[int] = []
    while len(keys) < SORT_KEYS and tied.sum() >= FEWEST_ROWS:
        rises, falls = (steps[tied] > 0).sum(axis=0), (steps[tied] < 0).sum(axis=0)
        monotone = np.flatnonzero((rises > 0) != (falls > 0))
        if not len(monotone):
            break
        keys.append(monotone[np.argmin((rises + falls)[monotone])])
        tied = tied & (steps[:, keys[-1]] == 0)
    return cells[:, keys]


def are_repeated_measures(dataset: Dataset, subject: np.ndarray) -> bool:
    """Whether a subject's rows are more alike than those of different subjects."""
    table, rng = dataset.nodes, np.random.default_rng(0)
    order, visit = Rows(subject).sequence(table.n)
    later = np.flatnonzero(visit)
    later = later[spread_over(len(later), ROWS)]
    rows = np.concatenate([order[later], order[later - 1], rng.integers(table.n, size=len(later))])
    if len(later) < FEWEST_ROWS or not len(columns := some_columns(table.kinds != "nominal", COLUMNS)):
        return False
    cells = given(cells_at(table, rows, columns), design_at(dataset.covariates, rows))
    ranks = pd.DataFrame(cells).rank().to_numpy()  # long tails, as of counts, would drown the resemblance
    return _alike(ranks, Triples(*np.arange(len(rows)).reshape(3, -1)), 2)


def are_serial(dataset: Dataset, rows: Rows, reach: float = 0, *, guessed: bool = False) -> bool:
    """Whether a row is more like the last of its series than like earlier ones.

    Those lie up to three rows back, or up to the share `reach` of the series. If the order is only `guessed`
    to be that of time, it takes more columns, and continuous ones.
    """
    table = dataset.nodes
    columns = some_columns(table.kinds == "continuous" if guessed else table.kinds != "nominal", COLUMNS)
    if len(columns) < 2:
        return False
    order, visit = rows.sequence(table.n)
    furthest = max(3, int(reach * visit.max()))
    order, visit = order[: ROWS + furthest], visit[: ROWS + furthest]
    own = np.flatnonzero(visit >= 2)
    back = np.minimum(3 + own * 7919 % (furthest - 2), visit[own])  # varied, so as to match no season
    triples, fewest = Triples(own, own - 1, own - back), max(3, len(columns) // 5) if guessed else 2
    cells, design = cells_at(table, order, columns), design_at(dataset.covariates, order)
    if not _alike(given(cells, design) if design.size else cells, triples, fewest):
        return False
    if not guessed:
        return True
    # Columns that follow a sort key closely rise with it.
    keys = _sort_keys(cells_at(table, order, np.arange(min(table.p, NEARBY))), visit[1:] > 0)
    rest = given(cells, np.hstack([design, keys]))
    explained = (centred(rest) ** 2).sum(axis=0) < 1e-12 * (centred(cells) ** 2).sum(axis=0)
    return _alike(rest[:, ~explained], triples, fewest)


def change_together(dataset: Dataset, rows: Rows) -> bool:
    """Whether the subjects all move the same way from one visit to the next, and no column says why."""
    if rows.subject is None:
        return False
    order, visit = rows.sequence(dataset.nodes.n)
    later, columns = np.flatnonzero(visit)[:ROWS], some_columns(dataset.nodes.kinds != "nominal", COLUMNS)
    if len(later) < FEWEST_ROWS or len(columns) < 2:
        return False
    pairs = np.append(order[later], order[later - 1])
    cells = given(cells_at(dataset.nodes, pairs, columns), design_at(dataset.covariates, pairs))
    steps = np.nan_to_num(cells[: len(later)] - cells[len(later) :])
    shared = np.abs(steps.mean(axis=0)) > steps.std(axis=0) * max(CLEAR / np.sqrt(len(later)), MATTERS)
    marks_visits = ((steps > 0).all(axis=0) | (steps < 0).all(axis=0)).any()
    return bool(shared.sum() >= 2 and not marks_visits)


def serial_inflation(dataset: Dataset) -> float:
    """What autocorrelation adds to the variance of a typical correlation, by Bartlett's (1935) formula."""
    rows, varying = np.arange(min(dataset.nodes.n, 2 * ROWS)), dataset.nodes.cached(profile).shape.sd > 0
    if varying.sum() < 2:
        return 0.0
    cells = cells_at(dataset.nodes, rows, some_columns(varying, COLUMNS))
    z = unit_length(np.nan_to_num(given(cells, design_at(dataset.covariates, rows))))
    r = np.array([np.sum(z[lag:] * z[:-lag], axis=0) for lag in range(1, 2 + len(rows) // 10)])
    pairs = np.sum(r.sum(axis=1) ** 2 - np.sum(r**2, axis=1)) / (z.shape[1] * (z.shape[1] - 1))
    return float(2 * pairs)
