"""The few dozen columns that each node's chains move among.

All p columns are scanned given the node's present neighbours, and again whenever those change. A screen on
marginal correlation alone would miss neighbours that only show once another is accounted for.
"""

from dataclasses import dataclass

import numpy as np

from dgm.data.correlations import correlations
from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.kernels.lanes import padded
from dgm.methods.nodewise.quasi_bayes.collapsed import gaussian
from dgm.methods.nodewise.quasi_bayes.collapsed.scan import scan
from dgm.methods.nodewise.quasi_bayes.collapsed.screen import Screen
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import workspace
from dgm.methods.nodewise.quasi_bayes.inflation import measured
from dgm.methods.nodewise.quasi_bayes.prior import Prior

NEWCOMERS = 63  # the most that one scan adds to a node's neighbours
ROW_CELLS = 2**26  # correlations in memory at once
_MOST_SCANS = 40
_CONTENDS = 4  # a column whose z^2 is within this of joining the mode takes part in the climb


@dataclass
class Candidates:
    """One row per node, padded. Position 0 is the node itself."""

    sets: np.ndarray  # column numbers
    sizes: np.ndarray
    modes: np.ndarray  # whether each is in the best set found
    ridges: np.ndarray

    def regressions(self, table: Table, prior: Prior) -> gaussian.Regressions:
        """The linear ones, which share their modes and ridges with these candidates."""
        position, grams = (
            np.arange(self.sets.shape[1]),
            table.cached(correlations).among_each(self.sets, self.sizes),
        )
        odds = prior.odds(self.sets[:, :1], self.sets) * ((position > 0) & (position < self.sizes[:, None]))
        return gaussian.Regressions(grams, self.sizes, odds, self.ridges, table.n, self.modes)

    def members(self) -> np.ndarray:
        """The modes' columns, padded with -1."""
        return np.where(self.modes, self.sets, -1)


def _widened(array: np.ndarray, width: int, padding: float = 0) -> np.ndarray:
    wide = np.full((len(array), width), padding, array.dtype)
    wide[:, : min(width, array.shape[1])] = array[:, :width]
    return wide


def _of_members(nodes: np.ndarray, members: np.ndarray, ridges: np.ndarray) -> Candidates:
    sizes = 1 + (members >= 0).sum(axis=1)
    sets = _widened(np.column_stack([nodes, np.maximum(-np.sort(-members, axis=1), 0)]), padded(sizes.max()))
    position = np.arange(sets.shape[1])
    return Candidates(sets, sizes, (position > 0) & (position < sizes[:, None]), ridges)


def _joined(found: Candidates, newcomers: np.ndarray, counts: np.ndarray) -> Candidates:
    """With the first `counts` of each node's `newcomers` after its members."""
    width = padded((found.sizes + counts).max())
    sets, (node, k) = _widened(found.sets, width), np.nonzero(np.arange(newcomers.shape[1]) < counts[:, None])
    sets[node, found.sizes[node] + k] = newcomers[node, k]
    return Candidates(sets, found.sizes + counts, _widened(found.modes, width), found.ridges)


def _climb(table: Table, prior: Prior, found: Candidates) -> np.ndarray:
    """Improve the modes and the ridges. Returns each node's row of its swept correlations."""
    problem = found.regressions(table, prior)
    gaussian.climb(problem, 0.0 if prior.fixed_slab else prior.ridge(table.n))
    return problem.grams[:, 0]


def _entries(prior: Prior, ridges: np.ndarray) -> np.ndarray:
    """The z^2 at which a column would join each node's mode."""
    return np.maximum(-2 * np.log(prior.q / (1 - prior.q)) - np.log(ridges), 0)


