import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from scipy.special import log_expit, logsumexp

import dgm
from dgm.networks import Network
from dgm.scores import graph_score, node_scores


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 600))
    group = np.digitize(x + rng.logistic(size=600), [-1, 1])
    flag = x + (group == 1) + rng.logistic(size=600) > 0.5
    rating = np.digitize(z + flag + rng.logistic(size=600), [-1, 0, 1, 2])
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "noise": noise,
            "group": np.array(list("bac"))[group],
            "flag": flag,
            "rating": rating,
        }
    )


ARCS = [("x", "group"), ("x", "flag"), ("group", "flag"), ("z", "rating"), ("flag", "rating")]


def test_the_likelihood_scores_are_those_of_the_fitted_network(data):
    network = Network.fit(data, ARCS, estimator="ml")
    likelihood = network.log_likelihood(data)
    assert graph_score(data, ARCS, "loglik") == approx(likelihood, abs=1e-3)
    assert graph_score(data, ARCS, "bic") == approx(
        likelihood - network.parameter_count * np.log(600) / 2, abs=1e-3
    )


def test_a_logistic_node_scores_its_evidence(data):
    grid, x = np.linspace(-2, 2, 81), stats.zscore(data.x.to_numpy(), ddof=1)
    signs = np.where(data.flag, 1, -1)
    likelihood = log_expit(signs * (grid[:, None, None] + grid[:, None] * x)).sum(axis=2)
    prior = stats.norm(0, 3).logpdf(grid) + np.log(grid[1] - grid[0])
    assert node_scores(data, [("x", "flag")])["flag"] == approx(
        logsumexp(likelihood + prior + prior[:, None]), abs=0.05
    )


def test_a_faint_parent_costs_about_what_a_full_fit_would_charge(data):
    for child in ("flag", "group"):
        arcs = [("x", child), ("noise", child), ("z", child)]
        assert node_scores(data, arcs)[child] == approx(node_scores(data, arcs, "bge")[child], abs=1)


def test_the_score_does_not_depend_on_labels_units_or_column_order(data):
    other = data.assign(
        group=data.group.map({"a": "r", "b": "q", "c": "p"}), flag=~data.flag, x=-1e3 * data.x
    )
    arcs = [*ARCS, ("group", "noise")]
    found, expected = (node_scores(each, arcs).drop("x").to_dict() for each in (other.iloc[:, ::-1], data))
    assert found == approx(expected, abs=0.02)


def test_ratings_keep_their_order_and_codes_do_not():
    simulation = dgm.simulate("dag", p=12, n=600, seed=1)
    ratings = simulation.data.apply(lambda x: np.digitize(stats.zscore(x), [-1.2, -0.5, 0, 0.5, 1.2]))
    ordered, tabled = (dgm.fit(ratings, "search", workers=1, score=score) for score in ("auto", "bdeu"))
    true = set(map(frozenset, simulation.truth[["source", "target"]].to_numpy()))
    hits = [len(true & set(map(frozenset, run.network().arcs))) for run in (ordered, tabled)]
    assert hits[0] > max(hits[1], 0.8 * len(true))
    assert "Ordinal" in {type(node).__name__ for node in ordered.network().nodes.values()}
    shuffled = ratings.apply(lambda x: np.array([0, 4, 2, 5, 1, 3])[x])
    assert dgm.fit(shuffled, "search", workers=1).info["score"] == "bdeu"


def test_an_arc_that_no_family_has_room_for_is_announced():
    x = np.random.default_rng(0).normal(size=3000)
    data = pd.DataFrame({"x": x, "zone": pd.Categorical([f"z{k}" for k in np.argsort(np.argsort(x)) // 20])})
    with pytest.warns(dgm.DgmWarning, match="Arcs into 'zone' may be missing"):
        dgm.fit(data, "search", workers=1, categorical="zone", knowledge={"tiers": ["x", "zone"]})


def test_a_column_that_is_constant_in_a_small_group_by_chance_gets_no_arc():
    rng = np.random.default_rng(0)
    rare = {f"b{j}": rng.random(300) < 0.05 for j in range(10)}
    mostly_zero = {f"z{j}": rng.exponential(size=300) * (rng.random(300) < 0.2) for j in range(10)}
    assert len(dgm.fit(pd.DataFrame(rare | mostly_zero), "search", workers=1).edges()) <= 1


@pytest.mark.parametrize("target", ["flag", "rating"])
def test_weights_among_categories_are_the_log_odds_of_the_network(data, target):
    arcs = [(name, target) for name in ("flag", "rating", "high") if name != target]
    table = data.assign(high=data.z > 0)[["high", "flag", "rating"]]
    result = dgm.fit(table.assign(x=data.noise), "search", workers=1, knowledge={"required_arcs": arcs})
    weights = result.edges().set_index(["source", "target"]).weight
    for arc in arcs:
        assert weights[arc] == approx(result.network()[target].offsets[arc[0]][1], rel=1e-3)
