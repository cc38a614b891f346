"""The skeleton's units of work. Each reports every tested pair's best set and its log p-value."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.unit import Unit
from dgm.independence.choice import make_tester
from dgm.independence.tester import NOT_TESTED, Star, StarScorer
from dgm.kernels.jit import kernel
from dgm.methods.constraint.batches import CHUNK_TESTS, Piece, chunks
from dgm.methods.constraint.options import PcOptions

LISTED_COLUMNS = 1_000  # up to here, even pairs that are independent given nothing keep their p-values
FIRST_CHUNK_SECONDS = 5e-5


def marginal_unit(options: PcOptions, unit: Unit, columns: range) -> Arrays:
    tester = make_tester(unit.table, options)
    scores = tester.marginal(columns)[:, columns.start :]
    listed = unit.table.p <= LISTED_COLUMNS
    cutoff = np.inf if listed else tester.cutoff(options.alpha, 0)
    rows, others = np.nonzero(np.triu(scores <= cutoff, 1))
    pairs = np.column_stack([rows, others]).astype(np.int32) + columns.start
    scores = scores[rows, others]
    return {"pairs": pairs, "log_p": tester.to_log_p(scores, 0), "copies": tester.are_copies(pairs, scores)}


def stable_unit(options: PcOptions, unit: Unit, pieces: Sequence[Piece]) -> Arrays:
    tester, depth = make_tester(unit.table, options), pieces[0].stretches[0].size
    cutoff = tester.cutoff(options.alpha, depth)
    first = FIRST_CHUNK_SECONDS / tester.seconds(depth)
    scorers = tester.scorers([piece.star for piece in pieces])
    scores, sets = zip(
        *(_search(s, piece, cutoff, first) for s, piece in zip(scorers, pieces, strict=True)), strict=True
    )
    return {"log_p": tester.to_log_p(np.concatenate(scores), depth), "sets": np.concatenate(sets)}


def _search(scorer: StarScorer, piece: Piece, cutoff: float, first: float) -> tuple[np.ndarray, np.ndarray]:
    """Each target's best score and set. One that passes `cutoff` takes no part in later chunks of sets."""
    (stretch,), count = piece.stretches, len(piece.targets)
    best, best_sets = np.full(count, NOT_TESTED), np.zeros((count, stretch.size), np.int64)
    live = np.arange(count)
    for sets in chunks(stretch, int(first / count) + 1, CHUNK_TESTS // count + 16):
        live = _keep_best(scorer(sets, piece.targets[live]), sets, live, cutoff, best, best_sets)
        if not len(live):
            break
    return best, piece.star.others[best_sets]


@kernel
def _keep_best(
    scores: np.ndarray,
    sets: np.ndarray,
    live: np.ndarray,
    cutoff: float,
    best: np.ndarray,
    best_sets: np.ndarray,
) -> np.ndarray:
    """Update the `live` targets' records, and return those that are still not separated."""
    top, where = np.full(len(live), NOT_TESTED), np.zeros(len(live), np.int64)
    for s in range(len(sets)):
        for t in range(len(live)):
            better = scores[s, t] > top[t]
            top[t], where[t] = scores[s, t] if better else top[t], s if better else where[t]
    kept = 0
    for t, target in enumerate(live):
        if top[t] > best[target]:
            best[target] = top[t]
            for place in range(sets.shape[1]):
                best_sets[target, place] = sets[where[t], place]
        live[kept] = target
        kept += best[target] <= cutoff
    return live[:kept]


def classic_unit(options: PcOptions, unit: Unit, pieces: Sequence[Piece]) -> Arrays:
    """Spirtes and Glymour's order: pair by pair, with each removal shrinking the later pairs' sets."""
    tester, depth = make_tester(unit.table, options), pieces[0].stretches[0].size
    cutoff = tester.cutoff(options.alpha, depth)
    pairs = [(piece.star.centre, y) for piece in pieces for y in piece.star.others[piece.targets].tolist()]
    around = {piece.star.centre: set(piece.star.others[: piece.candidates].tolist()) for piece in pieces}
    state = unit.restore() or {
        "scores": np.full(len(pairs), np.nan),
        "sets": np.zeros((len(pairs), depth), np.int32),
    }
    scores, sets = state["scores"], state["sets"]
    removed: dict[int, set[int]] = defaultdict(set)
    for row, (x, y) in sorted(enumerate(pairs), key=lambda item: item[1]):
        if np.isnan(scores[row]):
            scores[row], members = NOT_TESTED, sorted(around[x] - removed[x] - {y})
            if y not in removed[x] and len(members) >= depth:
                piece = Piece(Star(x, np.array([*members, y])), len(members), np.array([len(members)]))
                (scorer,) = tester.scorers([piece.star])
                (scores[row],), (sets[row],) = _search(scorer, piece.of_sizes([depth]), cutoff, 0)
            unit.checkpoint(state)
        if scores[row] > cutoff:
            removed[x].add(y)
            removed[y].add(x)
    return {"log_p": tester.to_log_p(scores, depth), "sets": sets}
