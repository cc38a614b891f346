"""Cutting a round's tests into units of equal work, however unequal the nodes are."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dgm.independence.tester import Star, Tester
from dgm.kernels.jit import kernel

UNIT_SECONDS = 0.3
MOST_UNITS = 2_000  # per round; beyond that the units grow
QUESTION_SECONDS = 3e-9  # to note what one set says of one triple
CHUNK_TESTS = 60_000  # their scores stay in the processor's cache


class SetRange(NamedTuple):
    """The conditioning sets of one size numbered `start` to `stop`."""

    size: int
    start: int
    stop: int


class Piece(NamedTuple):
    """Tests around one node. Sets are drawn from the first `candidates` of the star's others."""

    star: Star
    candidates: int
    targets: np.ndarray  # positions among the others
    stretches: tuple[SetRange, ...] = ()
    questions: np.ndarray = np.empty((0, 2), np.int64)  # for colliders: (target number, middle position)

    def of_sizes(self, sizes: Sequence[int]) -> "Piece":
        whole = (
            SetRange(size, 0, math.comb(self.candidates, size)) for size in sizes if size <= self.candidates
        )
        return Piece(self.star, self.candidates, self.targets, tuple(whole), self.questions)

    def set_seconds(self, tester: Tester, size: int) -> float:
        # Preparing a set costs as much as a few tests.
        return tester.seconds(size) * (len(self.targets) + 3) + QUESTION_SECONDS * len(self.questions)

    def seconds(self, tester: Tester) -> float:
        sets = sum((stop - start) * self.set_seconds(tester, size) for size, start, stop in self.stretches)
        return tester.star_seconds(len(self.star.others)) + sets

    def tests(self) -> int:
        """No target is tested given itself."""
        inside = int(self.targets.searchsorted(self.candidates))
        return sum(
            len(self.targets) * stop - inside * stop * size // self.candidates
            for size, _, stop in self.stretches
        )


def batches(pieces: Sequence[Piece], tester: Tester) -> tuple[list[list[Piece]], list[int]]:
    """Units' worth of pieces, and for each piece in turn the number of the one that it was cut from.

    A hub's sets are shared out between several units, and small nodes are gathered into one.
    """
    costs = [piece.seconds(tester) for piece in pieces]
    budget = max(UNIT_SECONDS, sum(costs) / MOST_UNITS)
    units: list[list[Piece]] = []
    origins, room = [], 0.0
    for number, (piece, cost) in enumerate(zip(pieces, costs, strict=True)):
        parts = math.ceil(cost / budget)
        for part in range(parts):
            if room < cost / parts / 2:
                units.append([])
                room = budget
            units[-1].append(piece if parts == 1 else _part(piece, part, parts))
            origins.append(number)
            room -= cost / parts
    return units, origins


def _part(piece: Piece, part: int, parts: int) -> Piece:
    cut = (
        SetRange(size, stop * part // parts, stop * (part + 1) // parts) for size, _, stop in piece.stretches
    )
    return piece._replace(stretches=tuple(cut))


def chunks(stretch: SetRange, first: int, most: int) -> Iterator[np.ndarray]:
    """The sets as rows of falling positions: `first` of them, then ever more, up to `most` at a time.

    They come in colexicographic order, so all sets of the first few candidates come first.
    """
    size, start, stop = stretch
    state = np.arange(size - 1, -1, -1)
    rank = start
    for place in range(size):  # the combinatorial number system
        while math.comb(state[place] + 1, size - place) <= rank:
            state[place] += 1
        rank -= math.comb(state[place], size - place)
    while start < stop:
        count = min(first, most, stop - start)
        yield _advance(state, count)
        start, first = start + count, 3 * count


@kernel
def _advance(state: np.ndarray, count: int) -> np.ndarray:
    size = len(state)
    sets = np.empty((count, size), np.int64)
    for row in range(count):
        for place in range(size):
            sets[row, place] = state[place]
        place = size - 1
        while place > 0 and state[place] + 1 == state[place - 1]:
            state[place] = size - 1 - place
            place -= 1
        if size:
            state[place] += 1
    return sets
