"""The sweeps against direct regressions, and the screen of wide tables against exact scans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dgm
from dgm.data import correlations
from dgm.kernels.jit import kernel
from dgm.methods.nodewise.quasi_bayes.collapsed import sampler, screen, sweep
from dgm.methods.nodewise.quasi_bayes.collapsed.sweep import flip, start

pytestmark = pytest.mark.filterwarnings("ignore::dgm.errors.DgmWarning")


def swept(matrix, members):
    inside = np.ix_(members, members)
    inverse = np.linalg.inv(matrix[inside])
    slopes = inverse @ matrix[members]
    result = matrix - matrix[:, members] @ slopes
    result[members], result[:, members] = slopes, slopes.T
    result[inside] = -inverse
    return result


@kernel
def flip_all(fit, base, chosen, flips):
    used = start(fit, base, len(base), 0.0)
    for k in flips:
        chosen[k] = not chosen[k]
        used = flip(fit, base[k], len(base), used, k, chosen[k], 1e-8)


@given(st.sets(st.integers(1, 15)), st.lists(st.integers(1, 15), max_size=30))
def test_flips_from_any_base_give_the_direct_regression(members, flips):
    matrix = np.corrcoef(np.random.default_rng(len(flips)).normal(size=(16, 40)).cumsum(axis=0))
    chosen, fit = np.isin(np.arange(16), list(members)), sweep.workspace(16, 16)
    flip_all(fit, swept(matrix, np.flatnonzero(chosen)), chosen, np.array(flips, np.int64))
    expected = swept(matrix, np.flatnonzero(chosen))
    np.testing.assert_allclose(fit.rows[sweep.RESPONSE], expected[0], atol=1e-8)
    np.testing.assert_allclose(fit.rows[sweep.DIAGONAL], expected.diagonal(), atol=1e-8)


@pytest.mark.parametrize("graph", ["hub", "band"])
def test_the_screen_gives_the_probabilities_of_exact_scans(monkeypatch, graph):
    data = dgm.simulate(graph=graph, n=150, p=301, seed=2).data.assign(constant=1.0)
    knowledge = {"required_edges": [("v3", "v200")], "forbidden_edges": [("v0", "v1")]}
    exact = dgm.fit(data, knowledge=knowledge, workers=1).edges(threshold=0.01)
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    monkeypatch.setattr(screen, "BLOCK", 100)
    monkeypatch.setattr(screen, "_TILE", 60)
    screens = []
    monkeypatch.setattr(
        sampler, "find_screen", lambda *a: screens.append(screen.find_screen(*a)) or screens[-1]
    )
    screened = dgm.fit(data, knowledge=knowledge, workers=1).edges(threshold=0.01)
    assert screens[-1] is not None
    first, second = (edges.set_index(["source", "target"]).probability for edges in (exact, screened))
    moves = first.sub(second, fill_value=0).abs()
    assert second["v3", "v200"] == 1 and ("v0", "v1") not in second
    assert moves.mean() < 0.005 and (moves > 0.05).mean() < 0.002  # a node may be climbed to another mode


def test_copies_of_a_column_in_a_wide_table_are_joined_and_harm_nothing(monkeypatch):
    """Single precision can make them correlate above 1, which no regression survives."""
    simulation = dgm.simulate(n=40, p=60, seed=3)
    copies = simulation.data.iloc[:, :20].add_prefix("copy of ")
    monkeypatch.setattr(correlations, "DENSE_COLUMNS", 0)
    result = dgm.fit(simulation.data.join(copies), as_is=True, workers=1)
    edges = result.edges()
    assert (edges.target == "copy of " + edges.source).sum() == 20
    assert np.isfinite(result.edges(threshold=0).probability).all() and result.nodes.settled.all()
