"""A DAG as the kernels hold it: each node's parents and local score."""

from typing import NamedTuple

import numpy as np

from dgm.kernels.groups import pairs_within
from dgm.kernels.jit import inlined, inner, lean_kernel, subroutine
from dgm.scores.scorer import FamilyScorer, fresh_score

TOLERANCE = 1e-6  # scores closer than this are tied: equivalent DAGs differ by rounding
GIANT_HUB = 128  # neighbours


class Dag(NamedTuple):
    parents: np.ndarray  # p x the most parents allowed; node j's are parents[j, :sizes[j]]
    sizes: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, scorer: FamilyScorer, arcs: np.ndarray) -> "Dag":
        """The DAG with these (source, target) rows. Each node's parents are in rising order."""
        p = scorer.p
        source, target = arcs[np.lexsort(arcs.T)].T
        dag = cls(np.zeros((p, scorer.max_parents), np.int64), np.bincount(target, minlength=p), np.empty(p))
        dag.parents[dag.filled()] = source
        _rescore(scorer, dag)
        return dag

    def filled(self) -> np.ndarray:
        return np.arange(self.parents.shape[1]) < self.sizes[:, None]

    def arcs(self) -> np.ndarray:
        return np.column_stack(
            [self.parents[self.filled()], np.repeat(np.arange(len(self.sizes)), self.sizes)]
        )

    def outcome(self) -> dict[str, np.ndarray]:
        """As a unit returns it, and as `join` takes it."""
        return {"arcs": self.arcs(), "scores": self.scores.copy()}

    def moral(self) -> np.ndarray:
        """Rows of the pairs that are adjacent or have a child in common. A pair may be listed repeatedly."""
        arcs = self.arcs()
        return np.concatenate([arcs, _sharing(arcs)])

    def within_two_steps(self) -> np.ndarray:
        """Likewise, with the pairs that have any neighbour in common, unless that is a giant hub."""
        arcs = self.arcs()
        links = np.concatenate([arcs, arcs[:, ::-1]])
        degrees = np.bincount(links[:, 1], minlength=len(self.sizes))
        return np.concatenate([self.moral(), _sharing(links[degrees[links[:, 1]] <= GIANT_HUB])])


def _sharing(links: np.ndarray) -> np.ndarray:
    """The pairs of first nodes whose second node is the same."""
    ends, middles = links[np.argsort(links[:, 1], kind="stable")].T
    return ends[pairs_within(np.bincount(middles))]


@lean_kernel
def _rescore(scorer: FamilyScorer, dag: Dag) -> None:
    for node in range(len(dag.sizes)):
        dag.scores[node] = fresh_score(scorer, node, dag.parents[node], dag.sizes[node], False)


@inlined
def position(row: np.ndarray, k: int, value: int) -> int:
    """Where `value` is in row[:k], or -1."""
    for i in range(k):
        if row[i] == value:
            return i
    return -1


@inlined
def copy_without(row: np.ndarray, k: int, skipped: int, out: np.ndarray) -> int:
    """Copy row[:k] but for the value `skipped`, and return the new length. `out` may be `row`."""
    kept = 0
    for i in range(k):
        if row[i] != skipped:
            out[kept] = row[i]
            kept += 1
    return kept


@subroutine
def closes_cycle(dag: Dag, source: int, target: int, scratch: np.ndarray) -> bool:
    """Whether a path other than a single arc leads from `target` to `source`.

    `scratch` is 3 x p and may start as zeros. Its last row holds levels that never fall along an arc, so
    nothing below the target's is searched. If no path is found, they then suit an arc to `target` too.
    """
    seen, queue, levels = scratch[0], scratch[1], scratch[2]
    floor = levels[target]
    if levels[source] < floor:
        return False
    queue[0], length, done, found = source, 1, 0, False
    while done < length and not found:
        node = queue[done]
        for i in range(dag.sizes[node]):
            parent = dag.parents[node, i]
            if parent == target:
                found |= node != source
            elif levels[parent] >= floor and not seen[parent]:
                seen[parent], queue[length] = 1, parent
                length += 1
        done += 1
    for node in queue[:length]:
        seen[node] = 0
        if not found:
            levels[node] = floor
    return found


@inner
def rank_nodes(dag: Dag, starts: np.ndarray, rank: np.ndarray, stack: np.ndarray) -> None:
    """Give each node its place in a topological order, going depth first from `starts` in turn."""
    rank[:] = -1
    placed = 0
    for start in starts:
        stack[0], depth = start, int(rank[start] < 0)
        while depth:
            node, waiting = stack[depth - 1], -1
            for i in range(dag.sizes[node]):
                parent = dag.parents[node, (i + placed) % dag.sizes[node]]
                if rank[parent] < 0:
                    waiting = parent
                    break
            if waiting < 0:
                rank[node] = placed
                placed += 1
                depth -= 1
            else:
                stack[depth] = waiting
                depth += 1
