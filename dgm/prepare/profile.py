"""One pass over a table for all that decides whether it needs preparing. Clean data costs no more."""

from itertools import product
from typing import NamedTuple

import numpy as np

from dgm.data.subsets import spread_over
from dgm.data.table import Table

GLIMPSE = 200, 600  # rows and columns: enough to see a dominant factor
_CACHED_CELLS = 40_000  # so many stay in the processor's cache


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


@np.errstate(over="ignore", invalid="ignore")
def _accumulate(block: np.ndarray, sums: np.ndarray) -> None:
    """Powers are of the distance from an early value, so that a distant origin cancels no digits."""
    if not block.size:
        return
    origin, low, high, count = sums[:4]
    np.fmin(low, np.fmin.reduce(block), out=low)
    np.fmax(high, np.fmax.reduce(block), out=high)
    np.copyto(origin, np.where(np.isnan(block[0]), low, block[0]), where=(count == 0) & (low <= high))
    height = min(len(block), max(32, _CACHED_CELLS // len(origin)))
    ones, width = np.ones(height), _CACHED_CELLS // height
    for left, top in product(range(0, len(origin), width), range(0, len(block), height)):
        some = slice(left, left + width)
        first = block[top : top + height, some] - origin[some]
        total, seen = (each := ones[: len(first)]) @ first, len(first)
        if np.isnan(total.sum()):
            np.copyto(first, 0, where=(missing := np.isnan(first)))
            total, seen = each @ first, seen - each @ missing
        second = first * first
        sums[3, some] += seen
        sums[4:, some] += total, each @ second, each @ (first * second), each @ (second * second)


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
    _accumulate(np.asarray(block, np.float64), sums)
    return _shape(sums)


def profile(table: Table) -> Profile:
    sums, parts = _no_sums(table.p), []
    some, columns = spread_over(table.n, GLIMPSE[0]), spread_over(table.p, GLIMPSE[1])
    for rows, block in table.batches():
        _accumulate(block, sums)
        parts.append(block[some[(some >= rows.start) & (some < rows.stop)] - rows.start][:, columns])
    return Profile(_shape(sums), np.concatenate(parts))
