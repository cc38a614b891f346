import os
import signal

import psutil
import pytest
from distributed import Client, Security

import dgm
from dgm import InputError, RunError
from dgm.cluster.jobs import Jobs
from dgm.cluster.monitor import status, wait_for
from dgm.engine.run import Run
from workflows.cluster import faults
from workflows.cluster.__main__ import analyse
from workflows.cluster.faults import Trial
from workflows.cluster.local_slurm import IDLE_DRIVER, LARGEST_ARRAY, LONE_WORKER, ask, site_file, until

pytestmark = pytest.mark.usefixtures("slurm")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    dgm.simulate(n=150, p=40, seed=0, out=folder)
    trial = Trial(folder / "data.csv", folder / "run", ["--iterations", "20000"])
    trial.complete()
    return trial


@pytest.fixture
def trial(unbroken, tmp_path):
    return Trial(unbroken.data, tmp_path / "run", unbroken.options)


def pids(job):
    """Of a running job's processes, from the environment that Slurm gave them."""
    ours = {"SLURM_JOB_ID": job.id, "SLURM_CONF": os.environ["SLURM_CONF"]}.items()
    return [p.pid for p in psutil.process_iter(["environ"]) if ours <= (p.info["environ"] or {}).items()]


def test_the_workflow_and_both_modes_give_the_bytes_of_threads(run_dgm, tmp_path):
    config = site_file(tmp_path)
    assert analyse(tmp_path, config)["f1"] > 0.9
    awkward = tmp_path / "a 'b' \"c\" $(touch d) %j"
    arguments = ["--cluster", config, "--mode", "array", "--workers", 50, "--wait"]
    assert (
        "1,000 variables"
        in run_dgm("submit", tmp_path / "data.zarr", "--out", awkward, *arguments, cwd=tmp_path).stdout
    )
    dgm.fit(tmp_path / "data.zarr", out=tmp_path / "threads")
    assert len({(tmp_path / run / "edges.csv").read_bytes() for run in ("run", awkward, "threads")}) == 1
    assert f"of size {LARGEST_ARRAY}." in (awkward / "logs/dgm.log").read_text()
    assert list(awkward.glob("logs/task-*_*.log"))
    assert not (tmp_path / "d").exists() and not ask("squeue", "-h")


def test_arrays_cope_with_rounds_a_derived_table_and_an_options_file(tmp_path):
    data = dgm.simulate(n=200, p=40, seed=0).data
    data.iloc[::7, ::5] = float("nan")
    (knowledge := tmp_path / "known.csv").write_text("rule,source,target\nrequired edge,v1,v2\n")
    options = {"method": "lasso", "bootstrap": 4, "knowledge": knowledge}
    dgm.fit(data, out=tmp_path / "threads", **options)
    dgm.submit(data, out=tmp_path / "run", cluster=site_file(tmp_path), mode="array", **options)
    knowledge.unlink()
    wait_for(Jobs.of(Run(tmp_path / "run")))
    assert (tmp_path / "run/edges.csv").read_bytes() == (tmp_path / "threads/edges.csv").read_bytes()
    assert (tmp_path / "run/logs/dgm.log").read_text().count("Submitted array") == 1


def test_a_driver_that_leaves_no_room_for_workers_does_the_work(tmp_path):
    data = dgm.simulate(n=100, p=10, seed=0).data
    config = site_file(tmp_path, cores=2, **{"job-extra-directives": ["--nodelist=n1"]})
    result = dgm.submit(data, out=tmp_path / "run", cluster=config, workers=1, wait=True)
    assert result.edges().equals(dgm.fit(data).edges())
    assert not list(tmp_path.glob("run/logs/worker-*")) and not ask("squeue", "-h")


def test_rounds_of_one_unit_wait_for_no_worker(submit, run):
    submit(method="search", restarts=1, wait=True)
    assert "Finished" in (run.path / "logs/dgm.log").read_text() and not list(run.path.glob("logs/worker-*"))


def test_a_cancelled_worker_job_is_replaced(trial, unbroken):
    faults.scancel_worker(trial, after=1)
    assert trial.edges() == unbroken.edges() and not trial.redone()
    assert "is being replaced" in status(Run(trial.run))


def test_a_worker_that_dies_as_it_connects_is_no_fault_of_the_network(submit, is_right, run, tmp_path):
    (preload := tmp_path / "first_dies.py").write_text(
        "import os\ndef dask_setup(worker):\n"
        f"    os.remove({str(preload)!r})\n    worker.handle_scheduler = lambda comm: os._exit(1)"
    )
    arguments = f"$([ -e {preload} ] && echo --preload {preload})"
    submit({"worker-extra-args": [arguments]}, LONE_WORKER, mode="dask", wait=True)
    assert is_right() and "ended, and is being replaced" in status(run)


