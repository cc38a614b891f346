"""The skeleton: remove every edge whose ends some set of neighbours makes independent.

In the stable variant (Colombo and Maathuis, 2014) the neighbours are frozen while the sets of one size
are tried, so a depth's tests are independent of each other and of the order of the columns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from dgm.data.table import BATCH_CELLS
from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.errors import log
from dgm.graphs.order import as_pairs
from dgm.independence.tester import NOT_TESTED, Star, Tester
from dgm.kernels.pairs import edge_keys, pair_keys
from dgm.methods.constraint.batches import UNIT_SECONDS, Piece, batches
from dgm.methods.constraint.budget import Budget, narrowed
from dgm.methods.constraint.options import PcOptions
from dgm.methods.constraint.units import classic_unit, marginal_unit, stable_unit
from dgm.model.knowledge import Knowledge

NOTICE_SECONDS = 20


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
    original: np.ndarray  # each column's first exact copy, usually itself
    pairs: np.ndarray  # sorted, with the lower number first
    log_p: np.ndarray  # each edge's largest so far
    separations: list[Separations]  # by depth
    bounded: np.ndarray  # per column, the first depth at which some of its sets were not tried; else 0
    depths: list[dict[str, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    complete: bool = False  # whether the search ran out of sets, rather than being stopped
    dropped: np.ndarray = field(default_factory=lambda: as_pairs([]))  # edges gone with no separating set

    @property
    def crowded(self) -> bool:
        """Whether there are too many triples to go through."""
        return bool((np.bincount(self.pairs.ravel()) ** 2).sum() > 2e6 + 1e3 * len(self.rank))

    def log_p_of(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The `log_p` of the edges between a and b."""
        wanted = edge_keys(a, b)
        return self.log_p[np.searchsorted(pair_keys(*self.pairs.T), wanted)]

    def drop(self, pairs: np.ndarray) -> None:
        kept = ~np.isin(pair_keys(*self.pairs.T), pair_keys(*pairs.T))
        self.pairs, self.log_p, self.dropped = self.pairs[kept], self.log_p[kept], pairs

    def join(self, pairs: np.ndarray, log_p: np.ndarray) -> int:
        """Add edges, and return how many are new."""
        before, pairs = len(self.pairs), np.concatenate([self.pairs, pairs])
        first = np.unique(pair_keys(*pairs.T), return_index=True)[1]
        self.pairs, self.log_p = pairs[first], np.append(self.log_p, log_p)[first]
        return len(first) - before

    def separate(self, pairs: np.ndarray, log_p: np.ndarray, sets: np.ndarray) -> None:
        """Remove the edges that these sets of one size separate. Of a pair's rows, the first is recorded."""
        size, kept = sets.shape[1], ~np.isin(pair_keys(*self.pairs.T), pair_keys(*pairs.T))
        self.pairs, self.log_p = self.pairs[kept], self.log_p[kept]
        for missing in range(len(self.separations), size + 1):
            self.separations.append(Separations(pairs[:0], log_p[:0], np.empty((0, missing), np.int32)))
        rows = [
            np.concatenate(both) for both in zip((pairs, log_p, sets), self.separations[size], strict=True)
        ]
        first = np.unique(pair_keys(*rows[0].T), return_index=True)[1]
        self.separations[size] = Separations(*(each[first] for each in rows))

    def links(self, knowledge: Knowledge) -> Links:
        """A node's candidates for a separating set are its possible parents, the most dependent first.

        Exact copies count once, and its own not at all: each further one would double the sets.
        """
        p = len(self.rank)
        order = np.lexsort((self.rank[self.pairs].sum(axis=1), self.log_p.astype(np.float32)))
        centre, other = self.pairs[order].ravel(), self.pairs[order, ::-1].ravel()
        possible = knowledge.allows(other, centre)
        if (self.original != np.arange(p)).any():
            rows = np.flatnonzero(possible & (self.original[other] != self.original[centre]))
            first = np.unique(pair_keys(centre, self.original[other])[rows], return_index=True)[1]
            possible = np.bincount(rows[first], minlength=len(other)) > 0
        grouped = np.argsort((2 * centre + ~possible).astype(np.min_scalar_type(2 * p)), kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(centre, minlength=p)))
        return Links(other[grouped], order[grouped // 2], starts, np.bincount(centre[possible], minlength=p))


def find_skeleton(job: Job, options: PcOptions, tester: Tester) -> Skeleton:
    skeleton, budget = _marginal_skeleton(job, options, tester), Budget.of(tester, options.max_depth)
    for depth in range(1, job.table.p):
        pieces, edges = _plan(skeleton, job.knowledge, depth)
        if not (wanted := sum(piece.tests() for piece in pieces)):
            break
        if depth > (math.inf if options.max_depth is None else options.max_depth):
            return skeleton
        if depth > tester.deepest:
            skeleton.warnings.append(
                f"PC stopped after depth {depth - 1}, so some edges may be indirect. "
                f"{job.table.n} rows are too few for tests given {depth} variables."
            )
            return skeleton
        pieces, edges = _within(budget, skeleton, pieces, edges, depth)
        if not (tests := sum(piece.tests() for piece in pieces)):
            break
        if options.max_depth is not None:
            _announce(job, tester, pieces, depth, tests)
        widest = max(len(piece.star.others) for piece in pieces)
        job.require_memory("PC", *tester.memory(widest), "Give a smaller --alpha.")
        name = f"depth-{depth}-bounded" if skeleton.bounded.any() else f"depth-{depth}"
        if options.variant == "classic":
            found = job.map(name, partial(classic_unit, options), [pieces])
        else:
            units, origins = batches(pieces, tester)
            found = job.map(name, partial(stable_unit, options), units)
            edges = [edges[origin] for origin in origins]
        _remove(skeleton, np.concatenate(edges), found, options.alpha)
        counts = {"tests": float(tests), "untested": float(wanted - tests), "edges": len(skeleton.pairs)}
        skeleton.depths.append({"depth": depth} | counts)
    skeleton.complete = True
    return skeleton


def _marginal_skeleton(job: Job, options: PcOptions, tester: Tester) -> Skeleton:
    p, knowledge = job.table.p, job.knowledge
    size = max(1, min(BATCH_CELLS // p, int(2 * UNIT_SECONDS / (p * tester.seconds(0)))))
    found = job.map("depth-0", partial(marginal_unit, options), blocks(p, size))
    pairs, log_p, copies = (np.concatenate([a[name] for a in found]) for name in ("pairs", "log_p", "copies"))
    original = np.arange(p)
    np.minimum.at(original, pairs[copies, 1], pairs[copies, 0])
    free = ~knowledge.requires(*pairs.T) & knowledge.may_join(*pairs.T)
    apart = log_p > math.log(options.alpha)
    removed = Separations(
        pairs[free & apart], log_p[free & apart], np.empty(((free & apart).sum(), 0), np.int32)
    )
    pairs = np.concatenate([pairs[free & ~apart], knowledge.always_adjacent.astype(np.int32)])
    log_p = np.append(log_p[free & ~apart], np.full(len(knowledge.always_adjacent), NOT_TESTED))
    order = np.argsort(pair_keys(*pairs.T), kind="stable")
    rank = np.argsort(np.argsort(job.table.names))
    depths = [{"depth": 0, "tests": p * (p - 1) / 2, "untested": 0.0, "edges": len(pairs)}]
    return Skeleton(rank, original, pairs[order], log_p[order], [removed], np.zeros(p, int), depths)


def _plan(skeleton: Skeleton, knowledge: Knowledge, depth: int) -> tuple[list[Piece], list[np.ndarray]]:
    """A piece per node with work to do, the widest first, and their targets as edges."""
    links = skeleton.links(knowledge)
    degree = np.diff(links.starts)
    optional = ~knowledge.requires(*skeleton.pairs.T)[links.edge]
    nodes = np.flatnonzero((links.candidates >= depth) & (degree > depth))
    pieces, edges = [], []
    for node in nodes[np.lexsort((skeleton.rank[nodes], -degree[nodes]))].tolist():
        own, candidates = slice(*links.starts[node : node + 2]), int(links.candidates[node])
        targets = optional[own].nonzero()[0]
        if len(targets):
            pieces.append(Piece(Star(node, links.other[own]), candidates, targets).of_sizes([depth]))
            edges.append(links.edge[own][targets])
    return pieces, edges


def _within(
    budget: Budget, skeleton: Skeleton, pieces: Sequence[Piece], edges: Sequence[np.ndarray], depth: int
) -> tuple[list[Piece], list[np.ndarray]]:
    """As much of a plan as the budget allows. The skeleton notes the nodes that are cut short."""
    kept, kept_edges = [], []
    for piece, own, candidates in zip(pieces, edges, budget.affordable(pieces, depth), strict=True):
        if candidates == piece.candidates:
            kept.append(piece)
            kept_edges.append(own)
            continue
        skeleton.bounded[piece.star.centre] = skeleton.bounded[piece.star.centre] or depth
        if candidates >= depth:
            parts = narrowed(piece, candidates)
            kept += [part.of_sizes([depth]) for part in parts]
            kept_edges += np.array_split(own, len(parts))
    return kept, kept_edges


def _announce(job: Job, tester: Tester, pieces: Sequence[Piece], depth: int, tests: int) -> None:
    seconds, hub = sum(piece.seconds(tester) for piece in pieces), pieces[0].star
    if seconds > NOTICE_SECONDS:
        log.warning(
            f"Depth {depth} has up to {tests:,} tests ahead, about {seconds / 60:,.1f} minutes on one core: "
            f"{job.table.names[hub.centre]!r} still has {len(hub.others):,} neighbours. "
            f"--max-depth {depth - 1} would stop before it."
        )


def _remove(skeleton: Skeleton, tested: np.ndarray, found: Sequence[Arrays], alpha: float) -> None:
    log_p, sets = (np.concatenate([arrays[name] for arrays in found]) for name in ("log_p", "sets"))
    np.maximum.at(skeleton.log_p, tested, log_p)
    rows = np.flatnonzero((log_p > math.log(alpha)) & (log_p == skeleton.log_p[tested]))
    skeleton.separate(skeleton.pairs[tested[rows]], log_p[rows], sets[rows])
