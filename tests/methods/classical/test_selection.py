from math import comb, log

import numpy as np
import pytest
from scipy import stats

import dgm
from dgm.methods.penalised.regressions import binary_gain_limit
from dgm.methods.penalised.selection import model_cost

penalised = pytest.mark.parametrize("method", ["lasso", "scaled-lasso", "glasso"])


def test_the_cost_is_the_extended_bics():
    expected = [k * log(50) + 2 * 0.7 * log(comb(40, k)) for k in (0, 1, 9)]
    np.testing.assert_allclose(model_cost(np.array([0, 1, 9]), 40, 50, 0.7), expected)


@penalised
@pytest.mark.parametrize("selection", ["cv", "stars"])
def test_resampling_finds_a_chain(fit, chain, pairs, method, selection):
    found = pairs(fit(chain(300, 60, strength=0.5), method, selection=selection))
    truth = {(j, j + 1) for j in range(59)}
    assert 2 * len(found & truth) / (len(found) + len(truth)) > 0.85


@pytest.mark.parametrize(
    ("method", "selection"), [("glasso", "ebic"), ("scaled-lasso", "ebic"), ("lasso", "cv")]
)
def test_the_path_is_kept_and_its_choice_can_be_repeated(fit, chain, pairs, method, selection):
    x = chain(150, 20)
    result = fit(x, method, selection=selection)
    path = result.tables["path"]
    (chosen,) = path[path.chosen].itertuples()
    assert chosen.criterion == pytest.approx(path.criterion.min())
    assert chosen.penalty == result.info["penalty"] > path.penalty.min()
    assert pairs(fit(x, method, penalty=chosen.penalty)) == pairs(result)


def test_the_graphs_criterion_is_that_of_least_squares_refits(fit, chain):
    x = chain(80, 6)
    result = fit(x, "glasso", ebic_gamma=0)
    z, joined = (x - x.mean(0)) / x.std(0), (result.precision().toarray() != 0) & ~np.eye(6, dtype=bool)
    expected = joined.sum() / 2 * log(80)
    for j, row in enumerate(joined):
        variance = np.var(z[:, j] - z[:, row] @ np.linalg.lstsq(z[:, row], z[:, j])[0])
        expected += (80 - 2 - row.sum() / 2) * log(variance) / 2
    assert result.tables["path"].criterion.min() == pytest.approx(expected)


def test_weak_edges_are_kept_as_well_as_by_the_universal_penalty(fit):
    for seed in range(3):
        simulation = dgm.simulate(graph="hub", p=300, n=200, seed=seed)
        chosen, universal = (
            dgm.compare(fit(simulation.data, "glasso", penalty=penalty), simulation)["f1"]
            for penalty in (None, (2 * log(300) / 200) ** 0.5)
        )
        assert chosen > universal - 0.02


def test_a_near_copy_does_not_end_the_path(fit, chain, pairs):
    x = chain(300, 30, strength=0.4)
    found = pairs(fit(np.c_[x, x[:, 0] + 0.01 * x[::-1, 0]], "glasso"))
    assert {(0, 30), (10, 11), (20, 21)} <= found


def test_strong_correlations_do_not_leave_the_graph_empty(fit, reference):
    assert len(fit(reference("ecoli"), "glasso").edges()) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": 0.1, "selection": "cv"}, "Give one of them"),
        ({"folds": 3}, "only with --selection cv"),
        ({"selection": "stars", "ebic_gamma": 1}, "only with --selection ebic"),
        ({"penalty": -1}, "Invalid --penalty"),
        ({"l1_ratio": 0}, "Give --penalty"),
    ],
)
def test_options_that_conflict_are_refused(fit, chain, options, message):
    with pytest.raises(dgm.InputError, match=message):
        fit(chain(30, 4), "glasso", **options)


@penalised
def test_a_covariance_matrix_cannot_be_resampled(fit, chain, method):
    with pytest.raises(dgm.InputError, match="resamples rows"):
        fit(np.cov(chain(50, 5).T), method, covariance=50, selection="cv")


@penalised
def test_stars_finds_next_to_nothing_in_noise_and_keeps_a_lone_edge(fit, pairs, method):
    x = np.random.default_rng(0).standard_normal((50, 100))
    assert len(fit(x, method, selection="stars").edges()) <= 2
    x[:, 1] += 2 * x[:, 0]
    found = pairs(fit(x, method, selection="stars"))
    assert (0, 1) in found and len(found) <= 4


@pytest.mark.parametrize(("n", "p"), [(10, 30), (14, 100)])
def test_columns_that_agree_by_chance_are_not_joined(fit, n, p):
    for seed in range(5):
        assert fit(np.random.default_rng(seed).integers(2, size=(n, p)), "lasso").edges().empty


@pytest.mark.parametrize(("n", "ones"), [(10, 5), (30, 3), (200, 100)])
def test_a_binary_nodes_gain_is_limited_by_the_exact_test(n, ones):
    assert binary_gain_limit(n, ones) == pytest.approx(stats.chi2.isf(2 / comb(n, ones), 1), abs=0.25)


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_many_near_copies_are_joined(fit):
    """One step of the path goes from no edge to a clique, whose edges cost more than they gain."""
    x = np.random.default_rng(0).standard_normal((60, 200))
    x[:, 1:180] = x[:, :1] + 0.02 * x[:, 1:180]
    edges = fit(x, "glasso", remove_factors=0).estimate.edges
    assert edges.target.max() < 180
    assert len(np.union1d(edges.source, edges.target)) > 160
