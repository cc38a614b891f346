"""The compiled loop of a chain.

With many variables it uses parallel tempering: copies at flatter posteriors cross between modes and hand
their DAGs down. With few it uses independence proposals instead.
"""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import inlined, lean_kernel
from dgm.kernels.structs import Struct
from dgm.methods.scored.dag import TOLERANCE, Dag
from dgm.methods.scored.mcmc.independent import propose_independently
from dgm.methods.scored.mcmc.moves import Mover, move, set_parents
from dgm.methods.scored.mcmc.parent_sets import ParentSets
from dgm.methods.scored.mcmc.records import Records, record
from dgm.scores.scorer import FamilyScorer

MOVES = 4  # per node, rung and iteration
INDEPENDENT = 3  # independence proposals per iteration


@dataclass(frozen=True)
class Ladder(Struct):
    betas: np.ndarray  # the powers of the posterior, falling from 1
    # A `Dag`'s arrays with a further first axis, for the copies and then for the best DAG seen.
    parents: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    at: np.ndarray  # which copy is on each rung


@inlined
def _copy(ladder: Ladder, index: int) -> Dag:
    return Dag(ladder.parents[index], ladder.sizes[index], ladder.scores[index])


@inlined
def _lead(first: np.ndarray, second: np.ndarray) -> float:
    lead = 0.0
    for node in range(len(first)):
        lead += first[node] - second[node]
    return lead


@lean_kernel
def iterate(
    scorer: FamilyScorer,
    ladder: Ladder,
    mover: Mover,
    sets: ParentSets,
    records: Records,
    start: int,
    stop: int,
    rng: np.random.Generator,
    lists: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Run the iterations from `start` to `stop`, or until `records` is full. Returns where they ended.

    `lists` and `scratch` are scratch space, each 3 x p.
    """
    betas, at, scores = ladder.betas, ladder.at, ladder.scores
    best = _copy(ladder, len(at))
    for iteration in range(start, stop):
        if not record(scorer, _copy(ladder, at[0]), records, iteration, scratch):
            return iteration
        if len(sets.orders):
            propose_independently(_copy(ladder, at[0]), sets, INDEPENDENT, lists, scratch[0], rng)
        for rung in range(len(at)):
            move(scorer, _copy(ladder, at[rung]), mover, betas[rung], MOVES * len(best.sizes), rng)
        # Alternating between even and odd pairs keeps a DAG travelling one way (Syed et al., 2022).
        for rung in range(iteration % 2, len(at) - 1, 2):
            lead = _lead(scores[at[rung + 1]], scores[at[rung]])
            if rng.random() < math.exp((betas[rung] - betas[rung + 1]) * lead):
                at[rung], at[rung + 1] = at[rung + 1], at[rung]
        cold = _copy(ladder, at[0])
        if _lead(cold.scores, best.scores) > TOLERANCE:
            for node in range(len(best.sizes)):
                set_parents(best, node, cold.parents[node], cold.sizes[node], cold.scores[node])
    return stop
