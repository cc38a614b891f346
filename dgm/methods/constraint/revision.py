"""A second look at the skeleton, where tiers or lags say what comes earlier.

PC drops an edge as soon as any set seems to separate its ends, and among many sets one often does by chance:
two paths cancel, or the set leaves out a strong cause and so hides a weak one. A variable's parents from
earlier tiers can be in every set at no risk, which mends both (Runge, 2020). So the doubtful pairs are tested
again with those parents given. An edge that comes back may in turn explain others away.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from dgm.engine.files import Arrays
from dgm.engine.job import Job, blocks
from dgm.engine.unit import Unit
from dgm.graphs.order import as_pairs
from dgm.independence.choice import make_tester
from dgm.independence.tester import NOT_TESTED, Star, Tester
from dgm.methods.constraint.options import PcOptions
from dgm.methods.constraint.skeleton import Skeleton
from dgm.model.knowledge import Knowledge

MOST_PEERS = 6  # neighbours in a variable's own tier, all of whose subsets are tried
MOST_GIVEN = 30
ALL_PAIRS = 300  # variables
UNIT_NODES = 200


@dataclass(frozen=True)
class Surroundings:
    """What the skeleton says of each variable."""

    knowledge: Knowledge
    tiers: np.ndarray
    parents: list[list[int]]  # the neighbours that may be parents
    dropped: list[list[int]]  # those that it lost to a set that was not empty
    revisable: np.ndarray

    def earlier(self, node: int, others: Sequence[int]) -> list[int]:
        return [other for other in others if self.tiers[other] < self.tiers[node]]

    def peers(self, node: int, others: Sequence[int]) -> list[int]:
        return [other for other in others if self.tiers[other] == self.tiers[node]]

    def doubtful(self, node: int) -> list[int]:
        """The possible parents that it lacks. Among very many, only those that it lost or that are near."""
        near = set(self.dropped[node]).union(*(self.parents[other] for other in self.parents[node]))
        if len(self.tiers) <= ALL_PAIRS:
            near = set(range(len(self.tiers)))
        others = np.array(sorted(near - {node, *self.parents[node]}), np.int64)
        return others[self.knowledge.allows(others, node)].tolist()


def _best_sets(
    tester: Tester, node: int, targets: Sequence[int], always: Sequence[int], optional: Sequence[int]
) -> tuple[np.ndarray, list[list[int]]]:
    """Each target's largest log p-value given `always` and any of `optional`, and the set that has it."""
    others, given = np.array([*always, *optional, *targets], np.int64), len(always) + len(optional)
    (scorer,) = tester.scorers([Star(node, others)])
    sets, log_p = [], []
    for size in range(len(optional) + 1):
        own = [[*range(len(always)), *some] for some in combinations(range(len(always), given), size)]
        scores = scorer(np.array(own, np.int64), np.arange(given, len(others)))
        sets += own
        log_p.append(tester.to_log_p(scores, len(always) + size))
    table = np.concatenate(log_p)
    return table.max(axis=0), [others[sets[best]].tolist() for best in table.argmax(axis=0)]


def _test_pair(
    tester: Tester, around: Surroundings, node: int, parents: list[int], other: int
) -> tuple[float, list[int]]:
    """Between peers either may be the cause, so the sets come from both ends."""
    ends = {node: parents} | ({other: around.parents[other]} if around.peers(node, [other]) else {})
    always = sorted({each for own in ends.values() for each in around.earlier(node, own)} - {other})
    best: tuple[float, list[int]] = NOT_TESTED, []
    for own in ends.values():
        optional = [each for each in around.peers(node, own) if each not in ends]
        if len(optional) > MOST_PEERS or len(always) + len(optional) > tester.deepest:
            return math.nan, []
        log_p, sets = _best_sets(tester, node, [other], always, optional)
        best = max(best, (float(log_p[0]), sets[0]))
    return best


