import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from pytest import approx

import dgm
from dgm.cli.query import query
from dgm.networks import Discrete, Gaussian, Network


@pytest.fixture
def model(fuel_gauge, tmp_path):
    fuel_gauge.save(tmp_path / "gauge.bif")
    return tmp_path / "gauge.bif"


def ask(*arguments):
    return CliRunner().invoke(query, list(map(str, arguments)), catch_exceptions=False).stdout


def test_one_given_takes_several_observations(model):
    answer = json.loads(ask(model, "fuel", "--given", "gauge=empty", "battery=flat", "--json"))
    assert answer == {"fuel": approx({"some": 8 / 9, "none": 1 / 9})}


def test_marginals_load_no_heavy_library(model):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "dgm",
        "query",
        model,
        "--given",
        "gauge=empty",
        "--json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)
    assert answer["fuel"]["none"] == approx(0.081 / 0.315)
    assert answer["gauge"] == {"full": 0, "empty": 1}
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"pandas", "dask", "zarr"}


def test_each_kind_of_question(model):
    empty = ("--given", "gauge = empty")
    assert ask(model, "fuel", *empty) == "fuel  some  0.742857\nfuel  none  0.257143\n"
    assert ask(model, "--most-probable", "fuel", *empty) == "fuel  some\n"
    assert json.loads(ask(model, "--probability", "--json", *empty))["probability"] == approx(0.315)
    last = json.loads(ask(model, "--joint", "battery", "fuel", "--json", *empty))[-1]
    assert last == {"states": {"battery": "flat", "fuel": "none"}, "probability": approx(0.009 / 0.315)}
    *_, estimate, sign, error = ask(model, "fuel", "--method", "weighting", *empty).split()
    assert sign == "+/-"
    assert abs(float(estimate) - 0.257143) < 4 * float(error) < 0.02


def test_gaussian_answers_and_names_with_equals_signs(tmp_path):
    group = Discrete("age>=65", [">=1", 2], [0.5, 0.5])
    Network([group, Gaussian("x", [0, 10], by="age>=65"), Gaussian("y", 1, 2, {"x": 3})]).save(
        model := tmp_path / "mixed.json"
    )
    assert json.loads(ask(model, "y", "--given", "x=-2", "--json"))["y"] == approx({"mean": -5, "sd": 2})
    assert json.loads(ask(model, "x", "--given", "age>=65=2", "--json"))["x"] == approx({"mean": 10, "sd": 1})
    assert ask(model, "x", "y", "--joint", "--given", "age>=65=>=1").split()[-4:] == ["y", "1", "3", "13"]
    with pytest.raises(dgm.InputError, match="finite number"):
        ask(model, "--given", "x=nan")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--given gauge", "NAME=STATE"),
        ("--given gauge=full --given gauge=empty", "given twice"),
        ("--joint --most-probable", "one of them"),
        ("--probability fuel", "no VARIABLE"),
    ],
)
def test_bad_usage(model, arguments, message):
    with pytest.raises(dgm.InputError, match=message):
        ask(model, *arguments.split())


def test_runs(fuel_gauge, tmp_path, run_dgm):
    data = fuel_gauge.sample(5000)
    result = dgm.fit(data.assign(fuel=data.fuel == "some"), "search", out=tmp_path / "run")
    assert (
        dgm.read_network(tmp_path / "run")["fuel"].states == result.network()["fuel"].states == (False, True)
    )
    answer = json.loads(ask(tmp_path / "run", "gauge", "--given", "fuel=false", "--json"))
    assert answer["gauge"]["full"] == approx(0.19, abs=0.06)
    (tmp_path / "run" / "network.json").unlink()
    assert "has no network" in run_dgm("query", tmp_path / "run", status=2).stderr
    with pytest.raises(dgm.InputError, match="not a finished run"):
        ask(tmp_path)
