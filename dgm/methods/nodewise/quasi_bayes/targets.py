"""A second opinion on the targets' edges.

A hub's own regression can hardly tell its weaker leaves, since the others predict it so well. Each leaf's
regression can. So the plausible neighbours of the targets are fitted too, for their word on those pairs.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from dgm.data.correlations import correlations
from dgm.data.table import row_batches
from dgm.engine.job import Job
from dgm.methods.nodewise.quasi_bayes.neighbourhoods import Neighbourhoods
from dgm.model.categories import variables
from dgm.model.knowledge import Knowledge

_ABOVE_FLOOR = 0.5  # of the twenty columns that pass a scan by chance, about three have this much more |z|
_CORRELATED = 4  # for each of a target's neighbours, this many of its most correlated columns


def _plausible(job: Job, found: Neighbourhoods) -> np.ndarray:
    """A mask of the other columns that may be a target's neighbour, and may have that target as theirs."""
    table, knowledge, everything = job.table, job.knowledge, np.arange(job.table.p)
    pairs = found.pairs[knowledge.is_regulator(found.pairs.node.to_numpy())]
    plausible = np.isin(everything, pairs.neighbour[pairs.z.abs() > found.floor + _ABOVE_FLOOR])
    targets, degrees = np.unique(pairs.node), found.nodes.expected_degree.to_numpy()
    for some in row_batches(len(targets), table.p):
        strengths = np.abs(table.cached(correlations).rows(targets[some])) * knowledge.is_regulator(
            everything
        )
        for target, row in zip(targets[some], strengths, strict=True):
            count = min(1 + int(_CORRELATED * degrees[target]), table.p)
            closest = np.argpartition(row, -count)[-count:]
            plausible[closest[row[closest] > 0]] = True
    if knowledge.lagged is not None:  # slow series predict each other's past by chance
        plausible &= ~knowledge.lagged
    owners = table.cached(variables).owners  # a category is fitted whole
    return np.isin(owners, owners[plausible]) & ~knowledge.is_target(everything)


def with_second_opinions(
    job: Job, found: Neighbourhoods, sample: Callable[[Job], Neighbourhoods]
) -> tuple[Neighbourhoods, Knowledge]:
    """The neighbourhoods, and the knowledge with every node that was fitted among its targets."""
    knowledge = job.knowledge
    if knowledge.targets is None or not (others := _plausible(job, found)).any():
        return found, knowledge
    more = sample(job.within("neighbours", knowledge=replace(knowledge, targets=others)))
    pairs = pd.concat([found.pairs, more.pairs], ignore_index=True)
    nodes = pd.concat([found.nodes[~others], more.nodes[others]]).sort_index()
    return replace(found, pairs=pairs, nodes=nodes), replace(knowledge, targets=knowledge.targets | others)


def about_targets(found: Neighbourhoods, knowledge: Knowledge) -> Neighbourhoods:
    """Without the pairs of two other columns, which the second opinions were only adjusted for."""
    if knowledge.targets is None:
        return found
    asked = knowledge.targets[found.pairs.node] | knowledge.targets[found.pairs.neighbour]
    return replace(found, pairs=found.pairs[asked].reset_index(drop=True))
