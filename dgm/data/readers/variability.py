"""Which columns vary most, from one pass that leaves a sparse matrix sparse.

Measurements are ranked by their variance. A count's variance grows with its mean and with its row's total s,
so counts are ranked by their dispersion: the sum Q of (x - s m)^2 / s, over the value
(n - 1) m + phi m^2 sum(s) that a negative binomial gives it. Here m = sum(x) / sum(s), and phi is the median
column's. Q is first lowered by its standard error, so that a few stray counts do not make a column variable.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dgm.data.readers.sheet import Sheet
from dgm.data.readers.survey import FEW
from dgm.data.readers.vocabulary import LARGEST
from dgm.data.table import BATCH_CELLS, row_batches

FEWEST_COUNTS = 30  # in a column, for it to have a say in phi
SPARSITY = 10  # a batch of a sparse matrix can be this many times as tall


class _Sums:
    """The sums over each column's known cells that either ranking needs."""

    def __init__(self) -> None:
        self.are_counts, self.largest = True, 0.0
        self.origin: np.ndarray | None = None  # a distant one would cancel digits
        self.sums: dict[Any, Any] = {}

    def _add(self, key: Any, amount: Any) -> None:
        self.sums[key] = self.sums.get(key, 0) + amount

    def add(self, block: Any) -> None:
        is_dense = isinstance(block, np.ndarray)
        values = (block if is_dense else block.data).astype(float, copy=False)
        unknown = ~(np.abs(values) < LARGEST)
        values = np.where(unknown, 0, values) if unknown.any() else values

        def matrix(cells: np.ndarray) -> Any:
            return cells if is_dense else type(block)((cells, block.indices, block.indptr), block.shape)

        def known(weights: np.ndarray) -> np.ndarray:
            lost = weights @ matrix(unknown.astype(float)) if unknown.any() else np.zeros(block.shape[1])
            return weights.sum() - lost

        ones = np.ones(block.shape[0])
        if self.origin is None:
            self.origin = ones @ values / np.maximum(known(ones), 1) if is_dense else np.zeros(block.shape[1])
        centred = np.where(unknown, 0, values - self.origin) if is_dense else values
        self._add("n", known(ones))
        self._add("x", ones @ matrix(centred))
        self._add("xx", ones @ matrix(centred * centred))
        self.largest = max(self.largest, values.max(initial=0))
        self.are_counts &= bool((np.abs(np.rint(values)) == values).all())
        if self.are_counts:  # the sums of x^a s^b, under the key (a, b)
            totals, power = matrix(values) @ np.ones(block.shape[1]), np.ones_like(values)
            for a in range(5):
                for b in {0: (0, 1, 2), 1: (0, 1), 2: (-1, 0), 3: (-1,), 4: (-2,)}[a]:
                    weights = np.power(totals, b, out=np.zeros_like(totals), where=totals > 0)
                    self._add((a, b), weights @ matrix(power) if a else known(weights))
                power *= values

    def variance(self) -> np.ndarray:
        n = np.maximum(self.sums["n"], 2)
        return (self.sums["xx"] - self.sums["x"] ** 2 / n) / (n - 1)

    def dispersion(self) -> np.ndarray:
        sums = self.sums
        n, depth = np.maximum(sums[0, 0], 2), np.maximum(sums[0, 1], 1)
        m = sums[1, 0] / depth
        q = sums[2, -1] - m**2 * depth
        fourth = (
            sums[4, -2]
            - 4 * m * sums[3, -1]
            + 6 * m**2 * sums[2, 0]
            - 4 * m**3 * sums[1, 1]
            + m**4 * sums[0, 2]
        )
        error = np.sqrt(np.maximum(n * fourth - q**2, 0) / (n - 1))
        poisson, quadratic, telling = (n - 1) * m, m**2 * depth, sums[1, 0] >= FEWEST_COUNTS
        phi = max(np.median((q - poisson)[telling] / quadratic[telling]), 0) if telling.any() else 0
        return np.divide(q - error, poisson + phi * quadratic, out=np.full_like(q, -np.inf), where=m > 0)


def _most_variable(blocks: Iterable[Any], count: int, is_sparse: bool) -> tuple[np.ndarray, str]:
    """The sorted positions of the chosen columns, and a note."""
    sums = _Sums()
    for block in blocks:
        sums.add(block)
    if sums.are_counts and (is_sparse or sums.largest > FEW):  # small whole numbers are ratings or genotypes
        scores, measure = sums.dispersion(), "dispersion, since they are counts"
    else:
        scores, measure = sums.variance(), "variance"
    chosen = np.sort(np.argsort(-scores, kind="stable")[:count])
    return chosen, f"Kept the {count:,} most variable of {len(scores):,} columns, by their {measure}."


def least_variable(sheet: Sheet, among: list[int], count: int) -> set[int]:
    """Those to leave out, so that `count` of these columns stay."""
    if len(among) <= count:
        return set()
    blocks = (block[:, among] for _, block in sheet.batches())
    chosen, note = _most_variable(blocks, count, False)
    sheet.notes.append(note)
    return set(np.delete(among, chosen).tolist())


def narrowed(sheet: Sheet, among: list[int], count: int, besides: set[int]) -> Sheet:
    """A sparse sheet with only the `count` most variable of some columns, and some others `besides`."""
    from scipy import sparse

    def blocks(columns: list[int]) -> Iterator[Any]:
        for rows in row_batches(sheet.n, min(len(sheet.names) // SPARSITY, BATCH_CELLS)):
            block = sparse.csr_array(sheet.cells[rows, :])
            block = block if len(columns) == len(sheet.names) else block[:, columns]
            if missing := sheet.vocabulary.missing_numbers:
                block.data = np.where(np.isin(block.data, missing), np.nan, block.data)
            yield block

    chosen, note = _most_variable(blocks(among), count, True)
    kept = sorted(besides.union(np.array(among)[chosen].tolist()))
    cells = sparse.vstack(list(blocks(kept)), format="csr")
    return replace(sheet, names=[sheet.names[j] for j in kept], cells=cells, notes=[*sheet.notes, note])
