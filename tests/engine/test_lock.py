import errno
import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import dgm
from dgm import InputError, RunError
from dgm.cluster.monitor import cancel, status
from dgm.engine import lock
from dgm.engine.job import Job
from dgm.engine.run import Run
from dgm.model.dataset import Dataset
from workflows.cluster.local_slurm import until

LEASE, HEARTBEAT = 2, 0.1

# A driver on the host `other`, where flock fails too. It has begun the run, and then waits.
DRIVER = f"""
import fcntl, socket, sys
def flock(*arguments):
    raise OSError(int(sys.argv[2]), "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "other"
from dgm.engine import lock
from dgm.engine.run import Run
lock.LEASE_SECONDS, lock.HEARTBEAT_SECONDS = {LEASE}, {HEARTBEAT}
with Run(sys.argv[1]).driving():
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def brief_lease(monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", LEASE)
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", HEARTBEAT)


@contextmanager
def driver_elsewhere(folder, number=errno.ENOLCK):
    command = [sys.executable, "-c", DRIVER, folder, str(number)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield
        process.kill()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, 524])
def test_one_driver_at_a_time_with_no_flock(frame, tmp_path, monkeypatch, number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    expected = dgm.fit(frame, "shrinkage").edges()
    monkeypatch.setattr(fcntl, "flock", flock)
    with driver_elsewhere(tmp_path, number):
        with pytest.raises(RunError, match=r"in use by process \d+ on other"):
            dgm.fit(frame, "shrinkage", out=tmp_path)
        with pytest.raises(RunError, match="Cancel it there"):
            cancel(Run(tmp_path))
    assert dgm.fit(frame, "shrinkage", out=tmp_path).edges().equals(expected)
    assert "State: finished" in status(Run(tmp_path))


def test_a_driver_that_has_lost_the_run_stops_and_writes_no_more(table, tmp_path):
    run = Run(tmp_path)
    with pytest.raises(RunError, match="taken over"), run.driving():
        run.progress.claim()
        (successor := tmp_path / "successor").write_text("another's")
        successor.replace(run.lock.path)
        until(lambda: run.progress.halted)
        Job(Dataset.of(table), progress=run.progress).map("r", lambda unit, task: {}, range(2))
    assert run.state()["state"] == "running" and run.lock.path.read_text() == "another's"


def test_a_discarded_run_goes_only_after_its_lock(frame, tmp_path, monkeypatch):
    """Windows cannot delete a lock that is held."""
    rmdir, seen = Path.rmdir, []

    def remove(path):
        assert str(path) not in [file.path for file in psutil.Process().open_files()]
        return path.unlink(missing_ok=True) if not path.is_dir() else shutil.rmtree(path)

    monkeypatch.setattr("dgm.engine.run.remove", remove)
    monkeypatch.setattr(Path, "rmdir", lambda path: seen.append(list(path.iterdir())) or rmdir(path))
    with pytest.raises(InputError, match="nobody"):
        dgm.fit(frame, out=tmp_path / "run", trace="nobody")
    assert seen[-1] == [] and not list(tmp_path.iterdir())
