"""Find the columns that are clearly not normal, and the outliers in those that otherwise are."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dgm.data.subsets import sample, sampled_rows
from dgm.data.table import BATCH_CELLS, Table
from dgm.engine.job import blocks
from dgm.model.terms import Terms, indicators
from dgm.prepare.profile import Shape, profile, shape_of

FALSE_ALARM = 1e-3  # roughly the chance that any one test changes a table of normal data
SKEW, KURTOSIS = 0.25, 0.5  # less than this does no harm, however significant
_BARS = np.arange(2, 5, 0.5)  # of `abnormality`
_PASSING = np.array([4 * NormalDist().cdf(-bar) for bar in _BARS])  # of normal columns, at most
_MOSTLY = 2.5  # times as many as that
OUTLYING_SHARE = 0.02  # more than this is a heavy tail
FEWEST_ROWS, FEWEST_FENCED = 6, 10  # to judge a shape, and to tell an outlier
_SHORTEST = 3.2  # the deviate up to which the approximation holds for short tails
FEWEST_IN_SUBGROUP = 3
GROUPINGS = 8  # the most categories over which a column is seen to be a mixture


class Diagnosis(NamedTuple):
    skewed: np.ndarray  # column numbers
    fences: dict[int, tuple[float, float]]  # a cell of this column is an outlier outside these


def _deviate(chance: float) -> float:
    return -NormalDist().inv_cdf(min(chance, 1) / 2)


def abnormality(shape: Shape) -> np.ndarray:
    """The larger of two normal deviates, counted only where the departure is big enough to matter.

    They are those of the skew (D'Agostino, 1970) and the kurtosis (Anscombe and Glynn, 1983).
    """
    n = np.maximum(shape.seen, 8)  # with fewer the skew varies as much, and its formula fails
    y = shape.skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = np.sqrt(2 * (beta - 1)) - 1
    skew = np.abs(np.arcsinh(y * np.sqrt((w2 - 1) / 2))) / np.sqrt(np.log(w2) / 2)

    n = np.maximum(shape.seen, FEWEST_ROWS)
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    x = (shape.kurtosis + 6 / (n + 1)) / np.sqrt(variance)
    root = (
        6
        * (n**2 - 5 * n + 2)
        / ((n + 7) * (n + 9))
        * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    )
    a = 6 + 8 / root * (2 / root + np.sqrt(1 + 4 / root**2))
    cube = np.cbrt((1 - 2 / a) / np.maximum(1 + x * np.sqrt(2 / (a - 4)), 1e-3))
    kurtosis = (1 - 2 / (9 * a) - cube) / np.sqrt(2 / (9 * a))
    kurtosis = np.where(x > 0, kurtosis, np.maximum(-x, np.minimum(-kurtosis, _SHORTEST)))
    larger = np.maximum(skew * (np.abs(shape.skew) > SKEW), kurtosis * (np.abs(shape.kurtosis) > KURTOSIS))
    return larger * (shape.seen >= FEWEST_ROWS)


def _bar(odd: np.ndarray) -> float:
    """The lowest `abnormality` above which most columns are truly not normal, as with a false discovery rate.

    With few rows and many columns hardly any is clearly so by itself, and that is where tails do most harm.
    """
    clear, chance = _deviate(FALSE_ALARM / max(len(odd), 1)), _PASSING * len(odd)
    if np.count_nonzero(odd > clear) >= max(2, len(odd) / 10):
        return _BARS[0]
    needed = np.maximum(_MOSTLY * chance, chance + _deviate(FALSE_ALARM) * np.sqrt(chance) + 3)
    return _BARS[np.count_nonzero(odd > _BARS[:, None], axis=1) > needed].min(initial=clear)


def _reach(count: np.ndarray, chance: float) -> np.ndarray:
    """The distance, in estimated standard deviations, that a normal cell exceeds with this chance.

    It is Student's quantile, by Wallace's approximation.
    """
    df = np.maximum(count - 2, 2)
    return np.sqrt(df * np.expm1(_deviate(chance) ** 2 / (df - 0.5)) * (1 + 1 / df))


def _bulk(cells: np.ndarray, reach: np.ndarray) -> Shape:
    """The shape of the cells that lie within `reach` of the others."""
    count = (cells == cells).sum(axis=0)
    quartiles = ((count - 1).clip(0) * np.array([[0.25], [0.5], [0.75]])).round().astype(np.intp)
    low, middle, high = np.take_along_axis(np.sort(cells, axis=0), quartiles, axis=0)
    core = shape_of(np.where(np.abs(cells - middle) <= 3.5 * (high - low), cells, np.nan))
    return shape_of(np.where(np.abs(cells - core.mean) <= reach * core.sd, cells, np.nan))


def _within_groups(cells: np.ndarray, covariates: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each column less its regression on the covariates, and on the few categories that best predict it.

    Missing cells of the `groups` are filled in place.
    """
    shape = shape_of(groups)
    lengths = shape.sd * np.sqrt(shape.seen) + 1e-6
    np.copyto(groups, shape.mean, where=np.isnan(groups))
    residuals = np.full_like(cells, np.nan)
    for j, column in enumerate(cells.T):
        seen = column == column
        rest = centred = np.where(seen, column - column[seen].mean(), 0)
        design = np.column_stack([np.ones(len(cells)), covariates]) * seen[:, None]
        for step in range(1 + min(GROUPINGS, groups.shape[1], seen.sum() // 20)):
            if step:
                design = np.column_stack(
                    [design, groups[:, np.argmax(np.abs(rest @ groups) / lengths)] * seen]
                )
            rest = centred - design @ np.linalg.lstsq(design.T @ design, design.T @ centred)[0]
        residuals[seen, j] = rest[seen]
    return residuals


def _in_subgroups(cells: np.ndarray, far: np.ndarray, p: int) -> np.ndarray:
    """Whether each column's outliers are mostly rows that lie far out in another column too, and alike.

    `cells` are centred, and 0 unless they are `far`. A row that is far out nearly everywhere, or a code that
    stands for something else, is an error and no subgroup.
    """
    far = far & (far.sum(axis=1, keepdims=True) <= max(p / 2, 4))
    found, counts = np.zeros(far.shape[1], bool), far.sum(axis=0)
    for j in np.flatnonzero(counts >= FEWEST_IN_SUBGROUP):
        rows = np.flatnonzero(far[:, j])
        shared, others = far[rows].sum(axis=0), cells[rows] * far[rows]
        cosines = np.abs(cells[rows, j] @ others) / np.sqrt(
            cells[rows, j] ** 2 @ far[rows] * (others**2).sum(axis=0) + 1e-300
        )
        alike = (
            (shared >= max(FEWEST_IN_SUBGROUP, len(rows) / 3))
            & (cosines > 0.9)
            & (np.arange(len(found)) != j)
        )
        if alike.any() and np.ptp(cells[rows, j]) > 0:
            found[j] = found[alike] = True
    return found


def diagnose(table: Table, tested: np.ndarray, covariates: Terms) -> Diagnosis:
    whole = Shape(*(figure[tested] for figure in table.cached(profile).shape))
    cells_tested = max(whole.seen.sum(), 1)
    reach = _reach(whole.seen, FALSE_ALARM / cells_tested)
    farthest = np.maximum(whole.high - whole.mean, whole.mean - whole.low)
    odd = abnormality(whole)
    if not ((odd > _bar(odd)) | (farthest > reach * whole.sd)).any():
        return Diagnosis(tested[:0], {})

    cells = table.cached(sample)
    parts = [slice(part.start, part.stop) for part in blocks(len(tested), max(1, BATCH_CELLS // len(cells)))]
    bulk = Shape(*np.hstack([np.array(_bulk(cells[:, tested[part]], reach[part])) for part in parts]))
    count = (cells == cells).sum(axis=0)[tested]
    outside = count - bulk.seen
    heavy = outside > np.maximum(OUTLYING_SHARE * count, 2)
    odd = np.where(heavy | (bulk.sd == 0), odd, np.minimum(odd, abnormality(bulk)))
    skewed = odd > _bar(odd)

    # Likewise, the more outliers there are, the less doubt is left about a nearer one.
    outliers = outside[~skewed].sum() * table.n / len(cells)
    reach = _reach(whole.seen, max(FALSE_ALARM, outliers / 100) / cells_tested)
    low, high = bulk.mean - reach * bulk.sd, bulk.mean + reach * bulk.sd
    fenced = ~skewed & (bulk.sd > 0) & (count >= FEWEST_FENCED) & ((whole.low < low) | (whole.high > high))
    values = cells[:, tested[fenced]]
    far = (values < low[fenced]) | (values > high[fenced])
    fenced[fenced] = ~_in_subgroups(np.where(far, values - bulk.mean[fenced], 0), far, table.p)

    # A column that is normal within each batch or category suits a linear model as it stands.
    categorical = np.flatnonzero(table.kinds != "continuous")
    doubted = np.flatnonzero(skewed | (fenced & (outside > 0)))
    if len(doubted) and (covariates or len(categorical)):
        groups = indicators(cells[:, categorical], [table.columns[j] for j in categorical])
        known = covariates.design(sampled_rows(table))
        rest = shape_of(_within_groups(cells[:, tested[doubted]], known, groups))
        explained = rest.sd < 0.9 * whole.sd[doubted]
        mixed = doubted[explained & (abnormality(rest) < np.maximum(3, odd[doubted] / 3))]
        skewed[mixed] = fenced[mixed] = False
    return Diagnosis(tested[skewed], {int(tested[k]): (low[k], high[k]) for k in np.flatnonzero(fenced)})
