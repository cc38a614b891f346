"""From two ends' scores to one probability."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dgm
from dgm.methods.nodewise.quasi_bayes import pooling
from dgm.methods.nodewise.quasi_bayes.calibration import fit_mixture
from dgm.methods.nodewise.quasi_bayes.scores import normal_score

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")
SHARE = st.floats(0.05, 1)


@given(SHARE, SHARE, SHARE)
def test_a_pair_with_no_edge_is_at_most_standard_normal(first, second, conditional_variance):
    overlap, correlation = np.array([[first], [second]]), np.sqrt(first * second)
    root = np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])
    given_variance = np.full((2, 1), conditional_variance)
    variance = np.sum(pooling.pooled(root, overlap, given_variance) ** 2)
    assert (1 + correlation) / 2 - 0.01 < variance <= 1 + 1e-9


@given(st.floats(0.05, 0.6), st.floats(0.05, 0.6))
def test_the_shares_are_nearly_those_of_least_variance(first, second):
    covariance = np.array([[first, first * second], [first * second, second]])
    best = np.linalg.solve(covariance, np.ones(2))
    np.testing.assert_allclose(pooling.shares(np.array([first, second])), best / best.sum(), atol=0.015)


@given(st.floats(0.1, 200), st.integers(1, 40))
def test_a_score_has_the_tail_of_its_chi_squared(statistic, degrees):
    z = normal_score(np.array(statistic), np.array(degrees))
    assert 2 * stats.norm.sf(z) == pytest.approx(stats.chi2.sf(statistic, degrees), rel=1e-6)


def test_probabilities_are_those_of_the_true_mixture():
    rng, pairs, share = np.random.default_rng(0), 200_000, 0.02
    z = rng.normal(size=pairs) + 4 * (rng.random(pairs) < share)
    mixture, at = fit_mixture(z[abs(z) > 2], pairs, 2.0, share), np.array([2.5, 3, 3.5, 4, 5])
    odds = mixture.odds * np.exp(mixture.log_factor(at))
    true = share / (1 - share) * np.exp(-8) * np.cosh(4 * at)
    np.testing.assert_allclose(odds / (1 + odds), true / (1 + true), atol=0.05)


KINDS = {
    "continuous": lambda x: x,
    "binary": lambda x: (x > 0.3).astype(int),
    "ordinal": lambda x: np.digitize(x, [-0.8, 0, 0.9]),
    "count": lambda x: np.random.default_rng(1).poisson(np.exp(1.5 + 0.8 * x)),
    "nominal": lambda x: np.array(["mid", "top", "base"])[np.digitize(x, [-0.5, 0.5])],
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_column_gets_honest_probabilities(kind):
    """Disjoint pairs of weakly related columns: the false edges are about as many as expected."""
    expected = false = found = 0
    for seed in range(4):
        x = np.random.default_rng(seed).normal(size=(300, 16))
        x[:, 1::2] = 0.3 * x[:, ::2] + np.sqrt(1 - 0.3**2) * x[:, 1::2]
        edges = dgm.fit(pd.DataFrame(KINDS[kind](x)).add_prefix("v"), workers=1).cut(threshold=0.2)
        wrong = edges.source // 2 != edges.target // 2
        expected += (1 - edges.probability).sum()
        false, found = false + wrong.sum(), found + (~wrong).sum()
    assert found >= 16 and abs(false - expected) <= 1 + 2.5 * np.sqrt(expected)


@pytest.mark.parametrize("p", [10, 24, 50])
def test_a_column_of_noise_hardly_moves_the_others(p):
    rng = np.random.default_rng(p)
    x = rng.normal(size=(60, p + 1))
    for j in range(1, p):
        x[:, j] += 0.45 * x[:, j - 1]
    before, after = (
        dgm.fit(cells, workers=1).cut(threshold=0.01).set_index(["source", "target"]).probability
        for cells in (x[:, :p], x)
    )
    assert before.sub(after[after.index.get_level_values("target") < p], fill_value=0).abs().max() < 0.1
