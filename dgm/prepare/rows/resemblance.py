"""Whether rows that are close, in time or by subject, are more alike than rows that are further apart.

The measure is a ratio of two points on the variogram. In a table that is merely sorted, by a column or by
anything else, a row is as far from the next as from the third next. In a series it is nearer.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dgm.data.subsets import spread_over
from dgm.model.dataset import Dataset
from dgm.model.roles import nested
from dgm.model.rows import Rows
from dgm.prepare.glimpse import NEARBY, cells_at, centred, design_at, given, some_columns, unit_length
from dgm.prepare.profile import profile

ROWS, COLUMNS = 1_000, 48  # that a test looks at
FEWEST_ROWS = 12
CLEAR = 4.5  # standard errors
MATTERS = 0.12  # the share of the variogram; two such columns add 3% to the variance of their correlation
SORT_KEYS = 3
GROUPINGS, _GROUPING = 8, ("nominal", "binary", "ordinal")  # categories that may number the subjects anew
_TIMES = 4  # as alike within such a category's levels as between them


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


def _ranks(dataset: Dataset, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Given the covariates. Long tails, as of counts, would drown any resemblance."""
    cells = given(cells_at(dataset.nodes, rows, columns), design_at(dataset.covariates, rows))
    return pd.DataFrame(cells).rank().to_numpy()


def are_repeated_measures(dataset: Dataset, subject: np.ndarray) -> bool:
    """Whether a row is more like its subject's last one than like another subject's row near that.

    Rows that are near each other in a table may well share a site or a batch.
    """
    table, rng = dataset.nodes, np.random.default_rng(0)
    order, visit = Rows(subject).sequence(table.n)
    later = np.flatnonzero(visit)
    later = later[spread_over(len(later), ROWS)]
    if len(later) < FEWEST_ROWS or not len(columns := some_columns(table.kinds != "nominal", COLUMNS)):
        return False
    own, near = order[later], order[later - 1]
    reach = np.bincount(subject)[subject[own]]
    far = (near + rng.choice([-1, 1], len(own)) * (reach + rng.integers(reach))) % table.n
    rows = np.concatenate([own, near, far])
    return _alike(_ranks(dataset, rows, columns), Triples(*np.arange(len(rows)).reshape(3, -1)), 2)


def _pair_sums(z: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the sum of its products with the other rows of its group, and how many those are."""
    sums = pd.DataFrame(z).groupby(group).transform("sum").to_numpy()
    return np.array([np.vecdot(z, sums - z), np.bincount(group)[group] - 1])


def numbered_within(dataset: Dataset, subject: np.ndarray) -> int | None:
    """The category, such as a study, at each of whose levels the subjects' numbers start again.

    Rows with the same number are then alike within a level, and hardly at all between levels.
    """
    table, best, closest = dataset.nodes, None, 0.0
    order = np.argsort(subject, kind="stable")
    rows, columns = order[: 4 * ROWS], some_columns(table.kinds != "nominal", COLUMNS)
    categories = np.concatenate([np.flatnonzero(table.kinds == kind) for kind in _GROUPING])[:GROUPINGS]
    if not len(categories) or len(columns) < 2:
        return None
    ranks, subject = pd.DataFrame(_ranks(dataset, rows, columns)), subject[rows]
    for j, level in zip(categories.tolist(), cells_at(table, rows, categories).T, strict=True):
        level = np.nan_to_num(level, nan=-1)
        z = unit_length((ranks - ranks.groupby(level).transform("mean")).fillna(0).to_numpy())
        within = _pair_sums(z, nested(subject, level))
        between = _pair_sums(z, subject) - within
        if min(within[1].sum(), between[1].sum()) < 2 * FEWEST_ROWS:
            continue
        likeness = within[0] / within[1].sum()
        excess = np.bincount(subject, likeness - _TIMES * between[0] / between[1].sum())
        if excess.mean() > CLEAR * excess.std() / np.sqrt(len(excess)) and likeness.sum() > closest:
            best, closest = j, likeness.sum()
    return best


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
    total = 0.0
    for lag in range(1, 2 + len(rows) // 10):
        # Only products from different rows and columns count. The others' sum is positive even by chance.
        products = z[lag:] * z[:-lag]
        by_row, by_column = products.sum(axis=1), products.sum(axis=0)
        total += by_row.sum() ** 2 - by_row @ by_row - by_column @ by_column + np.vdot(products, products)
    return float(2 * total / (z.shape[1] * (z.shape[1] - 1)))
