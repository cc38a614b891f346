"""Sets of columns that may hold a relation, from a few rows and with no p x p matrix."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from dgm.prepare.derived.relations import SPARE_ROWS, SUSPECT
from dgm.prepare.glimpse import centred, unit_length

ALL_AT_ONCE = 400  # columns
WINDOW = 48  # columns; a total usually stands beside its items
ENDS = 6  # the first and last columns are where totals are put
PURSUED, MOST_TERMS = 24, 32
_DERIVED = re.compile(r"total|sum|mean|avg|average|score")


def _has_small_pivot(blocks: np.ndarray) -> np.ndarray:
    """For each block of columns, given as rows, whether the earlier ones all but determine some column."""
    count, rows = blocks.shape[1:]
    products = blocks @ blocks.swapaxes(1, 2)
    products[:, np.arange(count), np.arange(count)] = 1.001  # a ridge, for the sake of float32
    pivots = np.linalg.cholesky(products).diagonal(axis1=1, axis2=2)
    return (pivots**2 < SUSPECT * (1 - np.arange(count) / rows) + 0.002).any(axis=1)


def _windows(z: np.ndarray, width: int) -> Iterator[np.ndarray]:
    starts = np.unique(np.append(np.arange(0, len(z) - width, max(width // 2, 1)), len(z) - width))
    for some in np.array_split(starts, 1 + len(starts) // 256):
        windows = some[:, None] + np.arange(width)
        yield from windows[_has_small_pivot(z[windows])]


def _copies(z: np.ndarray) -> Iterator[np.ndarray]:
    """Pairs that put rows in the same order, or its reverse. Sorting by those orders brings them together."""
    a, b = np.random.default_rng(0).integers(z.shape[1], size=(2, 64))
    steps = z.take(a, axis=1) - z.take(b, axis=1)
    rises = steps * steps[np.arange(len(z)), np.argmax(steps != 0, axis=1), None] > 0
    keys, pairs = np.packbits(rises.ravel()).view(np.uint64), []
    for turn in (0, 21, 42):  # rounding may flip a leading bit
        order = np.argsort(keys << turn | keys >> (64 - turn) % 64, kind="stable")
        differing = np.bitwise_count(keys[order[1:]] ^ keys[order[:-1]])
        pairs.append(np.column_stack([order[:-1], order[1:]])[differing <= 4])
    if len(close := np.vstack(pairs)):
        close = np.unique(np.sort(close), axis=0)
        yield from close[np.abs(np.einsum("ij,ij->i", z[close[:, 0]], z[close[:, 1]])) > 0.3]


def _pursue(z: np.ndarray, seen: np.ndarray, targets: np.ndarray) -> Iterator[np.ndarray]:
    """Each target that a few columns all but explain, and then those, by orthogonal matching pursuit.

    Missing cells hold their column's mean, so a relation may leave as large a share as is missing.
    """
    rest, mask, chosen = z[targets], seen[targets], targets[:, None]
    bases, missing = (
        np.empty((len(targets), 0, z.shape[1]), z.dtype),
        1 - seen.T.sum(axis=0, dtype=np.int32) / z.shape[1],
    )
    while len(chosen):
        each, scores = np.arange(len(chosen)), np.abs(rest @ z.T)
        scores[each[:, None], chosen] = 0
        best = scores.argmax(axis=1)
        new = z[best] * mask
        new -= ((bases @ new[:, :, None]).swapaxes(1, 2) @ bases)[:, 0]
        new = unit_length(new.T).T
        gain, left = np.sum(new * rest, axis=1), np.sum(rest**2, axis=1)
        goes_on = (mask.sum(axis=1) * gain**2 > np.log(len(z)) * 2.5 * left) & (left > 1e-9)
        goes_on &= chosen.shape[1] <= min(MOST_TERMS, len(z) - 1, z.shape[1] // 3)
        if chosen.shape[1] > 1:
            yield from chosen[~goes_on & (left < SUSPECT + 2 * missing[chosen[:, 1:]].mean(axis=1))]
        rest, mask = (rest - gain[:, None] * new)[goes_on], mask[goes_on]
        chosen = np.column_stack([chosen, best])[goes_on]
        bases = np.concatenate([bases, new[:, None]], axis=1)[goes_on]


def _likely_totals(z: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Those at the table's ends, those named so, and those with the most squared correlation with others."""
    p = len(z)
    shared = np.einsum("ij,ij->i", z @ (z.T @ z), z)
    text = "\0".join(names.tolist()).lower()  # one search is far quicker than one for each name
    named = [text.count("\0", 0, match.start()) % p for match in islice(_DERIVED.finditer(text), 2 * PURSUED)]
    return np.unique(np.r_[np.arange(-ENDS, ENDS // 2) % p, np.argsort(-shared)[:PURSUED], named]).astype(int)


def _directions(cells: np.ndarray) -> np.ndarray:
    """The centred columns as rows of length 1, so many at a time as stay in the cache."""
    z = np.empty(cells.shape[::-1], np.float32)
    for start in range(0, len(z), ALL_AT_ONCE):
        part = slice(start, start + ALL_AT_ONCE)
        z[part] = unit_length(centred(cells[:, part])).T
    return z


def candidate_sets(cells: np.ndarray, names: np.ndarray) -> Iterator[np.ndarray]:
    """Each is in the order of its members' importance, where that is known."""
    p, seen = cells.shape[1], cells == cells
    z = _directions(cells)
    yield from _copies(z)
    complete = seen.all(axis=1)
    at_once = p <= ALL_AT_ONCE and complete.sum() >= 1.2 * p + SPARE_ROWS
    width = p if at_once else min(WINDOW, p, complete.sum() // 2)
    if width >= 2:
        yield from _windows(z if complete.all() else unit_length(centred(cells[complete])).T, width)
    if not at_once:
        targets = np.arange(p) if p <= ALL_AT_ONCE and not complete.all() else _likely_totals(z, names)
        yield from _pursue(z, seen.T, targets)


def constant_run(cells: np.ndarray) -> np.ndarray | None:
    """Adjacent columns, all but a few at either end of the table, whose sum hardly varies."""
    p = cells.shape[1]
    sums = np.cumsum(np.column_stack([np.zeros(len(cells)), cells - cells.mean(axis=0)]), axis=1)
    variances = np.append(0, np.cumsum(np.sum(np.diff(sums) ** 2, axis=0)))
    starts, stops = np.arange(min(p, 24)), np.arange(max(p - 23, 0), p + 1)
    left = np.sum((sums[:, None, stops] - sums[:, starts, None]) ** 2, axis=0)
    whole = variances[stops] - variances[starts, None]
    share = np.divide(left, whole, out=np.ones_like(left), where=(whole > 0) & (stops - starts[:, None] > 2))
    start, stop = np.unravel_index(np.argmin(share), share.shape)
    return np.arange(starts[start], stops[stop]) if share[start, stop] < SUSPECT else None
