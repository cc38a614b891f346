import json
import math
import pickle
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import dgm
from dgm.networks import Discrete, Gaussian, Network
from dgm.networks.inference import exact
from dgm.networks.inference.triangulation import _eliminate

seeds = st.integers(0, 2**32)


def some_evidence(network, seed):
    """States drawn uniformly, so that some of them are impossible together."""
    rng = np.random.default_rng(seed)
    chosen = [name for name in network.names if rng.random() < 0.35]
    return {n: str(rng.choice(network[n].states)) if n in network.discrete else rng.normal() for n in chosen}


def conditioned(network, worlds, evidence):
    """By the textbook: each world's states, weight, and Gaussian moments given the evidence."""
    names = list(network.gaussian)
    seen = [i for i, name in enumerate(names) if name in evidence]
    values = np.array([evidence[names[i]] for i in seen])
    for states, p, mean, covariance in worlds(network):
        if all(states.get(name, state) == state for name, state in evidence.items()):
            if seen:
                among = covariance[np.ix_(seen, seen)]
                p *= stats.multivariate_normal.pdf(values, mean[seen], among)
                gain = np.linalg.solve(among, covariance[seen]).T
                mean, covariance = mean + gain @ (values - mean[seen]), covariance - gain @ covariance[seen]
            yield states, p, mean, covariance


def test_fuel_gauge(fuel_gauge):
    assert fuel_gauge.query("fuel", {"gauge": "empty"})["fuel"]["none"] == approx(0.081 / 0.315)
    assert fuel_gauge.query("fuel", {"gauge": "empty", "battery": "flat"})["fuel"]["none"] == approx(1 / 9)
    assert fuel_gauge.probability({"gauge": "empty"}) == approx(0.315)
    assert fuel_gauge.probability({"gauge": "full", "battery": "fine", "fuel": "none"}) == approx(0.018)
    assert fuel_gauge.d_separated("battery", "fuel")
    assert not fuel_gauge.d_separated("battery", "fuel", given=["gauge"])
    assert pickle.loads(pickle.dumps(fuel_gauge)).query() == fuel_gauge.query()


@settings(max_examples=120)
@given(seeds, st.integers(0, 5), st.integers(0, 4), st.sampled_from([0, 0.6]), st.integers(1, 2))
def test_every_query_matches_enumeration(random_network, worlds, seed, discrete, gaussian, zeros, fewest):
    network = random_network(seed, discrete if gaussian else discrete + 1, gaussian, zeros, fewest)
    evidence = some_evidence(network, seed)
    states, weights, means, covariances = zip(*conditioned(network, worlds, evidence), strict=True)
    assert network.probability(evidence) == approx(sum(weights), rel=1e-8, abs=0)
    if sum(weights) == 0:
        for ask in (network.query, network.most_probable, lambda given: network.joint(["d0"], given)):
            with pytest.raises(dgm.InputError, match="impossible"):
                ask(given=evidence)
        return
    weights, means, covariances = np.array(weights) / sum(weights), np.array(means), np.array(covariances)
    answer = network.query(given=evidence)
    for name, node in network.discrete.items():
        expected = {state: weights @ [row[name] == state for row in states] for state in node.states}
        assert answer[name] == approx(expected, abs=1e-9)
        assert network.query(name, evidence)[name] == approx(expected, abs=1e-9)
    if names := list(network.discrete)[::-2]:
        for combination, p in network.joint(names, evidence).items():
            assert p == approx(
                weights @ [tuple(map(row.get, names)) == combination for row in states], abs=1e-9
            )
    if names := list(network.gaussian):
        mean = weights @ means
        covariance = np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)
        assert [answer[name]["mean"] for name in names] == approx(mean, abs=1e-7)
        assert [answer[name]["sd"] ** 2 for name in names] == approx(covariance.diagonal(), abs=1e-7)
        joint = network.joint(names, evidence)
        assert list(joint["mean"].values()) == approx(mean, abs=1e-7)
        assert np.array([list(r.values()) for r in joint["covariance"].values()]) == approx(
            covariance, abs=1e-7
        )
    hidden = [i for i, name in enumerate(network.gaussian) if name not in evidence]
    peaks = weights / np.sqrt(np.linalg.det(math.tau * covariances[:, hidden][:, :, hidden]))
    best = network.most_probable(evidence)
    assert best | evidence == best
    assert network.probability(best) / network.probability(evidence) == approx(peaks.max(), rel=1e-7)


