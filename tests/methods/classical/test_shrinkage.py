import json

import numpy as np
import pytest
from scipy import stats

import dgm
from dgm.methods.precision.shrinkage.null import false_discovery_rates

folders = pytest.mark.parametrize("folder", ["marks", "ecoli", "gene_expression"])


@pytest.fixture
def values(shared, folder):
    return json.loads((shared / "reference" / "undirected" / folder / "values.json").read_text())


@folders
def test_shrinkage_matches_corpcor(fit, reference, values, folder):
    result = fit(reference(folder), "shrinkage")
    np.testing.assert_allclose(result.partial_correlations(), reference(folder, "pcor_shrink"), atol=1e-11)
    np.testing.assert_allclose(
        np.linalg.inv(result.precision()), reference(folder, "cov_shrink"), atol=1e-9, rtol=0
    )
    assert result.info["correlation_shrinkage"] == pytest.approx(values["lambda"], abs=1e-12)
    assert result.info["variance_shrinkage"] == pytest.approx(values["lambda_var"], abs=1e-12)


@pytest.mark.parametrize("folder", ["ecoli", "gene_expression"])
def test_the_null_and_the_edge_tests_match_fdrtool(fit, reference, values, folder):
    result = fit(reference(folder), "shrinkage")
    for name in ("kappa", "eta0", "cutoff"):
        assert result.info[name] == pytest.approx(values[name], rel=1e-5)
    ours = result.estimate.edges.sort_values(["source", "target"])
    theirs = reference(folder, "edge_tests").query("prob >= 0.01")
    np.testing.assert_array_equal(ours[["source", "target"]] + 1, theirs[["node1", "node2"]])
    np.testing.assert_allclose(
        ours[["p_value", "q_value", "probability"]], theirs[["pval", "qval", "prob"]], atol=1e-5
    )
    assert len(result.edges()) == values["edges_prob_above_0.8"]


@folders
@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
def test_the_inverse_matches_corpcor(fit, reference, values, folder):
    result = fit(reference(folder), "inverse")
    np.testing.assert_allclose(result.precision(), reference(folder, "pinv_cov"), atol=1e-11, rtol=0)
    np.testing.assert_allclose(
        result.partial_correlations(), reference(folder, "pcor_from_cor"), atol=1e-10, rtol=0
    )
    assert result.info["rank"] == values["rank_cor"] == values["rank_cov"]


def test_few_pairs_get_a_null_from_theory(fit, reference):
    edges = fit(reference("marks"), "shrinkage").edges()
    butterfly = {"MECH VECT", "ALG MECH", "ALG VECT", "ALG ANL", "ALG STAT", "ANL STAT"}
    found = {" ".join(sorted(pair)) for pair in zip(edges.source, edges.target, strict=True)}
    assert found <= butterfly
    assert len(found) >= 5


@pytest.mark.parametrize("seed", range(4))
def test_a_lone_strong_edge_is_found(seed):
    values = np.r_[0.3, np.random.default_rng(seed).normal(0, 0.04, 20_000)]
    _, rates = false_discovery_rates(values, np.nan, np.inf, 0.2)
    assert 0 in rates.kept
    assert len(rates.kept) <= 3


def test_a_null_that_swallows_a_dense_graph_is_reported(fit):
    rng = np.random.default_rng(0)
    with pytest.warns(dgm.DgmWarning, match="far more than sampling error"):
        fit(rng.standard_normal((5000, 30)) @ rng.standard_normal((30, 30)), "shrinkage")


def test_the_rates_are_calibrated():
    rng = np.random.default_rng(0)
    real = np.arange(200_000) < 4000
    values = np.tanh(0.03 * (rng.standard_normal(len(real)) + 3.5 * real * rng.choice([-1, 1], len(real))))
    null, rates = false_discovery_rates(values, np.nan, np.inf, 0.9)
    assert null.kappa == pytest.approx(1 / 0.03**2, rel=0.1)
    for low, high in ((0, 0.1), (0.1, 0.9)):
        band = (rates.local >= low) & (rates.local < high)
        realised, claimed = 1 - real[rates.kept[band]].mean(), rates.local[band].mean()
        assert claimed / 2 < realised < claimed * 1.1  # real edges widen the fitted null, so it is cautious


def test_the_rates_of_a_few_pairs_are_calibrated():
    rng, real, claimed, realised = np.random.default_rng(0), np.arange(45) < 10, 0, 0
    for _ in range(300):
        _, rates = false_discovery_rates(np.tanh(0.05 * (rng.standard_normal(45) + 4 * real)), 400, 400, 0.5)
        claimed, realised = claimed + rates.local.sum(), realised + (~real[rates.kept]).sum()
    assert 0.6 < realised / claimed < 1.4


def test_the_inverse_gives_the_regressions_t_tests(fit, chain):
    x = chain(40, 6)
    result = fit(x, "inverse", fdr=0.1)
    edges = result.estimate.edges.sort_values(["source", "target"])
    design = np.c_[np.ones(40), x[:, 1:]]
    beta, rss, *_ = np.linalg.lstsq(design, x[:, 0])
    t = beta / np.sqrt(rss / 34 * np.linalg.inv(design.T @ design).diagonal())
    np.testing.assert_allclose(edges.p_value[:5], 2 * stats.t.sf(abs(t[1:]), 34))
    np.testing.assert_allclose(edges.q_value, stats.false_discovery_control(edges.p_value))
    assert edges.selected.tolist() == (edges.q_value <= 0.1).tolist()
    assert result.info["condition_number"] == pytest.approx(np.linalg.cond(np.corrcoef(x.T)))


@pytest.mark.filterwarnings("ignore:The precision matrix is not positive definite")
@pytest.mark.parametrize("noise", [0, 1e-7])
def test_a_singular_inverse_gives_its_rank_and_no_tests(fit, chain, noise):
    x = chain(100, 6)
    x[:, 5] = x[:, 0] + 3 * x[:, 1] + noise * x[:, 5]
    with pytest.warns(dgm.DgmWarning, match="combinations of others"):
        result = fit(x, "inverse")
    assert result.info["rank"] == 5
    assert "p_value" not in result.estimate.edges
    assert (len(result.edges()), len(result.edges(top=3))) == (0, 3)
    np.testing.assert_allclose(result.precision(), np.linalg.pinv(np.cov(x.T), rtol=1e-10), atol=1e-9)


def test_no_number_of_false_edges_is_stated(fit, chain):
    result = fit(chain(100, 300, strength=0.75), "shrinkage")
    assert len(result.edges()) > 400  # of which 299 are true
    assert "Expected false" not in result.summary() and "may be indirect" in result.summary()


def test_sure_edges_recur_in_the_bootstrap_and_others_do_not(fit):
    x = np.random.default_rng(0).standard_normal((100, 40))
    x[:, 1::2] += 0.7 * x[:, ::2]
    edges = fit(x, "shrinkage", bootstrap=30).estimate.edges
    true = (edges.source % 2 == 0) & (edges.target == edges.source + 1)
    assert true.sum() == 20 and edges.probability[true].mean() > 0.85
    assert edges.probability[~true].sum() < 0.02 * 760
