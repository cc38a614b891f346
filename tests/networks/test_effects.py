import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import dgm
from dgm.cli.query import effect
from dgm.networks import Discrete, Gaussian, Logistic, Network

TIERS = {"tiers": ["severity", "treated", "died"]}
TREATMENT = Network(
    [
        Gaussian("severity"),
        Logistic("treated", ["no", "yes"], coefficients={"severity": 1.5}),
        Logistic("died", ["no", "yes"], coefficients={"severity": 1.5}, offsets={"treated": [0, -1]}),
    ]
)
LINEAR = Network(
    [Gaussian("z", 100, 10), Gaussian("x", 0, 1, {"z": 0.1}), Gaussian("y", 0, 2, {"x": 3, "z": -0.2})]
)


def fit(data, method="search", **options):
    return dgm.fit(data, method, workers=1, **options)


@pytest.fixture(scope="module")
def treated(tmp_path_factory):
    return fit(TREATMENT.sample(5000), knowledge=TIERS, out=tmp_path_factory.mktemp("effects") / "run")


@pytest.mark.parametrize("method", ["search", "dag-mcmc", "pc"])
def test_a_treatment_of_the_sicker_saves_lives(method):
    result = fit(TREATMENT.sample(5000, seed=1), method, knowledge=TIERS)
    weights = result.edges().set_index(["source", "target"]).weight.to_dict()
    expected = {("severity", "treated"): 1.5, ("severity", "died"): 1.5, ("treated", "died"): -1}
    assert weights == approx(expected, abs=0.2)
    assert weights["severity", "died"] == approx(result.network()["died"].coefficients["severity"])
    found = result.effect("treated", "died")
    assert found.lower < -0.17 < found.upper < found.lower + 0.07
    assert (found.adjust, found.sign) == (["severity"], "negative")


def test_a_stored_run_answers_alike_on_the_command_line(treated):
    printed = CliRunner().invoke(effect, [str(treated.folder), "treated", "died", "--json"]).stdout
    found = treated.effect("treated", "died")
    assert json.loads(printed) == found
    assert treated.effect("treated", "died", start="yes", state="no").effect == approx(found.effect, abs=1e-4)
    backwards = treated.effect("died", "severity")
    assert (backwards.effect, backwards.lower, backwards.upper, backwards.sign) == (0, 0, 0, "none")


@pytest.mark.parametrize("covariance", [False, True])
def test_on_gaussian_data_it_is_least_squares(covariance):
    data = LINEAR.sample(400)
    reading = {"covariance": 400} if covariance else {}
    found = fit(data.cov() if covariance else data, knowledge={"tiers": list("zxy")}, **reading).effect(
        "x", "y"
    )
    design = np.column_stack([data.x, data.z, np.ones(400)])
    slopes, squares, *_ = np.linalg.lstsq(design, data.y)
    error = np.sqrt(squares[0] / 397 * np.linalg.inv(design.T @ design)[0, 0])
    assert found.effect == approx(slopes[0], abs=error / 10)
    assert found.upper - found.lower == approx(2 * 1.96 * error, rel=0.05)


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_open_directions_leave_the_sign_open(method):
    found = fit(LINEAR.sample(3000), method).effect("x", "y")
    assert sorted({round(case["effect"]) for case in found.cases}) == [0, 2, 3]
    assert (found.lower, found.upper, found.sign) == (0, approx(3, abs=0.2), "unknown")
    assert "cannot tell the sign" in found.summary


def test_an_effect_too_weak_for_an_arc_stays_in_the_interval():
    data = Network([Gaussian("x"), Gaussian("y", 0, 1, {"x": 0.05})]).sample(500, seed=3)
    result, slope = fit(data), np.polyfit(data.x, data.y, 1)[0]
    found = result.effect("x", "y")
    assert result.edges().empty
    assert (found.effect, found.upper) == (
        0,
        approx(slope + 1.96 * data.y.std() / data.x.std() / 500**0.5, 0.05),
    )


@pytest.mark.parametrize("method", ["search", "pc"])
def test_a_known_order_decides_the_effect_where_there_is_no_arc(method):
    x, noise = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 2)))[0].T * 20
    data = pd.DataFrame({"x": x, "y": 0.115 * x + noise})  # t = 2.3
    result = fit(data, method, knowledge={"tiers": ["x", "y"]})
    assert result.edges().empty
    found, backwards = result.effect("x", "y"), result.effect("y", "x")
    assert (found.effect, found.sign) == (approx(0.115, abs=0.01), "positive")
    assert (backwards.lower, backwards.upper, backwards.sign) == (0, 0, "none")


