"""A graphical vector autoregression (Eichler, 2007): lagged arcs given the past alone, and edges given all.

If two series share their shocks, holding one's present fixed would make its past seem to move the other.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dgm.engine.job import Job
from dgm.model.categories import variables
from dgm.model.estimate import Estimate
from dgm.model.knowledge import Knowledge


def fit_series(job: Job, fit: Callable[[Job], Estimate]) -> Estimate:
    """The edges at one time from one `fit`, and the lagged arcs from a second."""
    stated, lagged = job.knowledge, job.knowledge.lagged
    assert lagged is not None
    if not (earlier := lagged & stated.is_regulator(np.arange(len(lagged)))).any():
        return fit(job)
    only_past = Knowledge(regulators=earlier, targets=stated.targets, lagged=lagged)
    past, estimate = fit(job.within("past", knowledge=only_past, part=job.part / 2)), fit(job)

    def joined(edges: pd.DataFrame, arcs: pd.DataFrame) -> pd.DataFrame:
        both = pd.concat([edges[~(lagged[edges.source] | lagged[edges.target])], arcs])
        return both.sort_values(["source", "target"], ignore_index=True)

    estimate.edges = joined(estimate.edges, past.edges)
    estimate.rules = {rule: joined(edges, past.rules[rule]) for rule, edges in estimate.rules.items()}
    layout = job.table.cached(variables)
    names = pd.Series(layout.names[layout.owners])
    for name in {"neighbourhoods", "trace"} & estimate.tables.keys():
        listed = estimate.tables[name]
        at_one_time = listed[~listed.neighbour.isin(names[lagged])]
        estimate.tables[name] = pd.concat([at_one_time, past.tables.get(name)], ignore_index=True)
    nodes, others = estimate.tables["nodes"], past.tables["nodes"]
    degrees = estimate.tables["neighbourhoods"].groupby("node").inclusion.sum().astype(float)
    nodes["expected_degree"] = degrees.reindex(names, fill_value=0.0).to_numpy()
    nodes["settled"] &= others.settled
    nodes[["rhat", "mc_error"]] = np.fmax(nodes[["rhat", "mc_error"]], others[["rhat", "mc_error"]])
    return estimate
