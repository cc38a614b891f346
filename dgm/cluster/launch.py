"""Get a run's first job into the queue, or say why it cannot start."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.cluster.slurm.commands import QueueFull, TooFewCores, Unanswered
from dgm.cluster.slurm.states import Outlook, SlurmJob
from dgm.errors import RunError

ROOM_SECONDS = 120  # to wait for room in a full queue, as sbatch itself would
VERDICT_SECONDS = 5  # for the scheduler's first look at a job


def as_named(path: str | os.PathLike[str]) -> Path:
    """Absolute, with its links left alone: /home leads to the same place on every node, but by other ways."""
    here = Path(os.environ.get("PWD", ""))
    if not (here.is_absolute() and here.exists() and here.samefile(".")):
        here = Path.cwd()
    return here / Path(path).expanduser()


def require_workers(jobs: Jobs, site: Site) -> None:
    """Refuse jobs of a size that Slurm would refuse to the driver, after its wait in the queue."""
    try:
        jobs.controller.validate(site.script([]))
    except Unanswered:
        raise
    except QueueFull:  # there may be room by then
        return
    except RunError:
        try:  # a trial also fails for as long as the nodes are down, and then so does the driver's
            jobs.controller.validate(site.script([], driver=True))
        except RunError:
            return
        raise


def _submit(jobs: Jobs, site: Site) -> str:
    script, started = site.script(jobs.command("driver"), driver=True), time.monotonic()
    while True:
        try:
            return jobs.submit_driver(script)
        except QueueFull as error:
            if (waited := time.monotonic() - started) > ROOM_SECONDS:
                raise RunError(f"{error}\nRepeat the command when some jobs have ended.") from None
            jobs.run.progress.wait(f"{error}\nWaiting for room in the queue.")
            time.sleep(2 + waited / 4)


def _refusal(jobs: Jobs) -> SlurmJob | None:
    """Slurm accepts some jobs that it can never start."""
    deadline = time.monotonic() + VERDICT_SECONDS
    while (queue := jobs.queued("driver")) and queue[0].undecided and time.monotonic() < deadline:
        time.sleep(0.5)
    return next((job for job in queue if job.outlook is not Outlook.WAIT), None)


def launch(jobs: Jobs, site: Site, record: Callable[[Site], None]) -> str:
    """Submit the first driver, after `record` has saved the site that it is to use. Returns its id."""
    jobs.save()
    record(site)
    try:
        id = _submit(jobs, site)
        jobs.save()  # sbatch has said which cluster took it
        jobs.run.progress.wait(None)
        if job := _refusal(jobs):
            jobs.cancel()
            raise (TooFewCores if job.outlook is Outlook.ENLARGE else RunError)(job.explain())
    except TooFewCores:
        if (larger := site.with_full_driver()) == site:
            raise
        jobs.run.progress.say(
            "The queue takes no job of one core, so the driver asks for as many as the others."
        )
        return launch(jobs, larger, record)
    return id
