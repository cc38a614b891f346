"""Dask mode: the driver holds the scheduler, and keeps worker jobs alive.

dask-jobqueue writes the workers' scripts. Its cluster class is not used: it only logs a rejected
`sbatch`, and waits in silence for a job that died before it connected.
"""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from distributed import Client, Scheduler, SchedulerPlugin, Security
from distributed.utils import get_ip_interface

from dgm.cluster.fleet import IDLE_SECONDS, Fleet, Unreachable
from dgm.cluster.jobs import Jobs
from dgm.cluster.network import own_address
from dgm.cluster.site import Site
from dgm.cluster.slurm.states import SlurmJob
from dgm.engine.connections import private_cluster
from dgm.engine.executors import Deliver, Threads
from dgm.engine.files import remove
from dgm.engine.remote import Remote
from dgm.engine.unit import Round
from dgm.errors import InputError

STARTUP_SECONDS = 120  # for a running job to connect, beyond the site's `death-timeout`
REMEDY = "Check `interface` and `python` in the cluster's configuration, or use --mode array."


class _Arrivals(SchedulerPlugin):
    """The names of all workers that have ever connected. One may come and go between two looks."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names.add(str(scheduler.workers[worker].name))


class Workers(Fleet):
    role, noun = "worker", "Worker job"

    def __init__(self, jobs: Jobs, site: Site, client: Client) -> None:
        super().__init__(jobs, site)
        self.client, self.script = client, site.worker_script(client.scheduler.address, jobs.keys)
        self.seen: dict[str, float] = {}  # when each job was last pending or connected
        self.connected: set[str] = set()  # at any time
        self.failed = 0  # how many never were
        self._arrivals = _Arrivals()
        client.cluster.scheduler.add_plugin(self._arrivals)

    def __call__(self) -> None:
        self._greet()
        self.tend()
        if self.needs_driver and not self.client.cluster.plan:
            self.progress.say("No worker job is running, so the driver works on its own core.")
            self.client.cluster.scale(1)

    def launch(self, count: int) -> list[str]:
        return [self.jobs.submit(self.role, self.script)]

    def _present(self) -> dict[str, str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {str(worker["name"]): address for address, worker in workers.items()}

    def _greet(self) -> None:
        if arrived := (self.members & self._arrivals.names) - self.connected:
            for id, address in self._present().items():
                if id in arrived:
                    self._call_back(id, address)
            self.connected |= arrived

    def review(self, queue: dict[str, SlurmJob]) -> str | None:
        now, present = time.monotonic(), self._present()
        patience = STARTUP_SECONDS + self.site.job["death_timeout"]
        for id in sorted(self.members):
            if id in present or not queue[id].running:
                self.seen[id] = now
            elif now - self.seen.setdefault(id, now) > patience:
                self.dismiss(id, f"ran for {patience} s without reaching the scheduler")
        if not present and any(now - self.seen[id] > IDLE_SECONDS for id in self.members):
            return f"Worker jobs are running, but none has reached {self.client.scheduler.address}. {REMEDY}"
        return None

    def _call_back(self, id: str, address: str) -> None:
        """Dask also dials each worker, from the scheduler and from other workers, and would try for ever."""
        (reply,) = self.client.run(os.getpid, workers=[address], on_error="return").values()
        if isinstance(reply, OSError) and id in self._present():
            raise Unreachable(f"The driver cannot reach worker job {id} at {address}. {REMEDY}")

    def lose(self, id: str, how: str) -> None:
        self._greet()
        if id not in self.connected:
            how = "ended before it connected" if how == "ended" else how
            self.failed += 1
            # Where only some nodes reach the driver, arrays do better, but a chosen mode can go on.
            tolerated = len(self.connected) if self.site.fallback or not self.connected else float("inf")
            if self.failed > tolerated and self.failed >= min(2, self.wanted):
                raise Unreachable(f"Worker job {id} {how}. {REMEDY}\n{self.jobs.log_tail(self.role, id)}")
        super().lose(id, how)


class _OnWorkers(Remote):
    def __init__(self, workers: Workers) -> None:
        super().__init__(workers.client, workers.site.cores, workers.site.memory, workers)
        self.fleet = workers

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        if self.fleet.connected or self.fleet.is_worth_a_wait(len(missing)):
            super().run(round, missing, deliver)
        else:
            Threads(1).run(round, missing, deliver)


def _listening(jobs: Jobs, site: Site) -> dict[str, object]:
    """One address, never all: the configured one, or else the one by which the other nodes know this."""
    listen = site.listen
    try:
        host = listen["host"] or (listen["interface"] and get_ip_interface(listen["interface"]))
    except (ValueError, OSError) as error:
        raise InputError(f"Set `interface` to one that {socket.gethostname()} has: {error}") from None
    host = host or own_address(jobs.controller.node_addresses)
    return {"host": host, "scheduler_port": listen["port"], "dashboard_address": listen["dashboard"]}


@contextmanager
def worker_jobs(jobs: Jobs, site: Site) -> Iterator[Remote]:
    """An executor on worker jobs, under a key that exists only while it does and only for this user."""
    security = Security.temporary()
    jobs.keys.mkdir(mode=0o700)
    try:
        for name, text in {"key": security.tls_worker_key, "certificate": security.tls_worker_cert}.items():
            (path := jobs.keys / f"{name}.pem").touch(mode=0o600)
            path.write_text(text)
        with private_cluster(jobs.run.progress, security, 0, **_listening(jobs, site)) as client:
            workers = Workers(jobs, site, client)
            try:
                yield _OnWorkers(workers)
            finally:
                remove(jobs.keys)  # first, since a job that is out of time has only seconds
                workers.disband()
    finally:
        remove(jobs.keys)
