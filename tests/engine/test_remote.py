import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import dask.config
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Security

import dgm
from dgm import InputError, RunError
from dgm.data.store import write_store
from dgm.engine import connections, remote
from dgm.engine.job import Job
from dgm.engine.progress import Progress
from dgm.engine.run import Run
from dgm.methods.registry import METHODS
from dgm.model.dataset import Dataset
from workflows.cluster.faults import Trial, dask_cluster, exposed
from workflows.cluster.local_slurm import until

# Loaded into a worker, this takes away every folder named "unshared".
BLINDFOLD = """
import sys
def hook(event, arguments):
    if event in ("open", "os.mkdir", "os.listdir", "os.scandir") and "/unshared/" in f"{arguments[0]}/":
        raise FileNotFoundError(2, "No such file or directory", arguments[0])
sys.addaudithook(hook)
"""


@pytest.fixture(scope="module")
def client():
    """Of a cluster with one ordinary worker and one that cannot see some folders."""
    with (
        dask_cluster([], ["--preload", BLINDFOLD]) as (address, _),
        Client(address, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def job(client, table):
    with connections.connect(Progress(), 0, client=client) as executor:
        yield Job(Dataset.of(table), executor=executor)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_bytes_of_threads(client, frame, tmp_path, method):
    data = frame.iloc[:, :20]
    dgm.fit(data, method, out=tmp_path / "threads")
    dgm.fit(data, method, out=tmp_path / "cluster", client=client)
    assert (tmp_path / "cluster/edges.csv").read_bytes() == (tmp_path / "threads/edges.csv").read_bytes()


def chain(kinds, gaps):
    """Six columns, each depending on the one before, of these kinds in turn."""
    rng = np.random.default_rng(5)
    values = rng.normal(size=(150, 6)).cumsum(axis=1) / np.sqrt(np.arange(1, 7))
    makers = {
        "continuous": lambda x: x,
        "binary": lambda x: np.where(x > 0, "yes", "no"),
        "nominal": lambda x: np.array(["red", "green", "blue"])[np.digitize(x, [-0.5, 0.5])],
    }
    frame = pd.DataFrame(
        {name: makers[kinds[j % len(kinds)]](values[:, j]) for j, name in enumerate("abcdef")}
    )
    return frame.mask(rng.random(frame.shape) < 0.05 * gaps)


@pytest.mark.filterwarnings("ignore::dgm.DgmWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kinds", "gaps", "informed"),
    [
        (["continuous"], True, True),
        (["binary"], False, True),
        (["continuous", "binary"], True, False),
        (["nominal"], True, False),
        (["continuous", "binary", "nominal"], False, True),
    ],
)
def test_a_pairing_gives_the_bytes_of_threads_or_is_refused(client, tmp_path, method, kinds, gaps, informed):
    known = {"required_edges": [("a", "f")], "forbidden_edges": [("b", "c")]} if informed else None
    fit = partial(dgm.fit, chain(kinds, gaps), method, knowledge=known)
    if "nominal" in kinds and method not in ("quasi-bayes", "lasso") and not METHODS[method].directed:
        with pytest.raises(InputError, match="unordered categories"):
            fit(out=tmp_path / "cluster", client=client)
        assert not list(tmp_path.iterdir())
        return
    edges = fit(out=tmp_path / "threads").edges()
    fit(out=tmp_path / "cluster", client=client)
    assert (tmp_path / "cluster/edges.csv").read_bytes() == (tmp_path / "threads/edges.csv").read_bytes()
    pairs = list(map(set, zip(edges.source, edges.target, strict=True)))
    assert {"e", "f"} in pairs
    assert not informed or ({"a", "f"} in pairs and {"b", "c"} not in pairs)


def test_a_fit_with_no_folder_leaves_nothing_on_the_workers(client, frame):
    assert dgm.fit(frame, client=client).edges().equals(dgm.fit(frame).edges())
    assert not any(client.run(lambda: len(remote._unpacked)).values())
    until(lambda: not any(client.has_what().values()))


def meeting(folder):
    """A function that returns once both workers have called it, so that neither can take every unit."""
    folder.mkdir()

    def meet():
        (folder / str(os.getpid())).touch()
        until(lambda: len(list(folder.iterdir())) == 2, pause=0.02)

    return meet


def test_a_worker_that_cannot_see_the_folder_is_sent_the_data(job, tmp_path):
    meet = meeting(tmp_path / "met")

    def work(unit, task):
        meet()
        return {"sum": unit.table.read().sum(), "blind": unit.checkpoint_path is None}

    (folder := tmp_path / "unshared").mkdir()
    stored = replace(job, dataset=Dataset.of(write_store(job.table, folder / "data.zarr")), folder=folder)
    results = stored.map("r", work, range(24))
    assert {float(result["sum"]) for result in results} == {job.table.read().sum()}
    assert {bool(result["blind"]) for result in results} == {True, False}
    assert len(list((folder / "r").iterdir())) == 24


def test_data_that_is_too_large_to_send_is_refused(job, monkeypatch):
    monkeypatch.setattr(remote, "SENT_BYTES", 10)
    with pytest.raises(InputError, match="too much to send"):
        job.map("r", lambda unit, task: {}, range(2))


def test_a_large_table_of_a_stage_goes_through_the_folder(job, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "SENT_BYTES", 10)
    monkeypatch.setattr(remote, "STORED_BYTES", 10)
    results = replace(job, folder=tmp_path).map("r", lambda unit, task: {"cells": unit.table.read()}, [0, 1])
    assert all(np.array_equal(result["cells"], job.table.read()) for result in results)


def test_each_worker_keeps_one_table_for_all_units_and_rounds(job, tmp_path):
    def work(meet, unit, task):
        meet()
        return {"pid": os.getpid(), "opened": unit.table._cache.setdefault("opened", time.time_ns())}

    rounds = [job.map(name, partial(work, meeting(tmp_path / name)), range(8)) for name in "ab"]
    assert len({(int(result["pid"]), int(result["opened"])) for results in rounds for result in results}) == 2


def test_a_unit_that_raises_gives_its_cause(job):
    with pytest.raises(RunError, match="Unit 1 of r failed: ZeroDivisionError"):
        job.map("r", lambda unit, task: {"value": 1 / task}, [1, 0])


def test_a_worker_with_another_dgm_is_refused(frame):
    other = "import dgm; dgm.__version__ = '0.0.0'\n"
    with (
        dask_cluster(["--preload", other]) as (address, _),
        pytest.raises(InputError, match=r"has dgm 0\.0\.0"),
    ):
        dgm.fit(frame, scheduler=address)


def test_a_cluster_with_no_workers_or_no_scheduler_ends_in_a_message(frame, monkeypatch):
    monkeypatch.setattr(connections, "NO_WORKERS_SECONDS", 0.5)
    monkeypatch.setattr(connections, "CONNECT_SECONDS", 2)
    with dask_cluster() as (address, _), pytest.raises(RunError, match="no workers"):
        dgm.fit(frame, scheduler=address)
    with socket.socket() as deaf, pytest.raises(RunError, match="Cannot reach"):
        deaf.bind(("127.0.0.1", 0))
        dgm.fit(frame, scheduler=f"127.0.0.1:{deaf.getsockname()[1]}")


def test_a_local_cluster_needs_no_main_guard_and_stays_on_loopback(csv, tmp_path):
    (tmp_path / "script.py").write_text(f"""
import sys, dgm
def hook(event, arguments):
    if event in ("socket.connect", "socket.bind") and arguments[1][0] != "127.0.0.1":
        print(event, arguments[1])
        raise OSError
sys.addaudithook(hook)
print(dgm.fit({str(csv)!r}, dashboard=True).edges().equals(dgm.fit({str(csv)!r}).edges()))
""")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
    assert re.search(r"Dashboard: http://127.0.0.1:(\d+)/status\n.*ssh -N -L \1:127.0.0.1:\1 ", done.stderr)


def test_a_sites_idle_timeout_does_not_end_a_private_cluster(table):
    with (
        dask.config.set({"distributed.scheduler.idle-timeout": "100ms"}),
        connections.connect(Progress(), 1, dashboard=True) as executor,
    ):
        time.sleep(0.7)
        assert Job(Dataset.of(table), executor=executor).map("r", lambda unit, task: {}, [0]) == [{}]


def test_a_local_cluster_admits_nobody_without_its_key(trial):
    endless = Trial(trial.data, trial.run, ["--iterations", "100000000"])
    with endless.started("fit", "--dashboard", "--workers", 1) as process:
        address = until(lambda: Run(trial.run).state().get("scheduler"))
        assert address.startswith("tls://") and not exposed(process.pid)
        for where, security in ((address, Security.temporary()), (address.replace("tls", "tcp"), None)):
            with pytest.raises((OSError, RuntimeError)):
                Client(where, security=security, timeout=2)
        assert process.poll() is None


def test_the_dashboard_names_the_round(browser, trial):
    endless = Trial(trial.data, trial.run, ["--iterations", "100000000"])
    names = "return Bokeh.documents.flatMap(d => [...d.all_models]).flatMap(m => [...(m.data?.name ?? [])])"
    with endless.started("fit", "--dashboard", "--workers", 1):
        message = until(lambda: Run(trial.run).state().get("dashboard"))
        browser.get(re.search(r"http://[^/]+", message)[0])
        until(lambda: "chains" in browser.execute_script(names))
        assert browser.title == "Dask: Status"


def test_a_scheduler_that_goes_away_ends_in_a_message(trial):
    with trial.gated(1), ExitStack() as cluster:
        address, _ = cluster.enter_context(dask_cluster([]))
        with trial.started("fit", "--scheduler", address) as process:
            trial.note(1)
            cluster.close()
            message = process.communicate(timeout=100)[1]
    assert process.returncode == 1 and "scheduler has gone" in message and "Traceback" not in message


@pytest.mark.parametrize("shared", [True, False])
def test_a_result_goes_through_the_folder_if_there_is_one(client, job, tmp_path, shared):
    def sent():
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    job, before = replace(job, folder=tmp_path if shared else None), sent()
    (result,) = job.map("r", lambda unit, task: {"ones": np.ones(100_000)}, [0])
    assert result["ones"].sum() == 100_000 and (sent() - before) // 800_000 == (0 if shared else 1)
