"""Where a limit on the size of families, rather than the data, may have kept an arc out of a DAG."""

import numpy as np

from dgm.model.additive import MOST_PARAMETERS
from dgm.scores.families import FamilyScorer


def cramped_nodes(scorer: FamilyScorer, arcs: np.ndarray) -> np.ndarray:
    """Which nodes have no room for some further parent that the prior allows, in any of their models."""
    levels, cramped = scorer.categories.levels, np.zeros(scorer.p, bool)
    if not levels.any():
        return cramped
    (source, target), nodes = arcs.T, np.arange(scorer.p)
    factors, widths = np.maximum(levels, 1), np.maximum(levels - 1, 1)
    groups = np.exp(np.bincount(target, np.log(factors[source]), scorer.p))
    predictors, slopes = (np.bincount(target, each[source], scorer.p) for each in (widths, levels == 0))
    for further in np.unique(levels).tolist():
        width, continuous = predictors + max(further - 1, 1), slopes + (further == 0)
        cells = groups * max(further, 1) * np.where(levels, levels, (continuous + 2) * (continuous + 3) / 2)
        saturated = (cells <= len(scorer.tally.counts) + 0.5) & ((levels == 0) | (continuous == 0))
        regressed = scorer.contrasts.additive | ((levels > 0) & (continuous > 0))
        for node in nodes[~saturated & ~(regressed & ((width + 1) * widths < MOST_PARAMETERS))]:
            others = np.setdiff1d(
                nodes[levels == further], [node, *source[target == node], *target[source == node]]
            )
            cramped[node] |= np.isfinite(scorer.arc_prior.of(others, node)).any()
    return cramped
