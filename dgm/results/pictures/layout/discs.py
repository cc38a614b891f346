"""A large graph: each module in a disc of its own, beside the modules that it has most edges with."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist

from dgm.results.pictures.layout.embedding import forces, scaling, spread
from dgm.results.pictures.layout.free import ASPECT

SMALL, LOOSE = -2, -1  # the discs of the modules that get none of their own, and of the variables in none
_MOST_DISCS, _FEW_DISCS, _SMALLEST = 150, 12, 5
_MANY_SMALL = 300  # variables in small modules. Forces would take long to sort more
_RIM = 0.6
_PAIRS = 5_000_000  # that forces act between, over all the discs
_DETAILED = 3_000  # variables. Among more, each disc is so small on the page that fewer steps will do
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
        distance = cdist(*(each.view(float).reshape(-1, 2) for each in (spots, centre[placed])))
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


def _sunflower(count: int) -> np.ndarray:
    """Evenly spread, from the middle outwards."""
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.sqrt(np.arange(count) + 0.5)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def _evenly(graph: sparse.csr_array) -> np.ndarray:
    """Components lie side by side, along strips. In a single one, the best connected are in the middle."""
    spots, (count, component) = _sunflower(graph.shape[0]), connected_components(graph, directed=False)
    if count == 1 or not graph.nnz:
        return spots[np.argsort(np.argsort(-graph.sum(axis=1), kind="stable"))]
    strip = np.floor(spots[:, 1] / np.sqrt(np.pi * len(spots) / count))
    along = np.lexsort((spots[:, 0] * (-1) ** (strip % 2), strip))
    return spots[along[np.argsort(np.argsort(component, kind="stable"))]]


def _filling(points: np.ndarray, radius: float) -> np.ndarray:
    """Centred and scaled to fill a disc. Points that stray far are brought to its edge."""
    ordered = np.sort(points, axis=0)
    points = points - ordered[len(points) // 2] / 2 - (ordered[0] + ordered[-1]) / 4
    distance = np.hypot(*points.T)
    far = np.sort(distance)[round(0.95 * (len(points) - 1))]
    return points * radius / np.maximum(distance, far + 1e-9)[:, None]


def _inside(
    graph: sparse.csr_array, outward: np.ndarray, radius: float, start: np.ndarray | None, care: float
) -> np.ndarray:
    size, iterations = graph.shape[0], 40
    if start is None:
        distance = shortest_path(graph, unweighted=True)
        start, iterations = scaling(np.minimum(distance, distance[np.isfinite(distance)].max() + 1)), 90
    graph = graph * (4 / graph.data.mean() / max(graph.nnz / size, 2))  # dense modules must not collapse
    points = forces(graph, _filling(start, radius), outward, round(care * iterations))
    return _filling(spread(_filling(points, radius), 0.7, round(care * 15)), radius)


def disc_layout(graph: sparse.csr_array, discs: Discs, start: np.ndarray | None) -> np.ndarray:
    """p x 2 positions. A variable is drawn towards the other discs that it has edges with."""
    points, edges = discs.centre[discs.of], graph.tocoo()
    towards = points[edges.col] - points[edges.row]
    towards *= (edges.data / np.maximum(np.hypot(*towards.T), 1))[:, None]
    outward = 2 * np.tanh(np.column_stack([np.bincount(edges.row, axis, len(points)) for axis in towards.T]))
    budget, care = _PAIRS, float(np.clip(_DETAILED / len(points), 1 / 3, 1))
    order = np.argsort(discs.of, kind="stable")
    graph, starts = graph[order][:, order], np.searchsorted(discs.of[order], np.arange(len(discs.radius) + 1))
    for disc in np.argsort(discs.radius, kind="stable"):
        own = slice(*starts[disc : disc + 2])
        nodes, inner, radius = order[own], graph[own, own], discs.radius[disc] - _RIM
        scattered = discs.module[disc] == SMALL and len(nodes) > _MANY_SMALL
        if inner.nnz and len(nodes) > 2 and not scattered and (budget := budget - len(nodes) ** 2) > 0:
            points[nodes] += _inside(
                inner, outward[nodes], radius, None if start is None else start[nodes], care
            )
        else:
            points[nodes] += _filling(_evenly(inner), radius)
    return points
