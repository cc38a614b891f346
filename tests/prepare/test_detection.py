"""Missing values are taken as below a limit of detection when they are, and imputed when they are not."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dgm
from dgm.data.options import ReadOptions
from dgm.data.sources import open_table
from dgm.prepare.columns.detection import below_limits, cut_skewness
from workflows.benchmark.hard_cases import accuracy


def limited(data, rng):
    return data.mask(data.rank(pct=True) < rng.uniform(0, 0.5, data.shape[1]))


def flagged(data):
    return set(data.columns[below_limits(open_table(data, ReadOptions()))])


def test_the_skewness_is_that_of_a_truncated_normal():
    shares = np.array([0, 0.05, 0.3, 0.75])
    expected = stats.truncnorm.stats(stats.norm.ppf(shares), np.inf, moments="s")
    np.testing.assert_allclose(cut_skewness(shares), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [np.exp, np.positive])
@pytest.mark.parametrize("seed", range(2))
def test_a_limit_of_detection_costs_few_edges(scale, seed):
    simulation = dgm.simulate(p=100, n=400, seed=seed)
    result = dgm.fit(limited(scale(simulation.data), np.random.default_rng(seed)), workers=1)
    assert "limit of detection" in result.summary()
    assert accuracy(result, simulation.truth[["source", "target"]].to_numpy().tolist())["f1"] > 0.9


def test_a_column_that_is_missing_at_random_among_such_is_imputed():
    rng, data = np.random.default_rng(0), dgm.simulate(p=60, n=600, seed=0).data
    weight = (data.v0 + 0.5 * rng.normal(size=600)).mask(rng.random(600) < 0.3)
    found = flagged(limited(data, rng).assign(v0=data.v0, weight=weight))
    assert len(found) > 40 and "weight" not in found


@pytest.mark.parametrize("count", [3, 10])
def test_clinical_columns_neither_hide_a_limit_nor_get_one(count):
    rng, proteins = np.random.default_rng(0), np.exp(dgm.simulate(p=60, n=600, seed=0).data)
    clinical = pd.DataFrame(rng.normal(25, 4, (600, count))).mask(rng.random((600, count)) < 0.3)
    data = limited(proteins, rng).join(clinical.add_prefix("c")).assign(change=rng.normal(size=600))
    assert len(found := flagged(data)) > 40 and found <= set(proteins)


@pytest.mark.parametrize("cause", ["chance", "a factor", "skew", "skew and a factor"])
@pytest.mark.parametrize("seed", range(3))
def test_values_that_are_missing_for_other_reasons_are_imputed(cause, seed):
    rng, cells = np.random.default_rng(seed), dgm.simulate(p=60, n=600, seed=seed).data.to_numpy()
    factor, shares = rng.normal(size=(600, 1)), rng.uniform(0, 0.5, 60)
    cells = cells + factor * rng.uniform(0.4, 1.2, 60)
    keys = pd.DataFrame(rng.logistic(size=cells.shape) + 2 * factor * ("a factor" in cause))
    if "skew" in cause:  # the columns that are seldom measured are the skewed ones
        cells = np.expm1(shares * cells / 2)
    assert not flagged(pd.DataFrame(cells).mask(keys.rank(pct=True) < shares).add_prefix("v"))
