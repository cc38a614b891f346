import subprocess
import sys

import pytest

import dgm
from dgm import InputError, RunError, api
from dgm.engine.run import Run
from dgm.engine.unit import Round


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def computed(monkeypatch):
    """The rounds of the units that run."""
    names, compute = [], Round._compute
    monkeypatch.setattr(
        Round, "_compute", lambda self, *rest: names.append(self.name) or compute(self, *rest)
    )
    return names


def test_without_out_no_file_is_left_and_no_cluster_library_is_loaded(csv, tmp_path):
    script = f"""
import sys, dgm
dgm.fit({str(csv)!r}, workers=1)
assert not {{"zarr", "dask", "distributed"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_the_command_prints_a_summary_and_says_how_it_read_the_data(run_dgm, csv, tmp_path):
    done = run_dgm("fit", csv, "--out", tmp_path / "run")
    assert "edges among 40 variables" in done.stdout
    assert done.stderr.count("150 rows") == 1
    assert "State: finished" in run_dgm("status", tmp_path / "run").stdout
    assert "Nothing was running" in run_dgm("cancel", tmp_path / "run").stderr
    assert "not a run" in run_dgm("status", tmp_path, status=2).stderr


def test_repeating_computes_nothing_whether_or_not_the_data_is_stored(csv, tmp_path, computed, monkeypatch):
    first = dgm.fit(csv, out=tmp_path).edges()
    computed.clear()
    monkeypatch.setattr(api, "SMALL_FILE_BYTES", 0)
    assert dgm.fit(csv, out=tmp_path, workers=3).edges().equals(first)
    assert (tmp_path / "data.zarr").is_dir() and not computed


@pytest.mark.parametrize("store", ["data.zarr", "units/prepared.zarr"])
def test_repeating_mends_the_runs_own_stores(csv, tmp_path, monkeypatch, store):
    monkeypatch.setattr(api, "SMALL_FILE_BYTES", 0)
    first = dgm.fit(csv, out=tmp_path, transform="rank").edges()
    next(path for path in (tmp_path / store / "values/c").rglob("*") if path.is_file()).unlink()
    assert dgm.fit(csv, out=tmp_path, transform="rank").edges().equals(first)


def test_repeating_mends_the_store_of_a_group(frame, tmp_path):
    dgm.import_data(frame.assign(arm=["a", "b"] * (len(frame) // 2)), store := tmp_path / "data.zarr")
    first = dgm.fit(store, out=tmp_path / "run", groups="arm").edges()
    (tmp_path / "run/units/group-0/rows.zarr/variable/c/0").unlink()
    assert dgm.fit(store, out=tmp_path / "run", groups="arm").edges().equals(first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "--seed is 0, not 1"),
        ({"u": 2}, "--u is unset, not 2"),
        ({"transform": "rank"}, "--transform is auto"),
        ({"method": "lasso", "iterations": None}, "--method is quasi-bayes"),
        ({"iterations": 500}, "reached --iterations 1000"),
        ({"iterations": None}, "reached --iterations 1000"),
        ({"chains": 1}, "reached --chains 2"),
        ({"drop": "v3"}, "other data"),
    ],
)
def test_another_run_is_refused_and_left_as_it_was(frame, tmp_path, change, cause):
    dgm.fit(frame, out=tmp_path, iterations=1000)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=cause):
        dgm.fit(frame, out=tmp_path, **{"iterations": 1000} | change)
    assert contents(tmp_path) == before


def test_one_changed_cell_is_another_run(frame, tmp_path):
    dgm.fit(frame, out=tmp_path)
    changed = frame.copy()
    changed.iloc[-1, -1] += 1e-9
    with pytest.raises(InputError, match="other data"):
        dgm.fit(changed, out=tmp_path)


def test_an_options_file_counts_by_its_contents(frame, tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("rule,source,target\nforbidden edge,v0,v1\n")
        dgm.fit(frame, out=tmp_path / "run", knowledge=tmp_path / name)
    (tmp_path / "b.csv").write_text("rule,source,target\nforbidden edge,v0,v2\n")
    with pytest.raises(InputError, match="--knowledge"):
        dgm.fit(frame, out=tmp_path / "run", knowledge=tmp_path / "b.csv")


@pytest.mark.parametrize("first", [{}, {"iterations": 1000}])
def test_an_extended_run_equals_one_that_was_long_from_the_start(frame, tmp_path, computed, first):
    dgm.fit(frame, out=tmp_path / "extended", **first)
    computed.clear()
    dgm.fit(frame, out=tmp_path / "extended", iterations=20000, chains=3)
    assert computed and "pilot" not in computed
    dgm.fit(frame, out=tmp_path / "long", iterations=20000, chains=3)
    assert (tmp_path / "extended/edges.csv").read_bytes() == (tmp_path / "long/edges.csv").read_bytes()


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "units/1.npz"])
def test_a_folder_that_is_not_a_run_is_left_alone(frame, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"precious": true}')
    for out in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(InputError, match="--out"):
            dgm.fit(frame, out=out)
    assert list(contents(tmp_path)) == [tmp_path / name]


@pytest.mark.parametrize(
    "mistake", [{"data": "absent.csv"}, {"trace": "nobody"}, {"workers": 0}, {"alpha": 0.1}]
)
def test_bad_input_leaves_nothing(frame, tmp_path, mistake):
    with pytest.raises(InputError):
        dgm.fit(**{"data": frame, "out": tmp_path / "new" / "run"} | mistake)
    assert not list(tmp_path.iterdir())


def test_a_second_driver_is_turned_away(frame, tmp_path):
    with Run(tmp_path).driving(), pytest.raises(RunError, match="in use"):
        dgm.fit(frame, out=tmp_path)
    assert len(dgm.fit(frame, out=tmp_path).edges())


def test_a_unit_that_raises_shows_in_the_status_and_the_log(run_dgm, frame, tmp_path, monkeypatch):
    from dgm.methods.nodewise.quasi_bayes.collapsed import sampler

    monkeypatch.setattr(sampler, "_sample_block", lambda *arguments: 1 / 0)
    with pytest.raises(RunError, match="ZeroDivisionError"):
        dgm.fit(frame, out=tmp_path)
    status = run_dgm("status", tmp_path).stdout
    assert "State: failed" in status and "Failures: 1" in status and "division by zero" in status
    assert "Traceback" in (tmp_path / "logs/dgm.log").read_text()


def test_another_methods_option_is_refused_with_the_methods_that_take_it(frame):
    with pytest.raises(InputError, match=r"does not take --chains.*Use --method quasi-bayes or dag-mcmc"):
        dgm.fit(frame, "pc", chains=2)
