"""A real Slurm, with the limits and the faults of a real site."""

import os
import re
import shutil

import pytest

import dgm
from dgm import RunError
from dgm.cluster import check
from dgm.cluster.jobs import Jobs
from dgm.cluster.monitor import cancel, status, wait_for
from dgm.engine.run import Run
from workflows.cluster import wrappers
from workflows.cluster.local_slurm import ask, local_slurm, site_file, until
from workflows.cluster.wrappers import refusing, wrapped

pytestmark = pytest.mark.usefixtures("slurm")

ENDLESS = {"iterations": 10**8}
HELD = {"job-extra-directives": ["--hold"]}
# Workers are sent to a port on which nothing listens.
CLOSED = {"scheduler-options": {"contact_address": "127.0.0.1:1"}, "death-timeout": 1}


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.fixture
def submit(small, run, tmp_path):
    def submit(site=None, own=None, **options):
        config = site_file(tmp_path, own, **site or {})
        dgm.submit(small[0], **{"out": run.path, "cluster": config} | options)
        return Jobs.of(run)

    return submit


@pytest.fixture
def is_right(small, run):
    return lambda: (run.path / "edges.csv").read_bytes() == small[1] and not ask("squeue", "-h")


def accepted(folder):
    """The roles of the jobs that Slurm took."""
    return sorted(re.findall(r"--job-name=dgm-(\w+)-", (folder / "sbatch.log").read_text()))


@pytest.mark.parametrize(
    ("mode", "offset", "others"), [("dask", 2, ["worker", "worker"]), ("array", 0, ["task"])]
)
def test_a_busy_controller_costs_no_job_and_doubles_none(
    submit, is_right, tmp_path, monkeypatch, mode, offset, others
):
    """The answer that is lost is that for the first driver, or that for the array."""
    monkeypatch.setenv("OFFSET", str(offset))
    with wrapped(tmp_path / "bin", **dict.fromkeys(("sbatch", "squeue", "scancel"), wrappers.BUSY)):
        submit(mode=mode, wait=True)
    roles = accepted(tmp_path / "bin")  # the first worker may finish the work before the second is submitted
    assert is_right() and roles in (["driver", "driver", *others], ["driver", "driver", others[0]])
    looks = (tmp_path / "bin/squeue.log").read_text().splitlines()
    assert all(f"--user={os.getuid()}" in look for look in looks)


def test_jobs_on_another_cluster_are_followed_and_cancelled(submit, run, tmp_path):
    with wrapped(tmp_path / "bin", sbatch=wrappers.FAR_SBATCH, squeue=wrappers.FAR, scancel=wrappers.FAR):
        submit(HELD)
        assert "State: queued" in status(run)
        with pytest.raises(RunError, match="already has jobs"):
            submit(HELD)
        assert cancel(run)
    assert not ask("squeue", "-h")


def test_a_held_job_is_explained_wherever_the_run_is_seen_from(submit, run, tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path)
    (job,) = submit(HELD, out=link / "run").queued()
    assert f"`scontrol release {job.id}`" in status(run)
    assert f"{link}/run/logs" in " ".join(ask("scontrol", "show", "job", job.id))  # the path as it was named

    shutil.copytree(run.path, tmp_path / "copy")
    assert not cancel(Run(tmp_path / "copy"))
    moved = Run(run.path.rename(tmp_path / "elsewhere"))  # as another node may see it
    assert "State: queued" in status(moved) and cancel(moved) and not ask("squeue", "-h")


def test_a_driver_that_slurm_has_forgotten_was_still_cancelled(submit, run):
    jobs = submit(mode="array", workers=1, **ENDLESS)
    until(lambda: len(jobs.queued()) == 2)
    successor, driver = sorted(jobs.queued(), key=lambda job: job.running)
    ask("scontrol", "hold", successor.id)
    ask("scancel", "--batch", "--signal=KILL", driver.id)  # so that it cannot tell anyone
    until(lambda: driver.id not in ask("squeue", "-h", "--states=all", "-o", "%i"))  # after MinJobAge
    ask("scontrol", "release", successor.id)
    with pytest.raises(RunError, match="was cancelled"):
        wait_for(jobs)