@pytest.mark.parametrize("name", ["alarm", "hepar2", "andes"])
@pytest.mark.parametrize("whole", [True, False])
def test_reference_marginals(shared, monkeypatch, name, whole):
    monkeypatch.setattr(exact, "WHOLE_CELLS", exact.WHOLE_CELLS if whole else 1)
    folder = shared / "reference" / "directed"
    network = dgm.read_network(folder / f"{name}.bif")
    for case in json.loads((folder / f"marginals_{name}.json").read_text()):
        answer = network.query(given=case["evidence"])
        assert math.exp(answer.log_evidence) == approx(case["evidence_probability"], rel=1e-11, abs=0)
        found = [p for variable in case["marginals"] for p in answer[variable].values()]
        assert np.abs(found - np.concatenate(list(case["marginals"].values()))).max() < 1e-12


def test_the_tree_is_built_once(fuel_gauge, monkeypatch):
    fuel_gauge.query()
    monkeypatch.setattr("dgm.networks.inference.junction.clique_tree", None)
    assert fuel_gauge.query("fuel", {"gauge": "empty"})["fuel"]["none"] == approx(0.257, abs=5e-4)


def witnesses(count):
    tell = [[0.999, 0.001], [0.001, 0.999]]
    return [
        Discrete("cause", [0, 1], [0.3, 0.7]),
        *(Discrete(f"w{i}", [0, 1], tell, "cause") for i in range(count)),
    ]


def test_evidence_too_small_for_a_float_is_not_impossible():
    # The first half alone would round one state of the cause to zero.
    evidence = {f"w{i}": int(i < 300) for i in range(600)}
    network = Network(witnesses(600))
    answer = network.query("cause", evidence)
    assert answer["cause"] == approx({0: 0.3, 1: 0.7})
    assert answer.log_evidence == approx(300 * math.log(0.999 * 0.001))
    assert network.most_probable(evidence)["cause"] == 1

    network = Network([*witnesses(300), Discrete("proof", [0, 1], np.eye(2), "cause")])
    evidence = {f"w{i}": 1 for i in range(300)} | {"proof": 0}
    assert network.query("cause", evidence)["cause"] == {0: 1, 1: 0}
    with pytest.raises(dgm.InputError, match="impossible"):
        network.query(given=evidence | {"cause": 1})