def test_a_discrete_effect_is_the_difference_of_two_interventions():
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.full(shape[-1], 3), shape[:-1]) for shape in [(3,), (3, 3), (3, 3, 2)]]
    families = [("z", "abc", []), ("x", "abc", ["z"]), ("y", "ab", ["z", "x"])]
    truth = Network(
        Discrete(name, list(states), t, by) for (name, states, by), t in zip(families, tables, strict=True)
    )
    result = fit(truth.sample(20_000), knowledge={"required_arcs": truth.arcs})
    before, after = (result.network().query("y", do={"x": x})["y"]["b"] for x in "ac")
    assert result.effect("x", "y", end="c").effect == approx(after - before, abs=0.004)


def test_a_skewed_outcome_changes_in_its_own_units():
    arm = Discrete("arm", ["a", "b"], [0.5, 0.5])
    data = Network([arm, Gaussian("z"), Gaussian("y", [0, 0.5], 0.5, {"z": 0.6}, "arm")]).sample(3000)
    result = fit(data.assign(y=np.exp(data.y)), knowledge={"tiers": [["arm", "z"], "y"]})
    found = result.effect("arm", "y")
    assert result.network()["y"].knots is not None
    assert found.lower < np.exp(0.305) * np.expm1(0.5) < found.upper < found.lower + 0.25


def test_a_rare_level_gives_no_row_away_and_has_no_effect():
    data = LINEAR.sample(200).assign(site=["a", "b"] * 99 + ["a", "rare"])
    changed = data.copy()
    changed.loc[[0, 199], "y"] = data.y[[199, 0]].to_numpy()
    options = {"knowledge": {"required_arcs": [("site", "y")]}, "transform": "none"}
    first, second = (fit(each[["site", "y"]], **options) for each in (data, changed))
    with pytest.raises(dgm.InputError, match="Too few rows have site = rare"):
        first.effect("site", "y", end="rare")
    second.network()
    pd.testing.assert_frame_equal(first.estimate.tables["_moments"], second.estimate.tables["_moments"])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("died", "died"), {}, "both the cause and the outcome"),
        (("treatd", "died"), {}, "Did you mean 'treated'"),
        (("treated", "died"), {"end": "maybe"}, "no state 'maybe'"),
        (("treated", "died"), {"state": "mean"}, "not numbers"),
        (("treated", "severity"), {"state": "yes"}, "has no states"),
        (("severity", "died"), {"start": 1, "end": 1}, "two different"),
        (("treated", "died"), {"level": 95}, "level"),
    ],
)
def test_bad_questions(treated, arguments, options, message):
    with pytest.raises(dgm.InputError, match=message):
        treated.effect(*arguments, **options)


def test_a_constant_has_no_effect_to_tell():
    with pytest.warns(dgm.DgmWarning):
        result = fit(LINEAR.sample(50).assign(flat=1.5), continuous="flat")
    with pytest.raises(dgm.InputError, match="'flat' does not vary"):
        result.effect("flat", "y")


def test_undirected_and_older_runs(treated):
    with pytest.raises(dgm.InputError, match="undirected"):
        fit(LINEAR.sample(50), "inverse").effect("x", "y")
    mixed, linear = dgm.load(treated.folder), fit(LINEAR.sample(500), knowledge={"tiers": list("zxy")})
    expected = linear.effect("x", "y")
    for run in (mixed, linear):
        del run.estimate.tables["_moments"]
    with pytest.raises(dgm.InputError, match="Repeat its fit"):
        mixed.effect("treated", "died")
    with pytest.warns(dgm.DgmWarning, match="Repeat its fit"):
        assert linear.effect("x", "y").effect == approx(expected.effect, abs=0.04)


@pytest.mark.parametrize("method", ["search", "dag-mcmc"])
def test_an_arrow_that_the_data_chose_does_not_rule_an_effect_out(method):
    data = Network([Gaussian("a"), Gaussian("b"), Gaussian("c", 0, 1, {"a": 1, "b": 1})]).sample(5000)
    found = fit(data, method).effect("c", "a")
    assert (found.effect, found.lower, found.sign) == (approx(0, abs=0.02), 0, "unknown")
    assert found.upper == approx(0.5, abs=0.05)  # the slope of a on c, given b
    assert fit(data, method, knowledge={"tiers": [["a", "b"], "c"]}).effect("c", "a").sign == "none"
    assert fit(data, method, knowledge={"required_arcs": [("a", "c")]}).effect("c", "a").sign == "none"
    assert fit(data, method, knowledge={"forbidden_edges": [("a", "b")]}).effect("c", "a").sign == "unknown"
