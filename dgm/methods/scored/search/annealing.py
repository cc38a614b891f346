"""One search: anneal over orders, widening the candidate pairs as the DAG takes shape.

A dense graph has deep local optima, since a few nodes out of order are patched with many arcs. So there the
best DAG is heated and quenched again and again, and takes over whatever parts come out better.
"""

from typing import Any

import numpy as np

from dgm.engine.unit import Unit
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.scored.dag import TOLERANCE, Dag
from dgm.methods.scored.joining import join
from dgm.methods.scored.scanning import best_additions, is_linear
from dgm.methods.scored.search.orders import Sweeper
from dgm.scores.scorer import FamilyScorer

HOT, COOL, FROZEN = 6.0, 0.5, 1e-3  # temperatures, in units of the score; even the last lets ties drift
REHEATING = 400.0, 40.0  # the temperatures of successive sweeps
COOLING_ROUNDS, MOST_ROUNDS = 4, 40
SWEEPS = 6  # in a round of cooling
EFFORT = 20_000  # per node and round of cooling; a dense graph uses it up in fewer sweeps
REHEATING_EFFORT = 500_000  # per node, in all
FIRST_CANDIDATES, LATER_CANDIDATES = 8, 4  # that a scan may add per node
SLACK = 4.0  # an arc that costs less than this now may pay once its surroundings change
SPARSE, MOST_FAILURES = 3, 8  # see `reheats`


def anneal(unit: Unit, scorer: FamilyScorer, dag: Dag, *key: int | str) -> Dag:
    """Improve `dag` until neither a scan of all pairs nor reheating helps. `key` names the random stream."""
    p = scorer.p
    state: dict[str, Any] = unit.restore() or {
        "round": 0,
        "arcs": dag.arcs(),
        "pairs": np.concatenate([dag.arcs(), _favoured(scorer)]),  # candidates so far
        "scanned": np.full(p, np.inf),  # each node's score at its last scan
        "failures": 0,  # reheats in a row that found nothing
        "effort": 0,  # of all reheats
    }
    for round in range(int(state["round"]), MOST_ROUNDS):
        dag, rng = Dag.of(scorer, state["arcs"]), unit.rng(*key, round)
        before, failures, effort = dag.outcome(), int(state["failures"]), int(state["effort"])
        changed = np.flatnonzero(abs(dag.scores - state["scanned"]) > TOLERANCE)
        most = LATER_CANDIDATES if round else FIRST_CANDIDATES
        found, gains = best_additions(unit.table, scorer, dag, changed, most, state["pairs"])
        pairs = np.concatenate([state["pairs"], found[gains > -SLACK]])
        if round < COOLING_ROUNDS:
            _cool(Sweeper(scorer, np.concatenate([pairs, dag.moral()])), dag, round, rng)
            arcs = dag.arcs()
        elif round == COOLING_ROUNDS or (gains > TOLERANCE).any():
            _freeze(Sweeper(scorer, np.concatenate([pairs, dag.moral()])), dag, SWEEPS, rng)
            arcs = dag.arcs()
        elif failures < max(reheats(dag.sizes), is_linear(scorer)) and effort < REHEATING_EFFORT * p:
            # Linear families are cheap enough to try even a sparse graph once.
            sweeper = Sweeper(scorer, np.concatenate([pairs, dag.within_two_steps()]))
            effort += sum(sweeper.sweep(dag, temperature, rng) for temperature in REHEATING)
            effort += _freeze(sweeper, dag, SWEEPS, rng)
            joined = join(before, Dag.of(scorer, dag.arcs()).outcome())
            arcs, gain = joined["arcs"], (joined["scores"] - before["scores"]).sum()
            failures = 0 if gain > p / 50 else failures + 1
        else:
            break
        pairs = np.column_stack(pair_ends(np.unique(edge_keys(*np.concatenate([pairs, arcs]).T))))
        state = {"round": round + 1, "arcs": arcs, "pairs": pairs, "scanned": before["scores"]}
        state |= {"failures": failures, "effort": effort}
        unit.checkpoint(state)
    return Dag.of(scorer, state["arcs"])


def _cool(sweeper: Sweeper, dag: Dag, round: int, rng: np.random.Generator) -> None:
    progress = 0.0
    while progress < 1:
        temperature = HOT + (COOL - HOT) * (round + progress) / COOLING_ROUNDS
        progress += max(1 / SWEEPS, sweeper.sweep(dag, temperature, rng) / (EFFORT * len(dag.sizes)))
    _freeze(sweeper, dag, 2, rng)


def _freeze(sweeper: Sweeper, dag: Dag, sweeps: int, rng: np.random.Generator) -> int:
    """Sweep until that no longer helps. Returns the effort."""
    effort = 0
    for _ in range(sweeps):
        before = dag.scores.sum()
        effort += sweeper.sweep(dag, FROZEN, rng)
        if dag.scores.sum() < before + 0.01:
            break
    return effort


def reheats(sizes: np.ndarray) -> int:
    """How many reheats in a row may fail, given each node's number of parents. 0 for a sparse graph."""
    typical = int((sizes**2).sum() / max(sizes.sum(), 1))  # the parents of the average arc's target
    return min(max(typical - SPARSE, 0), MOST_FAILURES)


def _favoured(scorer: FamilyScorer) -> np.ndarray:
    """The arcs that the prior knowledge requires or makes more likely."""
    prior = scorer.arc_prior
    targets = np.repeat(np.arange(scorer.p), np.diff(prior.starts))
    return np.column_stack([prior.sources, targets])[prior.weights > prior.weight]