def grid(side):
    def node(i, j):
        parents = [f"n{a}_{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        on = 0.2 + 0.3 * np.indices((2,) * len(parents)).sum(axis=0)
        return Discrete(f"n{i}_{j}", ["off", "on"], np.stack([1 - on, on], axis=-1), parents)

    return Network(node(i, j) for i in range(side) for j in range(side))


def test_a_clique_past_the_limit_is_refused_or_estimated():
    network = grid(30)
    with pytest.raises(dgm.InputError, match=r"too much memory: 'n\d+_\d+'"):
        network.query("n29_29", method="exact")
    with pytest.raises(dgm.InputError, match="too much memory"):
        network.most_probable()
    with pytest.warns(dgm.DgmWarning, match="likelihood weighting"):
        answer = network.query("n29_29", samples=4000)
    assert (
        abs(answer["n29_29"]["on"] - 0.5) < 4 * answer.errors["n29_29"]["on"]
    )  # p = 0.2 + 0.6 p, far inside
    assert network.query("n0_1", method="exact")["n0_1"]["on"] == approx(0.26)


def test_marginals_stay_exact_if_each_variable_has_few_ancestors():
    # Every pair of roots has a child, so one tree for all would need a clique of 2^30 cells.
    roots = [Discrete(f"r{i}", [0, 1], [0.5, 0.5]) for i in range(30)]
    both = [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]
    children = [Discrete(f"c{i}_{j}", [0, 1], both, [f"r{i}", f"r{j}"]) for i in range(30) for j in range(i)]
    answer = Network(roots + children).query(given={"c1_0": 1}, method="exact")
    assert (answer["c5_0"][1], answer["c9_5"][1]) == approx((0.5, 0.25))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_elimination_adds_the_fewest_edges(weighted, seed):
    rng, names = np.random.default_rng(seed), [f"v{i}" for i in range(25)]
    sizes = {name: int(rng.integers(2, 5)) for name in names}
    scopes = [tuple(rng.choice(names, 3, replace=False).tolist()) for _ in range(20)]
    joined = {pair for scope in scopes for pair in permutations(scope, 2)}

    def fill(name):
        missing = set(permutations([b for a, b in joined if a == name], 2)) - joined
        return sum(sizes[a] * sizes[b] if weighted else 1 for a, b in missing)

    order = _eliminate(sizes, scopes, 2**60, weighted)
    for step, (name, others) in enumerate(order.items()):
        assert fill(name) == min(map(fill, list(order)[step:]))
        joined = {pair for pair in joined if name not in pair} | set(permutations(others, 2))


def test_a_nearly_deterministic_node_keeps_its_digits():
    network = Network(
        [Gaussian("x", 1e6, 1), Gaussian("copy", 0, 1e-9, {"x": 1}), Gaussian("y", 0, 1, {"copy": 1})]
    )
    answer = network.query("x", {"y": 1e6 + 2})["x"]
    assert (answer["mean"] - 1e6, answer["sd"]) == approx((1, math.sqrt(0.5)), abs=1e-6)
    with pytest.raises(dgm.InputError, match="too extreme"):
        network.query("x", {"y": 1e300})


@pytest.mark.parametrize("seed", range(5))
def test_the_covariance_is_the_same_a_few_columns_at_a_time(random_network, monkeypatch, seed):
    def answers():
        network, given = random_network(seed, 2, 12), {"g6": 0.5, "g2": -1}
        joint = network.joint(list(network.gaussian), given)["covariance"]
        sds = [network.query(given=given)[name]["sd"] for name in joint]
        assert np.square(sds) == approx([row[name] for name, row in joint.items()])
        return [cell for row in joint.values() for cell in row.values()]

    whole = answers()
    monkeypatch.setattr("dgm.networks.inference.gaussian.WIDTH", 3)
    assert answers() == approx(whole)


def test_a_long_gaussian_chain_is_exact():
    steps = [Gaussian(f"x{i}", 1, 1, {f"x{i - 1}": 1}) for i in range(1, 6000)]
    answer = Network([Gaussian("x0"), *steps]).query("x5999", {"x99": 0}, method="exact")
    assert answer["x5999"] == approx({"mean": 5900, "sd": math.sqrt(5900)})


def test_a_transformed_variable_speaks_in_its_own_units():
    scores = np.linspace(-7, 7, 701)
    knots = np.column_stack([np.exp(scores), scores])
    network = Network([Gaussian("x", knots=knots), Gaussian("y", 0, 0.5, {"x": 0.8}, knots=knots)])
    y = stats.lognorm(0.5, scale=2**0.8)
    assert network.query("y", {"x": 2})["y"] == approx({"mean": y.mean(), "sd": y.std()}, rel=1e-3)
    assert network.probability({"x": 2, "y": 3}) == approx(stats.lognorm(1).pdf(2) * y.pdf(3), rel=0.03)
    assert network.most_probable({"x": 2})["y"] == approx(y.median(), rel=1e-3)
    assert stats.kstest(network.sample(5000).x, stats.lognorm(1).cdf).pvalue > 0.001
    estimate = network.query("y", {"x": 2}, method="weighting")
    assert abs(estimate["y"]["mean"] - y.mean()) < 4 * estimate.errors["y"]["mean"]
    assert estimate.log_evidence == approx(network.log_probability({"x": 2}))
    with pytest.raises(dgm.InputError, match="normal scores"):
        network.joint(["x", "y"])


def test_weighting_has_the_errors_that_it_reports(random_network, monkeypatch):
    monkeypatch.setattr("dgm.networks.sampling.BATCH_CELLS", 20_000)
    network, evidence = random_network(3, 3, 3), {"g2": 0.5, "d2": "a"}
    truth = network.query(["d0", "g0"], evidence)
    runs = [
        network.query(list(truth), evidence, method="weighting", samples=3000, seed=s) for s in range(150)
    ]
    for name, key in [("d0", "a"), ("g0", "mean"), ("g0", "sd")]:
        z = np.array([(run[name][key] - truth[name][key]) / run.errors[name][key] for run in runs])
        assert abs(z.mean()) < 0.3
        assert 0.8 < z.std() < 1.25
    assert np.mean([run.log_evidence for run in runs]) == approx(truth.log_evidence, abs=0.02)


def test_weighting_owns_up_to_rare_evidence():
    network = Network([Gaussian("x"), Gaussian("y", 0, 0.01, {"x": 1}), Discrete("never", [0, 1], [1, 0])])
    with pytest.warns(dgm.DgmWarning, match="worth only"):
        network.query("x", {"y": 4}, method="weighting", samples=1000)
    with pytest.raises(dgm.InputError, match="None of 1,000 samples"):
        network.query("x", {"never": 1}, method="weighting", samples=1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": "Fuel"}, "Did you mean 'fuel'.*'gauge', 'battery', 'fuel'"),
        ({"given": {"petrol": "none"}}, "no variable 'petrol'"),
        ({"given": {"fuel": "lots"}}, "Its states are 'some', 'none'"),
        ({"given": ["fuel"]}, "must map"),
        ({"method": "gibbs"}, "exact"),
        ({"samples": 0}, "samples"),
    ],
)
def test_bad_queries(fuel_gauge, arguments, message):
    with pytest.raises(dgm.InputError, match=message):
        fuel_gauge.query(**arguments)
