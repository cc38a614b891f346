"""Which parent to propose: any at all, but mostly those that the chain's first DAG makes plausible."""

from dataclasses import dataclass

import numpy as np

from dgm.data.table import Table
from dgm.kernels.jit import inlined
from dgm.kernels.pairs import pair_keys
from dgm.kernels.structs import Struct
from dgm.methods.scored.candidates import CandidateParents
from dgm.methods.scored.dag import Dag
from dgm.methods.scored.scanning import best_additions
from dgm.scores.scorer import FamilyScorer

SCANNED = 24  # the most additions listed for a node
# Weights. An addition has its posterior odds, up to 1.
ANY, MORAL, ADJACENT = (
    2.0,
    0.3,
    0.5,
)  # for all nodes together; for a moral neighbour; more for an adjacent one


@dataclass(frozen=True)
class Proposals(Struct):
    """Node j proposes one of nodes[starts[j] : starts[j + 1]], which rise, or else any node alike."""

    starts: np.ndarray
    nodes: np.ndarray
    cumulative: np.ndarray  # the probability of each and those before it in its list


def new_proposals(table: Table, scorer: FamilyScorer, dag: Dag) -> Proposals:
    p, arcs, moral = scorer.p, dag.arcs(), dag.moral()
    additions, gains = best_additions(table, scorer, dag, np.arange(p), SCANNED, arcs)
    listed = CandidateParents.of(np.concatenate([additions, moral]), scorer.arc_prior)
    owners, weights = listed.owners(), np.zeros(len(listed.nodes))
    keys = pair_keys(owners, listed.nodes)
    for end, other in ((0, 1), (1, 0)):
        at = keys.searchsorted(pair_keys(additions[:, end], additions[:, other]))
        weights[at] = np.maximum(weights[at], np.exp(np.minimum(gains, 0)))
    for pairs, weight in ((moral, MORAL), (arcs, ADJACENT)):
        weights += weight * np.isin(keys, pair_keys(pairs, pairs[:, ::-1]))
    shares = weights / (np.bincount(owners, weights, p) + ANY)[owners]
    totals = np.append(0, np.cumsum(shares))
    return Proposals(listed.starts, listed.nodes, totals[1:] - totals[listed.starts[owners]])


@inlined
def _bisect(values: np.ndarray, start: int, stop: int, value: float) -> int:
    """The first position from `start` to `stop` with a greater value."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if values[middle] <= value else (start, middle)
    return start


@inlined
def draw_parent(proposals: Proposals, node: int, rng: np.random.Generator) -> int:
    stop = proposals.starts[node + 1]
    at = _bisect(proposals.cumulative, proposals.starts[node], stop, rng.random())
    return proposals.nodes[at] if at < stop else int(rng.random() * (len(proposals.starts) - 1))


@inlined
def proposal_probability(proposals: Proposals, node: int, parent: int) -> float:
    start, stop, cumulative = proposals.starts[node], proposals.starts[node + 1], proposals.cumulative
    probability = (1 - (cumulative[stop - 1] if stop > start else 0.0)) / (len(proposals.starts) - 1)
    at = _bisect(proposals.nodes, start, stop, parent) - 1
    if at >= start and proposals.nodes[at] == parent:
        probability += cumulative[at] - (cumulative[at - 1] if at > start else 0.0)
    return probability
