"""Which unshielded triples a - middle - b are colliders: those where a and b are separated without middle.

The one set that happened to remove the edge a - b is weak evidence, so one more round also tries the
small subsets of a's and of b's final neighbours (Ramsey, Spirtes and Zhang, 2006).
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.job import Job
from dgm.engine.unit import Unit
from dgm.independence.choice import make_tester
from dgm.independence.tester import NOT_TESTED, Star, Tester
from dgm.kernels.groups import pairs_within
from dgm.kernels.jit import kernel
from dgm.kernels.pairs import pair_ends, pair_keys
from dgm.methods.constraint.batches import CHUNK_TESTS, Piece, SetRange, batches, chunks
from dgm.methods.constraint.budget import Budget
from dgm.methods.constraint.options import PcOptions
from dgm.methods.constraint.skeleton import Links, Skeleton

LARGEST_SET = 3  # larger ones cost much and, having little power, mislead
MEMBER_PENALTY = math.log(2)  # for the same reason, each member of a set halves its p-value
HINT = 0.05  # a collider's middle must make its ends dependent at this level, in some set,
CLEAR_LEAD = math.log(5)  # unless the best set without it is this much better than any with it
WITHOUT, WITH = 0, 1


def unshielded_triples(skeleton: Skeleton, links: Links) -> np.ndarray:
    """Rows of (a, middle, b) with a < b."""
    middle = np.repeat(np.arange(len(skeleton.rank)), np.diff(links.starts))
    first, second = pairs_within(np.diff(links.starts)).T
    a, b = np.sort([links.other[first], links.other[second]], axis=0)
    return np.column_stack([a, middle[first], b])[~np.isin(pair_keys(a, b), pair_keys(*skeleton.pairs.T))]


def collider_evidence(
    job: Job, options: PcOptions, tester: Tester, skeleton: Skeleton
) -> tuple[np.ndarray, np.ndarray]:
    """The unshielded triples, and the evidence on each: above 0 for a collider, below for none, 0 if unsure.

    A pair that prior knowledge keeps apart has no separating set until a test finds one.
    """
    links, original = skeleton.links(job.knowledge), skeleton.original  # a middle's copy stands for it
    triples = unshielded_triples(skeleton, links)
    # By whether the middle is in the set: the best penalised log p-value, and how many sets separate.
    best, votes = np.full((len(triples), 2), NOT_TESTED), np.zeros((len(triples), 2))
    for depth, separations in enumerate(skeleton.separations):
        rows, at = separations.find(triples[:, 0], triples[:, 2])
        side = (original[separations.sets[at]] == original[triples[rows, 1:2]]).any(axis=1).astype(int)
        best[rows, side] = separations.log_p[at] - MEMBER_PENALTY * depth
    unlisted = np.isinf(best).all(axis=1) & job.knowledge.may_join(triples[:, 0], triples[:, 2])
    unlisted &= ~np.isin(pair_keys(triples[:, 0], triples[:, 2]), pair_keys(*skeleton.dropped.T))
    best[unlisted, WITHOUT] = math.log(options.alpha)  # independent given nothing
    first = np.isfinite(best).astype(float)

    lowest = np.full(len(triples), np.inf)
    if options.colliders != "first" and len(triples):
        depth = len(skeleton.depths) - 1
        limit = LARGEST_SET if options.max_depth is None else options.max_depth
        largest = min(LARGEST_SET, limit, tester.deepest, depth + skeleton.complete)
        pieces, rows_of = _plan(links, original, triples)
        pieces = _with_sets(pieces, largest, Budget.of(tester, options.max_depth), skeleton)
        units, origins = batches(pieces, tester)
        stamp = f"{depth}-{largest}-bounded" if skeleton.bounded.any() else f"{depth}-{largest}"
        found = job.map("colliders", partial(_unit, options), units, stamp=stamp)
        rows = np.concatenate([rows_of[origin] for origin in origins])
        for reduce, into, name in (
            (np.maximum, best, "best"),
            (np.add, votes, "votes"),
            (np.minimum, lowest, "lowest"),
        ):
            reduce.at(into, rows, np.concatenate([arrays[name] for arrays in found]))

    votes = np.where(votes.any(axis=1, keepdims=True), votes, first)
    # Rounding turns what differs only by the order of arithmetic into a tie.
    margin = np.round(np.subtract(*np.maximum(best, -1e6).T), 5) * votes.any(axis=1)
    if options.colliders == "max-p":
        no_hint = np.isfinite(lowest) & (lowest > math.log(max(HINT, options.alpha)))
        return triples, np.where((margin > 0) & (margin < CLEAR_LEAD) & no_hint, 0, margin)
    lead = votes[:, WITHOUT] - votes[:, WITH]
    decided = votes.min(axis=1) == 0 if options.colliders == "conservative" else True
    return triples, np.sign(lead) * decided * (1 + np.maximum(np.sign(lead) * margin, 0))


def _plan(links: Links, original: np.ndarray, triples: np.ndarray) -> tuple[list[Piece], list[np.ndarray]]:
    """A piece for each node that ends a triple, and the triples that its `questions` are about."""
    near, middle, far = np.concatenate([triples, triples[:, ::-1]]).T
    p = len(links.candidates)
    keys, target = np.unique(pair_keys(near, far), return_inverse=True)
    nears, fars = pair_ends(keys)
    fars, far_starts = fars.astype(np.int32), np.searchsorted(nears, np.arange(p + 1))
    link_keys = pair_keys(np.repeat(np.arange(p), np.diff(links.starts)), original[links.other])
    by_key = np.argsort(link_keys, kind="stable")
    place = by_key[np.searchsorted(link_keys[by_key], pair_keys(near, original[middle]))] - links.starts[near]
    order = np.argsort(near, kind="stable")
    questions = np.column_stack([target - far_starts[near], place])[order]
    starts, rows = np.searchsorted(near[order], np.arange(p + 1)), order % len(triples)

    width = links.candidates + np.diff(far_starts)
    nodes = np.flatnonzero(np.diff(starts))
    pieces, rows_of = [], []
    for node in nodes[np.argsort(-width[nodes], kind="stable")].tolist():
        count, own = int(links.candidates[node]), slice(starts[node], starts[node + 1])
        others = np.concatenate(
            [links.other[links.starts[node] :][:count], fars[far_starts[node] : far_starts[node + 1]]]
        )
        piece = Piece(Star(node, others), count, np.arange(count, len(others)), questions=questions[own])
        pieces.append(piece)
        rows_of.append(rows[own])
    return pieces, rows_of


def _with_sets(pieces: Sequence[Piece], largest: int, budget: Budget, skeleton: Skeleton) -> list[Piece]:
    """Give the pieces the sets of each size that the budget allows. The skeleton notes who is cut short."""
    stretches: list[list[SetRange]] = [[] for _ in pieces]
    for size in range(largest + 1):
        for piece, own, candidates in zip(pieces, stretches, budget.affordable(pieces, size), strict=True):
            if size <= candidates:
                own.append(SetRange(size, 0, math.comb(candidates, size)))
            if candidates < piece.candidates:
                skeleton.bounded[piece.star.centre] = skeleton.bounded[piece.star.centre] or size
    return [piece._replace(stretches=tuple(own)) for piece, own in zip(pieces, stretches, strict=True)]


def _unit(options: PcOptions, unit: Unit, pieces: Sequence[Piece]) -> Arrays:
    tester = make_tester(unit.table, options)
    sizes = range(1 + max(stretch.size for piece in pieces for stretch in piece.stretches))
    cutoffs = [tester.cutoff(options.alpha, size) for size in sizes]
    ends = np.cumsum([len(piece.questions) for piece in pieces])
    highest, lowest = np.full((len(sizes), ends[-1], 2), NOT_TESTED), np.full((len(sizes), ends[-1]), np.inf)
    votes = np.zeros((ends[-1], 2))
    for piece, scorer, end in zip(
        pieces, tester.scorers([piece.star for piece in pieces]), ends, strict=True
    ):
        own, most = slice(end - len(piece.questions), end), CHUNK_TESTS // len(piece.targets) + 16
        for stretch in piece.stretches:
            records = highest[stretch.size, own], lowest[stretch.size, own], votes[own]
            for sets in chunks(stretch, most, most):
                _record(scorer(sets, piece.targets), sets, piece.questions, cutoffs[stretch.size], *records)
    for size in sizes:
        for scores in (highest[size], lowest[size]):
            tested = np.isfinite(scores)
            scores[tested] = tester.to_log_p(scores[tested], size)
        highest[size] -= MEMBER_PENALTY * size
    return {"best": highest.max(axis=0), "lowest": lowest.min(axis=0), "votes": votes}


@kernel
def _record(
    scores: np.ndarray,
    sets: np.ndarray,
    questions: np.ndarray,
    cutoff: float,
    highest: np.ndarray,
    lowest: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Per question (a target and a middle): extreme scores and votes, by whether the set holds the middle."""
    for q in range(len(questions)):
        target, middle = questions[q, 0], questions[q, 1]
        for s in range(len(sets)):
            score, side = scores[s, target], WITHOUT
            for place in range(sets.shape[1]):
                side |= sets[s, place] == middle
            highest[q, side] = max(highest[q, side], score)
            votes[q, side] += score > cutoff
            if side == WITH and score > NOT_TESTED:
                lowest[q] = min(lowest[q], score)
