"""The skeleton: remove every edge whose ends some set of neighbours makes independent.

In the stable variant (Colombo and Maathuis, 2014) the neighbours are frozen while the sets of one size
are tried, so a depth's tests are independent of each other and of the order of the columns.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.data.knowledge import Knowledge, pair_keys
from dgm.data.table import BATCH_CELLS
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.errors import log
from dgm.graphs.order import as_pairs
from dgm.independence.choice import make_tester
from dgm.independence.tester import NOT_TESTED, Scorer, Star, Tester
from dgm.jit import kernel
from dgm.methods.pc.batches import CHUNK_TESTS, UNIT_SECONDS, Piece, batches, chunks
from dgm.methods.pc.options import PcOptions

LISTED_COLUMNS = 1_000  # up to here, even pairs that are independent given nothing keep their p-values
NOTICE_SECONDS = 20
AFFORDABLE_SECONDS = 600  # for one depth, unless --max-depth asks for it; and a tenth of a second a column
FIRST_CHUNK_SECONDS = 5e-5


class Separations(NamedTuple):
    """The edges removed at one depth."""

    pairs: np.ndarray
    log_p: np.ndarray
    sets: np.ndarray  # a row per pair

    def find(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the pairs a < b are listed, and where."""
        keys, wanted = np.append(pair_keys(*self.pairs.T), np.iinfo(np.int64).max), pair_keys(a, b)
        at = np.searchsorted(keys, wanted)
        listed = np.flatnonzero(keys[at] == wanted)
        return listed, at[listed]


class Links(NamedTuple):
    """Each edge from both ends. Node j's are starts[j] to starts[j + 1], its `candidates[j]` first."""

    other: np.ndarray
    edge: np.ndarray
    starts: np.ndarray
    candidates: np.ndarray


