"""Plain hill climbing: take the best single addition, deletion or reversal of an arc until none helps."""

import math

import numpy as np

from dgm.engine.unit import Unit
from dgm.kernels.jit import inner, lean_kernel
from dgm.methods.scored.dag import TOLERANCE, Dag, closes_cycle, copy_without, position
from dgm.scores.scorer import FamilyScorer, fresh_score, local_score

STEPS = 500  # between checkpoints


@inner
def _toggle(dag: Dag, source: int, target: int, out: np.ndarray) -> int:
    """Write the parents of `target` with `source` added or removed, and return their number."""
    k = copy_without(dag.parents[target], dag.sizes[target], source, out)
    if k < dag.sizes[target]:
        return k
    out[k] = source
    return k + 1


@inner
def _refresh(scorer: FamilyScorer, dag: Dag, node: int, gains: np.ndarray, trial: np.ndarray) -> float:
    """Fill `gains` with what adding or removing each parent of `node` would gain, and return the most."""
    most = -math.inf
    for other in range(len(gains)):
        k = _toggle(dag, other, node, trial)
        possible = other != node and k <= scorer.max_parents
        gains[other] = (
            fresh_score(scorer, node, trial, k, False) - dag.scores[node] if possible else -math.inf
        )
        most = max(most, gains[other])
    return most


@lean_kernel
def _climb(
    scorer: FamilyScorer, dag: Dag, gains: np.ndarray, bounds: np.ndarray, scratch: np.ndarray
) -> bool:
    """Take up to STEPS steps, and return whether the top was reached. A NaN bound marks stale gains."""
    p, trial = len(dag.sizes), scratch[3]
    for _ in range(STEPS):
        for node in range(p):
            if math.isnan(bounds[node]):
                bounds[node] = _refresh(scorer, dag, node, gains[node], trial)
        best, source, target, reverse = 0.0, -1, -1, False
        for node in range(p):
            parents, k = dag.parents[node], dag.sizes[node]
            for other in range(p):
                if bounds[node] <= best + TOLERANCE:
                    break
                if gains[node, other] > best + TOLERANCE and (
                    position(parents, k, other) >= 0
                    or (
                        position(dag.parents[other], dag.sizes[other], node) < 0
                        and not closes_cycle(dag, other, node, scratch)
                    )
                ):
                    best, source, target, reverse = gains[node, other], other, node, False
            for other in parents[:k]:
                gain = gains[node, other] + gains[other, node]
                if gain > best + TOLERANCE and not closes_cycle(dag, node, other, scratch):
                    best, source, target, reverse = gain, other, node, True
        if source < 0:
            return True
        for _ in range(1 + reverse):
            k = dag.sizes[target] = _toggle(dag, source, target, dag.parents[target])
            dag.scores[target], bounds[target] = local_score(scorer, target, dag.parents[target], k), math.nan
            source, target = target, source
    return False


def climb(unit: Unit, scorer: FamilyScorer, dag: Dag) -> Dag:
    p = len(dag.sizes)
    if saved := unit.restore():
        dag = Dag.of(scorer, saved["arcs"])
    gains, bounds, scratch = np.empty((p, p)), np.full(p, np.nan), np.zeros((4, p + 1), np.int64)
    while not _climb(scorer, dag, gains, bounds, scratch):
        unit.checkpoint({"arcs": dag.arcs()})
        dag = Dag.of(scorer, dag.arcs())  # just as a resumed search would have it
    return dag


@lean_kernel
def _scatter(scorer: FamilyScorer, dag: Dag, sources: np.ndarray, scratch: np.ndarray) -> None:
    for node, other in enumerate(sources):
        free = (
            dag.sizes[node] == 0
            and other != node
            and position(dag.parents[other], dag.sizes[other], node) < 0
        )
        if free and not closes_cycle(dag, other, node, scratch):
            dag.parents[node, 0] = other
            score = fresh_score(scorer, node, dag.parents[node], dag.sizes[node] + 1, False)
            if score > -math.inf:
                dag.sizes[node], dag.scores[node] = 1, score


def scatter(scorer: FamilyScorer, dag: Dag, rng: np.random.Generator) -> None:
    """Give each parentless node a random parent, so that a restart climbs from somewhere else."""
    p = len(dag.sizes)
    _scatter(scorer, dag, rng.integers(p, size=p), np.zeros((3, p + 1), np.int64))
