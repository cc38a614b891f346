import os
import pty
import re
import resource
import signal
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

from dgm.cluster.monitor import cancel, status
from dgm.engine.run import Run
from workflows.cluster import faults
from workflows.cluster.faults import Trial
from workflows.cluster.local_slurm import until


@pytest.fixture
def survivor(trial, unbroken):
    """A trial that must end as if nothing had happened."""
    yield trial
    assert trial.edges() == unbroken.edges()
    assert trial.before and not trial.redone()
    assert not list(trial.run.rglob("*.partial"))


def test_a_killed_driver(survivor):
    assert faults.kill_driver(survivor, times=4, longest=0.2, seed=0) == 4


def test_a_killed_worker(survivor):
    faults.kill_worker(survivor, after=3)


def test_a_truncated_result(survivor):
    faults.truncate_result(survivor, after=3)


def test_a_disk_that_takes_no_more(survivor):
    with survivor.gated(3) as go_on, survivor.started("fit", "--workers", 1) as process:
        survivor.note(3)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        go_on()
        message = process.communicate()[1]
    assert process.returncode == 1 and "Free some space" in message and "Traceback" not in message
    survivor.complete()


@pytest.mark.parametrize("place", [("--workers", 1), ("--workers", 2), ("--dashboard",)])
def test_ctrl_c_stops_cleanly(trial, place):
    endless = Trial(trial.data, trial.run, ["--iterations", "100000000"])
    with endless.started("fit", *place) as process:
        until(lambda: (Run(trial.run).state().get("round") or {}).get("name") == "chains")
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    assert process.returncode == 1 and "Interrupted" in message and "Traceback" not in message
    assert "State: stopped" in status(Run(trial.run))


def test_a_local_run_can_be_followed_and_cancelled(survivor):
    run = Run(survivor.run)
    with survivor.gated(2), survivor.started("fit", "--workers", 1) as process:
        survivor.note(2)
        report = status(run)
        assert cancel(run) and process.wait() == 1
    assert "State: running" in report and "of the fit, about" in report
    survivor.complete()


def test_a_terminal_gets_a_bar(trial):
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    endless = Trial(trial.data, trial.run, ["--iterations", "100000000"])
    seen = b""
    with subprocess.Popen(
        [sys.executable, "-m", "dgm", *endless.arguments("fit")], stderr=terminal
    ) as process:
        os.close(terminal)
        with suppress(OSError):
            while b"chains) |" not in seen:
                seen += os.read(reader, 1000)
        process.kill()
    os.close(reader)
    assert re.search(rb"\r\d+% of the fit.*units done, at chains\) \|", seen)
