"""`--lags`, on autoregressions with a known graph."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dgm
from dgm.model.rows import Rows
from dgm.prepare.account import Account
from dgm.prepare.rows.lags import _windows, _within_subjects
from dgm.prepare.rows.wandering import from_recent_level

TRUTH = {("a@1", "a"), ("b@1", "b"), ("a@2", "b"), ("b@1", "c"), ("d@1", "d")}


def series(n=1500, seed=0):
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, n))
    for t in range(2, n):
        a[t] += 0.6 * a[t - 1]
        b[t] += 0.4 * b[t - 1] + 0.5 * a[t - 2]
        c[t] += 0.5 * b[t - 1]
        d[t] += 0.5 * d[t - 1]
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d})


def arcs(result):
    edges = result.edges()
    assert edges["directed"].all()
    return set(zip(edges["source"], edges["target"], strict=True))


@pytest.mark.parametrize("method", ["search", "pc", "dag-mcmc", "quasi-bayes"])
def test_lagged_arcs_point_from_the_past(method):
    options = {"dag-mcmc": {"iterations": 200}, "pc": {"alpha": 0.001}}.get(method, {})
    result = dgm.fit(series(), method, lags=2, workers=1, **options)
    assert arcs(result) == TRUTH
    assert result.n == 1498


def test_an_edge_at_one_time_follows_the_knowledge_and_a_lagged_one_need_not():
    data = series().assign(e=lambda table: table["b"] + np.random.default_rng(1).normal(size=len(table)))
    result = dgm.fit(data, "search", lags=2, workers=1, knowledge={"tiers": [["c", "b"], ["a", "e"]]})
    assert arcs(result) == TRUTH | {("b", "e")}
    weights = result.edges().set_index(["source", "target"])["weight"]
    assert weights["a@2", "b"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("given", [{}, {"subject": "patient", "time": "day"}], ids=["recognised", "given"])
def test_shuffled_subjects_with_their_own_levels_give_the_same_graph(tmp_path, given):
    rng = np.random.default_rng(0)
    parts = [
        (series(110, seed) + 2 * rng.normal(size=4)).assign(patient=f"p{seed}", day=7 * np.arange(110))
        for seed in range(20)
    ]
    pd.concat(parts).sample(frac=0.9, random_state=0).to_csv(tmp_path / "data.csv", index=False)
    dgm.fit(tmp_path / "data.csv", "search", lags=2, workers=1, out=tmp_path / "run", **given)
    assert arcs(dgm.load(tmp_path / "run")) == TRUTH


@pytest.mark.parametrize("method", ["search", "quasi-bayes"])
def test_missing_values_leave_the_arcs_and_their_strength(method):
    complete = series(3000).assign(unit=np.arange(3000) // 100)
    data = complete.mask(
        (np.random.default_rng(0).random(complete.shape) < 0.15) & (complete.columns != "unit")
    )
    fits = [dgm.fit(table, method, lags=2, subject="unit", workers=1) for table in (data, complete)]
    assert arcs(fits[0]) == TRUTH
    found, expected = (fit.edges().set_index(["source", "target"])["weight"] for fit in fits)
    assert (found - expected).abs().max() < 0.05


def test_a_covariate_and_its_past_are_adjusted_for():
    season = np.cumsum(np.random.default_rng(5).normal(size=1500))
    data = series().add(season, axis=0).assign(season=season)
    assert arcs(dgm.fit(data, "search", lags=2, covariates="season", transform="none", workers=1)) == TRUTH


@settings(max_examples=30)
@given(st.integers(0, 999), st.integers(1, 3))
def test_a_window_never_crosses_a_subject_or_a_gap(seed, lags):
    rng = np.random.default_rng(seed)
    subject, time = np.divmod(rng.permutation(90)[:75], 30)
    rows = {pair: row for row, pair in enumerate(zip(subject, time, strict=True))}
    expected = [[rows.get((s, t - k)) for k in range(lags + 1)] for s, t in rows]
    found = _windows(Rows(subject, 3.0 * time), 75, lags, Account(time="day"))
    assert sorted(found.T.tolist()) == sorted(window for window in expected if None not in window)


@pytest.mark.parametrize(("rows", "lags"), [(3, 1), (5, 2), (12, 1)])
def test_taking_off_a_subjects_level_leaves_white_noise_white(rows, lags):
    subject = np.zeros(rows, int)
    windows = _windows(Rows(subject), rows, lags, Account())
    maps = _within_subjects(np.eye(rows), subject, windows) - 1 / rows  # of the rows, to each window
    np.testing.assert_allclose(maps.sum(axis=2), 0, atol=1e-12)
    for window in maps.swapaxes(0, 1):
        np.testing.assert_allclose(window @ window.T, np.eye(lags + 1), atol=1e-12)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"method": "glasso"}, "takes no --lags"),
        ({}, {"lags": 58}, "Only 2 of the 60 rows"),
        ({"a@1": np.sin(np.arange(60))}, {}, "'a@1', which exists"),
        ({"week": np.arange(60) // 3}, {"time": "week"}, "several series"),
    ],
)
def test_what_cannot_be_lagged_is_refused(change, options, message):
    with pytest.raises(dgm.InputError, match=message):
        dgm.fit(series(60).assign(**change), **{"method": "search", "lags": 1, "workers": 1} | options)


@pytest.mark.parametrize("p", [20, 60])
@pytest.mark.parametrize(("shock", "persistence"), [(1, 0.4), (0, 0.8)])
def test_series_get_factors_only_if_they_share_shocks(shock, persistence, p):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, p))
    for t in range(1, len(x)):
        x[t] += persistence * x[t - 1]
    x += shock * np.outer(rng.normal(size=400), rng.normal(size=p))
    result = dgm.fit(pd.DataFrame(x).add_prefix("v"), lags=1, workers=1)
    own = (result.edges().source == result.edges().target + "@1").sum()
    assert bool(result.info.get("factors")) == bool(shock)
    assert own >= p - 2 and len(result.edges()) - own <= 8


@pytest.mark.parametrize(
    ("subjects", "persistence", "drift"), [(1, 1, 0), (1, 0.98, 0), (1, 1, 0.1), (15, 1, 0)]
)
def test_random_walks_do_not_predict_each_other(subjects, persistence, drift):
    rng = np.random.default_rng(subjects)
    x = rng.normal(size=(600 // subjects, subjects, 20)) + drift * rng.normal(size=20)
    for t in range(1, len(x)):
        x[t] += persistence * x[t - 1]
        x[t, :, 1] += 0.5 * (x[t - 1, :, 0] - x[t - 1, :, 1])  # one follows another's level
    data = pd.DataFrame(x.reshape(-1, 20)).add_prefix("v").assign(id=np.arange(600) % subjects)
    options = {"subject": "id"} if subjects > 1 else {"drop": "id"}
    result = dgm.fit(data, lags=1, workers=1, **options)
    found, true = result.edges(), {(f"v{j}@1", f"v{j}") for j in range(20)} | {("v0@1", "v1")}
    assert len(set(zip(found.source, found.target, strict=True)) ^ true) <= 3
    assert ((found.source == "v0@1") & (found.target == "v1")).any() and "wander" in result.summary()


@pytest.mark.parametrize("persistence", [0.6, 1])
def test_series_that_share_shocks_do_not_lead_each_other(persistence):
    x = np.random.default_rng(0).multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), 1_500)
    for t in range(1, len(x)):
        x[t] += persistence * x[t - 1]
    result = dgm.fit(pd.DataFrame(x, columns=list("abcd")), lags=1, trace=["a"], workers=1)
    traced = result.tables["trace"].groupby("neighbour").inclusion.mean()
    assert set(traced.index[traced > 0.5]) == {"a@1", "b", "c", "d"}
    np.testing.assert_allclose(result.nodes.expected_degree[:4], 4, atol=0.7)
    edges = result.edges()
    lagged = edges[edges.directed]
    assert set(zip(lagged.source, lagged.target, strict=True)) == {(f"{v}@1", v) for v in "abcd"}
    assert len(edges) - len(lagged) == 6


def test_a_recent_level_is_of_the_subjects_own_past_alone():
    rng, rows = np.random.default_rng(0), Rows(np.arange(60) % 2)
    cells, windows = rng.normal(size=(60, 3)).cumsum(axis=0), _windows(rows, 60, 2, Account())
    changed = cells + 7 * (np.arange(60) % 2)[:, None] + (np.arange(60) >= 40)[:, None]
    before, after = (from_recent_level(x, rows, windows) for x in (cells, changed))
    assert np.ptp((after - before)[:, windows[0] < 40], axis=(0, 1)).max() < 1e-12
    np.testing.assert_allclose(np.diff(before, axis=0), np.diff(cells[windows], axis=0), atol=1e-12)
