import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import dgm
from dgm.cli.query import predict
from dgm.networks import Discrete, Gaussian, Network


def with_missing(network, n, share, seed=0):
    data = network.sample(n, seed=seed)
    return data.mask(np.random.default_rng(seed).random(data.shape) < share)


def row_by_row(answer, data, name):
    return np.array(
        [[*answer(name, row.drop(name).dropna().to_dict()).values()] for _, row in data.iterrows()]
    )


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.sampled_from([(7, 0), (3, 3), (0, 5)]))
def test_every_row_gets_the_answer_of_its_own_query(random_network, seed, sizes):
    network = random_network(seed, *sizes, zeros=0.2)
    data, name = with_missing(network, 15, 0.4, seed), network.names[0]
    found = network.predict(data, name)
    assert found.attrs["error"] == 0
    assert found.to_numpy() == approx(
        row_by_row(lambda x, seen: network.query(x, seen)[x], data, name), abs=1e-9
    )


def test_splitting_the_rows_changes_nothing(random_network, monkeypatch):
    network = random_network(3, 12)
    data = with_missing(network, 200, 0.3)
    whole = network.predict(data, "d4")
    for name in ("CHEAP_ROW", "CHEAP_GROUP", "BATCH_CELLS"):
        monkeypatch.setattr(f"dgm.networks.prediction.rows.{name}", 1)
    assert network.predict(data, "d4").to_numpy() == approx(whole.to_numpy())


@pytest.mark.parametrize(("configurations", "tolerance"), [(128, 0.04), (0, 0.2)])
@pytest.mark.parametrize("name", ["risk", "treated", "ward"])
def test_rows_without_a_closed_form(clinic, clinic_worlds, monkeypatch, name, configurations, tolerance):
    monkeypatch.setattr("dgm.networks.prediction.rows.MOST_CONFIGURATIONS", configurations)
    data = with_missing(clinic, 20, 0.4).round(1)
    found = clinic.predict(data, name)
    misses = abs(found.to_numpy() - row_by_row(clinic_worlds, data, name))
    assert misses.max() < tolerance
    assert misses[:, 0].max() < 4 * found.attrs["error"] < 3 * tolerance


def test_a_transformed_variable_is_predicted_in_its_units():
    knots = [(1, -1), (2, 0), (9, 1), (30, 2)]
    network = Network([Gaussian("x"), Gaussian("y", 0, 1, {"x": 1}, knots=knots)])
    scores = np.array([[-2], [1]]) + np.random.default_rng(0).standard_normal(400_000)
    values = network["y"].to_values(scores)
    found = network.predict(pd.DataFrame({"x": [-2, 1]}), "y")
    assert found.to_numpy() == approx(np.array([values.mean(axis=1), values.std(axis=1)]).T, rel=0.01)


def test_unseen_levels_absent_columns_and_impossible_rows(fuel_gauge):
    data = pd.DataFrame({"Gauge ": ["EMPTY", "half", None], "id": list("abc")}, index=[7, 8, 9])
    with pytest.warns(dgm.DgmWarning) as caught:
        found = fuel_gauge.predict(data, "fuel")
    assert found["none"].to_dict() == approx({7: 9 / 35, 8: 0.1, 9: 0.1})
    assert "no column for 'battery'" in str(caught[0].message)
    assert "no state 'half'" in str(caught[1].message)
    assert fuel_gauge.predict(fuel_gauge.sample(0), "fuel").shape == (0, 2)
    with pytest.raises(dgm.InputError, match="none of the variables"):
        fuel_gauge.predict(data[["id"]], "fuel")
    never = Network([Discrete("a", [0, 1], [0.5, 0.5]), Discrete("b", [0, 1], [[1, 0], [1, 0]], "a")])
    with pytest.warns(dgm.DgmWarning, match="1 of the rows no chance"):
        assert never.predict(pd.DataFrame({"b": [0, 1]}), "a")[0].tolist() == approx(
            [0.5, np.nan], nan_ok=True
        )


def test_a_discretised_run_takes_raw_values_from_a_file(tmp_path):
    truth = Network([Gaussian("x", 50, 10), Gaussian("y", 0, 5, {"x": 1})])
    network = dgm.fit(truth.sample(600), "pc", discretise=3, out=tmp_path / "run").network()
    (tmp_path / "new.csv").write_text("note;x\na;20,5\nb;\nc;80\n")
    printed = CliRunner().invoke(predict, [str(tmp_path / "run"), str(tmp_path / "new.csv"), "y"]).stdout
    expected = [network.query("y", given)["y"] for given in ({"x": "low"}, {}, {"x": "high"})]
    assert pd.read_csv(io.StringIO(printed)).to_dict("records") == list(map(approx, expected))
    assert network.query("y", {"x": 80}) == network.query("y", {"x": "high"})


