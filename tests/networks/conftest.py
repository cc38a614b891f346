from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

from dgm.networks import Discrete, Gaussian, Logistic, Network, Ordinal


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


@pytest.fixture(scope="session")
def clinic():
    """One continuous root, so that any answer is a sum over states and an integral in one dimension."""
    return Network(
        [
            Discrete("sex", ["f", "m"], [0.4, 0.6]),
            Gaussian("risk", 1, 1.5, offsets={"sex": [0, -1]}),
            Logistic("treated", ["no", "yes"], -0.5, coefficients={"risk": 1.2}),
            Logistic(
                "ward",
                list("abc"),
                [0.2, -0.3],
                coefficients={"risk": [0.5, -0.7]},
                offsets={"sex": [[0, 0], [1, -1]]},
            ),
            Ordinal("pain", [1, 2, 3], [-1, 1], coefficients={"risk": 0.8}, offsets={"treated": [0, -1.5]}),
        ]
    )


@pytest.fixture(scope="session")
def clinic_worlds():
    """The clinic's joint distribution on a grid of risks, from the formulas. `do` fixes the treatment."""

    def tabulate(do=None):
        risks, parts = np.linspace(-9, 10, 761), []
        for sex, treated, ward, pain in product(range(2), range(2), range(3), range(3)):
            treatment = expit((2 * treated - 1) * (1.2 * risks - 0.5)) if do is None else treated == do
            wards = softmax([0 * risks, 0.2 + 0.5 * risks + sex, -0.3 - 0.7 * risks - sex], axis=0)
            below = expit(np.array([[-np.inf], [-1], [1], [np.inf]]) - 0.8 * risks + 1.5 * treated)
            density = [0.4, 0.6][sex] * stats.norm(1 - sex, 1.5).pdf(risks)
            p = density * treatment * wards[ward] * (below[pain + 1] - below[pain]) * (risks[1] - risks[0])
            labels = {
                "sex": "fm"[sex],
                "treated": ["no", "yes"][treated],
                "ward": "abc"[ward],
                "pain": pain + 1,
            }
            parts.append(pd.DataFrame(labels | {"risk": risks.round(3), "p": p}))
        return pd.concat(parts)

    def answer(name, given, do=None):
        rows = tables[do]
        for key, value in given.items():
            rows = rows[rows[key] == value]
        shares = rows.groupby(name)["p"].sum() / rows["p"].sum()
        if name != "risk":
            return shares.to_dict()
        mean = shares @ shares.index
        return {"mean": mean, "sd": np.sqrt(shares @ (shares.index - mean) ** 2)}

    tables = {do: tabulate(do) for do in (None, 0, 1)}
    answer.table = tables[None]
    return answer
