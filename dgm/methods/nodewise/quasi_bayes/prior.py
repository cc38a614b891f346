"""The spike-and-slab prior on each node's neighbours."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from dgm.data.moments import moments
from dgm.data.table import Table
from dgm.kernels.pairs import pair_keys
from dgm.model.knowledge import Knowledge

CERTAIN = 1e30  # the prior odds of a required edge
_FEW = 40  # columns, which are all candidates


def evidence_floor(p: int, by_chance: float = 20) -> float:
    """The |z| that so many of p unrelated columns pass. With few columns, all do."""
    return 0.0 if p <= _FEW else NormalDist().inv_cdf(1 - by_chance / 2 / p)


@dataclass(frozen=True)
class Prior:
    """Each pair is an edge with probability q, unless the user knows better.

    A Gaussian node's coefficients on standardised columns are N(0, (slab * sigma)^2). Any other node's
    are N(0, coupling^2), on the scale of `coupling_units`.
    """

    p: int
    q: float
    slab: float
    coupling: float
    fixed_slab: bool = False
    known: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted pair keys
    known_odds: np.ndarray = field(default_factory=lambda: np.empty(0))
    regulators: np.ndarray | None = None  # if only some columns may be neighbours, their mask

    @property
    def choices(self) -> int:
        """How many columns may be neighbours."""
        return self.p if self.regulators is None else int(self.regulators.sum())

    @property
    def floor(self) -> float:
        """The |z| that makes a column a candidate.

        At the floor a column's odds are in proportion to the mean degree over the number that pass by chance,
        so a sparse graph can do with fewer of those. In a small table they cost little.
        """
        return evidence_floor(self.choices, min(max(5 * self.q * self.choices, 2_000 / self.choices, 10), 20))

    def scanned(self, nodes: np.ndarray) -> np.ndarray:
        """The sorted columns that a scan for these nodes involves."""
        return (
            np.arange(self.p)
            if self.regulators is None
            else np.union1d(np.flatnonzero(self.regulators), nodes)
        )

    def ridge(self, n: int) -> float:
        return 1 / (n * self.slab**2)

    def odds(self, nodes: np.ndarray, neighbours: np.ndarray, default: float | None = None) -> np.ndarray:
        """The prior odds of these pairs: `default`, or those of q, where the user says nothing."""
        keys = pair_keys(nodes, neighbours)
        odds = np.full(keys.shape, self.q / (1 - self.q) if default is None else default)
        if len(self.known):
            at = np.searchsorted(self.known, keys).clip(max=len(self.known) - 1)
            odds = np.where(self.known[at] == keys, self.known_odds[at], odds)
        return odds

    def log_shifts(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray | float:
        """For scans, node x column: how far knowledge raises the log odds, or -inf where it forbids."""
        shifts = 0.0 if self.regulators is None else np.where(self.regulators[columns], 0, -np.inf)
        if not len(self.known):
            return shifts
        ratio = self.odds(nodes[:, None], columns) * (1 - self.q) / self.q
        return np.where(ratio > 0, np.log(np.maximum(ratio, 1)), -np.inf) + shifts


def coupling_units(table: Table) -> np.ndarray:
    """Each column's standard deviation as a discrete node's slab sees it: 1/2, unless it counts levels."""
    sd = table.cached(moments).sd
    return np.where((table.kinds != "continuous") & (sd > 0), sd, 0.5)


def known_edges(knowledge: Knowledge) -> tuple[np.ndarray, np.ndarray]:
    """The `known` and `known_odds` of a prior."""
    probabilities = knowledge.probabilities
    groups = (
        (knowledge.weighted, probabilities / np.maximum(1 - probabilities, 1 / CERTAIN)),
        (knowledge.never_adjacent, 0.0),
        (knowledge.required, CERTAIN),
    )
    odds = {
        int(pair_keys(a, b)): value
        for pairs, values in groups
        for (i, j), value in zip(pairs, np.broadcast_to(values, len(pairs)), strict=True)
        for a, b in ((i, j), (j, i))
    }
    keys = sorted(odds)
    return np.array(keys, np.int64), np.array([odds[key] for key in keys], float)
