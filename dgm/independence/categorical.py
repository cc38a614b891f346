"""Tests on the contingency table of two columns within each stratum, a combination of the given columns.

With counts O and the counts E expected from each stratum's margins, `g2` is 2 sum O log(O / E) and
`chi2` is sum (O - E)^2 / E. Both are chi-square, with (rows - 1)(columns - 1) degrees of freedom for
each stratum. By default only the strata, rows and columns that occur count.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dgm.data.table import Table
from dgm.independence import counts
from dgm.independence.counts import configurations, popcount, split_masks, tally, tally_masks
from dgm.independence.tester import NOT_TESTED, Outcome, Scorer, Star, Tester
from dgm.jit import kernel

MOST_MASKS = 128  # with more masks than this, one pass over the rows is quicker


class CategoricalTester(Tester):
    def __init__(self, table: Table, pearson: bool, all_cells: bool, rows_per_cell: float) -> None:
        super().__init__(table)
        self.settings = pearson, all_cells, float(rows_per_cell)
        self.levels = np.array([max(1, len(column.levels)) for column in table.columns])
        self.typical = float(self.levels.mean())

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        star, size = Star(x, np.array([*given, y])), len(given)
        statistic, df, log_p = self._tests(star, np.arange(size)[None], np.array([size]))[:, 0, 0]
        return Outcome(float(statistic), float(df), math.exp(log_p))

    def scorers(self, stars: Sequence[Star]) -> Iterator[Scorer]:
        return (partial(self._scores, star) for star in stars)

    def seconds(self, size: int) -> float:
        masks, n = self.typical ** min(size + 1, 40), self.table.n
        return 1e-9 * (
            100 + min(masks * (self.typical - 1) * n / 500, 1.5 * n) + 5 * self.typical * min(masks, n)
        )

    def memory(self, widest: int) -> tuple[float, float]:
        n, most = self.table.n, int(self.levels.max())
        return n * (5 * self.table.p + 8), (16 * most + 64) * n

    def _scores(self, star: Star, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._tests(star, sets, targets)[2]

    def _tests(self, star: Star, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        table = self.table
        data = *table.cached(counts.category_codes), *table.cached(counts.packed_bits), table.cached(_logs)
        return _tests(*data, star.centre, star.others[sets], star.others[targets], *self.settings)


def _logs(table: Table) -> np.ndarray:
    return counts.count_logs(table.n)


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
def _statistic(
    table: np.ndarray,
    sizes: np.ndarray,
    stratum: np.ndarray,
    groups: int,
    width: int,
    logs: np.ndarray,
    pearson: bool,
    totals: np.ndarray,
) -> tuple[float, int]:
    """The statistic and the observed degrees of freedom. The table has a row per group, in strata's order."""
    statistic, df, start = 0.0, 0, 0
    while start < groups:
        stop, total = start, 0
        while stop < groups and stratum[stop] == stratum[start]:
            total += sizes[stop]
            stop += 1
        seen, part = 0, 0.0
        if stop > start + 1:
            for level in range(width):
                column = 0
                for group in range(start, stop):
                    count = table[np.uint64(group * width + level)]
                    column += count
                    part += logs[np.uint32(count)]
                totals[level] = column
                seen += column > 0
                part -= logs[np.uint64(column)]
        if seen > 1:
            df += (stop - start - 1) * (seen - 1)
            if pearson:
                for group in range(start, stop):
                    for level in range(width):
                        expected = sizes[group] * totals[level] / total
                        if expected > 0:
                            statistic += (table[group * width + level] - expected) ** 2 / expected
            else:
                for group in range(start, stop):
                    part -= logs[sizes[group]]
                statistic += 2 * (part + logs[total])
        start = stop
    return max(statistic, 0.0), df