def test_a_task_that_a_node_failed_to_start_is_replaced(submit, is_right, run, tmp_path):
    sbatch = '[[ $* == *--array* && ! -e $0.held ]] && touch "$0.held" && set -- --hold "$@"'
    squeue = 'real "$@" | sed "s/JobHeldUser/launch failed requeued held/"; exit'
    with wrapped(tmp_path / "bin", sbatch=sbatch, squeue=squeue):
        submit(own={"driver-memory": "1GB"}, mode="array", workers=1, wait=True)
    assert is_right() and "could not be started (launch failed" in status(run)


def test_a_job_that_can_never_start_is_not_waited_for(submit, tmp_path):
    squeue = 'real "$@" | sed s/JobHeldUser/QOSMaxCpuPerNode/; exit'
    with (
        wrapped(tmp_path / "bin", squeue=squeue),
        pytest.raises(RunError, match=r"never start.*Lower `cores`"),
    ):
        submit(HELD)
    assert not ask("squeue", "-h")


def test_a_queue_with_a_least_size_gets_a_larger_driver(submit, tmp_path):
    sbatch = refusing("[[ $script == *--cpus-per-task=1* ]]", "QOSMinCpuNotSatisfied")
    with wrapped(tmp_path / "bin", sbatch=sbatch):
        submit(HELD | {"cores": 2})
    assert ask("squeue", "-h", "-o", "%C") == ["2"]


def test_an_array_shrinks_to_the_users_limit(submit, is_right, run, tmp_path):
    sbatch = refusing("[[ $* == *--array=0-[1-9]* || -e $0.array ]]", "QOSMaxSubmitJobPerUserLimit")
    sbatch = sbatch.replace("\nreal", '\n[[ $* == *--array* ]] && touch "$0.array"\nreal')
    with wrapped(tmp_path / "bin", sbatch=sbatch):
        submit(mode="array", workers=3, wait=True)
    assert is_right() and len(list(run.path.glob("logs/task-*"))) == 1


def test_an_array_shrinks_to_the_sites_limit(submit, is_right, run):
    with local_slurm(MaxJobCount=4):
        submit(mode="array", workers=3, wait=True)
        assert is_right() and 0 < len(list(run.path.glob("logs/task-*"))) < 3


def test_workers_that_cannot_connect_give_way_to_arrays(submit, is_right, run):
    submit(CLOSED, wait=True)
    assert is_right() and "goes on as job arrays" in status(run) and list(run.path.glob("logs/task-*"))


def test_the_check_finds_the_mode_that_works(run_dgm, tmp_path):
    config = site_file(tmp_path, **CLOSED)
    report = run_dgm("submit", "--check", "--cluster", config, "--out", tmp_path / "shared").stdout
    assert report.count(": ok.") == 5 and report.endswith("Only --mode array works.\n")
    task, driver = re.search(r"(\w+) worked for a driver on (\w+)", report).groups()
    assert task != driver and not list((tmp_path / "shared").iterdir()) and not ask("squeue", "-h")


def test_the_check_passes_a_sound_site(tmp_path):
    report = dgm.submit(out=tmp_path, cluster=site_file(tmp_path, interface=None), check=True)
    assert report.endswith("Both modes work: dask and array.")


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ({"queue": "nowhere"}, "size: FAILED.*nvalid partition"),
        ({"python": "/no/such/python"}, "(?s)Shared folder: not known.*No such file"),
        (HELD, "not known.*JobHeldUser"),
    ],
)
def test_the_check_says_why_no_mode_works(tmp_path, monkeypatch, site, cause):
    monkeypatch.setattr(check, "QUEUE_SECONDS", 0 if site is HELD else 600)
    with pytest.raises(RunError, match=cause):
        dgm.submit(out=tmp_path, cluster=site_file(tmp_path, **site), check=True)
    assert not ask("squeue", "-h")


def test_the_check_finds_another_dgm(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "installed_code", lambda: "0.0.0")
    with pytest.raises(RunError, match=r"The same dgm: FAILED.*0\.0\.0"):
        dgm.submit(out=tmp_path, cluster=site_file(tmp_path), check=True)
