"""Linear relations that hold exactly, up to the rounding of the recorded values."""

from typing import NamedTuple

import numpy as np

from dgm.prepare.glimpse import centred, unit_length

SUSPECT = 0.05  # the share of a column's variance that the earlier ones leave, below which it is examined
LOOSEST = 0.01  # the share of its largest term's variance that a relation may leave to rounding
ROUNDING = 2.5  # how many times the variance of rounding it may leave
DIGITS = 7  # as in float32; no recorded value is trusted further
SURPRISE = 12  # the log of the odds against a relation as tight as this arising anywhere by chance
SPARE_ROWS = 8


class Relation(NamedTuple):
    """A weighted sum of these columns is constant. The last is the one that would give way."""

    columns: np.ndarray
    constant_sum: bool = False  # all the weights are the same


def is_whole(cells: np.ndarray) -> np.ndarray:
    return (cells == np.rint(cells)).all(axis=0)


def rounding_variances(cells: np.ndarray) -> np.ndarray:
    """For each column, what rounding to its decimal places, or to its significant digits, has added."""
    sizes = np.abs(cells[:: max(1, len(cells) // 200)])
    leading = 10 ** np.floor(np.log10(np.where(sizes > 0, sizes, 1e-30)))
    variances = np.mean((leading * 10.0 ** (1 - DIGITS)) ** 2, axis=0)
    for steps in [10.0**-k for k in range(13)] + [leading * 10.0**-k for k in range(1, DIGITS - 1)]:
        multiples = sizes / steps
        # The tolerance is that of float32, as long as that is far less than a step.
        fits = (np.abs(multiples - np.rint(multiples)) < np.minimum(1e-9 + 2e-7 * multiples, 0.01)).all(
            axis=0
        )
        variances = np.maximum(variances, fits * np.mean(np.square(steps * (sizes > 0)), axis=0))
    return variances / 12


def _entropy(column: np.ndarray) -> float:
    """About the log of the number of ways in which the column's values could be dealt to the rows."""
    counts = np.unique(column, return_counts=True)[1]
    return float(counts @ np.log(len(column) / counts))


def holds(cells: np.ndarray, weights: np.ndarray, p: int, *, fitted: int) -> bool:
    """Whether `cells @ weights` is constant but for rounding, beyond chance among p columns.

    `fitted` is the number of columns that were chosen, or weights that were estimated, to make it so.
    Whole numbers are taken as exact, unless they are the last column and were computed from fractions.
    """
    (n, k), rest = cells.shape, centred(cells) @ weights
    whole = is_whole(cells)
    exact = whole & (whole.all() | (np.arange(k) < k - 1))
    variances = cells.var(axis=0) * weights**2
    allowed = ROUNDING * (weights**2 * ~exact) @ rounding_variances(cells) + 1e-16 * variances.max()
    # One huge value, such as a code for missing, can make two columns look the same.
    largest = cells[:, np.argmax(variances)] * weights[np.argmax(variances)]
    usual = np.quantile(np.abs(largest - np.median(largest)), 0.9) ** 2 or variances.max()
    left = rest @ rest / (n - fitted)
    if left > min(allowed, LOOSEST * min(variances.max(), usual)):
        return False
    tightness = (n - fitted) / 2 * np.log(variances.max() / (left + 1e-300))
    return bool(min(tightness, _entropy(largest)) > min(fitted, p - k + 1) * np.log(p) + SURPRISE)


def _relation(cells: np.ndarray, p: int) -> Relation | None:
    """The relation among all of these columns, if there is one."""
    z = centred(cells)
    lengths = np.linalg.norm(z, axis=0)
    z /= lengths
    terms = np.linalg.eigh(z.T @ z)[1][:, 0]
    k, weights = len(terms), terms / lengths
    if k > 2 and np.ptp(weights) < 0.5 * np.abs(weights).max() and holds(cells, np.ones(k), p, fitted=k):
        return Relation(np.arange(k), constant_sum=True)
    # A total stands against all the others. Of three columns the middle one is no total: a, b, b - a.
    alone = np.flatnonzero((terms > 0) == (2 * np.count_nonzero(terms > 0) < k))
    if k == 2 or (k == 3 and alone.tolist() == [1]) or not len(alone):
        last = k - 1
    else:
        last = alone[0] if len(alone) == 1 else int(np.argmax(np.abs(terms)))
    order = np.append(np.delete(np.arange(k), last), last)
    slopes = np.linalg.lstsq(z[:, order[:-1]], z[:, last])[0]
    weights = np.append(slopes, -1) / lengths[order]
    return Relation(order) if holds(cells[:, order], weights, p, fitted=k) else None


def linear_relations(cells: np.ndarray, p: int) -> list[Relation]:
    """The relations among complete columns, of a table with p in all. No column gives way twice."""
    n, z = len(cells), unit_length(centred(cells))
    correlations, found = z.T @ z, []
    present, cleared = np.ptp(cells, axis=0) > 0, np.zeros(cells.shape[1], bool)
    while present.sum() >= 2 and n >= present.sum() + SPARE_ROWS:
        columns = np.flatnonzero(present)
        ridged = correlations[np.ix_(columns, columns)] + 1e-11 * np.eye(len(columns))
        small = (np.linalg.cholesky(ridged).diagonal() ** 2 < SUSPECT) & ~cleared[columns]
        if not small.any():
            break
        inverse, cross = np.linalg.inv(ridged[np.ix_(~small, ~small)]), ridged[np.ix_(~small, small)]
        slopes = inverse @ cross
        left = np.maximum(1 - np.sum(slopes * cross, axis=0), 1e-9)
        needed = slopes**2 * (n - len(inverse)) > 20 * np.outer(inverse.diagonal(), left)
        for number, (column, others) in enumerate(zip(columns[small], needed.T, strict=True)):
            members = np.sort(np.append(columns[~small][others], column))
            if not present[members].all():
                continue  # until the next round
            tight = left[number] < 2 * LOOSEST * np.max(slopes[:, number] ** 2, initial=1)
            if tight and len(members) > 1 and (relation := _relation(cells[:, members], p)):
                found.append(relation._replace(columns=members[relation.columns]))
                present[found[-1].columns[-1]] = False
            else:
                cleared[column] = True
    return found
