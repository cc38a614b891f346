"""Slight dependence on very many columns must not pass for edges."""

import numpy as np
import pytest

import dgm
from dgm.data import correlations
from dgm.methods.nodewise.quasi_bayes.inflation import CAP, measured

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")


@pytest.mark.parametrize("variance", [1, 1.3, 2, 5])
def test_the_variance_of_normal_scores_is_recovered(variance):
    squares = variance * np.random.default_rng(0).normal(size=(400, 2_000)) ** 2
    least, likeliest = measured(np.minimum(squares, CAP).sum(axis=1), np.full(400, 2_000), np.ones(400))
    assert np.median(likeliest) == pytest.approx(variance, rel=0.02)
    assert (least > variance).mean() < 0.06


@pytest.mark.parametrize("screened", [False, True])
def test_a_haze_of_weak_factors_is_not_taken_for_edges(monkeypatch, screened):
    """Without the correction, over 80% of the edges here are false."""
    simulation, rng = dgm.simulate(n=1_000, p=300, seed=1), np.random.default_rng(1)
    hazy = simulation.data / simulation.data.std()
    hazy.iloc[:, :200] += 0.06 * rng.normal(size=(1_000, 100)) @ rng.normal(size=(100, 200))
    if screened:
        monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
        monkeypatch.setattr(correlations, "is_dense", lambda table: False)
    result = dgm.fit(hazy, as_is=True, workers=1)
    found, true = (set(edges.source + edges.target) for edges in (result.edges(), simulation.truth))
    assert len(found - true) < 0.3 * len(found) and len(found & true) > 0.8 * len(true)
    assert result.nodes.inflation[:200].median() > 1.2 > result.nodes.inflation[200:].median()