def _regained(tester: Tester, around: Surroundings, node: int, alpha: float) -> dict[int, float]:
    """The edges that come back, the strongest first. They must stand out among all that are tried."""
    parents, doubtful, found = list(around.parents[node]), around.doubtful(node), {}
    strict = math.log(alpha / max(len(doubtful), 1))
    while doubtful and len(parents) < min(MOST_GIVEN, tester.deepest):
        earlier, peers = around.earlier(node, parents), around.peers(node, parents)
        if len(peers) > MOST_PEERS:
            break
        screened = _best_sets(tester, node, doubtful, earlier, peers)[0]
        hopeful = [doubtful[i] for i in np.argsort(screened) if NOT_TESTED < screened[i] <= math.log(alpha)]
        for other in hopeful:
            doubtful.remove(other)
            if NOT_TESTED < (log_p := _test_pair(tester, around, node, parents, other)[0]) < strict:
                found[other] = log_p
                parents.append(other)
                break
        else:
            break
    return found


def _unit(options: PcOptions, around: Surroundings, unit: Unit, nodes: range) -> Arrays:
    """Rows of (node, other): with a size of -1 an edge that is back, and otherwise one that a set removes."""
    tester, rows, members = make_tester(unit.table, options), [], []
    for node in filter(around.revisable.__getitem__, nodes):
        regained = _regained(tester, around, node, options.alpha)
        rows += [(node, other, log_p, -1) for other, log_p in regained.items()]
        parents = [*around.parents[node], *regained]
        while regained:
            free = [other for other in parents if not around.knowledge.requires(node, other)]
            tests = [(*_test_pair(tester, around, node, parents, other), other) for other in free]
            if not (separated := [test for test in tests if test[0] > math.log(options.alpha)]):
                break
            log_p, given, other = max(separated)
            parents.remove(other)
            rows.append((node, other, log_p, len(given)))
            members += given
    return {"rows": np.reshape(np.array(rows, float), (-1, 4)), "members": np.array(members, np.int32)}


def _by_target(arcs: np.ndarray, p: int) -> list[list[int]]:
    sources: list[list[int]] = [[] for _ in range(p)]
    for source, target in arcs.tolist():
        sources[target].append(source)
    return sources


def _tiers(knowledge: Knowledge, p: int) -> np.ndarray | None:
    """Tier 0 is for what can have no parents, such as the past. None unless that puts all in some order."""
    given = np.zeros(p, int) if knowledge.tiers is None else knowledge.tiers
    tiers = np.where(knowledge.is_target(np.arange(p)), np.where(given < 0, -1, given + 1), 0)
    return tiers if 0 <= tiers.min() < tiers.max() else None


def revise(job: Job, options: PcOptions, skeleton: Skeleton) -> int:
    """Revise the skeleton if every variable has a tier, and return how many edges came back."""
    knowledge, tiers, p = job.knowledge, _tiers(job.knowledge, job.table.p), job.table.p
    if tiers is None or not skeleton.complete:
        return 0
    removed = np.concatenate([as_pairs([]), *(each.pairs for each in skeleton.separations[1:])])
    both_ways = (np.concatenate([pairs, pairs[:, ::-1]]) for pairs in (skeleton.pairs, removed))
    parents, dropped = (_by_target(arcs[knowledge.allows(*arcs.T)], p) for arcs in both_ways)
    around = Surroundings(knowledge, tiers, parents, dropped, (tiers > tiers.min()) & (skeleton.bounded == 0))
    stamp = f"{len(skeleton.depths)}-{skeleton.bounded.any()}"
    found = job.map("revision", partial(_unit, options, around), blocks(p, UNIT_NODES), stamp=stamp)
    rows, members = (np.concatenate([arrays[name] for arrays in found]) for name in ("rows", "members"))
    pairs, log_p, sizes = np.sort(rows[:, :2].astype(np.int32), axis=1), rows[:, 2], rows[:, 3].astype(int)
    back = skeleton.join(pairs[sizes < 0], log_p[sizes < 0])
    for size in np.unique(sizes[sizes >= 0]).tolist():
        sets = members[np.repeat(sizes, sizes.clip(0)) == size].reshape(np.sum(sizes == size), size)
        skeleton.separate(pairs[sizes == size], log_p[sizes == size], sets)
    return back
