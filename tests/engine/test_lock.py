import subprocess
import sys

import pytest

from dgm import RunError
from dgm.cluster.monitor import cancel
from dgm.engine.job import Job
from dgm.engine.run import Run
from dgm.model.dataset import Dataset
from workflows.cluster.local_slurm import until

# A driver on the host `other`. It has begun the run, and then waits.
DRIVER = """
import socket, sys
socket.gethostname = lambda: "other"
from dgm.engine.run import Run
with Run(sys.argv[1]).driving():
    print(flush=True)
    sys.stdin.read()
"""


def test_a_driver_on_another_machine_is_cancelled_there(tmp_path):
    command = [sys.executable, "-c", DRIVER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with pytest.raises(RunError, match="Cancel it there"):
            cancel(Run(tmp_path))


def test_a_driver_that_has_lost_the_run_stops_and_writes_no_more(table, tmp_path):
    run = Run(tmp_path)
    with pytest.raises(RunError, match="taken over"), run.driving():
        run.progress.claim()
        (successor := tmp_path / "successor").write_text("another's")
        successor.replace(run.lock.path)
        until(lambda: run.progress.halted)
        Job(Dataset.of(table), progress=run.progress).map("r", lambda unit, task: {}, range(2))
    assert run.state()["state"] == "running" and run.lock.path.read_text() == "another's"