class _Newcomers:
    """The other columns that pass the scan of each node in `found`, which holds only members."""

    def __init__(self, table: Table, prior: Prior, found: Candidates) -> None:
        self.table, self.prior, self.found = table, prior, found
        self.floor, self.entries = prior.floor**2 - 1e-9, _entries(prior, found.ridges)
        self.scores = np.full((len(found.sets), NEWCOMERS), self.floor)  # z^2, in falling order
        self.columns = np.zeros(self.scores.shape, np.int64)
        self.inflation = np.ones((2, len(found.sets)))

    def scan_all(self) -> None:
        found, columns = self.found, self.prior.scanned(self.found.sets[:, 0])
        groups = np.cumsum(found.sizes) // max(ROW_CELLS // len(columns), 1)
        edges = [0, *np.flatnonzero(np.diff(groups)) + 1, len(groups)]
        for group in map(slice, edges, edges[1:]):
            sets = found.sets[group]
            sets = np.where(np.arange(sets.shape[1]) < found.sizes[group, None], sets, sets[:, :1])
            rows, slots = self.table.cached(correlations).lookup(sets, columns)
            places, widths = np.searchsorted(columns, sets), np.full(len(sets), len(columns))
            self._scan(group, rows, slots, places, columns[None], widths)

    def scan_shortlists(self, screen: Screen) -> None:
        found = self.found
        fitted = Candidates(found.sets, found.sizes, found.modes.copy(), found.ridges.copy())
        swept = _climb(self.table, self.prior, fitted)
        residuals = np.where(fitted.modes, -swept, np.arange(swept.shape[1]) == 0)
        residuals /= np.sqrt(np.maximum(swept[:, :1], 1e-7))
        *shortlists, totals = screen.shortlists(self.table, found.sets, found.sizes, residuals, self.floor)
        self._scan(slice(None), *shortlists)
        # A shortlist is no fair sample of the columns.
        self.inflation = measured(totals, self.table.p - found.sizes, 1 - 1 / self.table.n)

    def _scan(
        self,
        group: slice,
        rows: np.ndarray,
        slots: np.ndarray,
        places: np.ndarray,
        columns: np.ndarray,
        widths: np.ndarray,
    ) -> None:
        """`columns` has a row for each node, or one for all. The kernel knows a column by its place there."""
        table, found, width = self.table, self.found, padded(columns.shape[1])
        unusable = np.where(table.cached(moments).sd[columns] > 0, 0, -np.inf)
        shifts = self.prior.log_shifts(found.sets[group, 0], columns)
        handicaps = _widened(unusable + 2 * shifts, width, -np.inf)
        nodes = (places, found.sizes[group], found.ridges[group], table.n, self.entries[group], handicaps)
        room = (workspace(width, found.sizes.max()), np.zeros(width))
        bulk = np.zeros((2, len(widths)))
        scan(rows, slots, widths, *nodes, *room, self.scores[group], self.columns[group], bulk)
        self.inflation[:, group] = measured(bulk[0], bulk[1], 1 - found.sizes[group] / table.n)
        self.columns[group] = np.take_along_axis(columns, self.columns[group], axis=1)

    def above(self, cut: np.ndarray | float) -> Candidates:
        return _joined(self.found, self.columns, (self.scores > np.maximum(cut, self.floor)).sum(axis=1))


def find_candidates(
    table: Table, prior: Prior, nodes: np.ndarray, starts: np.ndarray, screen: Screen | None = None
) -> tuple[Candidates, np.ndarray]:
    """Alternate scans of all columns with climbs among the best, from `starts` (padded with -1).

    Also returns the inflation that each node's last scan measured.
    """
    inflation = np.ones((2, len(nodes)))
    ridges = np.full(len(nodes), max(prior.ridge(table.n), gaussian.SMALLEST_RIDGE))
    result = Candidates(nodes[:, None], np.ones_like(nodes), np.zeros((len(nodes), 1), bool), ridges)
    members, moving = _of_members(nodes, starts, ridges.copy()), np.arange(len(nodes))
    if screen:  # a first guess that costs no product
        front = _joined(members, *screen.partners(members.sets, members.sizes))
        _climb(table, prior, front)
        members = _of_members(nodes, front.members(), front.ridges)
    for _ in range(_MOST_SCANS):
        newcomers, ridges_before = _Newcomers(table, prior, members), members.ridges.copy()
        if screen:
            newcomers.scan_shortlists(screen)
        else:
            newcomers.scan_all()
        found, front = newcomers.above(-np.inf), newcomers.above(newcomers.entries[:, None] - _CONTENDS)
        before = front.modes.copy()
        _climb(table, prior, front)
        width = max(found.sets.shape[1], result.sets.shape[1])
        result.sets, result.modes = _widened(result.sets, width), _widened(result.modes, width)
        result.sets[moving], result.modes[moving] = _widened(found.sets, width), _widened(front.modes, width)
        result.sizes[moving], ridges[moving] = found.sizes, front.ridges
        inflation[:, moving] = newcomers.inflation
        changed = (front.modes != before).any(axis=1) | (front.ridges < ridges_before / 2)
        if not changed.any():
            break
        moving = moving[changed]
        members = _of_members(nodes[moving], front.members()[changed], ridges[moving])
    width = padded(result.sizes.max())
    result.sets, result.modes = _widened(result.sets, width), _widened(result.modes, width)
    return result, inflation
