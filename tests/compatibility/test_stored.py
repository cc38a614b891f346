"""What dgm 0.1.0 stored opens whole, and is never changed or continued by other arithmetic."""

import dataclasses
import json
import os
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgm
from dgm.data.store import open_store
from dgm.engine.files import load_record, save_record
from dgm.methods.registry import METHODS
from dgm.pipeline.versions import STAGES
from tests.compatibility.make_fixtures import RUNS, answers
from tests.results.test_privacy import assert_private

pytestmark = pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
QUERY_TOLERANCE = 1e-4  # 0.1.0 took a transformed variable's moments on a grid, and they are now exact
QUICK = {"data": "data.csv", "method": "inverse", "out": "new", "workers": 1}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def assert_holds(now, before, tolerance=1e-9):
    """All that was answered before is answered alike. More may have been added."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert_holds(now[key], value, QUERY_TOLERANCE if key == "query" else tolerance)
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair, tolerance)
    elif isinstance(before, float):
        assert now == pytest.approx(before, rel=tolerance, nan_ok=True)
    else:
        assert now == before


def answered(name):
    return json.loads(Path("answers.json").read_text())[name]


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name):
    result = dgm.load(name)
    assert_holds(answers(result), answered(name))
    assert f"{len(result.edges())} edge" in result.summary()
    result.save("copy")
    assert Path("copy/edges.csv").read_bytes() == Path(name, "edges.csv").read_bytes()


def test_the_store_opens_whole():
    table, frame = open_store(Path("store.zarr")), pd.read_csv("data.csv")
    assert table.names.tolist() == [*"abcd", "smokes"] and table.columns[-1].levels == ("no", "yes")
    np.testing.assert_allclose(table.read(), np.c_[frame[list("abcd")], frame.smokes == "yes"], rtol=1e-14)
    dgm.fit("store.zarr", "inverse", workers=1).export("report.html")
    assert_private(Path("report.html"), frame)


@pytest.mark.parametrize(
    ("file", "run"),
    [("discrete.bif", "discretised"), ("discrete.json", "discretised"), ("mixed.json", "search")],
)
def test_a_network_file_opens_whole(file, run):
    answer = dgm.read_network(file).query(["a", "d"], {"smokes": "yes"})
    assert_holds(answer, answered(run)["query"], QUERY_TOLERANCE)


@pytest.mark.parametrize("name", ["quasi-bayes", "discretised", "search"])
def test_what_is_shared_from_an_old_run_holds_no_row(name):
    result, frame = dgm.load(name), pd.read_csv("data.csv")
    result.export("report.html")
    assert_private(Path("report.html"), frame)
    if result.directed:
        result.network().save("network.json")
        assert_private(Path("network.json"), frame)


@pytest.mark.parametrize("name", ["data.csv", "known.csv"])
def test_an_old_run_that_has_moved_spares_its_inputs(name, monkeypatch):
    Path("elsewhere").mkdir()
    Path(name).rename("elsewhere/renamed.csv")
    monkeypatch.chdir("known")
    with pytest.raises(dgm.InputError, match="an input"):
        dgm.load(".").export("../elsewhere/renamed.csv")


@pytest.mark.parametrize("name", RUNS)
def test_repeating_an_old_run_leaves_it_and_says_so(name, caplog):
    before = contents(name)
    result = dgm.fit(out=name, **RUNS[name])
    assert_holds(answers(result), answered(name))
    assert contents(name) == before and "left as it is" in caplog.text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("unfinished", {"data": "store.zarr"}),
        ("quasi-bayes", {"data": "data.csv", "iterations": 50_000}),
        ("inverse", RUNS["inverse"] | {"drop": "a"}),
    ],
)
def test_old_work_is_not_continued(name, options):
    before = contents(name)
    with pytest.raises(dgm.InputError, match="use the version that began it"):
        dgm.fit(out=name, **options)
    assert contents(name) == before


def test_an_old_unfinished_run_shows_its_status(run_dgm):
    assert "State: stopped" in run_dgm("status", "unfinished").stdout


@pytest.mark.parametrize("file", ["data.csv", "known.csv"])
def test_an_old_result_is_not_passed_off_for_changed_inputs(file):
    Path(file).write_text(Path(file).read_text().replace(",no\n", ",yes\n", 1).replace("a,b\n", "a,c\n"))
    with pytest.raises(dgm.InputError):
        dgm.fit(out="known", **RUNS["known"])


def change_record(path, change):
    change(record := load_record(Path(path)))
    save_record(Path(path), record)


def test_a_file_that_is_now_read_otherwise_leaves_its_run_standing(caplog):
    change_record("inverse/run.json", lambda record: record["fingerprint"].update(data="another digest"))
    change_record("inverse/progress.json", lambda record: record["round"].update(started=time.time() + 10))
    dgm.fit(out="inverse", **RUNS["inverse"])
    assert "left as it is" in caplog.text
    os.utime("data.csv", (time.time() + 20,) * 2)
    with pytest.raises(dgm.InputError):
        dgm.fit(out="inverse", **RUNS["inverse"])


@pytest.mark.parametrize("change", ["default", "stage", "pilot", "method"])
def test_a_change_in_dgm_leaves_a_finished_run_and_stops_an_unfinished_one(monkeypatch, caplog, change):
    dgm.fit(**QUICK)
    if change == "default":
        change_record("new/run.json", lambda record: record["fingerprint"]["settings"].update(transform="x"))
    elif change == "stage":
        monkeypatch.setitem(STAGES, "columns", 99)
    else:
        name = "quasi-bayes" if change == "pilot" else "inverse"
        monkeypatch.setitem(METHODS, name, dataclasses.replace(METHODS[name], version=99))
    before = contents("new")
    dgm.fit(**QUICK)
    assert contents("new") == before and "left as it is" in caplog.text
    change_record("new/progress.json", lambda record: record.update(state="stopped"))
    with pytest.raises(dgm.InputError, match="another --out"):
        dgm.fit(**QUICK)


def test_an_option_that_is_newer_than_a_run_counts_as_its_default():
    dgm.fit(**QUICK)
    change_record("new/run.json", lambda record: record["fingerprint"]["settings"].pop("transform"))
    change_record("new/progress.json", lambda record: record.update(state="stopped"))
    with pytest.raises(dgm.InputError, match="transform is unset"):
        dgm.fit(**QUICK, transform="rank")
    dgm.fit(**QUICK)
    assert load_record(Path("new/progress.json"))["state"] == "finished"


def test_a_fit_spares_the_store_in_its_own_folder():
    dgm.fit(**QUICK)
    dgm.import_data("data.csv", "new/data.zarr")
    with pytest.raises(dgm.InputError, match="its input"):
        dgm.fit(**QUICK | {"data": "new/data.zarr"}, drop="c")
