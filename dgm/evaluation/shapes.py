"""Random graphs, as rows (i, j) with i < j. Time and memory grow with the edges, not with p squared."""

import numpy as np

HUB_MODULE, HUBS_PER_MODULE, SPOKES = 100, 3, 15
CLUSTER = 20


def _uniform(rng: np.random.Generator, p: int, count: float) -> np.ndarray:
    """Distinct pairs, from their ranks j (j - 1) / 2 + i."""
    possible = p * (p - 1) // 2
    ranks = rng.choice(possible, min(max(round(count), 0), possible), replace=False)
    j = ((1 + np.sqrt(1 + 8 * ranks)) / 2).astype(np.int64)
    return np.column_stack([ranks - j * (j - 1) // 2, j])


def random(rng: np.random.Generator, p: int, degree: float) -> np.ndarray:
    """Every pair is as likely as any other."""
    return _uniform(rng, p, degree * p / 2)


def hub(rng: np.random.Generator, p: int, degree: float) -> np.ndarray:
    """Separate modules, each with a few hubs and with random edges among its other nodes."""
    parts = []
    for start in range(0, p, HUB_MODULE):
        size = min(HUB_MODULE, p - start)
        hubs = max(1, round(HUBS_PER_MODULE * size / HUB_MODULE))
        spokes = min(SPOKES, size - hubs)
        for centre in range(hubs):
            ends = hubs + rng.choice(size - hubs, spokes, replace=False)
            parts.append(start + np.column_stack([np.full(spokes, centre), ends]))
        parts.append(start + hubs + _uniform(rng, size - hubs, degree * size / 2 - hubs * spokes))
    return np.concatenate(parts)


def band(rng: np.random.Generator, p: int, degree: float) -> np.ndarray:
    """Each node is joined to the next degree / 2."""
    lags = range(1, max(1, round(degree / 2)) + 1)
    return np.concatenate([np.column_stack([np.arange(p - lag), np.arange(lag, p)]) for lag in lags])


def scale_free(rng: np.random.Generator, p: int, degree: float) -> np.ndarray:
    """Preferential attachment (Barabási and Albert, 1999): each new node brings degree / 2 edges."""
    import networkx

    graph = networkx.barabasi_albert_graph(p, min(max(1, round(degree / 2)), p - 1), int(rng.integers(2**63)))
    return np.sort(np.array(graph.edges), axis=1)


def cluster(rng: np.random.Generator, p: int, degree: float) -> np.ndarray:
    """Separate groups, each a random graph."""
    return np.concatenate(
        [start + random(rng, min(CLUSTER, p - start), degree) for start in range(0, p, CLUSTER)]
    )


SHAPES = {"random": random, "hub": hub, "band": band, "scale-free": scale_free, "cluster": cluster}


def draw_graph(rng: np.random.Generator, shape: str, p: int, degree: float) -> np.ndarray:
    return SHAPES[shape](rng, p, degree) if degree and p > 1 else np.empty((0, 2), np.int64)
