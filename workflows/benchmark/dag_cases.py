"""Dense DAGs and time series with a known graph. Columns are standardised and shuffled.

er-P-D, sf-P-D  a DAG on P variables with average degree D, Erdos-Renyi or scale-free; 1,000 rows
var-P           500 times of P series; the source `v3@2` is v3 two steps earlier
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from workflows.benchmark.cases import signed

Drawn = tuple[np.ndarray, pd.DataFrame]


def erdos_renyi(rng: Generator, p: int, degree: int) -> np.ndarray:
    """Entry [i, j] is true for an arc from i to a later j."""
    return np.triu(rng.random((p, p)) < degree / (p - 1), 1)


def scale_free(rng: Generator, p: int, degree: int) -> np.ndarray:
    """Preferential attachment, directed by a random order, so hubs have many parents too."""
    links, joined = degree // 2, np.zeros((p, p), bool)
    for new in range(links, p):
        appeal = np.maximum(joined[:new].sum(axis=1), 1)
        old = rng.choice(new, links, replace=False, p=appeal / appeal.sum())
        joined[new, old] = joined[old, new] = True
    order = rng.permutation(p)
    return np.triu(joined[np.ix_(order, order)], 1)


def _shuffled(rng: Generator, data: np.ndarray, weights: np.ndarray) -> Drawn:
    """Row `lag * p + i` of `weights` stands for variable i at that lag."""
    p = data.shape[1]
    column = rng.permutation(p)
    names = [f"v{column[i % p]}" + (f"@{i // p}" if i >= p else "") for i in range(len(weights))]
    arcs = [(names[i], names[j], weights[i, j]) for i, j in np.argwhere(weights)]
    standard = (data - data.mean(axis=0)) / data.std(axis=0)
    return standard[:, np.argsort(column)], pd.DataFrame(arcs, columns=["source", "target", "weight"])


def linear_dag(rng: Generator, arcs: np.ndarray) -> Drawn:
    """Weights are from 0.25 to 1, with either sign, and the noise variances from 0.5 to 2."""
    p, weights = len(arcs), arcs * signed(rng, arcs.size, 0.25, 1).reshape(arcs.shape)
    noise = rng.standard_normal((1000, p)) * np.sqrt(rng.uniform(0.5, 2, p))
    return _shuffled(rng, np.linalg.solve(np.eye(p) - weights.T, noise.T).T, weights)


def autoregression(rng: Generator, p: int) -> Drawn:
    """Each series follows its own past, and there are about p / 2 cross links at each of lags 0, 1 and 2."""
    while True:
        past = (rng.random((2 * p, p)) < 0.5 / p) * signed(rng, 2 * p * p, 0.2, 0.5).reshape(2 * p, p)
        np.fill_diagonal(past[:p], rng.uniform(0.3, 0.8, p))
        present = erdos_renyi(rng, p, 1) * signed(rng, p * p, 0.2, 0.5).reshape(p, p)
        spread = np.linalg.inv(np.eye(p) - present)
        companion = np.hstack([past @ spread, np.eye(2 * p, p)])
        if np.abs(np.linalg.eigvals(companion)).max() < 0.95:
            break
    x = rng.standard_normal((700, p))
    for t in range(2, len(x)):
        x[t] = (x[t] + np.concatenate([x[t - 1], x[t - 2]]) @ past) @ spread
    return _shuffled(rng, x[-500:], np.vstack([present, past]))


def make(name: str, seed: int) -> Drawn:
    rng, (kind, *sizes) = np.random.default_rng(seed), name.split("-")
    if kind == "var":
        return autoregression(rng, *map(int, sizes))
    return linear_dag(rng, {"er": erdos_renyi, "sf": scale_free}[kind](rng, *map(int, sizes)))
