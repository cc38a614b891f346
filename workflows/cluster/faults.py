"""Break a fit on purpose, then let it finish."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from dgm.cluster.jobs import Jobs
from dgm.engine.run import Run
from workflows.cluster.local_slurm import LONE_WORKER, LOOPBACK, ask, site_file, until

# `dgm`, but it dies by SIGKILL when a checkpoint is half written.
DIES_IN_A_CHECKPOINT = """
import os, runpy, sys
def hook(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".checkpoint.npz"):
        os.truncate(arguments[0], os.path.getsize(arguments[0]) // 2)
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
runpy.run_module("dgm", run_name="__main__")
"""

# A sitecustomize. While the file `shut` lies beside it, no process commits more than so many long units.
GATE = """
import glob, os, sys, time
shut = os.path.join(os.path.dirname(__file__), "shut")
def hook(event, arguments):
    if event == "os.rename" and os.path.basename(folder := os.path.dirname(arguments[1])) == "chains":
        while os.path.exists(shut) and len(glob.glob("[0-9]*-*.npz", root_dir=folder)) >= {units}:
            time.sleep(0.02)
sys.addaudithook(hook)
"""


@dataclass
class Trial:
    """One run, and the units that it had finished whenever something was done to it."""

    data: Path
    run: Path
    options: Sequence[str]
    before: dict[Path, int] = field(default_factory=dict)

    def arguments(self, verb: str, *more: Any) -> list[str]:
        return [verb, *map(str, [self.data, "--out", self.run, *self.options, *more])]

    @contextmanager
    def started(self, verb: str, *more: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
        command = [sys.executable, "-m", "dgm", *self.arguments(verb, *more)]
        pipes: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def complete(self, verb: str = "fit", *more: Any) -> None:
        with self.started(verb, *more) as process:
            succeed(process)

    def units(self) -> dict[Path, int]:
        """When each unit's result was written."""
        paths = (self.run / "units").rglob("[0-9]*.npz")
        return {path: path.stat().st_mtime_ns for path in paths if ".checkpoint" not in path.name}

    def done(self) -> int:
        """How many units of the long round are finished."""
        return sum(path.parent.name == "chains" for path in self.units())

    @contextmanager
    def gated(self, units: int) -> Iterator[Callable[[], None]]:
        """Processes and jobs that start in here stop after so many `units`, however fast the machine is.

        They go on once the function that is yielded has been called.
        """
        with tempfile.TemporaryDirectory(dir=self.run.parent) as folder:
            Path(folder, "sitecustomize.py").write_text(GATE.format(units=units))
            (shut := Path(folder, "shut")).touch()
            paths = filter(None, [folder, os.environ.get("PYTHONPATH")])
            with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
                yield shut.unlink

    def note(self, at_least: int = 0) -> None:
        """Wait for so many units of the long round, and remember all that are finished."""
        until(lambda: self.done() >= at_least, 900, 0.02)
        self.before = self.units() | self.before

    def redone(self) -> int:
        now = self.units()
        return sum(now.get(path) != written for path, written in self.before.items())

    def edges(self) -> bytes:
        return (self.run / "edges.csv").read_bytes()

    def log(self) -> str:
        return (self.run / "logs" / "dgm.log").read_text()


def succeed(process: subprocess.Popen[str]) -> None:
    messages = process.communicate(timeout=3600)[1]
    if process.returncode:
        raise RuntimeError(f"dgm ended with status {process.returncode}:\n{messages}")


def exposed(pid: int) -> list[str]:
    """The addresses beyond loopback on which a process listens. It must listen on some."""
    addresses = [c.laddr.ip for c in psutil.Process(pid).net_connections() if c.status == psutil.CONN_LISTEN]
    if not addresses:
        raise RuntimeError(f"Process {pid} listens on nothing")
    return [address for address in addresses if address != LOOPBACK]


@contextmanager
def dask_cluster(*workers: Sequence[str]) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """A user's own cluster: its address, and a worker process for each list of further arguments."""
    from distributed import LocalCluster

    http = f"{LOOPBACK}:0"
    with ExitStack() as stack:
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host=LOOPBACK, dashboard_address=http, silence_logs=50)
        )
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--host",
            LOOPBACK,
            "--dashboard-address",
            http,
            "--no-dashboard",
            "--no-nanny",
            "--nthreads",
            "1",
        ]
        processes = []
        for more in workers:
            processes.append(
                stack.enter_context(subprocess.Popen([*command, *more], stderr=subprocess.DEVNULL))
            )
            stack.callback(processes[-1].kill)
        until(lambda: len(cluster.scheduler.workers) == len(workers))
        yield cluster.scheduler_address, processes


def kill_driver(trial: Trial, times: int, longest: float, seed: int) -> int:
    """SIGKILL once in a checkpoint, then up to `longest` seconds after a further unit. Returns the kills."""
    command = [sys.executable, "-c", DIES_IN_A_CHECKPOINT, *trial.arguments("fit", "--workers", 1)]
    kills = int(subprocess.run(command, capture_output=True, check=False).returncode == -9)
    rng = random.Random(seed)
    for _ in range(times - 1):
        further = trial.done() + 1
        with trial.gated(further + 1), trial.started("fit", "--workers", 1) as process:
            trial.note(further)
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, longest))
            kills += process.poll() is None
    trial.note()
    trial.complete()
    return kills


def kill_worker(trial: Trial, after: int) -> None:
    with (
        trial.gated(after) as go_on,
        dask_cluster([], []) as (address, workers),
        trial.started("fit", "--scheduler", address) as process,
    ):
        trial.note(after)
        workers[0].kill()
        go_on()
        succeed(process)


def scancel_worker(trial: Trial, after: int) -> None:
    """Of the only worker job, so the run cannot finish unless it is replaced."""
    config = site_file(trial.run.parent, LONE_WORKER)
    with trial.gated(after) as go_on, trial.started("submit", "--cluster", config, "--wait") as process:
        trial.note(after)
        (job,) = Jobs.of(Run(trial.run)).queued("worker")
        ask("scancel", job.id)
        until(lambda: job.id not in ask("squeue", "-h", "-o", "%i"))
        go_on()
        succeed(process)


def truncate_result(trial: Trial, after: int) -> None:
    with trial.gated(after), trial.started("fit", "--workers", 1):
        trial.note(after)
    trial.note()
    cut = max(trial.before, key=trial.before.__getitem__)
    del trial.before[cut]
    os.truncate(cut, cut.stat().st_size // 2)
    trial.complete()
