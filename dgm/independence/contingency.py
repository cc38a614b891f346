"""Statistics of stratified contingency tables.

A table is flat, with `width` counts for each of its `groups` rows. Row g has the total sizes[g] and
belongs to stratum[g], and a stratum's rows lie together.
"""

import math

import numpy as np

from dgm.kernels.jit import kernel


@kernel
def log_chi2_tail(statistic: float, df: float) -> float:
    """log P(chi-square > statistic) for whole `df`, exact where the probability itself would underflow.

    Abramowitz and Stegun 6.5.29 below the mean, and above it the finite sums 26.4.4 and 26.4.5.
    """
    a, x = df / 2, statistic / 2
    if a <= 0 or x <= 0:
        return 0.0
    total, term, k = 0.0, 1.0, a
    if x < a:
        while term > 1e-17 * total:
            k += 1
            total, term = total + term, term * (x / k)
        return math.log1p(-total * math.exp(a * math.log(x) - x - math.lgamma(a + 1)))
    while k >= 1 and term > 1e-17 * total:
        k -= 1
        total, term = total + term, term * (k / x)
    if k == 0.5:
        far = 1 - (1 - (1.5 - 3.75 / x) / x) / (2 * x)
        total += term * (math.erfc(math.sqrt(x)) * math.exp(x) * math.sqrt(math.pi * x) if x < 600 else far)
    return (a - 1) * math.log(x) - x - math.lgamma(a) + math.log(total)


@kernel
def g_squared(
    table: np.ndarray, sizes: np.ndarray, stratum: np.ndarray, groups: int, width: int, logs: np.ndarray
) -> tuple[float, int]:
    """2 sum O log(O / E), and the observed degrees of freedom. logs[k] is k log k."""
    statistic, df, start = 0.0, 0, 0
    while start < groups:
        stop, total, seen, part = start, 0, 0, 0.0
        while stop < groups and stratum[stop] == stratum[start]:
            total += sizes[stop]
            part -= logs[np.uint64(sizes[stop])]
            stop += 1
        if stop == start + 1:  # a single row tells nothing
            start = stop
            continue
        for level in range(width):
            column = 0
            for group in range(start, stop):
                count = table[np.uint64(group * width + level)]
                column += count
                part += logs[np.uint32(count)]
            seen += column > 0
            part -= logs[np.uint64(column)]
        if seen > 1:
            df += (stop - start - 1) * (seen - 1)
            statistic += 2 * (part + logs[total])
        start = stop
    return max(statistic, 0.0), df


@kernel
def pearson(
    table: np.ndarray, sizes: np.ndarray, stratum: np.ndarray, groups: int, width: int, matched: bool
) -> tuple[float, int]:
    """sum (O - E)^2 / E, and the observed degrees of freedom.

    In a sparse table that is far from chi-square. If `matched`, it is moved and scaled to the chi-square
    that fits its exact mean and variance over all tables with the same margins (Haldane, 1940).
    """
    statistic, mean, variance, start = 0.0, 0.0, 0.0, 0
    while start < groups:
        stop, n, row_reciprocals = start, 0, 0.0
        while stop < groups and stratum[stop] == stratum[start]:
            n += sizes[stop]
            row_reciprocals += 1 / sizes[stop]
            stop += 1
        r, c, column_reciprocals, part = stop - start, 0, 0.0, 0.0
        if r == 1 or (matched and n <= 3):
            start = stop
            continue
        for level in range(width):
            column, squares = 0, 0.0
            for group in range(start, stop):
                count = table[np.uint64(group * width + level)]
                column += count
                squares += float(count) ** 2 / sizes[group]
            if column:
                c, column_reciprocals, part = c + 1, column_reciprocals + 1 / column, part + squares / column
        if c > 1:
            statistic += n * (part - 1)
            mean += (r - 1) * (c - 1) * (n / (n - 1) if matched else 1)
        if c > 1 and matched:
            sigma, tau = (n * row_reciprocals - r * r) / (n - 2), (n * column_reciprocals - c * c) / (n - 2)
            nu, mu = (r - 1) * (n - r) / (n - 1), (c - 1) * (n - c) / (n - 1)
            variance += 2 * n / (n - 3) * (nu - sigma) * (mu - tau) + n * n / (n - 1) * sigma * tau
        start = stop
    if not matched:
        return max(statistic, 0.0), round(mean)
    if variance < 1e-6:  # the margins leave the statistic no freedom
        return 0.0, 0
    df = max(1, round(min(2 * mean * mean / variance, 1e6)))
    return max(df + (statistic - mean) * math.sqrt(2 * df / variance), 0.0), df
