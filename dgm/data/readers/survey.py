"""The two passes over every token: one learns what each column holds, the other writes the table."""

from typing import NamedTuple

import numpy as np

from dgm.data.readers.sheet import Sheet
from dgm.data.readers.vocabulary import LARGEST, WORD
from dgm.kernels.jit import lean_kernel

FEW = 10  # the most distinct whole numbers that count as levels
NUMBERS, WORDS = 0, 1
_HEAD = 32  # rows


class Survey(NamedTuple):
    """One entry per column. The first three have one for its numbers and one for its words."""

    seen: np.ndarray  # up to FEW + 1 distinct tokens
    times: np.ndarray  # how often each occurred; complete only if there are at most FEW
    distinct: np.ndarray  # at most FEW + 1
    words: np.ndarray  # how many cells are text
    missing: np.ndarray
    fractional: np.ndarray  # some number is not whole
    falls: np.ndarray  # some number is no larger than the one before; complete unless fractional
    last: np.ndarray  # the last number; likewise
    low: np.ndarray  # the least number
    high: np.ndarray
    first_infinite: np.ndarray  # its row, or -1


@lean_kernel
def _tally(block: np.ndarray, start: int, last_word: float, settled: np.ndarray, survey: Survey) -> None:
    """`settled` marks the columns that are continuous beyond doubt."""
    seen, times, distinct, words, missing, fractional, falls, last, low, high, first_infinite = survey
    n, p = block.shape
    for i in range(n):
        for j in range(p):
            x = block[i, j]
            sort = NUMBERS
            if abs(x) < LARGEST:
                low[j], high[j] = x if x < low[j] else low[j], x if x > high[j] else high[j]
                if settled[j]:
                    continue
                fractional[j] |= x != np.floor(x)
                falls[j] |= x <= last[j]
                last[j] = x
                settled[j] = fractional[j] and distinct[j, NUMBERS] > FEW
            elif x != x:
                missing[j] += 1
                continue
            elif WORD <= x <= last_word:
                sort = WORDS
                words[j] += 1
            else:
                if first_infinite[j] < 0:
                    first_infinite[j] = start + i
                continue
            count = distinct[j, sort]
            if count <= FEW:
                at = count
                for k in range(count):  # no early exit: a branch here would be mispredicted
                    at -= (count - k) * (seen[j, sort, k] == x)
                times[j, sort, at] += 1
                if at == count:
                    seen[j, sort, at] = x
                    distinct[j, sort] += 1


def _settle_all(head: np.ndarray, found: Survey) -> bool:
    """Whether these first rows show every column to be continuous. If so, they are put in `found`."""
    if len(head) <= FEW or not (
        (np.abs(head) < LARGEST).all() and (head != np.floor(head)).any(axis=0).all()
    ):
        return False
    ordered = np.sort(head.T)
    new = np.diff(ordered, prepend=-np.inf) > 0
    if ((rank := new.cumsum(axis=1))[:, -1] <= FEW).any():
        return False
    found.seen[:, NUMBERS] = ordered[new & (rank <= FEW + 1)].reshape(-1, FEW + 1)
    found.times[:, NUMBERS], found.distinct[:, NUMBERS], found.fractional[:] = 1, FEW + 1, True
    found.falls[:] = (head[1:] <= head[:-1]).any(axis=0)
    return True


def _extend_ranges(block: np.ndarray, found: Survey) -> bool:
    """All that a continuous column needs, if the block holds only numbers. Returns whether it does."""
    low, high = block.min(axis=0), block.max(axis=0)
    if only_numbers := bool(((low > -LARGEST) & (high < LARGEST)).all()):
        np.minimum(found.low, low, out=found.low)
        np.maximum(found.high, high, out=found.high)
    return only_numbers


def survey(sheet: Sheet) -> Survey:
    p = len(sheet.names)
    found = Survey(
        seen=np.zeros((p, 2, FEW + 1)),
        times=np.zeros((p, 2, FEW + 1), np.int64),
        distinct=np.zeros((p, 2), np.int64),
        words=np.zeros(p, np.int64),
        missing=np.zeros(p, np.int64),
        fractional=np.zeros(p, bool),
        falls=np.zeros(p, bool),
        last=np.full(p, -np.inf),
        low=np.full(p, np.inf),
        high=np.full(p, -np.inf),
        first_infinite=np.full(p, -1),
    )
    settled = np.zeros(p, bool)
    for rows, block in sheet.batches():
        if not rows.start:
            settled[:] = _settle_all(block[:_HEAD], found)
        if not (settled.all() and _extend_ranges(block, found)):  # plain measurements compile nothing
            _tally(block, rows.start, sheet.vocabulary.last, settled, found)
    return found


def count_tokens(sheet: Sheet, floors: dict[int, float], limit: int) -> dict[int, dict[float, int]]:
    """How often each token from its floor up occurs in some columns, until more than `limit` have."""
    counts: dict[int, dict[float, int]] = {j: {} for j in floors}
    for _, block in sheet.batches() if floors else ():
        for j, known in counts.items():
            if len(known) <= limit:
                cells = block[:, j]
                tokens, times = np.unique(cells[cells >= floors[j]], return_counts=True)
                for token, count in zip(tokens.tolist(), times.tolist(), strict=True):
                    known[token] = known.get(token, 0) + count
    return counts


@lean_kernel
def recode(
    block: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    tokens: np.ndarray,
    values: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill column j of `cells` from `sources[j]`.

    Its sorted `tokens[starts[j]:starts[j + 1]]` become `values`. Any other word becomes a missing value, and
    any other number stays.
    """
    for i in range(block.shape[0]):
        for j in range(len(sources)):
            x = block[i, sources[j]]
            at = starts[j]
            for k in range(starts[j], starts[j + 1] - 1):
                at += tokens[k] < x
            if at < starts[j + 1] and tokens[at] == x:
                x = values[at]
            cells[i, j] = x if x < WORD else np.nan
