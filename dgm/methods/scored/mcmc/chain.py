"""One chain as units of work. Its state passes from each to the next as a few sparse arrays."""

from dataclasses import asdict, fields
from typing import NamedTuple

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.mcmc.moves import new_mover
from dgm.methods.scored.mcmc.parent_sets import ParentSets, no_parent_sets
from dgm.methods.scored.mcmc.plan import Plan
from dgm.methods.scored.mcmc.proposals import Proposals, new_proposals
from dgm.methods.scored.mcmc.records import Records
from dgm.methods.scored.mcmc.sampler import Ladder, iterate
from dgm.methods.scored.problem import Problem
from dgm.scores.scorer import FamilyScorer


class Task(NamedTuple):
    """`state` holds the chain's `Proposals` and the contents of its `Records`, by field; `done`, its
    iterations so far; and `copies`, (copy, source, target) rows for each rung and then the best DAG seen."""

    chain: int
    state: Arrays


def copy_arcs(state: Arrays, index: int) -> np.ndarray:
    return state["copies"][state["copies"][:, 0] == index, 1:]


def _numbered(dags: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.insert(arcs, 0, index, axis=1) for index, arcs in enumerate(dags)])


def _no_records() -> Arrays:
    arcs, sums, draws = np.empty((0, 2), np.int64), np.empty((0, 4)), np.empty((0, 3), np.int64)
    return {"done": np.array(0), "arcs": arcs, "sums": sums, "draws": draws}


def without_records(state: Arrays) -> Arrays:
    return state | _no_records()


def _run(
    scorer: FamilyScorer, plan: Plan, sets: ParentSets, state: Arrays, count: int, rng: np.random.Generator
) -> Arrays:
    rungs, done = len(plan.betas), int(state["done"])
    dags = [Dag.of(scorer, copy_arcs(state, index)) for index in range(rungs + 1)]
    parents, sizes, scores = map(np.stack, zip(*dags, strict=True))
    ladder = Ladder(plan.betas, parents, sizes, scores, np.arange(rungs))
    mover = new_mover(scorer, Proposals(*(state[field.name] for field in fields(Proposals))))
    scratch, end = (np.empty((3, scorer.p), np.int64), np.empty((3, scorer.p))), done + count
    while done < end:  # the records grow whenever they are full
        room = 8 * int(sizes.sum(axis=1).max()) + 1000
        records = Records.of(state["arcs"], state["sums"], state["draws"], plan.thinning(end), room)
        done = iterate(scorer, ladder, mover, sets, records, done, end, rng, *scratch)
        state = state | records.contents()
    copies = [Dag(parents[index], sizes[index], scores[index]).arcs() for index in [*ladder.at, rungs]]
    return state | {"done": np.array(end), "copies": _numbered(copies)}


def warm_up(problem: Problem, plan: Plan, unit: Unit, task: tuple[int, np.ndarray]) -> Arrays:
    """Let a chain spread out from the arcs that it starts with, which are a peak."""
    (chain, start), scorer = task, problem.scorer(unit.table)
    state = asdict(new_proposals(unit.table, scorer, Dag.of(scorer, start))) | _no_records()
    state["copies"] = _numbered([start] * (len(plan.betas) + 1))
    return _run(scorer, plan, no_parent_sets(), state, plan.stretch // 4, unit.rng("warm-up", chain))


def advance(problem: Problem, plan: Plan, sets: ParentSets, end: int, unit: Unit, task: Task) -> Arrays:
    """Run the chain until it has done `end` iterations."""
    saved, scorer = unit.restore(), problem.scorer(unit.table)
    state = saved if saved and saved["done"] <= end else task.state
    for done in range(int(state["done"]), end, plan.stretch):
        rng = unit.rng("chain", task.chain, done)
        state = _run(scorer, plan, sets, state, min(plan.stretch, end - done), rng)
        if done + plan.stretch <= end:  # a longer run would not share a part of a stretch
            unit.checkpoint(state, final=done + 2 * plan.stretch > end)
    return state
