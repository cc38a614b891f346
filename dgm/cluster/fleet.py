"""Keep a driver's worker jobs, or array tasks, in the queue.

Each look at the queue decides afresh what to submit or cancel. So a command whose answer was lost
needs no repair, and the work goes on for as long as the controller is away.
"""

import time
from abc import ABC, abstractmethod
from contextlib import suppress

from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.cluster.slurm.commands import SETTLE_SECONDS, QueueFull, Unanswered
from dgm.cluster.slurm.states import ONE_JOB, Outlook, SlurmJob
from dgm.errors import RunError

IDLE_SECONDS = 15  # with no job running, after which the driver works on its own core
FULL_SECONDS = 60  # between tries at a full queue
LOSSES = 3  # per job, with no work saved in between


class Unreachable(RunError):
    """The network between a driver and its workers does not carry the work."""


class Fleet(ABC):
    """A mode says how its jobs are submitted, and may follow them more closely."""

    role: str
    noun: str

    def __init__(self, jobs: Jobs, site: Site) -> None:
        self.jobs, self.site, self.progress = jobs, site, jobs.run.progress
        self.wanted = site.workers
        self.members: set[str] = set()
        self._losses, self._footprint, self._full = 0, "", ""
        self._started = self._staffed = self._answered = self._look_due = self._submit_due = 0.0
        self.any_running = False

    @abstractmethod
    def launch(self, count: int) -> list[str]:
        """Submit up to so many jobs with one sbatch, and return their ids."""

    @abstractmethod
    def review(self, queue: dict[str, SlurmJob]) -> str | None:
        """Act on a look at the queue. Returns what the work is waiting for, if the mode knows better."""

    @property
    def needs_driver(self) -> bool:
        """The driver's own job may be what keeps the others out, on a small cluster or under a job limit."""
        idle = not self.any_running and time.monotonic() - self._staffed > IDLE_SECONDS
        return idle and self.site.driver_has_room

    def is_worth_a_wait(self, units: int) -> bool:
        """A single unit would end no sooner on a job that has yet to come through the queue."""
        return units > 1 or self.any_running or not self.site.driver_has_room

    def tend(self) -> None:
        """Look at the queue if that is due, replace lost jobs, and raise if there is no hope."""
        if (now := time.monotonic()) < self._look_due:
            return
        if not self._started:  # the driver may have worked alone for long before its first round
            self._started = self._staffed = self._answered = now
        self._look_due = now + min(2 + (now - self._started) / 60, 20)  # spares the controller on long runs
        if self.any_running:
            self._staffed = now
        try:
            self.progress.wait(self._look())
            self._answered = now
        except Unanswered as error:
            if now - self._answered > IDLE_SECONDS:
                self.progress.wait(f"{error}\nUntil it does, no lost job can be replaced.")

    def _look(self) -> str | None:
        """Returns what the work is waiting for, if anything."""
        queue = {job.id: job for job in self.jobs.queued(self.role, patience=0) if not job.ending}
        self.any_running = any(job.running for job in queue.values())
        self._prune(queue)
        obstacle = self.review(queue)
        if time.monotonic() >= self._submit_due:
            self._replenish()
        if self.any_running or time.monotonic() - self._staffed < SETTLE_SECONDS:
            return obstacle
        return next((job.explain() for job in queue.values() if job.held_up), self._full)

    def _prune(self, queue: dict[str, SlurmJob]) -> None:
        """Make `members` the jobs in the queue that are wanted and can start."""
        for job in queue.values():
            if job.outlook in (Outlook.HOPELESS, Outlook.ENLARGE):
                raise RunError(job.explain())
        for id in sorted(self.members - set(queue)):
            self.lose(id, "ended")
        # These are a predecessor's, or came of an sbatch whose answer was lost.
        for job in sorted(queue.values(), key=lambda job: job.pending):
            if len(self.members) < self.site.workers:
                self.members.add(job.id)
        self.jobs.controller.cancel(set(queue) - self.members)
        for job in queue.values():
            if job.outlook is Outlook.RESUBMIT and job.id in self.members:
                self.dismiss(job.id, f"could not be started ({job.reason})")

    def dismiss(self, id: str, how: str) -> None:
        self.jobs.controller.cancel([id])
        self.lose(id, how)

    def lose(self, id: str, how: str) -> None:
        self.members.remove(id)
        if (footprint := self.jobs.run.footprint()) != self._footprint:
            self._losses, self._footprint = 0, footprint
        self._losses += 1
        if self._losses > LOSSES * self.wanted:
            raise RunError(
                f"{self.noun} {id} {how}, the last of {self._losses} to go with no work saved. Check the "
                f"jobs' memory and walltime in the configuration.\n{self.jobs.log_tail(self.role, id)}"
            )
        self.progress.fail(f"{self.noun} {id} {how}, and is being replaced. See logs/{self.role}-{id}.log.")

    def _replenish(self) -> None:
        """Where the queue has no room for them all, take as many as it has room for."""
        most, self._full = self.wanted, ""
        while count := min(most, max(self.wanted - len(self.members), 0)):
            try:
                self.members.update(self.launch(count))
            except Unanswered:
                self._submit_due = time.monotonic() + SETTLE_SECONDS
                raise
            except RunError as error:
                if not (self.members or isinstance(error, QueueFull)):
                    raise
                most = count // 2
                self._full = f"{error}\nEnd some of your other jobs. {ONE_JOB}"
                self._submit_due = time.monotonic() + FULL_SECONDS
        if len(self.members) < self.wanted:
            self.progress.write(f"Going on with {len(self.members)} of {self.wanted} jobs. {self._full}")

    def disband(self) -> None:
        with suppress(RunError):  # the driver's last act, or else its successor's first, is to try again
            self.jobs.cancel(self.role, patience=SETTLE_SECONDS)
