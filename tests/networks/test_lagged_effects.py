"""The effect of a lagged cause is the series' response to one impulse."""

import numpy as np
import pandas as pd
import pytest

import dgm

N = 4000
NAMES = ["rain", "river", "silt"]
PAST = np.array([[0.6, 0, 0], [0.7, 0.5, 0], [0, 0, 0.4]])
MIXING = np.linalg.inv(np.eye(3) - [[0, 0, 0], [0, 0, 0], [0, 0.8, 0]])  # river moves silt at once


@pytest.fixture(scope="module")
def result():
    cells = np.random.default_rng(0).normal(size=(N, 3))
    for t in range(1, N):
        cells[t] = MIXING @ (PAST @ cells[t - 1] + cells[t])
    return dgm.fit(pd.DataFrame(cells + 10, columns=NAMES), "search", lags=2, workers=1)


@pytest.mark.parametrize(
    "cause, outcome",
    [
        ("rain@1", "river"),
        ("rain@2", "river"),
        ("rain@2", "rain@1"),
        ("river@2", "silt"),
        ("river@1", "silt@1"),
        ("silt@2", "rain"),
    ],
)
def test_against_the_impulse_response(result, cause, outcome):
    (x, _, k), (y, _, j) = cause.partition("@"), outcome.partition("@")
    responses = np.linalg.matrix_power(MIXING @ PAST, int(k) - int(j or 0)) @ MIXING
    truth, found = responses[NAMES.index(y), NAMES.index(x)], result.effect(cause, outcome, level=0.999)
    assert found.lower <= truth <= found.upper < found.lower + 0.3


def test_the_past_cannot_be_changed(result):
    assert result.effect("silt@1", "rain@2").sign == "none"


def test_a_category_acts_through_its_own_next_state():
    rng = np.random.default_rng(0)
    wet = np.cumsum(rng.random(N) < 0.2) % 2  # so an impulse leaves 0.6 of itself after a step
    data = pd.DataFrame({"wet": wet, "river": np.roll(wet, 1) + rng.normal(size=N), "dam": 1.0})
    with pytest.warns(dgm.DgmWarning, match="Constant"):
        found = dgm.fit(data, "search", lags=2, workers=1).effect("wet@2", "river")
    assert found.lower < 0.6 < found.upper < found.lower + 0.25


@pytest.mark.parametrize("steps", [1, 2])
def test_an_intervention_in_the_past_moves_the_steps_since(result, steps):
    before, after = (
        result.network().query("silt", do={f"rain@{steps}": x})["silt"]["mean"] for x in (10, 11)
    )
    truth = (np.linalg.matrix_power(MIXING @ PAST, steps) @ MIXING)[2, 0]
    assert (before, after - before) == (pytest.approx(10, abs=0.4), pytest.approx(truth, abs=0.06))


def test_a_prediction_takes_the_past_from_earlier_rows(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d")
    rain = rng.normal(size=(3, 300))
    river = 2 * np.roll(rain, 1, axis=1) + 0.1 * rng.normal(size=(3, 300))
    data = pd.DataFrame({"site": np.repeat(list("abc"), 300), "day": np.tile(days, 3)})
    data = data.assign(rain=rain.ravel(), river=river.ravel())
    dgm.fit(data, "search", lags=1, subject="site", time="day", out=tmp_path / "run", workers=1)
    new = data.drop(index=100).sample(frac=1, random_state=0)
    found = dgm.read_network(tmp_path / "run").predict(new, "river")
    assert sorted(found.index[found["sd"] > 1]) == [0, 101, 300, 600]  # which have no yesterday
    assert (found["mean"] - new.river)[found["sd"] < 1].std() == pytest.approx(0.1, rel=0.1)
