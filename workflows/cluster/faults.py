"""Break a fit on purpose, then let it finish."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from dgm.cluster.jobs import Jobs
from dgm.engine.run import Run
from workflows.cluster.local_slurm import LOOPBACK, ask, site_file, until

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

    def note(self, at_least: int = 0) -> None:
        """Wait for so many units of the long round, and remember all that are finished."""
        until(lambda: sum(path.parent.name == "chains" for path in self.units()) >= at_least, 900, 0.05)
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
        trial.note()
        with trial.started("fit", "--workers", 1) as process:
            until(lambda: process.poll() is not None or len(trial.units()) > len(trial.before), 900, 0.01)
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, longest))
            kills += process.poll() is None
    trial.note()
    trial.complete()
    return kills


def kill_worker(trial: Trial, after: int) -> None:
    with dask_cluster([], []) as (address, workers), trial.started("fit", "--scheduler", address) as process:
        trial.note(after)
        workers[0].kill()
        succeed(process)


def scancel_worker(trial: Trial, after: int) -> None:
    """Of the only worker job, so the run cannot finish unless it is replaced."""
    with trial.started(
        "submit", "--cluster", site_file(trial.run.parent), "--workers", 1, "--wait"
    ) as process:
        trial.note(after)
        ask("scancel", *(job.id for job in Jobs.of(Run(trial.run)).queued("worker")))
        succeed(process)


def truncate_result(trial: Trial, after: int) -> None:
    with trial.started("fit", "--workers", 1):
        trial.note(after)
    trial.note()
    cut = max(trial.before, key=trial.before.__getitem__)
    del trial.before[cut]
    os.truncate(cut, cut.stat().st_size // 2)
    trial.complete()
