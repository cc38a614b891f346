"""Modules: variables that edges or hidden factors tie more to each other than to the rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from graspologic_native import leiden_csr

from dgm.kernels.pairs import edge_keys
from dgm.results.links import effect_sizes, one_per_link
from dgm.results.nodes.factors import memberships

UNASSIGNED = "unassigned"
_STRONGEST = 25  # edges of each variable
_FACTOR_TIES = 3  # a loading ties a variable to many others at once, and counts as this many edges
_EMPHASIS = 1.5  # the power of a tie's correlation, so that many weak ones do not outweigh a few strong
_FINEST = 1.3  # resolution: at higher ones, a sparse graph falls into fragments
_TYPICAL = 0.3  # the correlation assumed of an edge that has no weight
_TRIAL_EDGES = 2_000  # a smaller graph gets several tries for the same work


@dataclass(frozen=True, eq=False)
class Modules:
    """A partition of the variables."""

    titles: list[str]
    number: np.ndarray  # each variable's place in `titles`, or -1 if it is in no module
    by_factor: np.ndarray  # for each module, whether a hidden factor singles out most of its variables

    @property
    def by_variable(self) -> np.ndarray:
        return np.array([*self.titles, UNASSIGNED], dtype=object)[self.number]


def _ties(source: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each edge's weight plus those of the paths through a shared neighbour, as an absolute value.

    These are the first two terms of the pair's correlation. Within a module they add up; between modules,
    the paths are few and of either sign. Only each variable's strongest edges count, which bounds the work.
    """
    centre, other, value = np.r_[source, target], np.r_[target, source], np.r_[weight, weight]
    order = np.lexsort((-np.abs(value), centre))
    order = order[np.arange(len(order)) - np.searchsorted(centre[order], centre[order]) < _STRONGEST]
    centre, other, value = centre[order], other[order], value[order]
    links, total = pd.Index(edge_keys(source, target)), weight.copy()
    for step in range(1, np.bincount(centre).max(initial=0)):
        first = np.flatnonzero(centre[step:] == centre[:-step])
        edge = links.get_indexer(edge_keys(other[first], other[first + step]))
        np.add.at(total, edge[edge >= 0], (value[first] * value[first + step])[edge >= 0])
    return np.where(np.bincount(order % max(len(source), 1), minlength=len(source)), np.abs(total), 0)


def _resolution(inside: float, expected: float) -> float:
    """The one at which modularity is a block model's likelihood (Newman, 2016), kept near the usual 1.

    `inside` is the share of all weight that lies within modules, and `expected` that share by chance.
    """
    if not expected < inside < 1:
        return 1
    within, between = inside / expected, (1 - inside) / (1 - expected)
    return float(np.clip((within - between) / np.log(within / between), 1, _FINEST))


def _communities(source: np.ndarray, target: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Maximise modularity by the Leiden algorithm (Traag, Waltman and van Eck, 2019)."""
    rows, columns, weights = (
        np.r_[source, target],
        np.r_[target, source],
        np.r_[weight, weight] / weight.mean(),
    )
    order = np.lexsort((columns, rows))
    starts = np.searchsorted(rows[order], np.arange(size + 1)).astype(np.int64)

    def leiden(**effort: float) -> np.ndarray:
        _, found = leiden_csr(starts, columns[order].astype(np.int32), weights[order], size, seed=0, **effort)
        return np.array([found[node] for node in range(size)])

    rough, share = leiden(), weights / weights.sum()
    inside, expected = (
        share[rough[rows] == rough[columns]].sum(),
        (np.bincount(rough[rows], share) ** 2).sum(),
    )
    trials = int(np.clip(_TRIAL_EDGES // len(source), 1, 20))
    return leiden(resolution=_resolution(inside, expected), iterations=2, trials=trials)


def find_modules(edges: pd.DataFrame, loadings: np.ndarray, n: int) -> Modules:
    """M1, M2... by falling size, from the selected `edges` and the p x K `loadings` of n rows.

    Each factor joins the graph as one more node, tied to the variables that it singles out. A tie is weighed
    by the correlation that it stands for, so edges count only on the variance that factors leave.
    """
    (p, count), edges = loadings.shape, one_per_link(edges)
    source, target = edges["source"].to_numpy(), edges["target"].to_numpy()
    left = np.sqrt(np.clip(1 - np.vecdot(loadings, loadings), 0, 1))
    weight = _ties(source, target, np.nan_to_num(effect_sizes(edges), nan=_TYPICAL).clip(-1, 1))
    members, factor, loading = memberships(loadings, n) if count else np.empty((3, 0), int)
    weight = np.r_[(weight * left[source] * left[target]) ** _EMPHASIS, _FACTOR_TIES * loading**_EMPHASIS]
    source, target = np.r_[source, members], np.r_[target, p + factor]
    if not (tied := weight > 0).any():
        return Modules([], np.full(p, -1), np.zeros(0, bool))
    community = _communities(source[tied], target[tied], weight[tied], p + count)[:p]
    _, first, community, size = np.unique(
        community, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.lexsort((first, -size))[: np.count_nonzero(size > 1)]
    number = np.full(len(size), -1)
    number[order] = np.arange(len(order))
    by_factor = np.bincount(community[members], minlength=len(size)) > size / 2
    return Modules([f"M{k + 1}" for k in range(len(order))], number[community], by_factor[order])
