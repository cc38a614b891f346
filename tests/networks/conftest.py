from itertools import product

import numpy as np
import pytest

from dgm.networks import Discrete, Gaussian, Network


@pytest.fixture
def fuel_gauge():
    full = {("fine", "some"): 0.8, ("fine", "none"): 0.2, ("flat", "some"): 0.2, ("flat", "none"): 0.1}
    return Network(
        [
            Discrete(
                "gauge", ["full", "empty"], {k: [p, 1 - p] for k, p in full.items()}, ["battery", "fuel"]
            ),
            Discrete("battery", ["fine", "flat"], [0.9, 0.1]),
            Discrete("fuel", ["some", "none"], [0.9, 0.1]),
        ]
    )


@pytest.fixture(scope="session")
def random_network():
    """Discrete nodes d0, d1... and Gaussian ones g0, g1..., listed in a random order."""

    def make(seed, discrete=0, gaussian=0, zeros=0.0, fewest=2):
        rng = np.random.default_rng(seed)
        sizes, nodes = {}, []

        def some(names):
            return [str(name) for name in rng.permutation(list(names))[: rng.integers(4)]]

        for j in range(discrete):
            parents, size = some(sizes), int(rng.integers(fewest, 4))
            table = rng.random([*map(sizes.get, parents), size])
            table[(rng.random(table.shape) < zeros) & (table < table.max(axis=-1, keepdims=True))] = 0
            nodes.append(Discrete(f"d{j}", list("abc"[:size]), table / table.sum(-1, keepdims=True), parents))
            sizes[f"d{j}"] = size
        for j in range(gaussian):
            by = some(sizes)[:2]
            shape = [sizes[name] for name in by]
            slopes = {name: rng.normal(size=shape) for name in some(f"g{i}" for i in range(j))}
            nodes.append(Gaussian(f"g{j}", rng.normal(size=shape), 0.5 + rng.random(shape), slopes, by))
        return Network(nodes[i] for i in rng.permutation(len(nodes)))

    return make


@pytest.fixture(scope="session")
def worlds():
    """Every combination of states, with its probability and the Gaussian nodes' mean and covariance."""

    def enumerate_(network):
        names = list(network.gaussian)
        for row in product(*(range(len(node.states)) for node in network.discrete.values())):
            at = dict(zip(network.discrete, row, strict=True))
            p = np.prod(
                [n.table[tuple(at[x] for x in (*n.parents, n.name))] for n in network.discrete.values()]
            )
            equations, intercepts, sds = np.eye(len(names)), np.zeros(len(names)), np.zeros(len(names))
            for i, node in enumerate(network.gaussian.values()):
                key = tuple(at[name] for name in node.by)
                intercepts[i], sds[i] = node.intercept[key], node.sd[key]
                for parent, slope in node.coefficients.items():
                    equations[i, names.index(parent)] = -slope[key]
            total = np.linalg.inv(equations)
            states = {name: network[name].states[i] for name, i in at.items()}
            yield states, p, total @ intercepts, total * sds**2 @ total.T

    return enumerate_
