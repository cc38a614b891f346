"""The compiled loop of a chain.

With many variables it uses parallel tempering: copies at flatter posteriors cross between modes and hand
their DAGs down. With few it uses leaps instead.
"""

import math
from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import inlined, inner, lean_kernel
from dgm.methods.scored.dag import TOLERANCE, Dag
from dgm.methods.scored.mcmc.leaps import leap
from dgm.methods.scored.mcmc.menus import Menus
from dgm.methods.scored.mcmc.moves import Mover, move, set_parents
from dgm.scores.scorer import Scorer, slopes

MOVES = 4  # per node, rung and iteration
LEAPS = 3  # per iteration
# An arc's sums: the iterations with it, those in which it has a slope, and the slope's moments.
VISITS, FITS, SLOPE, SQUARE = range(4)


class Ladder(NamedTuple):
    betas: np.ndarray  # the powers of the posterior, falling from 1
    copies: Dag  # its arrays have a further first axis, for the copies and then for the best DAG seen
    at: np.ndarray  # which copy is on each rung


@inlined
def _copy(ladder: Ladder, index: int) -> Dag:
    return Dag(ladder.copies.parents[index], ladder.copies.sizes[index], ladder.copies.scores[index])


@inlined
def _lead(first: np.ndarray, second: np.ndarray) -> float:
    lead = 0.0
    for node in range(len(first)):
        lead += first[node] - second[node]
    return lead


@inner
def _record(scorer: Scorer, dag: Dag, sums: np.ndarray, scratch: np.ndarray) -> None:
    for node in range(len(dag.sizes)):
        parents, k = dag.parents[node], dag.sizes[node]
        linear = k > 0 and slopes(scorer, node, parents, k, scratch)
        for i in range(k):
            arc = sums[node, parents[i]]
            arc[VISITS] += 1
            if linear:
                arc[FITS] += 1
                arc[SLOPE] += scratch[0, i]
                arc[SQUARE] += scratch[0, i] ** 2 + scratch[1, i]


@lean_kernel
def iterate(
    scorer: Scorer,
    ladder: Ladder,
    mover: Mover,
    menus: Menus,
    count: int,
    sums: np.ndarray,
    rng: np.random.Generator,
    lists: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Run `count` iterations, adding the coldest DAG of each to sums[target, source].

    `lists` and `scratch` are scratch space, each 3 x p.
    """
    betas, at, scores = ladder.betas, ladder.at, ladder.copies.scores
    best = _copy(ladder, len(at))
    for iteration in range(count):
        if len(menus.orders):
            leap(_copy(ladder, at[0]), menus, LEAPS, lists, scratch[0], rng)
        for rung in range(len(at)):
            move(scorer, _copy(ladder, at[rung]), mover, betas[rung], MOVES * len(best.sizes), rng)
        # Alternating between even and odd pairs keeps a DAG travelling one way (Syed et al., 2022).
        for rung in range(iteration % 2, len(at) - 1, 2):
            lead = _lead(scores[at[rung + 1]], scores[at[rung]])
            if rng.random() < math.exp((betas[rung] - betas[rung + 1]) * lead):
                at[rung], at[rung + 1] = at[rung + 1], at[rung]
        cold = _copy(ladder, at[0])
        _record(scorer, cold, sums, scratch)
        if _lead(cold.scores, best.scores) > TOLERANCE:
            for node in range(len(best.sizes)):
                set_parents(best, node, cold.parents[node], cold.sizes[node], cold.scores[node])
