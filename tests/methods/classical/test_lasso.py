import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import dgm
from dgm.data import correlations


def coefficients(result):
    """A row per node, with its intercept on the diagonal."""
    matrix, names = np.diag(result.nodes.intercept), pd.Index(result.names)
    terms = result.tables["coefficients"]
    matrix[names.get_indexer(terms.node), names.get_indexer(terms.neighbour)] = terms.coefficient
    return matrix


def violation(gradient, beta, penalty):
    gaps = np.where(beta == 0, abs(gradient) - penalty, abs(gradient - penalty * np.sign(beta)))
    np.fill_diagonal(gaps, 0)
    return gaps.max()


def ising_chain(n, p, coupling=1.5):
    rng, x = np.random.default_rng(0), np.zeros((n, p))
    x[:, 0] = rng.random(n) < 0.5
    for j in range(1, p):
        x[:, j] = rng.random(n) < expit(coupling * (x[:, j - 1] - 0.5))
    return x


def test_gaussian_nodes_match_glmnet(fit, reference):
    result = fit(reference("gene_expression"), "lasso", penalty=0.2)
    np.testing.assert_allclose(
        coefficients(result), reference("gene_expression", "nodewise_lasso_0.2"), atol=1e-8
    )


def test_logistic_nodes_match_glmnet(fit, reference):
    result = fit(reference("coronary"), "lasso", penalty=0.01)
    np.testing.assert_allclose(
        coefficients(result), reference("coronary", "nodewise_logistic_0.01"), atol=1e-8
    )


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("method", ["lasso", "scaled-lasso"])
@given(n=st.integers(12, 60), p=st.integers(3, 40), penalty=st.floats(0.003, 0.8), copy=st.booleans())
def test_every_node_meets_the_optimality_conditions(chain, method, n, p, penalty, copy):
    x = chain(n, p, seed=n * p, strength=0.95)
    if copy:
        x[:, -1] = x[:, 0]
    result = dgm.fit(x, method=method, penalty=penalty, transform="none", workers=1)
    z, beta = (x - x.mean(0)) / x.std(0), coefficients(result)
    residuals = z - z @ beta.T
    scale = residuals.std(0)[:, None] if method == "scaled-lasso" else 1
    assert violation(residuals.T @ z / n, beta, penalty * scale) < (1e-9 if method == "lasso" else 1e-5)


def test_logistic_nodes_meet_the_optimality_conditions_among_many_columns(fit):
    x = ising_chain(150, 60)
    x[:, 1] = x[:, 0]  # separation
    beta = coefficients(fit(x, "lasso", penalty=0.015))
    intercepts = beta.diagonal().copy()
    np.fill_diagonal(beta, 0)
    residuals = x - expit(x @ beta.T + intercepts)
    assert violation(residuals.T @ x / 150, beta, 0.015) < 2e-6
    assert abs(residuals.mean(0)).max() < 1e-8


@pytest.mark.parametrize("selection", ["ebic", "cv"])
def test_binary_nodes_give_the_chain_and_its_couplings(fit, pairs, selection):
    result = fit(ising_chain(3000, 20), "lasso", selection=selection)
    assert len(pairs(result) ^ {(j, j + 1) for j in range(19)}) <= 1
    assert result.tables["coefficients"].refitted.median() == pytest.approx(1.5, abs=0.1)
    beta = coefficients(result)
    assert result.edges().weight.max() == pytest.approx(np.triu(beta + beta.T, 1).max() / 2)


def test_a_mixed_pair_has_a_weight_free_of_units(fit):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=4000)
    data = pd.DataFrame({"group": group, "size": 1000 * (0.6 * group + rng.standard_normal(4000))})
    (weight,) = fit(data, "lasso").edges().weight
    assert weight == pytest.approx(0.6, abs=0.07)


@pytest.mark.parametrize("selection", ["ebic", "cv", "stars"])
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_a_binary_column_with_one_exception_is_fitted(fit, pairs, selection):
    x = ising_chain(200, 6, coupling=3)
    x[:, 4], x[:, 5] = np.arange(200) == 0, np.arange(200) > 0
    result = fit(x, "lasso", selection=selection)
    assert np.isfinite(result.estimate.edges.weight).all()
    assert np.isfinite(result.nodes.intercept).all()


def test_the_rules_are_the_intersection_and_the_union(fit, chain, pairs):
    result = fit(chain(40, 30), "lasso", penalty=0.25)
    chosen = coefficients(result) != 0
    for rule, joined in (("and", chosen & chosen.T), ("or", chosen | chosen.T)):
        assert pairs(result, rule=rule) == set(map(tuple, np.argwhere(np.triu(joined, 1)).tolist()))
    assert pairs(result) == pairs(result, rule="and") < pairs(result, rule="or")


def test_each_node_keeps_its_path_and_takes_the_least_criterion(fit, chain):
    result = fit(chain(100, 15), "lasso")
    paths = result.tables["node_paths"]
    chosen = paths[paths.chosen].set_index("node")
    assert chosen.criterion.to_dict() == paths.groupby("node").criterion.min().to_dict()
    assert chosen.neighbours.tolist() == result.nodes.neighbours.tolist()


def test_a_required_edge_is_not_penalised(fit, chain):
    x = chain(100, 4)
    beta = coefficients(fit(x, "lasso", penalty=0.99, knowledge={"required_edges": [("v0", "v2")]}))
    assert beta[0, 2] == pytest.approx(np.corrcoef(x.T)[0, 2])


@pytest.mark.parametrize(
    ("method", "options"), [("lasso", {"penalty": 0.1}), ("scaled-lasso", {"penalty": 0.2})]
)
def test_without_the_whole_matrix_a_hidden_neighbour_is_still_found(fit, chain, monkeypatch, method, options):
    x = chain(100, 260)
    x[:, 0] = x[:, 100] + x[:, 200] + 0.3 * x[:, 0]
    x[:, 200] -= x[:, 0] * np.polyfit(x[:, 0], x[:, 200], 1)[0]  # now uncorrelated with column 0
    expected = coefficients(fit(x, method, **options))
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    monkeypatch.setattr(correlations._Dense, "__init__", None)
    np.testing.assert_allclose(coefficients(fit(x, method, **options)), expected, atol=1e-4)
    assert coefficients(fit(x, method))[0, 200] != 0


@pytest.mark.parametrize("screened", [False, True])
def test_a_stricter_cost_chooses_along_the_same_paths(fit, chain, monkeypatch, screened):
    x = np.c_[chain(60, 10, strength=0.9), np.random.default_rng(1).standard_normal((60, 300))]
    if screened:
        monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    result, lenient = fit(x, "lasso"), fit(x, "lasso", ebic_gamma=0.4)
    assert 0 < result.nodes.neighbours.sum() < lenient.nodes.neighbours.sum()
    paths = result.tables["node_paths"]
    assert paths[paths.chosen].index.tolist() == paths.groupby("node", sort=False).criterion.idxmin().tolist()
    beta, z = coefficients(result), (x - x.mean(axis=0)) / x.std(axis=0)
    gradient = (z - z @ beta.T).T @ z / 60
    np.fill_diagonal(gradient, 0)
    assert violation(gradient, beta, result.nodes.penalty.to_numpy()[:, None]) < 1e-5
