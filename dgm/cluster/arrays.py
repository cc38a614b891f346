"""Array mode: jobs that share nothing but the file system.

The driver issues tickets for each round, and waits for the results. The tasks of a job array stay for
the whole run. One that gets a ticket replays the fit, reading back all that is committed, until it
comes to that round. It then runs units for as long as there are tickets.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from dgm.cluster.fleet import Fleet
from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.cluster.slurm.states import SlurmJob, own_id
from dgm.cluster.tickets import DONE, FREE, Tickets
from dgm.engine.executors import Deliver, Executor, Threads
from dgm.engine.files import list_folder, load_record, remove, save_record
from dgm.engine.unit import Round
from dgm.errors import InputError, RunError

BOARD, FAILURES = "tickets", "failures"
STARTUP_SECONDS = 60
ORPHAN_SECONDS = 300  # for which an idle task waits for a driver


def _pause(since: float) -> None:
    """Look often while things are moving, and spare the file server when they are not."""
    time.sleep(min(0.1 + (time.monotonic() - since) / 20, 3))


class Tasks(Fleet):
    role, noun = "task", "Array task"

    def __init__(self, jobs: Jobs, site: Site) -> None:
        super().__init__(jobs, site)
        self.script = site.script(jobs.command("task"))
        self.wanted, self.most = 0, min(site.workers, jobs.controller.largest_array())
        self.tickets: Tickets | None = None
        self._stopped: set[str] = set()
        self._busy = 0.0  # when a task last had a ticket, or none could

    def serve(self, tickets: Tickets, units: int) -> None:
        if not self.most:
            raise RunError("This site does not allow job arrays. Use --mode dask, or --workers 1.")
        self.tickets, self._busy = tickets, time.monotonic()
        self.wanted = max(self.wanted, min(self.most, math.ceil(units / self.site.cores)))

    def launch(self, count: int) -> list[str]:
        array = self.jobs.submit(self.role, self.script, f"--array=0-{count - 1}")
        self.progress.say(f"Submitted array {array}, of size {count}.")
        return [f"{array}_{task}" for task in range(count)]

    def review(self, queue: dict[str, SlurmJob]) -> str | None:
        """A task may start, and take a ticket, after a look. So only two looks show that it has stopped."""
        stopped = {id for id, job in queue.items() if not job.running}
        gone, self._stopped = stopped & self._stopped, stopped
        assert self.tickets
        self.tickets.free(lambda holder: holder not in queue or holder in gone)
        if not self.any_running or set(self.tickets.holders().values()) & set(queue):
            self._busy = time.monotonic()
        elif time.monotonic() - self._busy > STARTUP_SECONDS:
            return "Array tasks are running, but none takes a unit. See logs/task-*.log, or try --check."
        return None


class Dispatcher(Threads):
    """The driver's executor."""

    distributed = True

    def __init__(self, jobs: Jobs, site: Site) -> None:
        super().__init__(site.cores, site.memory)
        self.jobs, self.tasks = jobs, Tasks(jobs, site)

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        if not self.tasks.is_worth_a_wait(len(missing)):
            return super().run(round, missing, deliver)
        tickets = Tickets.of(self.jobs.folder / BOARD, self.jobs.run.units, round)
        tickets.issue(left := set(missing))
        self.tasks.serve(tickets, len(left))
        moved = time.monotonic()
        while left:
            self._raise_failures()
            self.tasks.tend()
            if self.tasks.needs_driver and (index := tickets.take(own_id())) is not None:
                round.run(index)
                tickets.move(index, own_id(), DONE)
            finished = [index for index, holder in tickets.holders().items() if holder == DONE]
            for index in left.intersection(finished):
                if (arrays := round.collect(index)) is None:  # damaged, or not visible from here yet
                    tickets.move(index, DONE, FREE)
                    continue
                deliver(index, arrays)
                left.remove(index)
                moved = time.monotonic()
            if left:
                _pause(moved)
        with suppress(OSError):  # a late task may still be renaming one
            remove(tickets.folder)

    def _raise_failures(self) -> None:
        folder = self.jobs.folder / FAILURES
        for name in list_folder(folder):
            if failure := load_record(folder / name):
                raise (InputError if failure["bad_input"] else RunError)(failure["error"])


class _RoundOver(BaseException):
    """Ends a task's replay. It passes through a method's own handling of errors."""


class _Share(Threads):
    """A task's executor, for one replay. It holds the ticket `first`, so that the round waits for it."""

    def __init__(self, site: Site, tickets: Tickets, first: int) -> None:
        super().__init__(site.cores, site.memory)
        self.tickets, self.first, self.id = tickets, first, own_id()

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        tickets, taking = self.tickets, threading.Lock()
        if tickets.is_committed(self.first):  # by a job that had been given up for lost
            raise _RoundOver
        if Tickets.of(tickets.folder.parent, tickets.units, round) != tickets:
            return super().run(round, missing, deliver)  # an earlier result has been damaged

        def take() -> int | None:
            with taking:
                return tickets.take(self.id)

        def work(thread: int, stopped: Callable[[], bool]) -> None:
            index = take() if thread else self.first
            while index is not None:
                round.run(index, stopped)
                tickets.move(index, self.id, DONE)
                index = None if stopped() else take()

        self.each(round.name, work, range(self.workers))
        raise _RoundOver


def serve(jobs: Jobs, site: Site, replay: Callable[[Executor], object]) -> None:
    """Be a task of the array, until it is cancelled or its driver has been gone for long."""
    board, id = jobs.folder / BOARD, own_id()
    for tickets in Tickets.posted(board, jobs.run.units):  # if Slurm has requeued this task
        tickets.free(lambda holder: holder == id)
    worked = heard = time.monotonic()
    pulse = None
    try:
        while time.monotonic() - max(worked, heard) < ORPHAN_SECONDS:
            for tickets in Tickets.posted(board, jobs.run.units):
                while (index := tickets.take(id)) is not None:
                    if not tickets.is_committed(index):
                        with suppress(_RoundOver):
                            replay(_Share(site, tickets, index))
                    tickets.move(index, id, DONE)
                    worked = time.monotonic()
            if pulse != (pulse := jobs.run.lock.pulse()):
                heard = time.monotonic()
            _pause(worked)
    except Exception as error:
        failure = {"error": f"Array task {id}: {error}", "bad_input": isinstance(error, InputError)}
        save_record(jobs.folder / FAILURES / f"{id}.json", failure)
        raise
