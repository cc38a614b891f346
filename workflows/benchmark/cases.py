"""Data with a known graph. It shares no code with dgm, so a fault there cannot flatter the scores.

A weight is the partial correlation, the Ising coupling, or the arc's coefficient.
"""

import numpy as np
from numpy.random import Generator

Drawn = tuple[np.ndarray, np.ndarray]  # the data and the true weights


def signed(rng: Generator, size: int, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, size) * rng.choice([-1.0, 1.0], size)


def random_pairs(rng: Generator, p: int, count: int) -> np.ndarray:
    """`count` distinct pairs (i, j) with i < j."""
    pairs = set()
    while len(pairs) < count:
        i, j = rng.integers(p, size=2)
        if i != j:
            pairs.add((min(i, j), max(i, j)))
    return np.array(sorted(pairs))


def hub_pairs(rng: Generator, p: int) -> np.ndarray:
    """Modules of 100 nodes, each with three hubs of degree 15 and 72 other edges."""
    pairs = set()
    for start in range(0, p, 100):
        for hub in range(3):
            pairs |= {(start + hub, start + k) for k in rng.choice(np.arange(3, 100), 15, replace=False)}
        pairs |= {(start + 3 + i, start + 3 + j) for i, j in random_pairs(rng, 97, 72)}
    return np.array(sorted(pairs))


def symmetric(p: int, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    matrix = np.zeros((p, p))
    matrix[pairs[:, 0], pairs[:, 1]] = weights
    return matrix + matrix.T


def with_smallest_eigenvalue(matrix: np.ndarray, value: float) -> np.ndarray:
    return matrix + (value - np.linalg.eigvalsh(matrix)[0]) * np.eye(len(matrix))


def gaussian(rng: Generator, precision: np.ndarray, n: int) -> Drawn:
    root = np.linalg.cholesky(precision)
    data = np.linalg.solve(root.T, rng.standard_normal((len(precision), n))).T
    scale = np.sqrt(np.diag(precision))
    return data, np.triu(-precision / np.outer(scale, scale), 1)


def ggm_random(rng: Generator, p: int, n: int) -> Drawn:
    edges = symmetric(p, random_pairs(rng, p, p), signed(rng, p, 3, 4))
    return gaussian(rng, with_smallest_eigenvalue(edges, 1.0), n)


def ggm_hub(rng: Generator, p: int, n: int) -> Drawn:
    pairs = hub_pairs(rng, p)
    edges = symmetric(p, pairs, signed(rng, len(pairs), 0.5, 1))
    return gaussian(rng, with_smallest_eigenvalue(edges, 0.2), n)


def ggm_band(rng: Generator, p: int, n: int) -> Drawn:
    """An AR(2) process: neighbours are strongly correlated, which is hard for samplers."""
    root = np.eye(p) - 1.2 * np.eye(p, k=-1) + 0.4 * np.eye(p, k=-2)
    return gaussian(rng, root.T @ root, n)


def ising(rng: Generator, p: int, n: int) -> Drawn:
    """0/1 values from n independent Gibbs chains; the fields keep each mean near one half."""
    pairs = random_pairs(rng, p, 3 * p // 2)
    coupling = symmetric(p, pairs, signed(rng, len(pairs), 0.8, 1.6))
    field = -coupling.sum(axis=1) / 2
    neighbours = [np.flatnonzero(row) for row in coupling]
    x = rng.integers(2, size=(p, n)).astype(float)
    for _ in range(300):
        for j, near in enumerate(neighbours):
            x[j] = rng.logistic(size=n) < field[j] + coupling[j, near] @ x[near]
    return x.T.astype(int), np.triu(coupling, 1)


def dag(rng: Generator, p: int, n: int, degree: int) -> Drawn:
    """A linear Gaussian network, columns shuffled and standardised to hide the causal order."""
    pairs = random_pairs(rng, p, degree * p // 2)
    arcs = np.zeros((p, p))
    arcs[pairs[:, 0], pairs[:, 1]] = signed(rng, len(pairs), 0.3, 0.9)
    x = rng.standard_normal((p, n))
    for j in range(p):
        parents = np.flatnonzero(arcs[:, j])
        x[j] += arcs[parents, j] @ x[parents]
    order = rng.permutation(p)
    return (x / x.std(axis=1, keepdims=True))[order].T, arcs[np.ix_(order, order)]


CASES = {
    "ggm-random-100": (ggm_random, 100, 250),
    "ggm-band-200": (ggm_band, 200, 400),
    "ggm-hub-500": (ggm_hub, 500, 250),
    "ggm-random-1000": (ggm_random, 1000, 250),
    "ggm-hub-1000": (ggm_hub, 1000, 1000),
    "ising-100": (ising, 100, 1000),
    "ising-1000": (ising, 1000, 1000),
    "dag-100": (dag, 100, 1000, 4),
    "dag-1000": (dag, 1000, 1000, 3),
}


def make(name: str, seed: int) -> Drawn:
    """The n x p data, and a p x p matrix whose entry [source, target] is the true weight."""
    generate, *sizes = CASES[name]
    return generate(np.random.default_rng(seed), *sizes)
