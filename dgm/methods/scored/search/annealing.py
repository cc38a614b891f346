"""One search: anneal over orders, widening the candidate pairs as the DAG takes shape."""

import numpy as np

from dgm.engine.unit import Unit
from dgm.methods.scored.candidates import Candidates, widen
from dgm.methods.scored.dag import TOLERANCE, Dag
from dgm.methods.scored.search.orders import sweep
from dgm.scores.scorer import Scorer

HOT, COOL, FROZEN = 6.0, 0.5, 1e-3  # temperatures, in units of the score; even the last lets ties drift
COOLING_ROUNDS, MOST_ROUNDS = 4, 20
SWEEPS = 6  # in a round of cooling
EFFORT = 20_000  # per node and round; a dense graph uses it up in fewer sweeps
FIRST_CANDIDATES, LATER_CANDIDATES = 8, 4  # that a scan may add per node


def anneal(unit: Unit, scorer: Scorer, dag: Dag, *key: int | str) -> Dag:
    """Improve `dag` until a scan of all pairs finds nothing to add. `key` names the random stream."""
    p = len(dag.sizes)
    pairs, scanned, first = np.zeros((p, p), bool), np.full(p, np.inf), 0
    if saved := unit.restore():
        dag, scanned, first = Dag.of(scorer, saved["arcs"]), saved["scanned"], int(saved["round"])
        pairs.flat[saved["pairs"]] = True
    for round in range(first, MOST_ROUNDS):
        changed, scanned = np.flatnonzero(abs(dag.scores - scanned) > TOLERANCE), dag.scores.copy()
        promising = widen(scorer, dag, changed, pairs, LATER_CANDIDATES if round else FIRST_CANDIDATES)
        if round > COOLING_ROUNDS and not promising:
            break
        # Turning an arc into a node joins its parents, at least on the way to a better DAG.
        candidates, rng = Candidates.of(pairs | dag.moral()), unit.rng(*key, round)
        progress = 0.0
        while round < COOLING_ROUNDS and progress < 1:
            temperature = HOT + (COOL - HOT) * (round + progress) / COOLING_ROUNDS
            progress += max(1 / SWEEPS, sweep(scorer, dag, candidates, temperature, rng) / (EFFORT * p))
        for _ in range(SWEEPS if round >= COOLING_ROUNDS else 2):
            before = dag.scores.sum()
            sweep(scorer, dag, candidates, FROZEN, rng)
            if dag.scores.sum() < before + 0.01:
                break
        arcs = dag.arcs()
        pairs[arcs[:, 0], arcs[:, 1]] = pairs[arcs[:, 1], arcs[:, 0]] = True
        unit.checkpoint(
            {"round": round + 1, "arcs": arcs, "scanned": scanned, "pairs": np.flatnonzero(pairs)}
        )
        dag = Dag.of(scorer, arcs)  # just as a resumed search would have it
    return dag
