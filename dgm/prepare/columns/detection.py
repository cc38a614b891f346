"""Values that are missing because they were too low to detect, as in mass spectrometry.

Such a cell says that the value is low, and imputing it from its neighbours would lose that. Two signs must
agree, since each has other causes too: skewed columns may be those that are seldom measured, and one
measurement may decide whether another is made.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.model.dataset import Dataset
from dgm.prepare.account import UNDETECTED
from dgm.prepare.columns.scales import describe
from dgm.prepare.context import Context
from dgm.prepare.glimpse import cells_at, centred, given, some_columns, some_rows, unit_length
from dgm.prepare.profile import profile, shape_of
from dgm.prepare.rewriting import rewrite

_ROWS, _COLUMNS = 1_000, 600  # that are looked at
_LEAST_MISSING, _MOST_MISSING = 0.05, 0.8  # of a column
_FEWEST_COLUMNS = 8
_CLEAR, _SURE = 3, 4  # standard errors: of a finding, and of a partner's correlation
_SKEWED, _SHIFTED = 0.2, 0.3  # shares of what a strict limit would give; below them, imputing does as well


def cut_skewness(share: np.ndarray) -> np.ndarray:
    """That of a normal distribution without this share of its lowest values."""
    from scipy.special import ndtri

    limit = ndtri(share.clip(1e-9))
    mean = np.exp(-(limit**2) / 2) / (np.sqrt(2 * np.pi) * (1 - share))
    return mean * ((mean - limit) * (2 * mean - limit) - 1) / (1 - mean * (mean - limit)) ** 1.5


def _cut_off(cells: np.ndarray) -> np.ndarray:
    """A mask of the columns whose skewness grows with their missing share, as if they had no lower tails.

    Those far off that trend, such as clinical measurements beside proteins, have no say in it.
    """
    missing, positive = np.isnan(cells).mean(axis=0), np.fmin.reduce(cells) > 0
    logs = np.log(cells, out=cells.copy(), where=positive & (positive.mean() > 0.5))
    judged, found = missing < _MOST_MISSING, np.zeros(len(missing), bool)
    x, y = cut_skewness(missing[judged]), shape_of(logs[:, judged]).skew
    if len(x) < _FEWEST_COLUMNS or np.ptp(x) == 0:
        return found
    high = x > x.mean()
    rest = y - x * (np.median(y[high]) - np.median(y[~high])) / (np.median(x[high]) - np.median(x[~high]))
    rest -= np.median(rest)
    reach = _CLEAR * 1.48 * np.median(np.abs(rest))  # the factor makes that a standard deviation
    x, y = (centred(part[np.abs(rest) <= reach]) for part in (x, y))
    slope = x @ y / (squares := x @ x + 1e-12)
    if slope > max(_SKEWED, _CLEAR * np.std(y - slope * x, ddof=2) / np.sqrt(squares)):
        found[~judged], found[judged] = True, rest >= -reach
    return found


def _shifts(own: pd.DataFrame, others: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """How far each column's closest partner moves where it is missing, and would under a strict limit.

    Both are in standard errors, positive towards the column's low values, and NaN if no partner is sure.
    Rows are compared given their mean and their missing share, which stand for any common factor.
    """
    from scipy.special import ndtri

    def scored(part: pd.DataFrame) -> pd.DataFrame:
        return ndtri(part.rank() / (part.count() + 1))

    rows = np.column_stack([own.isna().mean(axis=1), scored(others).mean(axis=1)])
    z, scores, filled = (given(scored(part).to_numpy(), rows) for part in (own, others, own.fillna(-np.inf)))
    close = np.abs(unit_length(np.nan_to_num(z)).T @ unit_length(np.nan_to_num(scores)))
    close[np.equal.outer(own.columns.to_numpy(), others.columns.to_numpy())] = 0
    partner, missing = pd.DataFrame(scores[:, close.argmax(axis=1)], columns=own.columns), own.isna()
    censored = pd.DataFrame(filled, columns=own.columns).where(partner.notna())
    x, y, low = censored.mask(missing), partner.mask(missing), censored.where(missing)
    products = ((x - x.mean()) * (y - y.mean())).sum()
    slope = products / ((x - x.mean()) ** 2).sum()
    error = (y.std() * np.sqrt(1 / low.count() + 1 / x.count())).where(slope * products > _SURE**2 * y.var())
    found = np.sign(slope) * (y.mean() - partner.where(missing).mean())
    return found / error, np.abs(slope) * (x.mean() - low.mean()) / error


def below_limits(table: Table) -> np.ndarray:
    """The columns whose missing values are too low to detect: all with many, unless a sign denies it."""
    shape, rows = table.cached(profile).shape, some_rows(table.n, _ROWS)
    measured = (table.kinds == "continuous") & (shape.sd > 0)
    columns = np.flatnonzero(measured & (shape.seen < (1 - _LEAST_MISSING) * table.n))
    if len(columns) < _FEWEST_COLUMNS:
        return columns[:0]
    others = some_columns(measured, _COLUMNS)
    both = np.union1d(columns, others)
    cells = pd.DataFrame(cells_at(table, rows, both), columns=both)
    if not len(columns := np.intersect1d(columns, both[_cut_off(cells.to_numpy())])):
        return columns
    found, expected = _shifts(cells[columns], cells[others])
    is_clear = (found * expected).sum() > _CLEAR * np.sqrt((expected**2).sum())
    if not (is_clear and (found / expected).median() > _SHIFTED):
        return columns[:0]
    return columns[~(found < _SHIFTED * expected - 1)]


def censor_undetected(context: Context, dataset: Dataset) -> Dataset:
    """Put such cells at their columns' lowest values. Ties there are then modelled as censored."""
    table = dataset.nodes
    if not context.mends or context.options.transform != "auto" or not len(columns := below_limits(table)):
        return dataset
    floors = np.full(table.p, np.nan)
    floors[columns] = table.cached(profile).shape.low[columns]
    sentence = (
        "Values tend to be missing where they would be low, so they were taken as below the limit of "
        "detection (--transform rank imputes them instead) in"
    )
    describe(context.account, table.names[columns], UNDETECTED, sentence)
    filled = rewrite(
        context.job, table, table.columns, lambda block, _: np.where(block == block, block, floors)
    )
    return replace(dataset, nodes=filled)