@kernel
def _groups_as_masks(
    masks: np.ndarray,
    first: np.ndarray,
    levels: np.ndarray,
    columns: np.ndarray,
    work: np.ndarray,
    sizes: np.ndarray,
    stratum: np.ndarray,
) -> int:
    """Leave in work[len(columns) % 2] a mask per combination that occurs. Strata ignore the last column."""
    for word in range(masks.shape[1]):
        work[0, 0, word] = ~np.uint64(0)
    groups = len(masks[:1])
    for step in range(len(columns)):
        by = masks[first[columns[step]] : first[columns[step]] + levels[columns[step]]]
        groups = split_masks(work[step % 2], groups, by, work[1 - step % 2], stratum)
    for group in range(groups):
        size = 0
        for word in range(masks.shape[1]):
            size += popcount(work[len(columns) % 2, group, word])
        sizes[group] = size
    return groups


@kernel
def _groups_as_numbers(
    cells: np.ndarray,
    levels: np.ndarray,
    columns: np.ndarray,
    numbers: np.ndarray,
    slots: np.ndarray,
    sizes: np.ndarray,
    stratum: np.ndarray,
) -> int:
    """Likewise, but leave each row's group in `numbers`."""
    bound = configurations(cells, levels, columns[:-1], numbers)
    values, width = cells[columns[-1]], levels[columns[-1]]
    tally(numbers, bound, values, width, slots)
    groups = 0
    for outer in range(bound):
        for slot in range(outer * width, (outer + 1) * width):
            sizes[groups], stratum[groups] = slots[slot], outer
            slots[slot] = groups
            groups += sizes[groups] > 0
    for row in range(len(numbers)):
        numbers[row] = slots[np.uint64(numbers[row]) * np.uint64(width) + values[row]]
    return groups


@kernel
def _tests(
    cells: np.ndarray,
    levels: np.ndarray,
    masks: np.ndarray,
    first: np.ndarray,
    logs: np.ndarray,
    centre: int,
    sets: np.ndarray,
    targets: np.ndarray,
    pearson: bool,
    all_cells: bool,
    rows_per_cell: float,
) -> np.ndarray:
    """The statistic, degrees of freedom and log p-value for every set and target, as 3 x sets x targets."""
    n, size = cells.shape[1], sets.shape[1]
    results = np.zeros((3, len(sets), len(targets)))
    widest, packed = levels[centre], first[centre] >= 0
    for target in targets:
        widest, packed = max(widest, levels[target]), packed and first[target] >= 0
    work = np.empty((2, MOST_MASKS + 1, masks.shape[1]), np.uint64)
    numbers, table = np.empty(n, np.uint32), np.empty(n * widest, np.int32)
    sizes, stratum = np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    totals, columns = np.empty(widest, np.int64), np.empty(size + 1, np.int64)
    columns[size] = centre
    for s in range(len(sets)):
        strata, as_masks = 1.0, packed
        for i in range(size):
            columns[i] = sets[s, i]
            strata, as_masks = strata * levels[columns[i]], as_masks and first[columns[i]] >= 0
        as_masks = as_masks and strata * levels[centre] * max(1, (widest - 1) / 4) <= MOST_MASKS
        if as_masks:
            groups = _groups_as_masks(masks, first, levels, columns, work, sizes, stratum)
        else:
            groups = _groups_as_numbers(cells, levels, columns, numbers, table, sizes, stratum)
        group_masks = work[(size + 1) % 2]
        for t, target in enumerate(targets):
            for i in range(size):
                if columns[i] == target:
                    results[2, s, t] = NOT_TESTED
            width = levels[target]
            if results[2, s, t] == NOT_TESTED:
                continue
            if as_masks:
                tally_masks(group_masks, groups, sizes, masks[first[target] : first[target] + width], table)
            else:
                tally(numbers, groups, cells[target], width, table)
            statistic, observed = _statistic(table, sizes, stratum, groups, width, logs, pearson, totals)
            if n < rows_per_cell * strata * levels[centre] * width:
                statistic = 0.0
            df = strata * (levels[centre] - 1) * (width - 1) if all_cells else float(observed)
            results[0, s, t], results[1, s, t], results[2, s, t] = statistic, df, log_chi2_tail(statistic, df)
    return results
