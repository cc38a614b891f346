"""Dask mode: the driver holds the scheduler, and keeps worker jobs alive.

dask-jobqueue writes the workers' scripts. Its cluster class is not used: it only logs a rejected
`sbatch`, and waits in silence for a job that died before it connected.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client, Security
from distributed.utils import get_ip_interface

from dgm.cluster import slurm
from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.engine.connections import private_cluster
from dgm.engine.remote import Remote
from dgm.engine.run import remove
from dgm.errors import InputError, RunError

STARTUP_SECONDS = 120  # for a running job to connect, beyond the site's `death-timeout`
IDLE_SECONDS = 15  # for which the driver waits for a first worker before it starts on the work itself
LOSSES = 3  # per worker, with no work saved in between


class Fleet:
    """Each call looks at the queue if that is due, replaces lost jobs, and raises if there is no hope."""

    def __init__(self, jobs: Jobs, site: Site, client: Client) -> None:
        self.jobs, self.site, self.client, self.progress = jobs, site, client, jobs.run.progress
        self.script = site.worker_script(client.scheduler.address, jobs.keys)
        self.seen: dict[str, float] = {}  # when each job was last pending or connected
        self.connected: set[str] = set()  # at any time
        self.losses, self.footprint, self.reasons = 0, "", ""
        self.started = self.due = self.answered = time.monotonic()

    def __call__(self) -> None:
        if (now := time.monotonic()) < self.due:
            return
        self.due = now + min(2 + (now - self.started) / 60, 20)  # spares the controller on long runs
        try:
            queue = {job.id: job for job in self.jobs.queued("worker") if job.state != "COMPLETING"}
        except RunError:
            if now - self.answered > slurm.OUTAGE_SECONDS:
                raise
            return
        self.answered = now
        self.jobs.refuse_hopeless(list(queue.values()))
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        present = {str(worker["name"]) for worker in workers.values()} & set(self.seen)
        self.connected |= present
        for id in list(self.seen):
            self._review(id, queue.get(id), id in present)
        reasons = ", ".join(
            sorted({job.reason for job in queue.values() if job.state == "PENDING"} - {"None"})
        )
        if reasons and reasons != self.reasons and not present:
            self.progress.say(f"The worker jobs are waiting in the queue ({reasons}).")
        self.reasons = reasons
        if reasons and not self.connected and now - self.started > IDLE_SECONDS:
            self._lend_a_hand()
        self._replenish()

    def _lend_a_hand(self) -> None:
        """The driver's own job may be what keeps the workers out, on a small cluster or under a job limit."""
        if not self.client.cluster.plan and "memory" not in self.site.driver:
            self.progress.say("No worker job has started yet, so the driver works on its own core.")
            self.client.cluster.scale(1)

    def _review(self, id: str, job: slurm.SlurmJob | None, present: bool) -> None:
        patience = STARTUP_SECONDS + self.site.job["death_timeout"]
        if job is None:
            self._lose(id, "ended" if id in self.connected else "ended before it connected")
        elif present or job.state != "RUNNING":
            self.seen[id] = time.monotonic()
        elif time.monotonic() - self.seen[id] > patience:
            slurm.scancel([id])
            self._lose(id, f"ran for {patience} s without reaching the scheduler")

    def _lose(self, id: str, how: str) -> None:
        del self.seen[id]
        if (footprint := self.jobs.footprint()) != self.footprint:
            self.losses, self.footprint = 0, footprint
        self.losses += 1
        if self.losses >= (LOSSES if self.connected else 1) * self.site.workers + 1:
            advice = (
                "Check the jobs' memory and walltime" if self.connected else "Check `python` and `interface`"
            )
            raise RunError(
                f"Worker job {id} {how}, the last of {self.losses} to go with no work saved. "
                f"{advice} in the cluster's configuration.\n{self.jobs.last_words('worker', id)}"
            )
        self.progress.fail(f"Worker job {id} {how}, and is being replaced. See logs/worker-{id}.log.")

    def _replenish(self) -> None:
        try:
            while len(self.seen) < self.site.workers:
                self.seen[self.jobs.submit("worker", self.script, "--no-requeue")] = time.monotonic()
        except RunError as error:  # such as a limit on jobs per user, which those that run may be enough for
            if not self.seen:
                raise
            self.progress.write(f"Going on with {len(self.seen)} worker jobs. {error}")
            self.due += 60


def _listening(site: Site) -> dict[str, object]:
    """One address, never all: the configured interface's, or else that of this node's name."""
    listen = site.listen
    try:
        host = listen["host"] or (
            get_ip_interface(listen["interface"])
            if listen["interface"]
            else socket.gethostbyname(socket.gethostname())
        )
    except (ValueError, OSError) as error:
        raise InputError(f"Set `interface` to one that {socket.gethostname()} has: {error}") from None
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
        with private_cluster(jobs.run.progress, security, 0, **_listening(site)) as client:
            try:
                yield Remote(client, site.cores, site.memory, Fleet(jobs, site, client))
            finally:
                remove(jobs.keys)  # first, since a job that is out of time has only seconds
                with suppress(RunError):  # they end by themselves once the scheduler has gone
                    jobs.cancel("worker")
    finally:
        remove(jobs.keys)
