"""A small graph, laid out as a whole: strong edges are short, and a module's variables keep together."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from dgm.results.pictures.layout.embedding import inverse_squares, scaling, spread, stress

ASPECT = 1.45  # of the page
_GAP = 1.3  # between components
_STARTS = 6


def _lengths(graph: sparse.csr_array, module: np.ndarray) -> np.ndarray:
    """How long each edge should be, or 0 where there is none. A module's variables all count as joined."""
    weight = graph.toarray()
    together = (module[:, None] == module) & (module >= 0)
    lengths = np.where(together, 1, 2.1) * (weight > 0) / np.clip(weight, 0.1, 1) ** 0.4
    across = 0.8 + 0.55 * np.sqrt(together.sum(axis=1))
    return np.where(together & (weight == 0), across, lengths)


def _component(lengths: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    size = len(lengths)
    if size == 2:
        return np.array([[0.0, 0], [1.3, 0]])
    distance = shortest_path(lengths) ** 0.9  # long chains curl a little, instead of leaving the page
    if start is None:
        starts = [scaling(distance), *np.random.default_rng(0).normal(size=(_STARTS, size, 2))]
        points = min((stress(distance, each, 120) for each in starts), key=lambda found: found[0])[1]
        points = points @ np.linalg.svd(points, full_matrices=False)[2].T  # the long axis lies flat
    else:
        points = stress(distance, start, 60)[1]
    if size > 8:
        points[:, 0] *= np.clip(ASPECT * np.ptp(points[:, 1]) / np.ptp(points[:, 0]), 1, 1.25)
    nearest = inverse_squares(points).max(axis=1) ** -0.5
    return spread(points / np.median(nearest), 1)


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


def free_layout(graph: sparse.csr_array, module: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """p x 2 positions. Components lie side by side, above rows of the nodes that have no edge or module."""
    lengths = _lengths(graph, module)
    label = connected_components(lengths)[1]
    count = np.bincount(label)
    members = [np.flatnonzero(label == k) for k in np.flatnonzero(count > 1)]
    parts = [
        _component(lengths[np.ix_(nodes, nodes)], None if start is None else start[nodes])
        for nodes in members
    ]
    loose = np.flatnonzero(count[label] == 1)
    sizes = np.array([np.ptp(part, axis=0) + _GAP for part in parts]).reshape(-1, 2)
    loose_area = len(loose) * _GAP**2

    def page(width: float) -> float:
        return max(width, ASPECT * (_shelves(sizes, width)[1] + loose_area / width))

    least = max(np.sqrt(sizes.prod(axis=1).sum() + loose_area), sizes[:, 0].max(initial=0))
    width = min(least * np.linspace(1, 2, 21), key=page)
    corners, depth = _shelves(sizes, width)
    points = np.zeros((len(module), 2))
    for nodes, part, corner in zip(members, parts, corners, strict=True):
        points[nodes] = part - (part[:, 0].min() - _GAP / 2, part[:, 1].max() + _GAP / 2) + corner
    across = max(1, min(len(loose), round(width / _GAP)))
    row, column = np.divmod(np.arange(len(loose)), across)
    points[loose] = np.column_stack([column - (across - 1) / 2, -row - 0.5]) * _GAP - (0, depth)
    return points
