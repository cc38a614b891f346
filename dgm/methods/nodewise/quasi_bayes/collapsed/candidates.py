"""The few dozen columns that each node's chains move among.

All p columns are scanned given the node's present neighbours, and again whenever those change. A screen on
marginal correlation alone would miss neighbours that only show once another is accounted for.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.kernels.jit import fast_kernel, inner
from dgm.methods.nodewise.quasi_bayes.collapsed import gaussian
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import Tableau, add, workspace
from dgm.methods.nodewise.quasi_bayes.prior import Prior

CHANCE_CANDIDATES = 20  # per node, unrelated columns that pass the scan
NEWCOMERS = 63  # the most that one scan adds to a node's neighbours
ROW_CELLS = 2**26  # correlations in memory at once
_MOST_SCANS = 40


def evidence_floor(p: int) -> float:
    """The |z| that makes a column a candidate. With few columns, all are."""
    return 0.0 if p <= 2 * CHANCE_CANDIDATES else NormalDist().inv_cdf(1 - CHANCE_CANDIDATES / 2 / p)


@dataclass
class Candidates:
    """One row per node, padded. Position 0 is the node itself."""

    sets: np.ndarray  # column numbers
    sizes: np.ndarray
    modes: np.ndarray  # whether each is in the best set found
    ridges: np.ndarray

    def prior_odds(self, prior: Prior) -> np.ndarray:
        position = np.arange(self.sets.shape[1])
        return prior.odds(self.sets[:, :1], self.sets) * ((position > 0) & (position < self.sizes[:, None]))


@inner
def _score(fit: Tableau, s: int, node: int, n: int, ridge: float, entry: float, scores: np.ndarray) -> None:
    """Each column's z^2 as a further neighbour or, on the same scale, as a stand-in for a member."""
    c, d, per_rss = fit.c, fit.d, n / max(fit.c[node], 1e-7)
    for k in range(len(scores)):
        scores[k] = c[k] * c[k] * per_rss / max(d[k], ridge)
    for i in range(s):
        row, coefficient, precision = fit.rows[i], c[fit.members[i]], -1 / d[fit.members[i]]
        loss = coefficient * coefficient * precision
        for k in range(len(scores)):
            covariance = c[k] + row[k] * coefficient * precision
            gain = covariance * covariance / max(d[k] + row[k] * row[k] * precision, ridge)
            scores[k] = max(scores[k], (gain - loss) * per_rss + entry)


@inner
def _count(scores: np.ndarray, cut: float) -> int:
    count = 0
    for k in range(len(scores)):
        count += scores[k] >= cut
    return count


@fast_kernel
def _scan(
    rows: np.ndarray,
    slots: np.ndarray,
    ridges: np.ndarray,
    n: int,
    floor: float,
    entries: np.ndarray,
    handicaps: np.ndarray,
    fit: Tableau,
    sets: np.ndarray,
    sizes: np.ndarray,
    contenders: np.ndarray,
) -> None:
    """Append newcomers to `sets`, which hold each node and its members; `slots` finds those in `rows`.

    Those close to the z^2 in `entries`, at which a column would join the mode, go first: `contenders`
    counts each set up to the last of them.
    """
    p = rows.shape[1]
    scores = np.empty(p)
    for node in range(len(sets)):
        s, ridge = sizes[node] - 1, max(ridges[node], 1e-5)  # float32 correlations allow no less
        row = rows[slots[node, 0]]
        for k in range(p):
            fit.c[k], fit.d[k] = row[k], 1 + ridge
        for i in range(s):
            row = rows[slots[node, i + 1]]
            for k in range(p):
                fit.pivot[k] = row[k]
            add(fit, p, i, sets[node, i + 1], ridge)
        _score(fit, s, sets[node, 0], n, ridge, entries[node], scores)
        handicap = handicaps[node % len(handicaps)]
        for k in range(p):
            scores[k] += handicap[k]
        for i in range(s + 1):
            scores[sets[node, i]] = -np.inf
        cut = floor
        if _count(scores, cut) > NEWCOMERS:
            high = 1e18
            for _ in range(24):
                middle = np.sqrt((cut + 1) * (high + 1)) - 1
                count = _count(scores, middle)
                cut, high = (middle, high) if count >= NEWCOMERS else (cut, middle)
                if count == NEWCOMERS:
                    break
        size = front = s + 1
        for k in range(p):
            if scores[k] >= cut and size <= s + NEWCOMERS:
                sets[node, size] = k
                if scores[k] > entries[node] - 4:
                    sets[node, size], sets[node, front] = sets[node, front], k
                    front += 1
                size += 1
        sizes[node], contenders[node] = size, front


