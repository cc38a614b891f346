"""Stepwise choice of a node's parents under any score. `tableaux` does the same for linear regressions."""

from typing import NamedTuple

import numpy as np

from dgm.kernels.jit import inlined, inner
from dgm.methods.scored.candidates import CandidateParents
from dgm.methods.scored.dag import TOLERANCE, copy_without, position
from dgm.scores.scorer import Scorer, local_score


class Families(NamedTuple):
    """One slot for each node, and two more for trials."""

    candidates: CandidateParents
    parents: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray  # of each slot in `admitted`
    admitted: np.ndarray  # whether each candidate may be added now
    trial: np.ndarray
    scorer: Scorer

    @classmethod
    def of(cls, scorer: Scorer, candidates: CandidateParents) -> "Families":
        slots, widest, used = scorer.p + 2, np.diff(candidates.starts).max(), len(candidates.nodes)
        return cls(
            candidates,
            np.empty((slots, scorer.max_parents), np.int64),
            np.empty(slots, np.int64),
            np.empty(slots),
            np.append(candidates.starts, used + widest),
            np.empty(used + 2 * widest, bool),
            np.empty(scorer.max_parents, np.int64),
            scorer,
        )


@inlined
def load(families: Families, node: int, parents: np.ndarray, rank: np.ndarray) -> None:
    """Give the node's slot these parents, and admit the other candidates of lower rank."""
    candidates, k = families.candidates, copy_without(parents, len(parents), -1, families.parents[node])
    for at in range(candidates.starts[node], candidates.starts[node + 1]):
        other = candidates.nodes[at]
        families.admitted[at] = rank[other] < rank[node] and candidates.weights[at] > -np.inf
    families.sizes[node], families.scores[node] = k, local_score(families.scorer, node, parents, k)


@inlined
def copy(families: Families, node: int, slot: int) -> None:
    starts, k = families.candidates.starts, families.sizes[node]
    for place in range(starts[node + 1] - starts[node]):
        families.admitted[families.offsets[slot] + place] = families.admitted[starts[node] + place]
    families.sizes[slot] = copy_without(families.parents[node], k, -1, families.parents[slot])
    families.scores[slot] = families.scores[node]


@inlined
def admit(families: Families, node: int, slot: int, place: int, admitted: bool) -> None:
    """Say whether a candidate that is no parent may be added."""
    weight = families.candidates.weights[families.candidates.starts[node] + place]
    families.admitted[families.offsets[slot] + place] = admitted and weight > -np.inf


@inlined
def score_with(families: Families, node: int, slot: int, place: int) -> float:
    """The score if the candidate at `place` were added."""
    row, k = families.parents[slot], families.sizes[slot]
    row[k] = families.candidates.nodes[families.candidates.starts[node] + place]
    return local_score(families.scorer, node, row, k + 1)


@inlined
def toggle(families: Families, node: int, slot: int, place: int) -> None:
    """Add the candidate at `place` to the parents, or drop and bar it."""
    row, other = families.parents[slot], families.candidates.nodes[families.candidates.starts[node] + place]
    k = copy_without(row, families.sizes[slot], other, row)
    added = k == families.sizes[slot]
    if added:
        row[k] = other
    families.admitted[families.offsets[slot] + place], families.sizes[slot] = added, k + added
    families.scores[slot] = local_score(families.scorer, node, row, k + added)


@inner
def improve(families: Families, node: int, slot: int) -> int:
    """Drop or else add the best parent until none helps. Returns the effort."""
    scorer, row, trial = families.scorer, families.parents[slot], families.trial
    first, stop = families.candidates.starts[node], families.candidates.starts[node + 1]
    k, score, effort = families.sizes[slot], families.scores[slot], 0
    while True:
        best, chosen = score, -1
        for i in range(k):
            copy_without(row, k, row[i], trial)
            value = local_score(scorer, node, trial, k - 1)
            if value > best + TOLERANCE:
                best, chosen = value, row[i]
        effort += k * k
        if chosen >= 0:
            k = copy_without(row, k, chosen, row)
        elif k < len(row):
            for place in range(stop - first):
                other = families.candidates.nodes[first + place]
                if families.admitted[families.offsets[slot] + place] and position(row, k, other) < 0:
                    row[k] = other
                    value = local_score(scorer, node, row, k + 1)
                    effort += k + 1
                    if value > best + TOLERANCE:
                        best, chosen = value, other
            if chosen >= 0:
                row[k] = chosen
                k += 1
        if chosen < 0:
            families.sizes[slot], families.scores[slot] = k, score
            return effort
        score = best
