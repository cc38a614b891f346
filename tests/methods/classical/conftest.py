import numpy as np
import pandas as pd
import pytest

import dgm


@pytest.fixture
def fit():
    """`dgm.fit` on the values as they are."""

    def fit(data, method, **options):
        return dgm.fit(data, method=method, **{"transform": "none", "workers": 1} | options)

    return fit


@pytest.fixture
def reference(shared):
    """A reference file: the data or the edge tests as a DataFrame, and any other as a matrix."""

    def read(folder, name="data"):
        path = shared / "reference" / "undirected" / folder / f"{name}.csv"
        return pd.read_csv(path) if name in ("data", "edge_tests") else np.loadtxt(path, delimiter=",")

    return read


@pytest.fixture(scope="session")
def chain():
    """Rows of a Markov chain: each column depends directly on the one before."""

    def draw(n, p, seed=0, strength=0.6):
        x = np.random.default_rng(seed).standard_normal((n, p))
        for j in range(1, p):
            x[:, j] += strength * x[:, j - 1]
        return x

    return draw


@pytest.fixture(scope="session")
def pairs():
    """A result's edges, as pairs of column numbers."""

    def of(result, **cut):
        number = {name: j for j, name in enumerate(result.names)}
        edges = result.edges(**cut)
        return {
            tuple(sorted((number[a], number[b]))) for a, b in zip(edges.source, edges.target, strict=True)
        }

    return of