def _whole_vectors(size: int) -> int:
    return -(-size // gaussian.LANES) * gaussian.LANES


def _scanned(table: Table, prior: Prior, found: Candidates) -> np.ndarray:
    """Extend `found`, which holds only members, and return the contenders' counts."""
    contenders = np.empty_like(found.sizes)
    entries = np.maximum(-2 * np.log(prior.q / (1 - prior.q)) - np.log(found.ridges), 0)
    columns = prior.scanned(found.sets[:, 0])  # the kernel knows a column by its place among these
    unusable = np.where(table.cached(moments).sd[columns] > 0, 0, -np.inf)
    fit = workspace(len(columns), found.sizes.max())
    groups = np.cumsum(found.sizes) // max(ROW_CELLS // len(columns), 1)
    edges = [0, *np.flatnonzero(np.diff(groups)) + 1, len(groups)]
    for group in map(slice, edges, edges[1:]):
        sets, sizes = found.sets[group], found.sizes[group]
        listed = np.arange(sets.shape[1]) < sizes[:, None]
        needed, slots = np.unique(sets[listed]), np.zeros_like(sets)
        slots[listed] = np.searchsorted(needed, sets[listed])
        rows = table.cached(correlations).rows(needed, columns)
        handicaps = np.atleast_2d(unusable + 2 * prior.log_shifts(sets[:, 0], columns))
        floor = evidence_floor(prior.choices) ** 2
        arguments = (found.ridges[group], table.n, floor, entries[group], handicaps, fit)
        places = sets if prior.regulators is None else np.searchsorted(columns, sets)
        _scan(rows, slots, *arguments, places, sizes, contenders[group])
        sets[:] = columns[places]
    return contenders


def _climbed(table: Table, prior: Prior, found: Candidates, contenders: np.ndarray) -> None:
    width = _whole_vectors(contenders.max())
    front = Candidates(found.sets[:, :width].copy(), contenders, found.modes[:, :width].copy(), found.ridges)
    gaussian.climb(
        table.cached(correlations).among_each(front.sets, contenders),
        contenders,
        front.prior_odds(prior),
        found.ridges,
        0.0 if prior.fixed_slab else prior.ridge(table.n),
        table.n,
        workspace(width, width),
        gaussian.scratch(width),
        front.modes,
    )
    found.modes[:, :width] = front.modes


def _widened(array: np.ndarray, width: int) -> np.ndarray:
    wide = np.zeros((len(array), width), array.dtype)
    wide[:, : min(width, array.shape[1])] = array[:, :width]
    return wide


def find_candidates(table: Table, prior: Prior, nodes: np.ndarray, starts: np.ndarray) -> Candidates:
    """Alternate scans of all columns with climbs among the best, from `starts` (padded with -1)."""
    ridges = np.full(len(nodes), max(prior.ridge(table.n), gaussian.SMALLEST_RIDGE))
    result = Candidates(nodes[:, None], np.ones_like(nodes), np.zeros((len(nodes), 1), bool), ridges)
    moving = np.arange(len(nodes))
    for _ in range(_MOST_SCANS):
        counts = (starts >= 0).sum(axis=1)
        width = max(_whole_vectors(1 + counts.max() + NEWCOMERS), result.sets.shape[1])
        members = np.maximum(-np.sort(-starts, axis=1), 0)
        position = np.arange(width)
        before = (position > 0) & (position <= counts[:, None])
        sets = _widened(np.column_stack([nodes[moving], members]), width)
        found = Candidates(sets, counts + 1, before.copy(), ridges[moving])
        _climbed(table, prior, found, _scanned(table, prior, found))
        result.sets, result.modes = _widened(result.sets, width), _widened(result.modes, width)
        result.sets[moving], result.sizes[moving], result.modes[moving] = found.sets, found.sizes, found.modes
        changed = (found.modes != before).any(axis=1) | (found.ridges < ridges[moving] / 2)
        ridges[moving] = found.ridges
        moving, starts = moving[changed], np.where(found.modes, found.sets, -1)[changed]
        if not len(moving):
            break
    width = _whole_vectors(result.sizes.max())
    return Candidates(_widened(result.sets, width), result.sizes, _widened(result.modes, width), ridges)
