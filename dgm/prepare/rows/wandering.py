"""Series that wander, as prices do, are measured from their own recent level.

Two random walks are correlated by chance however long they are, and each then predicts the other's next step
far more often than a test allows. Taking one number off a whole window of x(t), x(t - 1)... leaves a random
walk's equation exact, and that of any other series nearly so. If the number is an exponentially weighted mean
of the past alone, the windows are stationary and their errors stay unpredictable (recursive demeaning; So and
Shin, 1999).
"""

import numpy as np
import pandas as pd

from dgm.model.dataset import Dataset
from dgm.model.rows import Rows
from dgm.prepare.glimpse import cells_at, centred, some_rows, unit_length
from dgm.prepare.profile import profile, shape_of

SHORTEST = 4  # rows
MOST_LOST = 0.2  # in series of under 15 rows, wandering cannot be told from noise
_JUDGED = 4_000  # rows


def memory(n: int) -> float:
    """The rows that a recent level averages. It grows without bound, but as an ever smaller share of n."""
    return max(np.sqrt(n) / 2, SHORTEST)


def wander(now: np.ndarray, before: np.ndarray, subjects: int) -> bool:
    """Whether two series or more, given at successive times, forget their past more slowly than that."""
    autocorrelations = np.einsum("ij,ij->j", unit_length(centred(now)), unit_length(centred(before)))
    lost = 3 * subjects / len(now)  # what a random walk's loses when each subject's mean is taken off
    return bool(np.sum(autocorrelations + min(lost, MOST_LOST) > 1 - 1 / memory(len(now))) >= 2)


def steadiest_scales(dataset: Dataset, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The `columns` that wander, split by where their steps are most even: as recorded, as logs, as scores.

    The distribution of such a column's values is an accident of its path, and says little of its scale.
    """
    if dataset.rows.time is None or not len(columns):
        return (columns[:0],) * 3
    from scipy.special import ndtri

    order, visit = dataset.rows.sequence(dataset.nodes.n)
    judged = some_rows(len(order), _JUDGED)  # a scale shows only where the level has moved far
    cells, subject = (
        pd.DataFrame(cells_at(dataset.nodes, order[judged], columns)),
        np.cumsum(visit == 0)[judged],
    )
    runs = np.cumsum((visit[judged] == 0) | (np.diff(judged, prepend=-1) > 1))
    scales = cells, np.log(cells.where(cells > 0)), ndtri(cells.rank() / (cells.count() + 1))
    steps = [scale.groupby(runs).diff().abs() for scale in scales]
    wanders = (steps[2] ** 2).mean() < 2 * scales[2].groupby(subject).transform("var").mean() / memory(
        len(order)
    )
    # Laplace's log-likelihood per step, with the scale's Jacobian and up to a constant.
    evenness = np.array([np.log(s := one.where(one > 0)).mean() - np.log(s.mean()) for one in steps])
    evenness[1, dataset.nodes.cached(profile).shape.low[columns] <= 0] = -np.inf
    return tuple(columns[wanders & (evenness.argmax(axis=0) == k)] for k in range(3))


def from_recent_level(cells: np.ndarray, rows: Rows, windows: np.ndarray) -> np.ndarray:
    """cells[windows], with the recent level at the oldest row of each replaced by the mean of all."""
    order, visit = rows.sequence(len(cells))
    levels, mean = np.empty_like(cells), shape_of(cells).mean
    series = pd.DataFrame(cells[order] - mean).groupby(np.cumsum(visit == 0))
    levels[order] = series.ewm(alpha=1 / memory(windows.shape[1])).mean().to_numpy()
    return cells[windows] - levels[windows[-1]]
