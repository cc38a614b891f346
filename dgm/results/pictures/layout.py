"""Positions for a graph's nodes, in units of about one edge. No randomness is left to the caller."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

_GAP = 0.9  # between components
_LOOSE_STEP = 0.8  # between nodes that have no edge
_ROOM = 0.7  # between a node and the nearest other
_STRESS_UP_TO = 150  # nodes in a component
_PIVOTS = 50


def _scaling(distance: np.ndarray) -> np.ndarray:
    """Classical scaling from the distances to a few pivots (Brandes and Pich, 2006)."""
    squares = distance[:, :: -(-len(distance) // _PIVOTS)] ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    left, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = left[:, :2] * np.sqrt(values[:2])
    # Twins start at one point, and would stay there.
    return points * distance.mean() / points.std() / 2 + np.random.default_rng(0).normal(0, 0.1, points.shape)


def _inverse_squares(points: np.ndarray) -> np.ndarray:
    """1 / |x_i - x_j|^2, with a zero diagonal."""
    norms, ones = (points**2).sum(axis=1, keepdims=True), np.ones((len(points), 1))
    squares = (
        np.hstack([points, norms + 0.01, ones], dtype="f4")
        @ np.hstack([-2 * points, ones, norms], dtype="f4").T
    )
    np.reciprocal(np.maximum(squares, 0.005, out=squares), out=squares)
    np.fill_diagonal(squares, 0)
    return squares


def _stress(distance: np.ndarray, points: np.ndarray, iterations: int) -> np.ndarray:
    """Make distances on the page match those in the graph (Gansner, Koren and North, 2004)."""
    inverse = np.divide(1, distance, out=np.zeros_like(distance), where=distance > 0)
    solver = np.linalg.inv(np.diag((inverse**2).sum(axis=1)) - inverse**2 + 1 / len(points))
    for _ in range(iterations):
        pull = inverse * np.sqrt(_inverse_squares(points))
        points = solver @ (pull.sum(axis=1, keepdims=True) * points - pull @ points)
    return points


def _forces(graph: sparse.csr_array, points: np.ndarray, iterations: int) -> np.ndarray:
    """Edges pull as d^2 and all pairs push as 1 / d (Fruchterman and Reingold, 1991), which parts modules."""
    source, target = graph.nonzero()
    ends = sparse.csr_array(
        (np.ones(len(source)), (source, np.arange(len(source)))), (len(points), len(source))
    )
    for limit in np.geomspace(0.3 * points.std(), 0.02, iterations):
        spans = points[target] - points[source]
        pushed = _inverse_squares(points) @ np.hstack([points, np.ones((len(points), 1))], dtype="f4")
        force = pushed[:, 2:] * points - pushed[:, :2] + ends @ (spans * np.hypot(*spans.T)[:, None])
        force -= 0.3 * points  # gravity keeps long chains from taking up the page
        points = points + force * limit / np.maximum(np.hypot(*force.T), 1)[:, None]
    return points


def _spread(points: np.ndarray, room: float) -> np.ndarray:
    """Push apart the nodes that are closer than `room`."""
    for _ in range(40):
        push = np.maximum(room * np.sqrt(_inverse_squares(points)) - 1, 0)
        move = push.sum(axis=1, keepdims=True) * points - push @ points.astype("f4")
        points = points + move / np.maximum(2.5, np.hypot(*move.T) * 4 / room)[:, None]
    return points


def _off_edges(graph: sparse.csr_array, points: np.ndarray, room: float) -> np.ndarray:
    """Move nodes off the edges that merely pass by them, and would seem to end there."""
    source, target = sparse.triu(graph).nonzero()
    for _ in range(15):
        spans = points[target] - points[source]
        normals = spans[:, ::-1] * (1, -1) / np.hypot(*spans.T)[:, None]
        offsets = points[:, None] - points[source]
        along, aside = np.vecdot(offsets, spans) / np.vecdot(spans, spans), np.vecdot(offsets, normals)
        push = np.copysign(np.maximum(room - np.abs(aside), 0), aside) * (np.abs(along - 0.5) < 0.45)
        points = points + np.clip(push @ normals / 3, -room / 3, room / 3)
    return points


def _component(graph: sparse.csr_array, aspect: float) -> np.ndarray:
    size = graph.shape[0]
    if size == 2:
        return np.array([[0.0, 0], [1, 0]])
    distance = shortest_path(graph, unweighted=True)
    points = _scaling(distance)
    if size <= _STRESS_UP_TO:
        # The power lets long chains curl a little, instead of leaving the page.
        points = _stress(distance**0.85, points, min(10 * size, 200))
    else:
        points = _forces(graph, points, 200)
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # the long axis lies flat
    if size > _STRESS_UP_TO // 4:
        points[:, 0] *= np.clip(aspect * np.ptp(points[:, 1]) / np.ptp(points[:, 0]), 1, aspect)
    # Give each node about the same room, whatever the density.
    nearest = _inverse_squares(points).max(axis=1) ** -0.5
    points = _spread(points * _ROOM / np.median(nearest), _ROOM)
    if size <= _STRESS_UP_TO and graph.nnz <= 6 * size:
        points = _off_edges(graph, points, _ROOM / 5)
    return points


def _shelves(sizes: np.ndarray, width: float) -> tuple[np.ndarray, float]:
    """Stack boxes, tallest first, on centred shelves. Gives their top left corners and the depth."""
    corners, depth = np.zeros_like(sizes), 0.0
    waiting = list(np.argsort(-sizes[:, 1], kind="stable"))
    while waiting:
        height = sizes[waiting[0], 1]
        shelf: list[int] = []
        left = right = down = 0.0
        while waiting:
            wide, tall = sizes[waiting[0]]
            if down + tall > height:
                left, down = right, 0.0
            if shelf and left + wide > width:
                break
            shelf.append(waiting.pop(0))
            corners[shelf[-1]] = left, -depth - down
            right, down = max(right, left + wide), down + tall
        corners[shelf, 0] -= right / 2
        depth += height
    return corners, depth


def layout(p: int, source: np.ndarray, target: np.ndarray, aspect: float = 1.45) -> np.ndarray:
    """p x 2 positions. Components lie side by side, above rows of the nodes that have no edge."""
    half = sparse.csr_array((np.ones(len(source)), (source, target)), (p, p))
    graph = half + half.T
    label = connected_components(graph)[1]
    count = np.bincount(label)
    members = [np.flatnonzero(label == k) for k in np.flatnonzero(count > 1)]
    parts = [_component(graph[nodes][:, nodes], aspect) for nodes in members]
    loose = np.flatnonzero(count[label] == 1)
    sizes = np.array([np.ptp(part, axis=0) + _GAP for part in parts]).reshape(-1, 2)
    loose_area = len(loose) * _LOOSE_STEP**2

    def page(width: float) -> float:
        return max(width, aspect * (_shelves(sizes, width)[1] + loose_area / width))

    least = max(np.sqrt(sizes.prod(axis=1).sum() + loose_area), sizes[:, 0].max(initial=0))
    width = min(least * np.linspace(1, 2, 21), key=page)
    corners, depth = _shelves(sizes, width)
    points = np.zeros((p, 2))
    for nodes, part, corner in zip(members, parts, corners, strict=True):
        points[nodes] = part - (part[:, 0].min() - _GAP / 2, part[:, 1].max() + _GAP / 2) + corner
    across = max(1, min(len(loose), round(width / _LOOSE_STEP)))
    row, column = np.divmod(np.arange(len(loose)), across)
    points[loose] = np.column_stack([column - (across - 1) / 2, -row - 0.6]) * _LOOSE_STEP - (0, depth)
    return points
