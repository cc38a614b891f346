"""Stepwise choice of a node's parents under any score. `tableaux` does the same for linear regressions."""

import math
from dataclasses import dataclass

import numpy as np

from dgm.kernels.jit import inlined, subroutine
from dgm.kernels.structs import Struct
from dgm.methods.scored.candidates import CandidateParents
from dgm.methods.scored.dag import TOLERANCE, copy_without, position
from dgm.scores.scorer import FamilyScorer, family_key, is_costly, keyed_score, local_score, trial_score

TRIES = 2  # steps that are scored in full where a stand-in ranks them
DOUBT = 5.0  # what such a step may lose by the stand-in


@dataclass(frozen=True)
class Families(Struct):
    """One slot for each node, and two more for trials."""

    candidates: CandidateParents
    parents: np.ndarray
    sizes: np.ndarray
    scores: np.ndarray
    offsets: np.ndarray  # of each slot in `admitted`
    admitted: np.ndarray  # whether each candidate may be added now
    trial: np.ndarray
    steps: np.ndarray  # the nodes that may be added or dropped next
    outcomes: np.ndarray  # the score after each
    scorer: FamilyScorer

    @classmethod
    def of(cls, scorer: FamilyScorer, candidates: CandidateParents) -> "Families":
        slots, widest, used = scorer.p + 2, np.diff(candidates.starts).max(), len(candidates.nodes)
        return cls(
            candidates,
            np.empty((slots, scorer.max_parents), np.int64),
            np.empty(slots, np.int64),
            np.empty(slots),
            np.append(candidates.starts, used + widest),
            np.empty(used + 2 * widest, bool),
            np.empty(scorer.max_parents, np.int64),
            np.empty(widest + 1, np.int64),
            np.empty(widest),
            scorer,
        )


@inlined
def load(families: Families, node: int, parents: np.ndarray, rank: np.ndarray) -> None:
    """Give the node's slot these parents, and admit the other candidates of lower rank."""
    candidates, k = families.candidates, copy_without(parents, len(parents), -1, families.parents[node])
    for at in range(candidates.starts[node], candidates.starts[node + 1]):
        other = candidates.nodes[at]
        free = rank[other] < rank[node] and position(parents, k, other) < 0
        families.admitted[at] = free and candidates.weights[at] > -np.inf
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
    """The score if the candidate at `place` were added, or -inf if that plainly cannot help."""
    row, k = families.parents[slot], families.sizes[slot]
    row[k] = families.candidates.nodes[families.candidates.starts[node] + place]
    scorer = families.scorer
    if is_costly(scorer, node, k):
        gain = trial_score(scorer, node, row, k + 1, True) - trial_score(scorer, node, row, k, True)
        if gain < -DOUBT:
            return -math.inf
    return local_score(scorer, node, row, k + 1)


@inlined
def toggle(families: Families, node: int, slot: int, place: int) -> None:
    """Add the candidate at `place` to the parents, or drop and bar it."""
    row, other = families.parents[slot], families.candidates.nodes[families.candidates.starts[node] + place]
    k = copy_without(row, families.sizes[slot], other, row)
    added = k == families.sizes[slot]
    if added:
        row[k] = other
    families.admitted[families.offsets[slot] + place], families.sizes[slot] = False, k + added
    families.scores[slot] = local_score(families.scorer, node, row, k + added)


@inlined
def _rate_steps(families: Families, node: int, slot: int, adding: bool, rough: bool) -> int:
    """List the candidates that could be added, or the parents, and the score that each step would leave."""
    scorer, row, k, count = families.scorer, families.parents[slot], families.sizes[slot], 0
    first, stop = families.candidates.starts[node], families.candidates.starts[node + 1]
    nodes, admitted = families.candidates.nodes[first:stop], families.admitted[families.offsets[slot] :]
    steps, outcomes, trial = families.steps, families.outcomes, families.trial
    key = family_key(scorer, node, row, k, rough)
    if not adding:
        for count in range(k):
            steps[count] = other = row[count]
            copy_without(row, k, other, trial)
            outcomes[count] = keyed_score(scorer, key - scorer.words[other], node, trial, k - 1, rough)
        return k
    for place in range(len(nodes) if k < len(row) else 0):
        steps[count] = nodes[place]
        count += admitted[place]
    for i in range(count):
        row[k] = other = steps[i]
        outcomes[i] = keyed_score(scorer, key + scorer.words[np.uint64(other)], node, row, k + 1, rough)
    return count


@subroutine
def improve(families: Families, node: int, slot: int) -> int:
    """Drop or else add the best parent until none helps. Returns the effort."""
    scorer, row, trial, outcomes = families.scorer, families.parents[slot], families.trial, families.outcomes
    nodes = families.candidates.nodes[families.candidates.starts[node] :]
    effort, adding = 0, False
    while True:
        k, score, taken = families.sizes[slot], families.scores[slot], False
        rough = is_costly(scorer, node, k)
        bar = trial_score(scorer, node, row, k, True) - DOUBT if rough else score
        count = _rate_steps(families, node, slot, adding, rough)
        effort += count * (k + adding)
        for _ in range(TRIES if rough else 1):
            best, chosen = bar, -1
            for i in range(count):
                if outcomes[i] > best + TOLERANCE:
                    best, chosen = outcomes[i], i
            if chosen < 0:
                break
            other, outcomes[chosen] = families.steps[chosen], -math.inf
            size = copy_without(row, k, other, trial)
            trial[size] = other
            value = local_score(scorer, node, trial, size + adding)
            taken = value > score + TOLERANCE
            if taken:
                families.sizes[slot], families.scores[slot] = (
                    copy_without(trial, size + adding, -1, row),
                    value,
                )
                admit(families, node, slot, position(nodes, len(nodes), other), not adding)
                break
        if adding and not taken:
            return effort
        adding = not taken
