"""One pass over a table for all that decides whether it needs preparing. Clean data costs no more."""

from typing import NamedTuple

import numpy as np

from dgm.data.subsets import spread_over
from dgm.data.table import Table
from dgm.kernels.jit import kernel

GLIMPSE = 200, 600  # rows and columns: enough to see a dominant factor


class Shape(NamedTuple):
    """Per column, over the cells that are not missing. A constant column has skew and kurtosis 0."""

    seen: np.ndarray  # how many
    mean: np.ndarray
    sd: np.ndarray  # divisor `seen`
    skew: np.ndarray
    kurtosis: np.ndarray  # excess
    low: np.ndarray
    high: np.ndarray


class Profile(NamedTuple):
    shape: Shape
    glimpse: np.ndarray  # a few rows and columns from all over the table


@kernel
def _accumulate(block: np.ndarray, sums: np.ndarray) -> None:
    """Powers are of the distance from the first value, so that a distant origin cancels no digits."""
    origin, low, high, count = sums[0], sums[1], sums[2], sums[3]
    first, second, third, fourth = sums[4], sums[5], sums[6], sums[7]
    for i in range(block.shape[0]):
        row = block[i]
        for j in range(len(row)):
            x = row[j]
            origin[j] = x if count[j] == 0 else origin[j]
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
            count[j] += x == x
        for j in range(len(row)):
            d = row[j] - origin[j] if row[j] == row[j] else 0.0
            first[j] += d
            second[j] += d * d
            third[j] += d * d * d
            fourth[j] += (d * d) * (d * d)


def _no_sums(p: int) -> np.ndarray:
    sums = np.zeros((8, p))
    sums[1], sums[2] = np.inf, -np.inf
    return sums


def _shape(sums: np.ndarray) -> Shape:
    origin, low, high, count = sums[:4]
    with np.errstate(all="ignore"):
        m, s2, s3, s4 = sums[4:] / count
        variance = np.maximum(s2 - m**2, 0)
        skew = (s3 - 3 * m * s2 + 2 * m**3) / variance**1.5
        kurtosis = (s4 - 4 * m * s3 + 6 * m**2 * s2 - 3 * m**4) / variance**2 - 3
    finite = np.array([origin + m, np.sqrt(variance), skew, kurtosis])
    mean, sd, skew, kurtosis = np.nan_to_num(finite, posinf=0, neginf=0)
    return Shape(count, mean, sd, skew, kurtosis, low, high)


def shape_of(block: np.ndarray) -> Shape:
    sums = _no_sums(block.shape[1])
    _accumulate(np.require(block, np.float64, ["C", "W"]), sums)
    return _shape(sums)


def profile(table: Table) -> Profile:
    sums, parts = _no_sums(table.p), []
    some, columns = spread_over(table.n, GLIMPSE[0]), spread_over(table.p, GLIMPSE[1])
    for rows, block in table.batches():
        _accumulate(block, sums)
        parts.append(block[some[(some >= rows.start) & (some < rows.stop)] - rows.start][:, columns])
    return Profile(_shape(sums), np.concatenate(parts))
