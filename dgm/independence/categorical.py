"""Tests on the contingency table of two columns within each stratum, a combination of the given columns.

G^2 and Pearson's statistic are chi-square, with (rows - 1)(columns - 1) degrees of freedom for each
stratum. By default only the strata, rows and columns that occur count. Where even those degrees of freedom
outnumber the data's rows, G^2 misses the strongest dependence; `g2-sparse` then turns to Pearson's
statistic with its exact mean and variance.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dgm.data.codes import category_codes, packed_bits
from dgm.data.table import Table
from dgm.independence.contingency import g_squared, log_chi2_tail, pearson
from dgm.independence.tester import NOT_TESTED, Outcome, Star, StarScorer, Tester
from dgm.kernels.counts import configurations, intersect, tally, tally_masks
from dgm.kernels.jit import kernel

MOST_MASKS = 128  # with more masks than this, one pass over the rows is quicker


class CategoricalTester(Tester):
    def __init__(self, table: Table, name: str, all_cells: bool, rows_per_cell: float) -> None:
        super().__init__(table)
        self.settings = name == "chi2", name == "g2-sparse" and not all_cells, all_cells, float(rows_per_cell)
        self.levels = np.array([max(1, len(column.levels)) for column in table.columns])
        self.typical = float(self.levels.mean())

    def outcome(self, x: int, y: int, given: Sequence[int]) -> Outcome:
        star, size = Star(x, np.array([*given, y])), len(given)
        statistic, df, log_p = self._tests(star, np.arange(size)[None], np.array([size]))[:, 0, 0]
        return Outcome(float(statistic), float(df), math.exp(log_p))

    def scorers(self, stars: Sequence[Star]) -> Iterator[StarScorer]:
        return (partial(self._scores, star) for star in stars)

    def seconds(self, size: int) -> float:
        masks, n = self.typical ** min(size + 1, 40), self.table.n
        return 1e-9 * (
            100 + min(masks * (self.typical - 1) * n / 500, 1.5 * n) + 5 * self.typical * min(masks, n)
        )

    def memory(self, widest: int) -> tuple[float, float]:
        n, most = self.table.n, int(self.levels.max())
        return n * (5 * self.table.p + 8), (16 * most + 64) * n

    def are_copies(self, pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
        original = self.table.cached(_originals)
        return np.zeros(len(pairs), bool) if original is None else np.equal(*original[pairs.T])

    def _scores(self, star: Star, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scores, original = self._tests(star, sets, targets)[2], self.table.cached(_originals)
        if original is not None:  # given its copy, a column is independent of everything
            members = original[star.others[sets]][:, :, None]
            copied = (members == original[star.centre]) | (members == original[star.others[targets]])
            scores[copied.any(axis=1)] = NOT_TESTED
        return scores

    def _tests(self, star: Star, sets: np.ndarray, targets: np.ndarray) -> np.ndarray:
        table = self.table
        data = *table.cached(category_codes), *table.cached(packed_bits), table.cached(_logs)
        others = star.others.astype(np.int64)  # one type, so one compilation
        return _tests(*data, int(star.centre), others[sets], others[targets], *self.settings)


def _originals(table: Table) -> np.ndarray | None:
    """For each category, the first column that groups the rows in the same way; None if there is no copy."""
    cells, levels = table.cached(category_codes)
    original, seen = np.arange(table.p), dict[bytes, int]()
    for j in np.flatnonzero(levels > 1).tolist():
        groups = pd.factorize(cells[j])[0].astype(np.uint16)
        original[j] = seen.setdefault(hashlib.sha256(groups.data).digest(), j) if groups.any() else j
    return original if (original != np.arange(table.p)).any() else None


def _logs(table: Table) -> np.ndarray:
    """k log k for k = 0 to n, the terms of every multinomial likelihood."""
    counts = np.arange(table.n + 1.0)
    return counts * np.log(np.maximum(counts, 1))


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
        before, after, kept = work[step % 2], work[1 - step % 2], 0
        for group in range(groups):
            for level in range(len(by)):
                sizes[kept], stratum[kept] = intersect(before[group], by[level], after[kept]), group
                kept += sizes[kept] > 0
        groups = kept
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
    use_pearson: bool,
    guard_sparse: bool,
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
    columns = np.empty(size + 1, np.int64)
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
                by = masks[first[target] : first[target] + width]
                tally_masks(group_masks, sizes[:groups], by, table, (width, 1))
            else:
                tally(numbers, groups, cells[target], width, table)
            statistic, observed = g_squared(table, sizes, stratum, groups, width, logs)
            if use_pearson or (guard_sparse and observed > n):
                statistic, observed = pearson(table, sizes, stratum, groups, width, not use_pearson)
            if n < rows_per_cell * strata * levels[centre] * width:
                statistic = 0.0
            df = strata * (levels[centre] - 1) * (width - 1) if all_cells else float(observed)
            results[0, s, t], results[1, s, t], results[2, s, t] = statistic, df, log_chi2_tail(statistic, df)
    return results
