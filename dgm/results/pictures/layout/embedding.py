"""Ways to move n points so that their distances mean something. Each takes time in n^2."""

import numpy as np
from scipy import sparse

_PIVOTS = 50


def scaling(distance: np.ndarray) -> np.ndarray:
    """Classical scaling from the distances to a few pivots (Brandes and Pich, 2006)."""
    squares = distance[:, :: -(-len(distance) // _PIVOTS)] ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    left, values, _ = np.linalg.svd(squares, full_matrices=False)
    points = left[:, :2] * np.sqrt(values[:2])
    # Twins start at one point, and would stay there.
    return points * distance.mean() / points.std() / 2 + np.random.default_rng(0).normal(0, 0.1, points.shape)


def inverse_squares(points: np.ndarray) -> np.ndarray:
    """1 / |x_i - x_j|^2, with a zero diagonal."""
    left, right = np.ones((2, len(points), 4), np.float32)
    left[:, :2], right[:, :2] = points, -2 * points
    left[:, 2] = right[:, 3] = np.vecdot(points, points) + 0.005  # which outweighs the product's rounding
    squares = left @ right.T
    squares.flat[:: len(points) + 1] = np.inf
    return np.reciprocal(squares, out=squares)


def stress(distance: np.ndarray, points: np.ndarray, iterations: int) -> tuple[float, np.ndarray]:
    """Make distances on the page match `distance` (Gansner, Koren and North, 2004). Gives the misfit too."""
    inverse = np.divide(1, distance, out=np.zeros_like(distance), where=distance > 0)
    solver = np.linalg.inv(np.diag((inverse**2).sum(axis=1)) - inverse**2 + 1 / len(points))
    for _ in range(iterations):
        ratio = inverse * np.sqrt(inverse_squares(points))
        points = solver @ (ratio.sum(axis=1, keepdims=True) * points - ratio @ points)
    drawn = np.linalg.norm(points[:, None] - points, axis=2)
    return float(((drawn * inverse - 1) ** 2).sum()), points


def forces(graph: sparse.csr_array, points: np.ndarray, outward: np.ndarray, iterations: int) -> np.ndarray:
    """Edges attract as d^2 and all pairs repel as 1 / d (Fruchterman and Reingold, 1991).

    Gravity holds the points in a disc of about one per unit area. `outward` is a constant force on each.
    """
    source, target = graph.nonzero()
    weights, firsts, joined = graph.data, graph.indptr[:-1], np.diff(graph.indptr) > 0
    now, outward, terms = points @ (1, 1j), outward @ (1, 1j), np.ones((len(points), 3), np.float32)
    points = now.view(float).reshape(-1, 2)  # the same memory
    for limit in np.geomspace(0.3 * points.std(), 0.02, iterations).tolist():
        terms[:, :2] = points
        x, y, total = (inverse_squares(points) @ terms).T
        spans = now[target] - now[source]
        force = (total - 2.5) * now - (x + 1j * y) + outward
        force[joined] += np.add.reduceat(spans * (weights * abs(spans)), firsts[joined])
        now += force * (limit / np.maximum(abs(force), 1))
    return points


def spread(points: np.ndarray, room: float, iterations: int = 40) -> np.ndarray:
    """Push apart the points that are closer than `room`."""
    for _ in range(iterations):
        push = np.maximum(room * np.sqrt(inverse_squares(points)) - 1, 0)
        move = push.sum(axis=1, keepdims=True) * points - push @ points.astype("f4")
        points = points + move / np.maximum(2.5, np.hypot(*move.T) * 4 / room)[:, None]
    return points
