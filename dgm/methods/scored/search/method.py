"""`--method search`: restarts as units, joined into one DAG and listed as its equivalence class."""

from functools import partial, reduce

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.graphs.equivalence import equivalence_class
from dgm.kernels.pairs import edge_keys
from dgm.methods.linear import arc_coefficients, in_data_units
from dgm.methods.scored.dag import TOLERANCE, Dag
from dgm.methods.scored.description import describe
from dgm.methods.scored.joining import join
from dgm.methods.scored.problem import Problem
from dgm.methods.scored.search.annealing import anneal, reheats
from dgm.methods.scored.search.climbing import climb, scatter
from dgm.methods.scored.search.options import SearchOptions
from dgm.model.estimate import Estimate, edge_table
from dgm.scores.statistics import level_counts

SEARCH_BYTES = 30_000  # per node
FIRST_SEARCHES = 4  # if they all find the same, no more are run
DISAGREEMENT = 0.05  # the share of the edges in which restarts may differ without a warning


def search(problem: Problem, algorithm: str, unit: Unit, restart: int) -> Arrays:
    """One restart: the arcs that it found, and each node's score."""
    scorer = problem.scorer(unit.table)
    dag = problem.first_dag(unit.table, scorer)
    if algorithm == "annealing":
        dag = anneal(unit, scorer, dag, "search", restart)
    else:
        if restart:
            scatter(scorer, dag, unit.rng("search", restart))
        dag = climb(unit, scorer, dag)
    return Dag.of(scorer, dag.arcs()).outcome()


def affordable_searches(table: Table, nodes: int) -> int:
    """How many searches, from 1 to 8, cost as much as one on so many nodes. Tall tables are slow to count."""
    cost = table.p * (max(1, table.n / 5000) if level_counts(table).any() else 1)
    return min(max(int(nodes / cost), 1), 8)


def _edges(job: Job, arcs: np.ndarray) -> pd.DataFrame:
    """The equivalence class. A weight reads from source to target, whichever way a reversible arc points."""
    table = job.table
    pairs, directed = equivalence_class(table.p, arcs, fixed=~job.knowledge.allows(arcs[:, 1], arcs[:, 0]))
    binary = (table.kinds == "binary")[pairs]
    backwards = ~directed & binary[:, 1] & ~binary[:, 0]  # a binary end is the predictor
    slopes = np.where(backwards[:, None], pairs[:, ::-1], pairs)
    turned = slopes[:, 0] != arcs[:, 0]
    edges = edge_table(*slopes.T, weight=arc_coefficients(table, arcs, turned), directed=directed)
    return in_data_units(table, edges).assign(source=pairs[:, 0], target=pairs[:, 1])


def check(job: Job, options: SearchOptions) -> None:
    Problem.of(job, options, unit_bytes=0)


def _restart(job: Job, problem: Problem, options: SearchOptions) -> list[Arrays]:
    table, unit = job.table, partial(search, problem, options.algorithm)
    if options.restarts or options.algorithm != "annealing":
        return job.map("search", unit, range(options.restarts or 1))
    affordable = affordable_searches(table, 200)
    found = job.map("search", unit, range(min(affordable, FIRST_SEARCHES)))
    if len(found) == 1 and reheats(np.bincount(found[0]["arcs"][:, 1])) > 1:  # too dense to trust to one
        affordable = 2
    elif np.ptp([each["scores"].sum() for each in found]) < TOLERANCE:
        return found
    return found + job.map("further-search", unit, range(len(found), affordable))


def _compare(estimate: Estimate, dag: Dag, found: list[Arrays]) -> None:
    """Say how far the restarts bear out the DAG that was joined from them."""
    count, pairs = len(found), edge_keys(*dag.arcs().T)
    shared = np.array([np.isin(pairs, edge_keys(*each["arcs"].T)) for each in found])
    arcs = np.array([len(each["arcs"]) for each in found])
    differing = len(pairs) + arcs - 2 * shared.sum(axis=1)
    shortfall = np.maximum([np.sum(dag.scores - each["scores"]) for each in found], 0).round(6)
    estimate.tables["restarts"] = pd.DataFrame(
        {"restart": range(count), "arcs": arcs, "shortfall": shortfall, "differing": differing}
    )
    estimate.edges["restarts"] = shared.sum(axis=0)
    if count == 1:
        return
    second = np.argsort(differing, kind="stable")[1]  # the nearest may be the answer itself
    if differing[second] > max(DISAGREEMENT * len(pairs), 2):
        estimate.warnings.append(
            f"The {count} restarts disagree, so a better DAG may exist. The second nearest differs from this "
            f"one of {len(pairs):,} edges in {differing[second]:,} pairs, and scores "
            f"{shortfall[second]:,.1f} less. `dgm edges --details` shows how many restarts found each edge. "
            f"To search for longer, repeat the fit with --restarts {4 * count}."
        )
    else:
        everywhere = int(shared.all(axis=0).sum())
        estimate.notes.append(f"All {count} restarts found {everywhere:,} of the {len(pairs):,} edges.")


def fit(job: Job, options: SearchOptions) -> Estimate:
    table = job.table
    unit_bytes = SEARCH_BYTES * table.p if options.algorithm == "annealing" else 8 * table.p**2
    problem = Problem.of(job, options, unit_bytes)
    found = _restart(job, problem, options)

    scorer = problem.scorer(table)
    dag = Dag.of(scorer, reduce(join, found)["arcs"])
    estimate = describe(table, problem, scorer, dag, _edges(job, dag.arcs()))
    _compare(estimate, dag, found)
    estimate.info |= {"algorithm": options.algorithm, "restarts": len(found)}
    return estimate
