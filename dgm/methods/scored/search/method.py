"""`--method search`: restarts as units, joined into one DAG and listed as its equivalence class."""

from functools import partial, reduce

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.graphs.equivalence import equivalence_class
from dgm.methods.linear import arc_coefficients, in_data_units
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.description import describe
from dgm.methods.scored.joining import join
from dgm.methods.scored.problem import Problem
from dgm.methods.scored.search.annealing import anneal
from dgm.methods.scored.search.climbing import climb, scatter
from dgm.methods.scored.search.options import SearchOptions
from dgm.model.estimate import Estimate, edge_table
from dgm.scores.statistics import level_counts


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
    arcs = dag.arcs()
    return {"arcs": arcs, "scores": Dag.of(scorer, arcs).scores}


def affordable_searches(table: Table, nodes: int) -> int:
    """How many searches, from 1 to 8, cost as much as one on so many nodes. Tall tables are slow to count."""
    cost = table.p * (max(1, table.n / 5000) if level_counts(table).any() else 1)
    return min(max(int(nodes / cost), 1), 8)


def _edges(job: Job, arcs: np.ndarray) -> pd.DataFrame:
    """The equivalence class. A weight reads from source to target, whichever way a reversible arc points."""
    table = job.table
    pairs, directed = equivalence_class(table.p, arcs, fixed=~job.knowledge.allows(arcs[:, 1], arcs[:, 0]))
    turned = (pairs[:, 0] != arcs[:, 0]) & (table.kinds[arcs[:, 0]] == "continuous")
    slopes = np.where(turned[:, None], pairs, arcs)  # a binary end stays the predictor
    edges = edge_table(*slopes.T, weight=arc_coefficients(table, arcs, turned), directed=directed)
    return in_data_units(table, edges).assign(source=pairs[:, 0], target=pairs[:, 1])


def check(job: Job, options: SearchOptions) -> None:
    Problem.of(job, options, unit_bytes=0)


def fit(job: Job, options: SearchOptions) -> Estimate:
    table, annealing = job.table, options.algorithm == "annealing"
    problem = Problem.of(job, options, unit_bytes=(3 if annealing else 8) * table.p**2)
    restarts = options.restarts or (affordable_searches(table, 200) if annealing else 1)
    found = job.map("search", partial(search, problem, options.algorithm), range(restarts))
    best = reduce(join, found)

    scorer = problem.scorer(table)
    dag = Dag.of(scorer, best["arcs"])
    estimate = describe(table, problem, scorer, dag, _edges(job, dag.arcs()))
    shortfall = [max(0.0, round(float(np.sum(dag.scores - each["scores"])), 6)) for each in found]
    estimate.tables["restarts"] = pd.DataFrame(
        {"restart": range(restarts), "arcs": [len(each["arcs"]) for each in found], "shortfall": shortfall}
    )
    estimate.info |= {"algorithm": options.algorithm, "restarts": restarts}
    return estimate
