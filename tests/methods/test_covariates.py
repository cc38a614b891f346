"""Covariates sit inside each node's regression, so a binary node stays logistic."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import dgm

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
P, COUPLING = 10, 1.2
CHAIN = {f"v{j}v{j + 1}" for j in range(P - 1)}


@pytest.fixture(scope="module")
def batches():
    """An Ising chain whose fields depend on the batch, by Gibbs sampling."""
    rng, n = np.random.default_rng(0), 2_000
    coupling, batch = COUPLING * (np.eye(P, k=1) + np.eye(P, k=-1)), rng.integers(4, size=n)
    fields, x = rng.normal(size=(4, P))[batch], np.zeros((n, P))
    for j in np.tile(np.arange(P), 30):
        x[:, j] = rng.logistic(size=n) < fields[:, j] + (x - 0.5) @ coupling[j]
    return pd.DataFrame(x.astype(int)).add_prefix("v").assign(batch=np.array(list("abcd"))[batch])


def pairs(result):
    edges = result.edges()
    return set(edges.source + edges.target)


@pytest.mark.parametrize("sampler", ["collapsed", "moreau-yosida"])
def test_couplings_stay_on_the_log_odds_scale(batches, sampler):
    result = dgm.fit(batches, covariates="batch", sampler=sampler, workers=1)
    assert set(result.nodes.kind) == {"binary"}
    edges = result.edges(threshold=0.9)
    assert set(edges.source + edges.target) == CHAIN
    assert edges.weight.mean() == pytest.approx(COUPLING, abs=0.1)
    assert ((edges.lower < COUPLING) & (edges.upper > COUPLING)).sum() >= 7


def test_the_batch_matters(batches):
    assert pairs(dgm.fit(batches, drop="batch", workers=1)) > CHAIN


@pytest.mark.parametrize("options", [{}, {"selection": "cv"}, {"bootstrap": 2}])
def test_the_lasso_finds_the_chain(batches, options):
    assert pairs(dgm.fit(batches, "lasso", covariates="batch", workers=1, **options)) == CHAIN


def test_the_lasso_leaves_covariates_unpenalised(batches):
    penalty, y, x = 0.004, batches.v0.to_numpy(), batches.iloc[:, 1:P].to_numpy(float)
    design = np.column_stack([x, -x, pd.get_dummies(batches.batch).to_numpy(float)])
    size = 2 * (P - 1)

    def loss(b):
        eta = design @ b
        return np.mean(np.logaddexp(0, eta) - y * eta) + penalty * b[:size].sum()

    bounds = [(0, None)] * size + [(None, None)] * 4
    best = minimize(loss, np.zeros(size + 4), bounds=bounds, tol=1e-14).x
    terms = dgm.fit(batches, "lasso", covariates="batch", penalty=penalty, workers=1).tables["coefficients"]
    found = terms[terms.node == "v0"].set_index("neighbour").coefficient
    found = found.reindex(batches.columns[1:P], fill_value=0)
    np.testing.assert_allclose(found, best[: P - 1] - best[P - 1 : size], atol=2e-3)


@pytest.mark.parametrize("method", ["quasi-bayes", "lasso"])
def test_a_node_that_a_batch_fixes_gets_no_false_edge(batches, method):
    data = batches.assign(
        absent=np.where(batches.batch == "a", 0, np.random.default_rng(1).integers(2, size=len(batches))),
        copy=(batches.batch == "b").astype(int),
    )
    result = dgm.fit(data, method, covariates="batch", workers=1)
    assert pairs(result) == CHAIN and np.isfinite(result.edges().weight).all()


def test_a_mixed_pair_has_the_weight_of_its_model():
    rng, n = np.random.default_rng(2), 20_000
    age = rng.normal(size=n)
    sick = rng.logistic(size=n) < age
    data = pd.DataFrame({"sick": sick, "marker": 3 * age + 0.8 * sick + rng.normal(size=n), "age": age})
    weight = dgm.fit(data, covariates="age", workers=1).edges().weight.item()
    assert weight == pytest.approx(0.8, abs=0.05)
