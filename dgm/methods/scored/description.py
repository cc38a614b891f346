"""What a learned DAG adds to an estimate: its scores and its precision matrix."""

import numpy as np
import pandas as pd

from dgm.data.table import Table
from dgm.errors import listing
from dgm.methods.linear import dag_precision
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.problem import Problem, default_max_parents
from dgm.model.estimate import Estimate
from dgm.model.ordinal import ordered_columns
from dgm.scores.limits import cramped_nodes
from dgm.scores.prior import log_arc_weight
from dgm.scores.scorer import FamilyScorer


def data_scores(table: Table, problem: Problem, scorer: FamilyScorer, dag: Dag) -> np.ndarray:
    """The local scores in the data's units, without the graph prior and the knowledge."""
    source, target = dag.arcs().T
    priors = np.bincount(target, scorer.arc_prior.of(source, target), table.p)
    return dag.scores - priors + table.cached(problem.score).offsets


def describe(table: Table, problem: Problem, scorer: FamilyScorer, dag: Dag, edges: pd.DataFrame) -> Estimate:
    """The estimate whose network is `dag`."""
    arcs, scores = dag.arcs(), data_scores(table, problem, scorer, dag)
    problem.require_edges(table, arcs)
    estimate = Estimate(edges, dag=arcs)
    estimate.tables["nodes"] = pd.DataFrame({"name": table.names, "parents": dag.sizes, "score": scores})
    estimate.info = {
        "score": problem.score.name,
        "prior_rows": problem.score.prior_rows,
        "graph_prior": problem.graph_prior,
        "log_score": float(scores.sum()),
        "log_prior": len(arcs) * log_arc_weight(problem.graph_prior, table.p),
    }
    estimate.notes.append(
        f"Graphs were compared by the score {problem.score.name!r}, with the {problem.graph_prior} graph "
        "prior."
    )
    if (table.kinds == "continuous").all():
        estimate.precision = dag_precision(table, arcs)[0]
    if problem.score.name == "mixed" and (ordered := table.cached(ordered_columns)).any():
        estimate.notes.append(
            f"Treated as ratings, with ordered and equally spaced levels: {listing(table.names[ordered])}."
        )
    if (cramped := cramped_nodes(scorer, arcs)).any():
        estimate.warnings.append(
            f"Arcs into {listing(table.names[cramped])} may be missing, since another parent would exceed "
            "the limit on a variable's parameters. Merge the rare categories of columns that have many."
        )
    limit = default_max_parents(table.n)
    if (full := dag.sizes == limit).any() and problem.max_parents == limit < table.p - 1:
        estimate.warnings.append(
            f"{listing(table.names[full])} reached the limit of {limit} parents, so arcs may be "
            "missing or misplaced there. Raise --max-parents."
        )
    return estimate
