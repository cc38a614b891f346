"""One chain as units of work. Its state passes from each to the next as a few sparse arrays."""

from typing import NamedTuple

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.methods.scored.candidates import addition_gains
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.mcmc.menus import Menus, no_menus
from dgm.methods.scored.mcmc.moves import Mover, new_mover
from dgm.methods.scored.mcmc.plan import Plan
from dgm.methods.scored.mcmc.sampler import VISITS, Ladder, iterate
from dgm.methods.scored.problem import Problem
from dgm.scores.scorer import Scorer


class Task(NamedTuple):
    """`state` holds: `start`, the arcs from which the chain began; `done`, its iterations so far; `copies`,
    (copy, source, target) rows for each rung and then the best DAG seen; and `sums` for each of `arcs`."""

    chain: int
    state: Arrays


def first_state(start: np.ndarray, plan: Plan) -> Arrays:
    empty = {"arcs": np.empty((0, 2), np.int64), "sums": np.empty((0, 4))}
    return {"start": start, "done": np.array(0), "copies": _numbered([start] * (len(plan.betas) + 1))} | empty


def copy_arcs(state: Arrays, index: int) -> np.ndarray:
    return state["copies"][state["copies"][:, 0] == index, 1:]


def _numbered(dags: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.insert(arcs, 0, index, axis=1) for index, arcs in enumerate(dags)])


def _mover(scorer: Scorer, start: np.ndarray) -> Mover:
    """Offer every parent, but mostly those that are near in the chain's first DAG or would nearly join it."""
    dag = Dag.of(scorer, start)
    p = len(dag.sizes)
    odds = np.exp(np.minimum(addition_gains(scorer, dag, np.arange(p)), 0))
    weights = np.maximum(odds, odds.T, dtype=float)
    weights[dag.moral()] += 0.3
    weights[start[:, 0], start[:, 1]] += 0.5
    weights[start[:, 1], start[:, 0]] += 0.5
    weights += 2 / p
    np.cumsum(weights, axis=1, out=weights)
    weights /= weights[:, -1:].copy()
    return new_mover(scorer, weights)


class _Chain:
    def __init__(self, problem: Problem, plan: Plan, menus: Menus, unit: Unit, state: Arrays) -> None:
        self.plan, self.menus, self.state, self.scorer = plan, menus, state, problem.scorer(unit.table)
        self.mover = _mover(self.scorer, state["start"])
        self.sums = np.zeros((unit.table.p, unit.table.p, 4))
        self.sums[state["arcs"][:, 1], state["arcs"][:, 0]] = state["sums"]

    def run(self, count: int, rng: np.random.Generator) -> Arrays:
        rungs = len(self.plan.betas)
        dags = [Dag.of(self.scorer, copy_arcs(self.state, index)) for index in range(rungs + 1)]
        ladder = Ladder(self.plan.betas, Dag(*map(np.stack, zip(*dags, strict=True))), np.arange(rungs))
        scratch = np.empty((3, len(self.sums)), np.int64), np.empty((3, len(self.sums)))
        iterate(self.scorer, ladder, self.mover, self.menus, count, self.sums, rng, *scratch)
        copies = [Dag(*(array[index] for array in ladder.copies)).arcs() for index in [*ladder.at, rungs]]
        target, source = np.nonzero(self.sums[:, :, VISITS])
        self.state = self.state | {
            "done": self.state["done"] + count,
            "copies": _numbered(copies),
            "arcs": np.column_stack([source, target]),
            "sums": self.sums[target, source],
        }
        return self.state


def warm_up(problem: Problem, plan: Plan, unit: Unit, task: Task) -> Arrays:
    """Let the chain spread out from its start, which is a peak."""
    chain = _Chain(problem, plan, no_menus(), unit, task.state)
    return chain.run(plan.stretch // 4, unit.rng("warm-up", task.chain))


def advance(problem: Problem, plan: Plan, menus: Menus, end: int, unit: Unit, task: Task) -> Arrays:
    """Run the chain until it has done `end` iterations."""
    saved = unit.restore()
    state = saved if saved and saved["done"] <= end else task.state
    chain = _Chain(problem, plan, menus, unit, state)
    for done in range(int(state["done"]), end, plan.stretch):
        state = chain.run(min(plan.stretch, end - done), unit.rng("chain", task.chain, done))
        if done + plan.stretch <= end:  # a longer run would not share a part of a stretch
            unit.checkpoint(state, final=done + 2 * plan.stretch > end)
    return state
