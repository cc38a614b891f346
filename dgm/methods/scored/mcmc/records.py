"""What a chain keeps of its DAGs: sums for each arc that it has visited, and an evenly thinned sample."""

from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.kernels.structs import Struct
from dgm.kernels.vectormath import splitmix
from dgm.methods.scored.dag import Dag
from dgm.scores.scorer import FamilyScorer, slopes

# An arc's sums: the iterations with it, those in which it has a slope, and the slope's moments.
VISITS, FITS, SLOPE, SQUARE = range(4)
ARCS, DRAWN = range(2)  # what `Records.used` counts


@dataclass(frozen=True)
class Records(Struct):
    """Rows to be filled from the top. A hash table with linear probing finds an arc's row."""

    slots: np.ndarray  # a power of two long; -1 if free
    arcs: np.ndarray
    sums: np.ndarray
    draws: np.ndarray  # (iteration, source, target)
    used: np.ndarray
    thinning: int  # iterations between draws

    @classmethod
    def of(cls, arcs: np.ndarray, sums: np.ndarray, draws: np.ndarray, thinning: int, room: int) -> "Records":
        """What was recorded so far, with `room` for at least so many more rows of each kind."""
        draws = draws[draws[:, 0] % thinning == 0]
        used = np.array([len(arcs), len(draws)])
        arcs, sums, draws = (np.pad(rows, [(0, len(rows) + room), (0, 0)]) for rows in (arcs, sums, draws))
        records = cls(np.full(2 << len(arcs).bit_length(), -1), arcs, sums, draws, used, thinning)
        _index(records)
        return records

    def contents(self) -> dict[str, np.ndarray]:
        arcs, drawn = self.used
        return {"arcs": self.arcs[:arcs], "sums": self.sums[:arcs], "draws": self.draws[:drawn]}


@inlined
def _slot(records: Records, source: int, target: int) -> int:
    """The arc's slot, or the free one that it would take."""
    mask = len(records.slots) - 1
    slot = int(splitmix(np.uint64(source << 32 | target)) >> np.uint64(1)) & mask
    while True:
        row = records.slots[slot]
        if row < 0 or (records.arcs[row, 0] == source and records.arcs[row, 1] == target):
            return slot
        slot = slot + 1 & mask


@lean_kernel
def _index(records: Records) -> None:
    for row in range(records.used[ARCS]):
        records.slots[_slot(records, records.arcs[row, 0], records.arcs[row, 1])] = row


@inner
def record(scorer: FamilyScorer, dag: Dag, records: Records, iteration: int, scratch: np.ndarray) -> bool:
    """Add a DAG to the records, unless they may lack the room. Returns whether it was added."""
    used, sums, draws, size = records.used, records.sums, records.draws, 0
    for k in dag.sizes:
        size += k
    if used[ARCS] + size > len(sums) or used[DRAWN] + size > len(draws):
        return False
    drawn = iteration % records.thinning == 0
    for node in range(len(dag.sizes)):
        parents, k = dag.parents[node], dag.sizes[node]
        linear = k > 0 and slopes(scorer, node, parents, k, scratch)
        for i in range(k):
            slot = _slot(records, parents[i], node)
            if records.slots[slot] < 0:
                records.slots[slot] = used[ARCS]
                records.arcs[used[ARCS], 0], records.arcs[used[ARCS], 1] = parents[i], node
                used[ARCS] += 1
            row = records.slots[slot]
            sums[row, VISITS] += 1
            if linear:
                sums[row, FITS] += 1
                sums[row, SLOPE] += scratch[0, i]
                sums[row, SQUARE] += scratch[0, i] ** 2 + scratch[1, i]
            if drawn:
                draws[used[DRAWN], 0], draws[used[DRAWN], 1], draws[used[DRAWN], 2] = (
                    iteration,
                    parents[i],
                    node,
                )
                used[DRAWN] += 1
    return True
