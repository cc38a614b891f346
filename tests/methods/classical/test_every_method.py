"""What the five classical methods have in common."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dgm

PENALISED = ["lasso", "scaled-lasso", "glasso"]
every_method = pytest.mark.parametrize("method", [*PENALISED, "shrinkage", "inverse"])


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@every_method
def test_finds_a_chain_and_its_partial_correlations(fit, chain, pairs, method):
    result = fit(chain(2000, 25, strength=0.4), method)
    truth = {(j, j + 1) for j in range(24)}
    assert truth <= pairs(result)
    assert len(pairs(result)) <= 30
    assert np.diag(dense(result.partial_correlations()), 1).mean() == pytest.approx(0.4 / 1.16, abs=0.1)


@every_method
def test_noise_gives_almost_no_edges(fit, method):
    assert len(fit(np.random.default_rng(1).standard_normal((300, 150)), method).edges()) <= 5


@every_method
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(("n", "p", "share"), [(10, 100, 0.5), (20, 200, 0.5), (100, 100, 0.03)])
def test_binary_columns_that_agree_by_chance_are_not_joined(fit, method, n, p, share):
    x = np.random.default_rng(0).random((n, p)) < share
    assert len(fit(x, method, transform="auto").edges()) <= 1


@pytest.mark.parametrize("method", [*PENALISED, "shrinkage"])
def test_binary_columns_that_agree_beyond_chance_are_joined(fit, pairs, method):
    rng = np.random.default_rng(0)
    x = rng.random((40, 100)) < 0.5
    x[2:, :5] = x[2:, 5:10]
    found = pairs(fit(x, method, transform="auto"))
    assert {(j, j + 5) for j in range(5)} <= found and len(found) <= 7


@pytest.mark.parametrize("method", PENALISED)
@pytest.mark.parametrize("n", [30, 250])
def test_a_few_edges_are_not_buried_by_many_columns_of_noise(fit, pairs, method, n):
    x = np.random.default_rng(2).standard_normal((n, 600))
    x[:, :5] += 3 * x[:, 5:10]
    found, truth = pairs(fit(x, method)), {(j, j + 5) for j in range(5)}
    assert truth <= found and len(found) <= 8


@every_method
def test_units_and_column_order_do_not_matter(fit, chain, method):
    data = pd.DataFrame(chain(200, 12)).add_prefix("x")
    changed = (data * np.logspace(-6, 6, 12)).iloc[:, ::-1]
    one, other = (dense(fit(x, method).partial_correlations()) for x in (data, changed))
    np.testing.assert_allclose(one, other[::-1, ::-1], atol=1e-7)


@every_method
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("n", [12, 200])
def test_a_constant_column_is_isolated(fit, chain, pairs, method, n):
    x = chain(n, 16, strength=0.9)
    result = fit(np.c_[x, np.full(n, 0.1)], method)
    assert all(16 not in pair for pair in pairs(result))
    assert np.isfinite(dense(result.precision())).all()
    assert np.isfinite(result.edges().weight).all()
    if method in ("shrinkage", "inverse"):
        np.testing.assert_allclose(result.precision()[:16, :16], fit(x, method).precision(), atol=1e-9)


@every_method
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("shape", [(5, 2), (4, 30), (60, 3)])
def test_tiny_tables_with_a_copied_column_give_finite_results(fit, chain, method, shape):
    x = chain(*shape)
    x[:, -1] = -2 * x[:, 0]
    result = fit(x, method)
    assert np.isfinite(dense(result.precision())).all()
    assert (result.estimate.edges.weight.abs() <= 1).all()


@every_method
def test_knowledge_is_honoured(fit, chain, pairs, method):
    knowledge = {"required_edges": [("v0", "v7")], "forbidden_edges": [("v2", "v3")]}
    found = pairs(fit(chain(400, 10), method, knowledge=knowledge))
    assert {(0, 7), (0, 1), (5, 6)} <= found
    assert (2, 3) not in found


@every_method
def test_a_covariance_matrix_serves_for_the_rows(fit, chain, method):
    x = chain(300, 8) * np.arange(1, 9)
    from_rows, from_matrix = fit(x, method), fit(np.cov(x.T), method, covariance=300)
    # Shrinkage has to assume normal fourth moments.
    tolerance = 0.02 if method == "shrinkage" else 1e-7
    np.testing.assert_allclose(dense(from_matrix.precision()), dense(from_rows.precision()), atol=tolerance)


@every_method
def test_workers_and_a_stored_run_change_nothing(fit, chain, method, tmp_path):
    x = chain(320, 300)
    fit(x, method, workers=2, out=tmp_path / "run")
    pd.testing.assert_frame_equal(
        dgm.load(tmp_path / "run").edges(), fit(x, method).edges(), check_exact=True
    )