@dataclass
class Skeleton:
    rank: np.ndarray  # each column's place among the sorted names: the only tie-breaker
    pairs: np.ndarray  # sorted, with the lower number first
    log_p: np.ndarray  # each edge's largest so far
    separations: list[Separations]  # by depth
    depths: list[dict[str, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    complete: bool = False  # whether the search ran out of sets, rather than being stopped
    dropped: np.ndarray = field(
        default_factory=lambda: as_pairs([])
    )  # edges that went with no separating set

    @property
    def crowded(self) -> bool:
        """Whether there are too many triples to go through."""
        return bool((np.bincount(self.pairs.ravel()) ** 2).sum() > 2e6 + 1e3 * len(self.rank))

    def drop(self, pairs: np.ndarray) -> None:
        kept = ~np.isin(pair_keys(*self.pairs.T), pair_keys(*pairs.T))
        self.pairs, self.log_p, self.dropped = self.pairs[kept], self.log_p[kept], pairs

    def links(self, knowledge: Knowledge) -> Links:
        """A node's candidates for a separating set are its possible parents, the most dependent first."""
        p = len(self.rank)
        order = np.lexsort((self.rank[self.pairs].sum(axis=1), self.log_p.astype(np.float32)))
        centre, other = self.pairs[order].ravel(), self.pairs[order, ::-1].ravel()
        possible = knowledge.allows(other, centre)
        grouped = np.argsort((2 * centre + ~possible).astype(np.min_scalar_type(2 * p)), kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(centre, minlength=p)))
        return Links(other[grouped], order[grouped // 2], starts, np.bincount(centre[possible], minlength=p))


def find_skeleton(job: Job, options: PcOptions, tester: Tester) -> Skeleton:
    skeleton = _marginal_skeleton(job, options, tester)
    for depth in range(1, job.table.p):
        pieces, edges, tests = _plan(skeleton, job.knowledge, depth)
        if not tests:
            break
        if depth > (math.inf if options.max_depth is None else options.max_depth):
            return skeleton
        if warning := _obstacle(job, options, tester, pieces, depth, tests):
            skeleton.warnings.append(warning)
            return skeleton
        job.require_memory("PC", *tester.memory(len(pieces[0].star.others)), "Give a smaller --alpha.")
        if options.variant == "classic":
            found = job.map(f"depth-{depth}", partial(_classic_unit, options), [pieces])
        else:
            units, origins = batches(pieces, tester)
            found = job.map(f"depth-{depth}", partial(_stable_unit, options), units)
            edges = [edges[origin] for origin in origins]
        _remove(skeleton, np.concatenate(edges), found, options.alpha)
        skeleton.depths.append({"depth": depth, "tests": float(tests), "edges": len(skeleton.pairs)})
    skeleton.complete = True
    return skeleton


def _marginal_skeleton(job: Job, options: PcOptions, tester: Tester) -> Skeleton:
    p, knowledge = job.table.p, job.knowledge
    size = max(1, min(BATCH_CELLS // p, int(2 * UNIT_SECONDS / (p * tester.seconds(0)))))
    found = job.map("depth-0", partial(_marginal_unit, options), blocks(p, size))
    pairs, log_p = (np.concatenate([arrays[name] for arrays in found]) for name in ("pairs", "log_p"))
    free = ~knowledge.requires(*pairs.T) & knowledge.may_join(*pairs.T)
    apart = log_p > math.log(options.alpha)
    removed = Separations(
        pairs[free & apart], log_p[free & apart], np.empty(((free & apart).sum(), 0), np.int32)
    )
    pairs = np.concatenate([pairs[free & ~apart], knowledge.always_adjacent.astype(np.int32)])
    log_p = np.append(log_p[free & ~apart], np.full(len(knowledge.always_adjacent), NOT_TESTED))
    order = np.argsort(pair_keys(*pairs.T), kind="stable")
    rank = np.argsort(np.argsort(job.table.names))
    depths = [{"depth": 0, "tests": p * (p - 1) / 2, "edges": len(pairs)}]
    return Skeleton(rank, pairs[order], log_p[order], [removed], depths)


def _marginal_unit(options: PcOptions, unit: Unit, columns: range) -> Arrays:
    tester = make_tester(unit.table, options)
    scores = tester.marginal(columns)[:, columns.start :]
    listed = unit.table.p <= LISTED_COLUMNS
    cutoff = np.inf if listed else tester.cutoff(options.alpha, 0)
    rows, others = np.nonzero(np.triu(scores <= cutoff, 1))
    pairs = np.column_stack([rows, others]).astype(np.int32) + columns.start
    return {"pairs": pairs, "log_p": tester.to_log_p(scores[rows, others], 0)}


def _plan(skeleton: Skeleton, knowledge: Knowledge, depth: int) -> tuple[list[Piece], list[np.ndarray], int]:
    """A piece per node with work to do, the widest first; each one's targets as edges; and all their tests."""
    links = skeleton.links(knowledge)
    degree = np.diff(links.starts)
    optional = ~knowledge.requires(*skeleton.pairs.T)[links.edge]
    nodes = np.flatnonzero((links.candidates >= depth) & (degree > depth))
    pieces, edges, tests = [], [], 0
    for node in nodes[np.lexsort((skeleton.rank[nodes], -degree[nodes]))].tolist():
        own, candidates = slice(*links.starts[node : node + 2]), int(links.candidates[node])
        targets = optional[own].nonzero()[0]
        if len(targets):
            pieces.append(Piece(Star(node, links.other[own]), candidates, targets).of_sizes([depth]))
            edges.append(links.edge[own][targets])
            inside = int(targets.searchsorted(candidates))
            tests += inside * math.comb(candidates - 1, depth) + (len(targets) - inside) * math.comb(
                candidates, depth
            )
    return pieces, edges, tests


def _obstacle(
    job: Job, options: PcOptions, tester: Tester, pieces: Sequence[Piece], depth: int, tests: int
) -> str:
    """Why the search must stop before this depth, if it must. A long depth is announced."""
    stopped = f"PC stopped after depth {depth - 1}, so some edges may be indirect."
    if depth > tester.deepest:
        return f"{stopped} {job.table.n} rows are too few for tests given {depth} variables."
    seconds, hub = sum(piece.seconds(tester) for piece in pieces), pieces[0].star
    ahead = (
        f"Depth {depth} has up to {tests:,} tests ahead, about {seconds / 60:,.1f} minutes on one core: "
        f"{job.table.names[hub.centre]!r} still has {len(hub.others):,} neighbours."
    )
    if options.max_depth is None and seconds > AFFORDABLE_SECONDS + job.table.p / 10:
        return f"{stopped} {ahead} Give --max-depth {depth} to run them, or a smaller --alpha for fewer."
    if seconds > NOTICE_SECONDS:
        log.warning("%s --max-depth %d would stop before it.", ahead, depth - 1)
    return ""


def _remove(skeleton: Skeleton, tested: np.ndarray, found: Sequence[Arrays], alpha: float) -> None:
    log_p, sets = (np.concatenate([arrays[name] for arrays in found]) for name in ("log_p", "sets"))
    np.maximum.at(skeleton.log_p, tested, log_p)
    rows = np.flatnonzero((log_p > math.log(alpha)) & (log_p == skeleton.log_p[tested]))
    gone, first = np.unique(tested[rows], return_index=True)
    skeleton.separations.append(Separations(skeleton.pairs[gone], skeleton.log_p[gone], sets[rows[first]]))
    skeleton.pairs, skeleton.log_p = np.delete(skeleton.pairs, gone, axis=0), np.delete(skeleton.log_p, gone)


def _stable_unit(options: PcOptions, unit: Unit, pieces: Sequence[Piece]) -> Arrays:
    tester, depth = make_tester(unit.table, options), pieces[0].stretches[0].size
    cutoff = tester.cutoff(options.alpha, depth)
    first = FIRST_CHUNK_SECONDS / tester.seconds(depth)
    scorers = tester.scorers([piece.star for piece in pieces])
    scores, sets = zip(
        *(_search(s, piece, cutoff, first) for s, piece in zip(scorers, pieces, strict=True)), strict=True
    )
    return {"log_p": tester.to_log_p(np.concatenate(scores), depth), "sets": np.concatenate(sets)}


def _search(scorer: Scorer, piece: Piece, cutoff: float, first: float) -> tuple[np.ndarray, np.ndarray]:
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


def _classic_unit(options: PcOptions, unit: Unit, pieces: Sequence[Piece]) -> Arrays:
    """Spirtes and Glymour's order: pair by pair, with each removal shrinking the later pairs' sets."""
    tester, depth = make_tester(unit.table, options), pieces[0].stretches[0].size
    cutoff = tester.cutoff(options.alpha, depth)
    pairs = [(piece.star.centre, y) for piece in pieces for y in piece.star.others[piece.targets].tolist()]
    around = {piece.star.centre: set(piece.star.others[: piece.candidates].tolist()) for piece in pieces}
    state = unit.restore() or {
        "scores": np.full(len(pairs), np.nan),
        "sets": np.zeros((len(pairs), depth), np.int32),
    }
    scores, sets, removed = state["scores"], state["sets"], defaultdict(set)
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
