"""A real Slurm, with the limits and the faults of a real site."""

import errno
import os
import re
import shutil
from unittest.mock import Mock

import pytest

import dgm
from dgm import RunError
from dgm.cluster import check, monitor
from dgm.cluster.jobs import Jobs
from dgm.cluster.monitor import cancel, status
from dgm.engine.run import Run
from workflows.cluster.local_slurm import IDLE_DRIVER, ask, empty_queue, local_slurm, site_file, until
from workflows.cluster.wrappers import wrapped

pytestmark = pytest.mark.usefixtures("slurm")

HELD = {"job-extra-directives": ["--hold"]}
# Workers are sent to a port on which nothing listens.
CLOSED = {"scheduler-options": {"contact_address": "127.0.0.1:1"}, "death-timeout": 1}


def test_a_held_job_is_explained_wherever_the_run_is_seen_from(submit, run, tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path)
    submit(HELD, out=link / "run")
    (job,) = Jobs.of(run).queued()
    assert f"`scontrol release {job.id}`" in status(run)
    assert f"{link}/run/logs" in " ".join(ask("scontrol", "show", "job", job.id))  # the path as it was named

    shutil.copytree(run.path, tmp_path / "copy")
    assert not cancel(Run(tmp_path / "copy"))
    assert cancel(run) and not ask("squeue", "-h")


def test_a_suspended_driver_is_explained(submit, run, tmp_path):
    submit(HELD)
    with wrapped(
        tmp_path / "bin", squeue='real "$@" | sed "s/PENDING/SUSPENDED/; s/JobHeldUser/None/"; exit'
    ):
        assert re.search(r"Waiting: Job \d+ is suspended", status(run))


def test_jobs_that_vanish_under_a_spent_quota_are_explained(submit, run, monkeypatch):
    """They could write neither their state nor a log, and the disk itself has room."""
    submit(HELD)
    empty_queue()
    assert "quota" not in status(run).replace(str(run.path), "")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.EDQUOT, "Disk quota exceeded")))
    assert "your quota on it is spent" in status(run)


def stuck(role):
    """An squeue that always lists one more job, which a node that hangs keeps from ending."""
    job = "999|${BASH_REMATCH[0]}|COMPLETING|local|None"
    return f'[[ $* =~ dgm-{role}-[0-9a-f]+ ]] && echo "{job}"'


def test_a_job_that_never_finishes_ending_holds_up_nothing(submit, is_right, run, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "LINGER_SECONDS", 1)
    with wrapped(tmp_path / "bin", squeue=stuck("task")):
        submit(HELD)
        assert "State: queued" in status(run) and cancel(run)
        assert "State: stopped" in status(run)
        submit(mode="array", workers=1, wait=True)
    until(lambda: not ask("squeue", "-h"))
    assert is_right()


def test_a_driver_that_keeps_its_successor_waiting_is_explained(submit, run, tmp_path):
    submit(HELD)
    squeue = f'{stuck("driver")}; real "$@" | sed s/JobHeldUser/Dependency/; exit'
    with wrapped(tmp_path / "bin", squeue=squeue):
        assert "Waiting: Job 999 is ending" in status(run)


def test_workers_that_no_node_can_hold_are_refused_before_the_queue(submit, run):
    with pytest.raises(RunError, match=r"(?s)node configuration.*Lower `cores`"):
        submit({"cores": 99})
    assert not run.path.exists() and not ask("squeue", "-h")


def test_a_task_that_a_node_failed_to_start_is_replaced(submit, is_right, run, tmp_path):
    sbatch = '[[ $* == *--array* && ! -e $0.held ]] && touch "$0.held" && set -- --hold "$@"'
    squeue = 'real "$@" | sed "s/JobHeldUser/launch failed requeued held/"; exit'
    with wrapped(tmp_path / "bin", sbatch=sbatch, squeue=squeue):
        submit(own=IDLE_DRIVER, mode="array", workers=1, wait=True)
    assert is_right() and "could not be started (launch failed" in status(run)


def test_an_array_shrinks_to_the_sites_limit(submit, is_right, run):
    with local_slurm(MaxJobCount=4):
        submit(own=IDLE_DRIVER, mode="array", workers=3, wait=True)
        assert is_right() and 0 < len(list(run.path.glob("logs/task-*"))) < 3


def test_workers_that_cannot_connect_give_way_to_arrays(submit, is_right, run):
    submit(CLOSED, IDLE_DRIVER, wait=True)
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
