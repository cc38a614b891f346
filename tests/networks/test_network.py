import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import dgm
from dgm.networks import Discrete, Gaussian, Network

COIN = Discrete("coin", ["h", "t"], [0.5, 0.5])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([], "one or more"),
        ([COIN, COIN], "More than one variable is called 'coin'"),
        ([Discrete("a", [0, 1], [0.5, 0.6])], "sum to 1"),
        ([Discrete("a", [0, 1], [1.5, -0.5])], "sum to 1"),
        ([Discrete("a", [0, 1], [np.nan, 1])], "finite"),
        ([COIN, Discrete("a", [0, 1], [[1, 0], [0.2, 0.2]], "coin")], "for coin=t"),
        ([COIN, Discrete("a", [0, 1], [0.5, 0.5], "coin")], r"shape \(2, 2\)"),
        ([COIN, Discrete("a", [0, 1], {"h": [1, 0]}, "coin")], "no entry for coin=t"),
        ([COIN, Discrete("a", [0], np.ones((2, 2, 1)), ["coin", "coin"])], "same parent twice"),
        ([Discrete("a", [0, 1], np.eye(2), "b")], "no variable 'b'"),
        ([Discrete("a", [0, 1], np.eye(2), "b"), Discrete("b", [0, 1], np.eye(2), "a")], "cycle"),
        ([Gaussian("x"), Discrete("a", [0, 1], np.eye(2), "x")], "continuous 'x'"),
        ([COIN, Gaussian("x", coefficients={"coin": 1})], "use by="),
        ([Gaussian("x", sd=0)], "positive"),
        ([Gaussian("x", knots=[(0, 1), (1, 0)])], "rise"),
    ],
)
def test_bad_networks(nodes, message):
    with pytest.raises(dgm.InputError, match=message):
        Network(nodes)


def test_a_huge_table_is_refused_before_it_is_allocated():
    parents = [Discrete(f"p{i}", range(10), np.full(10, 0.1)) for i in range(15)]
    with pytest.raises(dgm.InputError, match=r"table of 'child'.*too large"):
        Network([*parents, Gaussian("child", by=[parent.name for parent in parents])])


def test_states_may_be_typed_as_text():
    node = Discrete("a", [True, 2, 2.5, "Yes", "007", "7"], None)
    typed = ["true", np.True_, "2", 2.0, "2.50", " yes", "007", 7]
    assert list(map(node.position, typed)) == [0, 0, 1, 1, 2, 3, 4, 5]
    with pytest.raises(dgm.InputError, match="no state"):
        node.position("7.0")


def test_parameter_count(fuel_gauge):
    assert fuel_gauge.parameter_count == 6
    assert Network([COIN, Gaussian("x"), Gaussian("y", 0, 1, {"x": 1}, "coin")]).parameter_count == 1 + 2 + 6


def test_tables_cannot_change_under_a_cached_tree(fuel_gauge):
    with pytest.raises(ValueError, match="read-only"):
        fuel_gauge["fuel"].table[0] = 1


@given(st.integers(0, 2**32))
def test_samples_follow_the_joint_distribution(random_network, worlds, seed):
    network, n = random_network(seed, 3, 2, zeros=0.3), 20_000
    data = network.sample(n, seed=seed)
    assert list(data) == network.names
    for states, p, mean, covariance in worlds(network):
        rows = data[np.all([data[name] == state for name, state in states.items()], axis=0)]
        assert abs(len(rows) - n * p) <= 5 * np.sqrt(n * p) + 3 * (p > 0)
        if len(rows) > 500:
            white = np.linalg.solve(np.linalg.cholesky(covariance), (rows[list(network.gaussian)] - mean).T)
            assert np.abs(white @ white.T / len(rows) - np.eye(2)).max() < 7 / np.sqrt(len(rows))


@pytest.mark.parametrize("states", [13, 300])
def test_samples_of_many_states(states):
    p = np.arange(states) % 3 / (np.arange(states) % 3).sum()
    network = Network([Discrete("a", range(states), p), Discrete("copy", range(states), np.eye(states), "a")])
    data = network.sample(50_000)
    counts = np.bincount(data.a, minlength=states)
    assert not counts[p == 0].any()
    assert stats.chisquare(counts[p > 0], 50_000 * p[p > 0]).pvalue > 0.001
    assert data.a.equals(data["copy"])


def test_samples_depend_on_the_seed_alone(fuel_gauge):
    assert fuel_gauge.sample(200, seed=1).equals(fuel_gauge.sample(200, seed=1))
    assert not fuel_gauge.sample(200, seed=1).equals(fuel_gauge.sample(200, seed=2))
    assert fuel_gauge.sample(0).shape == (0, 3)


def test_log_likelihood_with_and_without_missing_cells():
    network = Network([Discrete("a", [1, 2], [0.25, 0.75]), Gaussian("x", {1: 0, 2: 3}, [1, 2], by="a")])
    data = pd.DataFrame({"x": [0.5, 1, np.nan, 2, np.nan], "a": [1, 2, 1, None, None], "other": "ignored"})
    first, second = stats.norm(0, 1).pdf, stats.norm(3, 2).pdf
    expected = np.log([0.25 * first(0.5), 0.75 * second(1), 0.25, 0.25 * first(2) + 0.75 * second(2), 1])
    assert network.log_likelihood(data, by_row=True) == approx(expected)
    assert network.log_likelihood(data) == approx(expected.sum())
    for bad, message in [(data[["x"]], "'a'"), (data.assign(a=3), "no state"), (data.assign(x="?"), "holds")]:
        with pytest.raises(dgm.InputError, match=message):
            network.log_likelihood(bad)


def test_reference_separations(shared):
    folder = shared / "reference" / "directed"
    network = dgm.read_network(folder / "alarm.bif")
    for row in pd.read_csv(folder / "alarm_dsep.csv", keep_default_na=False).itertuples():
        assert network.d_separated(row.x, row.y, given=row.given.split()) == row.separated