def test_a_state_never_becomes_a_formula(tmp_path):
    Network([Gaussian("x"), Discrete("y", ["=cmd()", -1], [0.5, 0.5])]).save(tmp_path / "a.json")
    (tmp_path / "new.csv").write_text("x\n1\n")
    printed = CliRunner().invoke(predict, [str(tmp_path / "a.json"), str(tmp_path / "new.csv"), "y"]).stdout
    assert printed == '\'=cmd(),"-1"\n0.5,0.5\n'


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_an_empty_row_keeps_its_place(tmp_path, suffix):
    network = Network([Gaussian("x"), Gaussian("y", coefficients={"x": 2})])
    data, path = pd.DataFrame({"x": [None, 1.5, None, 2.5], "note": [None, "a", None, "b"]}), tmp_path / "new"
    (data.to_csv if suffix == ".csv" else data.to_excel)(path.with_suffix(suffix), index=False)
    assert network.predict(path.with_suffix(suffix), "y")["mean"].tolist() == approx([0, 3, 0, 5])


def test_a_code_for_missing_is_no_measurement():
    network = Network([Gaussian("x", 80, 10), Gaussian("y", coefficients={"x": 1})])
    data = pd.DataFrame({"x": [-999, 99, 999]})
    with pytest.warns(dgm.DgmWarning, match="-999, 999 as missing in 'x'"):
        assert network.predict(data, "y")["mean"].tolist() == approx([80, 99, 80])
    assert network.predict(data[1:], "y", not_missing="999")["mean"].tolist() == approx([99, 999])


@pytest.mark.parametrize("from_file", [False, True])
def test_marks_for_missing_values_are_read_as_a_fit_reads_them(tmp_path, from_file):
    sign = Discrete("sign", ["-", "+"], [0.5, 0.5])
    network = Network([Gaussian("x"), sign, Gaussian("y", [0, 10], coefficients={"x": 2}, by="sign")])
    data = pd.DataFrame({"x": ["1.5", "*", "-", "NA"], "sign": ["-", "+", "*", "?"]})
    data.to_csv(path := tmp_path / "new.csv", index=False)
    assert network.predict(path if from_file else data, "y")["mean"].tolist() == approx([3, 10, 5, 5])
    with pytest.raises(dgm.InputError, match="holds 'tall'"):
        network.predict(data.assign(x="tall"), "y")


def test_values_are_read_with_the_options_of_a_fit(tmp_path):
    Network([Gaussian("x"), Gaussian("y", coefficients={"x": 2})]).save(model := tmp_path / "model.json")
    (path := tmp_path / "new.csv").write_text("id,x\na,3%\nb,None\nc,1.5%\n")
    done = CliRunner().invoke(predict, [str(model), str(path), "y", "--percent", "whole", "--zero", "None"])
    assert pd.read_csv(io.StringIO(done.stdout))["mean"].tolist() == approx([6, 0, 3])


def test_states_may_be_spelled_as_a_fit_allows(fuel_gauge):
    data = pd.DataFrame({"gauge": ["empty", "Empty.", "\uff45mpty"], "battery": None})
    assert fuel_gauge.predict(data, "fuel")["none"].tolist() == approx([9 / 35] * 3)


def assert_like_least_squares(found, predictors, y):
    design = np.column_stack([np.ones(len(y)), predictors])
    expected = design @ np.linalg.lstsq(design, y)[0]
    sd = np.std(y - expected)
    assert np.std(found["mean"] - expected) < 0.15 * sd
    assert found["sd"].to_numpy() == approx(sd, rel=0.1)


def test_new_rows_are_predicted_with_their_covariates(tmp_path):
    rng = np.random.default_rng(0)
    batch, age = rng.integers(3, size=1000), rng.uniform(20, 80, 1000)
    x = 3 * batch + age / 10 + rng.normal(size=1000)
    data = pd.DataFrame({"x": x, "y": x - 4 * (batch == 1) + age / 5 + rng.normal(size=1000), "age": age})
    data["batch"] = np.array(list("abc"))[batch]
    fitted = dgm.fit(data, "search", covariates="age,batch", out=tmp_path / "run").network()
    for network in (fitted, dgm.read_network(tmp_path / "run"), dgm.load(tmp_path / "run").network()):
        assert_like_least_squares(network.predict(data, "y"), np.c_[x, age, batch == 1, batch == 2], data.y)
    with pytest.warns(dgm.DgmWarning, match="no column for 'age'"):
        assert fitted.predict(data.drop(columns="age"), "y")["sd"].mean() > 1.5


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize(
    "options", [{"subject": "id"}, {"covariates": "id"}, {"remove_factors": 1, "drop": "id"}]
)
def test_what_was_taken_out_of_the_graph_still_predicts(tmp_path, options):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(1000, 6)) + 2 * rng.normal(size=(200, 1)).repeat(5, axis=0)
    data = pd.DataFrame(cells, columns=list("abcdey")).assign(id=[f"person{i // 5}" for i in range(1000)])
    dgm.fit(data, "search", out=tmp_path / "run", **options)
    assert_like_least_squares(dgm.read_network(tmp_path / "run").predict(data, "y"), cells[:, :5], data.y)
    assert "person" not in (tmp_path / "run/network.json").read_text()
