"""Scans of all pairs for the arcs that would add most to a DAG, in memory that grows with p alone."""

import math
from dataclasses import dataclass

import numpy as np

from dgm.data.correlations import correlations
from dgm.data.table import BATCH_CELLS, Table
from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.kernels.structs import Struct
from dgm.methods.scored.dag import Dag, copy_without
from dgm.scores.prior import arc_weight
from dgm.scores.scorer import FamilyScorer, fresh_score, is_costly

SINGLE_PRECISION = 1e-6  # a variance below this is rounding error


@dataclass(frozen=True)
class Scan(Struct):
    """What to pass over, the findings, and scratch space. Lists of nodes are cut up by their `starts`."""

    child_starts: np.ndarray
    children: np.ndarray
    known_starts: np.ndarray
    known: np.ndarray
    sources: np.ndarray  # p x the most to find: each node's best further parents, or -1
    gains: np.ndarray
    barred: np.ndarray  # for each node, the last one whose parent it could not be
    queue: np.ndarray
    merits: np.ndarray  # max_parents + 3 rows of p; the first ranks the parents to try


@inner
def _bar(scan: Scan, dag: Dag, node: int) -> None:
    """Mark the node, its descendants, its parents and the pairs that are known."""
    barred, queue = scan.barred, scan.queue
    barred[node], queue[0], length, done = node, node, 1, 0
    while done < length:
        for child in scan.children[scan.child_starts[queue[done]] : scan.child_starts[queue[done] + 1]]:
            if barred[child] != node:
                barred[child], queue[length] = node, child
                length += 1
        done += 1
    for other in dag.parents[node, : dag.sizes[node]]:
        barred[other] = node
    for other in scan.known[scan.known_starts[node] : scan.known_starts[node + 1]]:
        barred[other] = node


@inner
def _explained(rows: np.ndarray, row_of: np.ndarray, family: np.ndarray, work: np.ndarray) -> None:
    """Fill work[0] with the variance of the family's last that each column explains, given the others.

    rows[row_of[j]] are column j's correlations. A Cholesky factor of the family is extended to all columns.
    """
    merits, variance, p = work[0], work[1], work.shape[1]
    variance[:] = 1
    for i, member in enumerate(family):
        own, given = work[2 + i], rows[row_of[member]]
        for other in range(p):
            own[other] = given[other]
        for j in range(i):
            earlier = work[2 + j]
            loading = earlier[member]
            for other in range(p):
                own[other] -= loading * earlier[other]
        if i + 1 < len(family):
            scale = np.float32(1 / math.sqrt(own[member]) if own[member] > SINGLE_PRECISION else 0)
            for other in range(p):
                own[other] *= scale
                variance[other] -= own[other] * own[other]
        else:
            for other in range(p):
                merits[other] = own[other] * own[other] / max(variance[other], np.float32(SINGLE_PRECISION))


@inlined
def _rank(sources: np.ndarray, merits: np.ndarray, source: int, merit: float) -> None:
    """Insert into lists that fall by merit, at the cost of their last entry."""
    i = len(sources) - 1
    while i and merits[i - 1] < merit:
        sources[i], merits[i] = sources[i - 1], merits[i - 1]
        i -= 1
    sources[i], merits[i] = source, merit


@lean_kernel
def _scan(
    scorer: FamilyScorer, dag: Dag, scan: Scan, nodes: np.ndarray, rows: np.ndarray, row_of: np.ndarray
) -> None:
    """Without `rows` of correlations every pair is scored. With them, only those that explain the most."""
    merits, barred, family = scan.merits[0], scan.barred, scan.queue
    for node in nodes:
        _bar(scan, dag, node)
        k = copy_without(dag.parents[node], dag.sizes[node], -1, family)
        if len(rows):
            family[k] = node
            _explained(rows, row_of, family[: k + 1], scan.merits)
        else:
            rough = is_costly(scorer, node, k)
            base = fresh_score(scorer, node, family, k, rough)
            for other in range(len(merits)):
                if barred[other] != node:
                    family[k] = other
                    merits[other] = fresh_score(scorer, node, family, k + 1, rough) - base
        sources, gains = scan.sources[node], scan.gains[node]
        least = -math.inf
        for other in range(len(merits)):
            merit = merits[other]
            if (
                merit > least
                and barred[other] != node
                and arc_weight(scorer.arc_prior, other, node) > -math.inf
            ):
                _rank(sources, gains, other, merit)
                least = gains[-1]
        for i in range(len(sources)):
            if sources[i] >= 0:
                family[k] = sources[i]
                gains[i] = fresh_score(scorer, node, family, k + 1, False) - dag.scores[node]


def _lists(pairs: np.ndarray, p: int) -> tuple[np.ndarray, np.ndarray]:
    """The second nodes of the pairs grouped by the first, after the start of each group."""
    order = np.argsort(pairs[:, 0])
    return np.searchsorted(pairs[order, 0], np.arange(p + 1)), pairs[order, 1]


def best_additions(
    table: Table, scorer: FamilyScorer, dag: Dag, nodes: np.ndarray, most: int, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` arcs into each of `nodes` that would close no cycle, and what each would gain.

    The `known` pairs are passed over, both ways.
    """
    p, prior = scorer.p, scorer.arc_prior
    open_to_parents = (dag.sizes < scorer.max_parents) & (prior.target_tiers >= prior.source_tiers.min())
    nodes = nodes[open_to_parents[nodes]]
    scan = Scan(
        *_lists(dag.arcs(), p),
        *_lists(np.concatenate([known, known[:, ::-1]]), p),
        sources=np.full((p, most), -1),
        gains=np.full((p, most), -np.inf),
        barred=np.full(p, -1),
        queue=np.empty(p + 1, np.int64),
        merits=np.empty((scorer.max_parents + 3, p), np.float32),
    )
    rows, row_of, filled = np.empty((0, 0), np.float32), np.empty(p, np.int64), dag.filled()
    cells = np.cumsum(dag.sizes[nodes] + 1) * p
    for block in np.split(nodes, np.flatnonzero(np.diff(cells // (2 * BATCH_CELLS))) + 1):
        if is_linear(scorer) and len(block):
            members = np.union1d(block, dag.parents[block][filled[block]])
            rows, row_of[members] = table.cached(correlations).rows(members), np.arange(len(members))
        _scan(scorer, dag, scan, block, rows, row_of)
    target, column = np.nonzero(scan.gains > -np.inf)
    return np.column_stack([scan.sources[target, column], target]), scan.gains[target, column]


def is_linear(scorer: FamilyScorer) -> bool:
    """Whether every family is one linear regression."""
    return not scorer.categories.levels.any()
