"""Estimate every likely pair in each group, judge the pairs together, and repeat with what that finds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from dgm.data.moments import moments
from dgm.engine.job import Job
from dgm.kernels.pairs import edge_keys, pair_ends
from dgm.methods.nodewise.groups.effects import UNKNOWN, effects, scan
from dgm.methods.nodewise.groups.mixture import Moments, Posterior
from dgm.methods.nodewise.quasi_bayes.prior import evidence_floor
from dgm.model.estimate import SMALLEST_PROBABILITY, Z_95, edge_table
from dgm.model.knowledge import Knowledge

ROUNDS = 3
NEIGHBOUR = 0.3  # a pair with this probability of an edge, in any group, is in every group's regressions
ROWS_PER_NEIGHBOUR = 3


@dataclass(frozen=True)
class Group:
    job: Job
    # For pairs: the factors by which coarse or missing cells weaken a correlation, and widen its error.
    correction: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class _Pairs:
    """The listed pairs, and a scale on which the effects of all kinds are alike and about normal."""

    def __init__(self, keys: np.ndarray, binary: np.ndarray) -> None:
        self.keys, (self.j, self.k) = keys, pair_ends(keys)
        self.steps = 2.0 ** (binary[self.j].astype(int) + binary[self.k])[:, None]

    def to_scale(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self.steps == 1, np.arctanh(weights.clip(-0.999, 0.999)), weights / self.steps)

    def from_scale(self, effects: np.ndarray) -> np.ndarray:
        return np.where(self.steps == 1, np.tanh(effects), effects * self.steps)

    def neighbours(self, p: int, probability: np.ndarray, most: int) -> sparse.csr_array:
        """Each node's likeliest neighbours, up to `most`."""
        likely = np.flatnonzero(probability > NEIGHBOUR)
        node, other = np.r_[self.j[likely], self.k[likely]], np.r_[self.k[likely], self.j[likely]]
        order = np.lexsort((-np.tile(probability[likely], 2), node))
        kept = order[np.arange(len(order)) - np.searchsorted(node[order], node[order]) < most]
        return sparse.csr_array((np.ones(len(kept)), (node[kept], other[kept])), (p, p))


def _estimates(
    groups: list[Group], name: str, pairs: _Pairs, neighbours: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Weights, and their variances on the pairs' scale: pair x group."""
    weights, variances, kurtoses = [], [], []
    for group in groups:
        found = effects(group.job.within(name), neighbours, pairs.j, pairs.k)
        gain, widening = group.correction(pairs.j, pairs.k)
        weights.append(found.weight * gain)
        variances.append(found.variance * widening**2 * group.job.dataset.inflation)
        kurtoses.append(found.kurtosis)
    # A group of a few dozen rows cannot measure its own tails, so all the rows do.
    kurtosis = np.average(kurtoses, axis=0, weights=[group.job.table.n for group in groups])
    factors = np.maximum(kurtosis, 1)[:, None] / pairs.steps**2
    return np.column_stack(weights), np.column_stack(variances) * factors


def _listed(pairs: _Pairs, probability: np.ndarray, **figures: np.ndarray) -> pd.DataFrame:
    edges = edge_table(pairs.j, pairs.k, probability=probability, selected=probability > 0.5, **figures)
    return edges[probability >= SMALLEST_PROBABILITY].reset_index(drop=True)


def _graphs(pairs: _Pairs, found: Moments, required: np.ndarray, known: np.ndarray) -> list[pd.DataFrame]:
    present, reach = np.maximum(found.present, required[:, None]) * known, Z_95 * np.sqrt(found.variance)
    weight, lower, upper = (pairs.from_scale(found.mean + step) for step in (0, -reach, reach))
    return [
        _listed(pairs, present[:, g], weight=weight[:, g], lower=lower[:, g], upper=upper[:, g])
        for g in range(present.shape[1])
    ]


def compare_groups(
    groups: dict[str, Group], common: pd.DataFrame, knowledge: Knowledge
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Each group's edges, and the differences. `common` has the edges of all the rows together."""
    each = list(groups.values())
    table, most = each[0].job.table, min(group.job.table.n for group in each) // ROWS_PER_NEIGHBOUR
    binary, common_keys = table.kinds == "binary", edge_keys(common.source, common.target)
    neighbours = _Pairs(common_keys, binary).neighbours(table.p, common.probability.to_numpy(), most)
    floor = evidence_floor(table.p * len(each)) if evidence_floor(table.p) else 0.0
    keys = np.unique(np.concatenate([common_keys, *(scan(group.job, neighbours, floor) for group in each)]))
    pairs = _Pairs(keys[knowledge.may_join(*pair_ends(keys))], binary)
    varying = int(np.any([group.job.table.cached(moments).sd for group in each], axis=0).sum())
    unlisted = max(varying * (varying - 1) // 2 - len(knowledge.never_adjacent) - len(pairs.keys), 0)
    required = knowledge.requires(pairs.j, pairs.k)
    for number in range(ROUNDS):
        weights, variances = _estimates(each, f"round-{number}", pairs, neighbours)
        found = Posterior(pairs.to_scale(weights), variances, unlisted)
        neighbours = pairs.neighbours(table.p, np.maximum(found.anywhere, required), most)
    known = variances < UNKNOWN / 100
    graphs = _graphs(pairs, found.moments(), required, known)
    own = {f"weight_{name}": np.where(known[:, g], weights[:, g], np.nan) for g, name in enumerate(groups)}
    differences = _listed(pairs, found.differs * (known.sum(axis=1) > 1), **own)
    columns = ["source", "target", "probability", "selected", *own]
    return dict(zip(groups, graphs, strict=True)), differences[columns]
