"""A large graph: each module in a disc of its own, beside the modules that it has most edges with."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from dgm.results.pictures.layout.embedding import forces, scaling, spread
from dgm.results.pictures.layout.free import ASPECT

SMALL, LOOSE = -2, -1  # the discs of the modules that get none of their own, and of the variables in none
_MOST_DISCS, _FEW_DISCS, _SMALLEST = 150, 12, 5
_RIM = 0.6
_PAIRS = 5_000_000  # that forces act between, over all the discs
_AROUND = np.exp(2j * np.pi * np.arange(24) / 24)


@dataclass(frozen=True, eq=False)
class Discs:
    module: np.ndarray  # each disc's, or SMALL or LOOSE
    centre: np.ndarray
    radius: np.ndarray
    of: np.ndarray  # each variable's disc


def _packed(radius: np.ndarray, ties: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Add discs one by one, each touching an earlier one: near the middle, and near those it is tied to."""
    centre, placed = np.zeros(len(radius), complex), [int(np.argmax(radius * ~last))]
    while len(placed) < len(radius):
        claim = np.where(last, 0, radius**2 * (0.1 + ties[placed].sum(axis=0) / (ties.sum(axis=0) + 1e-9)))
        claim[placed] = -1
        disc = int(claim.argmax())
        touching = radius[placed] + radius[disc]
        spots = (centre[placed, None] + touching[:, None] * _AROUND).ravel()
        distance = np.abs(spots[:, None] - centre[placed])
        offset = spots - np.average(centre[placed], weights=radius[placed] ** 2)
        affinity = ties[disc, placed] ** 2
        cost = np.hypot(offset.real / ASPECT, offset.imag) + 0.4 * distance @ affinity / (
            affinity.sum() + 1e-9
        )
        centre[disc] = spots[np.where((distance > touching - 1e-6).all(axis=1), cost, np.inf).argmin()]
        placed.append(disc)
    return np.column_stack([centre.real, centre.imag])


def place_discs(graph: sparse.csr_array, module: np.ndarray) -> Discs:
    size = np.bincount(module + 1)[1:]
    rank = np.argsort(np.argsort(-size, kind="stable"))
    own = (rank < _FEW_DISCS) | ((rank < _MOST_DISCS) & (size >= _SMALLEST))
    modules, of, count = np.unique(
        np.r_[np.where(own, np.arange(len(size)), SMALL), LOOSE][module],
        return_inverse=True,
        return_counts=True,
    )
    radius = np.where(modules == LOOSE, 0.45, 0.72) * np.sqrt(count) + _RIM
    member = sparse.csr_array((np.ones(len(of)), (np.arange(len(of)), of)))
    ties = (member.T @ graph @ member).toarray()
    np.fill_diagonal(ties, 0)
    margin = 0.4 + 0.04 * np.sqrt(len(module)) / len(modules) ** 0.25 + 0.03 * radius  # for titles and bands
    return Discs(modules, _packed(radius + margin, ties, modules < 0), radius, of)


def _sunflower(graph: sparse.csr_array) -> np.ndarray:
    """Evenly spread, with the best connected in the middle."""
    rank = np.argsort(np.argsort(-graph.sum(axis=1), kind="stable"))
    angle = rank * np.pi * (3 - np.sqrt(5))
    return np.sqrt(rank + 0.5)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def _filling(points: np.ndarray, radius: float) -> np.ndarray:
    """Centred and scaled to fill a disc. Points that stray far are brought to its edge."""
    points = points - np.median(points, axis=0) / 2 - (points.min(axis=0) + points.max(axis=0)) / 4
    distance = np.hypot(*points.T)
    return points * radius / np.maximum(distance, np.quantile(distance, 0.95) + 1e-9)[:, None]


def _inside(
    graph: sparse.csr_array, outward: np.ndarray, radius: float, start: np.ndarray | None
) -> np.ndarray:
    size, iterations = graph.shape[0], 40
    if start is None:
        distance = shortest_path(graph, unweighted=True)
        start, iterations = scaling(np.minimum(distance, distance[np.isfinite(distance)].max() + 1)), 90
    graph = graph * (4 / graph.data.mean() / max(graph.nnz / size, 2))  # dense modules must not collapse
    points = forces(graph, _filling(start, radius), outward, iterations)
    return _filling(spread(_filling(points, radius), 0.7, 15), radius)


def disc_layout(graph: sparse.csr_array, discs: Discs, start: np.ndarray | None) -> np.ndarray:
    """p x 2 positions. A variable is drawn towards the other discs that it has edges with."""
    points, edges = discs.centre[discs.of], graph.tocoo()
    towards = points[edges.col] - points[edges.row]
    towards *= (edges.data / np.maximum(np.hypot(*towards.T), 1))[:, None]
    outward = 2 * np.tanh(np.column_stack([np.bincount(edges.row, axis, len(points)) for axis in towards.T]))
    budget = _PAIRS
    for disc in np.argsort(discs.radius, kind="stable"):
        nodes, radius = np.flatnonzero(discs.of == disc), discs.radius[disc] - _RIM
        inner = graph[nodes][:, nodes]
        if inner.nnz and len(nodes) > 2 and (budget := budget - len(nodes) ** 2) > 0:
            points[nodes] += _inside(inner, outward[nodes], radius, None if start is None else start[nodes])
        else:
            points[nodes] += _filling(_sunflower(inner), radius)
    return points
