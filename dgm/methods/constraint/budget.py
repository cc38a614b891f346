"""Bounding the work. A node with k neighbours has 2^k conditioning sets, so a hub would stall the search."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgm.independence.tester import Star, Tester
from dgm.methods.constraint.batches import Piece

SECONDS, SECONDS_PER_COLUMN = 1.0, 0.002  # for a round of tests, by the tester's estimate
FEWEST_TESTS = 100_000  # in a round, however slow the test
FEWEST_SETS = 20  # around a node
PIECE_TARGETS = 128  # a piece's correlations grow as the square of its columns


@dataclass
class Budget:
    """What a round of tests may take. It halves whenever it binds, which bounds the sum over all depths.

    The costliest nodes get an equal share, and spend it on the sets of their most dependent neighbours.
    """

    tester: Tester
    seconds: float

    @classmethod
    def of(cls, tester: Tester, max_depth: int | None) -> "Budget":
        """A depth that the user names is searched in full."""
        seconds = max(SECONDS + SECONDS_PER_COLUMN * tester.table.p, FEWEST_TESTS * tester.seconds(1))
        return cls(tester, seconds if max_depth is None else math.inf)

    def affordable(self, pieces: Sequence[Piece], size: int) -> list[int]:
        """How many of each piece's candidates the sets of this size may be drawn from."""
        each = np.array([piece.set_seconds(self.tester, size) for piece in pieces])
        wanted = np.array([_most_sets(piece.candidates, size) for piece in pieces])
        costs = np.sort(wanted * each)
        if costs.sum() <= self.seconds:
            return [piece.candidates for piece in pieces]
        shares = (self.seconds - np.append(0, np.cumsum(costs[:-1]))) / np.arange(len(costs), 0, -1)
        allowed = np.maximum(shares[np.argmax(costs > shares)] / each, FEWEST_SETS)
        self.seconds /= 2
        return [
            bisect_right(range(1, piece.candidates + 1), sets, key=lambda count: _most_sets(count, size))
            for piece, sets in zip(pieces, allowed, strict=True)
        ]


def _most_sets(candidates: int, size: int) -> float:
    """The most sets of any one size up to `size`. So a node that is cut short does not come back later."""
    return float(min(math.comb(candidates, min(size, candidates // 2)), 10**30))


def narrowed(piece: Piece, candidates: int) -> list[Piece]:
    """The piece with only its first so many candidates, in parts that share out its targets in order."""
    (centre, others), parts = piece.star, []
    for targets in np.array_split(piece.targets, 1 + len(piece.targets) // max(PIECE_TARGETS, candidates)):
        columns = np.union1d(np.arange(candidates), targets)
        parts.append(Piece(Star(centre, others[columns]), candidates, columns.searchsorted(targets)))
    return parts
