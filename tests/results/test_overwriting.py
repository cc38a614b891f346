import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dgm

FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 3)), columns=list("abc"))
KNOWLEDGE = "rule,source,target\nforbidden edge,a,b\n"


def fit(data="data.csv", out="run", **options):
    return dgm.fit(data, "inverse", out=out, transform="none", workers=1, **options)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    FRAME.to_csv("data.csv", index=False)
    Path("known.csv").write_text(KNOWLEDGE)
    return folder


def assert_refused(result, target):
    before = Path(target).read_bytes()
    with pytest.raises(dgm.InputError, match="Choose another name"):
        result.export(target)
    assert Path(target).read_bytes() == before


@pytest.mark.parametrize("name", ["data.csv", "known.csv"])
def test_inputs_survive_from_any_folder_through_links_and_after_moves(project, monkeypatch, name):
    fresh = fit(knowledge="known.csv")
    monkeypatch.chdir("run")
    Path("../soft.html").symlink_to(project / name)
    Path("../hard.dot").hardlink_to(project / name)
    for target in (f"../{name}", "../soft.html", "../hard.dot"):
        assert_refused(fresh, target)
        assert_refused(dgm.load("."), target)
    monkeypatch.chdir(project.parent)
    shutil.move(project / "run", "elsewhere")
    shutil.move(project, "moved")
    assert_refused(dgm.load("elsewhere"), f"moved/{name}")


@pytest.mark.parametrize(
    ("name", "write"), [("other.csv", "to_csv"), ("other.xlsx", "to_excel"), ("other.parquet", "to_parquet")]
)
def test_the_data_of_another_run_survives(name, write):
    getattr(FRAME, write)(name)
    assert_refused(fit(), name)


def test_stores_and_work_survive():
    dgm.import_data("data.csv", "store.zarr")
    result = fit("store.zarr")
    for target in ("store.zarr/zarr.json", "store.zarr/values/zarr.json", "run/progress.json"):
        assert_refused(result, target)
    with pytest.raises(dgm.InputError, match="inside a zarr store"):
        result.export("store.zarr/new.json")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".mtx", ".json", ".dot"])
def test_placeholders_and_earlier_exports_are_replaced(suffix):
    result, target = fit(), Path("graph" + suffix)
    target.write_text("old\n")
    result.export(target, top=3)
    before = target.read_bytes()
    result.export(target, top=1)
    assert target.read_bytes() != before


def test_saving_a_result_spares_its_inputs():
    Path("known.csv").rename("edges.csv")
    with pytest.raises(dgm.InputError, match="an input"):
        fit(out=None, knowledge="edges.csv").save(".")
    assert Path("edges.csv").read_text() == KNOWLEDGE