@pytest.mark.parametrize(("mode", "role"), [("dask", "driver"), ("array", "task")])
def test_a_killed_job_only_delays_the_run(trial, unbroken, tmp_path, mode, role):
    config = site_file(tmp_path, LONE_WORKER | {"mode": mode})
    with trial.gated(1) as go_on, trial.started("submit", "--cluster", config, "--wait") as process:
        trial.note(1)
        (job,) = [job for job in Jobs.of(Run(trial.run)).queued(role) if job.state == "RUNNING"]
        own = ask("squeue", "-h", "-j", job.id, "-o", "%A")[0]
        os.kill(pids(job._replace(id=own))[0], signal.SIGKILL)
        go_on()
        faults.succeed(process)
    assert trial.edges() == unbroken.edges() and not trial.redone()
    assert ("takes over" if role == "driver" else "is being replaced") in trial.log()


def test_a_running_cluster_is_private_and_can_be_cancelled(run_dgm, trial, tmp_path):
    config = site_file(tmp_path, LONE_WORKER, interface=None)
    command = ["submit", trial.data, "--out", trial.run, "--cluster", config, "--iterations", 10**8]
    run_dgm(*command)
    jobs = Jobs.of(Run(trial.run))
    until(lambda: (jobs.run.state().get("round") or {}).get("name") == "chains")
    running = [job for job in jobs.queued() if job.state == "RUNNING"]
    assert len(running) == 2 and not [address for job in running for address in faults.exposed(pids(job)[0])]
    assert [path.stat().st_mode & 0o777 for path in (jobs.keys, jobs.keys / "key.pem")] == [0o700, 0o600]
    with pytest.raises((OSError, RuntimeError)):
        Client(jobs.run.state()["scheduler"], security=Security.temporary(), timeout=2)
    report = status(jobs.run)
    assert "State: running" in report and "1 worker running" in report and "ssh -N -L" in report
    run_dgm(*command, status=1)

    run_dgm("cancel", trial.run)
    assert not ask("squeue", "-h") and not jobs.keys.exists()
    assert "State: stopped" in status(jobs.run)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"queue": "nowhere"}, "nvalid partition"),
        ({"queue": "brief"}, r"can never start job \d+ \(Partition"),
        ({"python": "/no/such/python"}, "/no/such/python: No such file"),
        ({"worker-extra-args": ["--no-such-flag"]}, r"(?s)before it connected.*no-such-flag"),
    ],
)
def test_jobs_that_cannot_work_end_in_their_cause(trial, tmp_path, changes, cause):
    config = site_file(tmp_path, LONE_WORKER | {"mode": "dask"}, **changes)
    with pytest.raises(RunError, match=cause):
        dgm.submit(trial.data, out=trial.run, cluster=config, wait=True)
    assert not ask("squeue", "-h") and not (trial.run / "slurm/keys").exists()
    dgm.fit(trial.data, out=trial.run, seed=1)  # a run that got nowhere is no obstacle


def test_tasks_that_always_die_end_the_chain(trial, tmp_path):
    prologue = ['[ -z "$SLURM_ARRAY_TASK_ID" ] || { echo out of luck; exit 1; }']
    config = site_file(tmp_path, LONE_WORKER, **{"job-script-prologue": prologue})
    with pytest.raises(RunError, match=r"(?s)no work saved.*out of luck"):
        dgm.submit(trial.data, out=trial.run, cluster=config, mode="array", wait=True)
    assert "State: failed" in status(Run(trial.run))


def test_a_tasks_error_reaches_the_user(trial, tmp_path):
    prologue = [f'[ -z "$SLURM_ARRAY_TASK_ID" ] || rm -rf {trial.run}/data.zarr/values/c']
    config = site_file(tmp_path, IDLE_DRIVER, **{"job-script-prologue": prologue})
    with pytest.raises(InputError, match="a chunk is missing"):
        dgm.submit(trial.data, out=trial.run, cluster=config, mode="array", wait=True)
    assert "Array task" in status(Run(trial.run))


def test_work_that_cannot_fit_is_refused_before_the_queue(trial, tmp_path):
    with pytest.raises(InputError, match="needs about"):
        dgm.submit(trial.data, out=trial.run, cluster=site_file(tmp_path, memory="100kB"))
    assert not trial.run.exists() and not ask("squeue", "-h")
