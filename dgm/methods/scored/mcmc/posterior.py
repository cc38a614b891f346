"""From the chains' sums to arc probabilities, their diagnostics, and one DAG that sums them up."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dgm.engine.files import Arrays
from dgm.graphs.pdag import Pdag
from dgm.kernels.convergence import LEAST_VARIANCE, rhat
from dgm.kernels.pairs import pair_ends, pair_keys
from dgm.methods.scored.mcmc.records import FITS, SLOPE, SQUARE, VISITS
from dgm.model.estimate import Z_95
from dgm.model.knowledge import Knowledge
from dgm.scores.scorer import FamilyScorer, evaluate


def pool(states: Sequence[Arrays]) -> pd.DataFrame:
    """One row for each arc that any chain visited.

    `adjacency` is the probability of an arc either way, `lowest` and `highest` are the extremes of the
    chains' own probabilities, and `rhat` is Gelman and Rubin's (1992) ratio for the arc's indicator.
    The interval is that of a normal with the coefficient's posterior mean and variance, given the arc.
    """
    own = [pair_keys(*state["arcs"].T) for state in states]
    keys = np.unique(np.concatenate(own))
    sums = np.zeros((len(states), len(keys), 4))
    for chain, state in enumerate(states):
        sums[chain, np.searchsorted(keys, own[chain])] = state["sums"]
    shares, totals = sums[:, :, VISITS] / states[0]["done"], sums.sum(axis=0)
    source, target = pair_ends(keys)
    probability = shares.mean(axis=0)
    reverse = pd.Series(probability, keys).reindex(pair_keys(target, source), fill_value=0.0).to_numpy()
    between = shares.var(axis=0, ddof=1) if len(states) > 1 else np.nan
    within = np.maximum((shares * (1 - shares)).mean(axis=0), LEAST_VARIANCE)
    fits = np.where(totals[:, FITS] > 0, totals[:, FITS], np.nan)
    weight = totals[:, SLOPE] / fits
    margin = Z_95 * np.sqrt(np.maximum(totals[:, SQUARE] / fits - weight**2, 0))
    return pd.DataFrame(
        {
            "source": source,
            "target": target,
            "probability": probability,
            "weight": weight,
            "lower": weight - margin,
            "upper": weight + margin,
            "adjacency": np.minimum(probability + reverse, 1),
            "lowest": shares.min(axis=0),
            "highest": shares.max(axis=0),
            "rhat": rhat(between, within),
            "mc_error": np.sqrt(between / len(states)),
        }
    )


def consensus(arcs: pd.DataFrame, scorer: FamilyScorer, knowledge: Knowledge) -> np.ndarray:
    """Which of the pooled arcs form the consensus DAG.

    It joins the pairs that are more likely adjacent than not, taking arcs from the most probable down.
    One that would close a cycle, or overfill a family, leaves its pair to the opposite arc.
    """
    source, target, probability = (arcs[name].to_numpy() for name in ("source", "target", "probability"))
    priority = probability + knowledge.requires(source, target) + 2 * (probability == 1)
    likely = np.flatnonzero(arcs["adjacency"].to_numpy() > 0.5)
    graph = Pdag(scorer.p, edges=np.column_stack([source, target])[likely])
    taken = np.zeros(len(arcs), bool)
    for row in likely[np.argsort(-priority[likely], kind="stable")]:
        parent, child = int(source[row]), int(target[row])
        family = np.array([*graph.parents[child], parent])
        if len(family) > scorer.max_parents or graph.reaches(child, parent):
            continue
        if evaluate(scorer, child, family, len(family)) > -np.inf:
            graph.orient(parent, child)
            taken[row] = True
    return taken
