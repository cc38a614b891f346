"""The pairs worth trying. Moves are confined to them, and scans of all pairs add any that were missed."""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import lean_kernel
from dgm.methods.scored.dag import TOLERANCE, Dag, copy_without, position, rank_nodes
from dgm.scores.scorer import Scorer, fresh_score

SLACK = 4.0  # an arc that costs less than this now may pay once its surroundings change


class Candidates(NamedTuple):
    """A symmetric relation: node j's candidates are nodes[starts[j] : starts[j + 1]]."""

    starts: np.ndarray
    nodes: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray) -> "Candidates":
        """From a symmetric p x p boolean matrix."""
        rows, nodes = np.divmod(np.flatnonzero(pairs), len(pairs))
        return cls(np.searchsorted(rows, np.arange(len(pairs) + 1)), nodes)


@lean_kernel
def _scan(scorer: Scorer, dag: Dag, nodes: np.ndarray, gains: np.ndarray, scratch: np.ndarray) -> None:
    p = len(dag.sizes)
    rank, order, below, trial = scratch[0], scratch[1], scratch[2], scratch[3]
    for node in range(p):
        below[node] = node
    rank_nodes(dag, below, rank, order)
    for node in range(p):
        order[rank[node]] = node
    for row, node in enumerate(nodes):
        below[:] = 0
        below[node] = 1
        for later in order[rank[node] :]:
            for i in range(dag.sizes[later]):
                below[later] |= below[dag.parents[later, i]]
        k = copy_without(dag.parents[node], dag.sizes[node], -1, trial)
        for other in range(p if k < scorer.max_parents else 0):
            if not below[other] and position(trial, k, other) < 0:
                trial[k] = other
                gains[row, other] = fresh_score(scorer, node, trial, k + 1) - dag.scores[node]


def addition_gains(scorer: Scorer, dag: Dag, nodes: np.ndarray) -> np.ndarray:
    """What each of `nodes` would gain from each of the p as a further parent; -inf if that cannot be."""
    p = len(dag.sizes)
    gains = np.full((len(nodes), p), -np.inf, np.float32)
    _scan(scorer, dag, nodes, gains, np.empty((4, p), np.int64))
    return gains


def widen(scorer: Scorer, dag: Dag, nodes: np.ndarray, pairs: np.ndarray, most: int) -> bool:
    """Add up to `most` new `pairs` for each of `nodes`. Returns whether any would raise the score."""
    most, promising = min(most, len(pairs)), False
    found = [np.empty((2, 0), np.int64)]
    for start in range(0, len(nodes), 256):  # a block at a time, to bound the memory
        block = nodes[start : start + 256]
        gains = addition_gains(scorer, dag, block)
        gains[pairs[block]] = -np.inf
        best = np.argpartition(gains, -most, axis=1)[:, -most:]
        rows, columns = np.nonzero(np.take_along_axis(gains, best, axis=1) > -SLACK)
        found.append(np.array([block[rows], best[rows, columns]]))
        promising |= gains.max() > TOLERANCE
    a, b = np.concatenate(found, axis=1)
    pairs[a, b] = pairs[b, a] = True
    return promising
