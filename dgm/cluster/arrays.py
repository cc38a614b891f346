"""Array mode: jobs that share nothing but the file system.

Every job replays the method from the top, reading finished rounds back. A driver stops at the first
unfinished round, submits an array for it, and leaves the rest to a driver that waits for that array.
A task stops at the same round, once it has run its share.
"""

import math
from collections.abc import Sequence
from typing import Any

from dgm.cluster import slurm
from dgm.cluster.jobs import Jobs
from dgm.cluster.site import Site
from dgm.engine.executors import Deliver, Threads
from dgm.engine.files import load_record, save_record
from dgm.engine.unit import Round
from dgm.errors import InputError, RunError


class Handover(BaseException):
    """This job's part is done. It passes through a method's own handling of errors."""


def _identity(round: Round) -> list[Any]:
    return [str(round.folder), round.stamp]


class Dispatcher(Threads):
    """The driver's executor. A round that one job would do anyway is run here, without queueing again."""

    def __init__(self, jobs: Jobs, site: Site) -> None:
        super().__init__(site.cores, site.memory)
        self.jobs, self.site = jobs, site

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        jobs, site = self.jobs, self.site
        for report in sorted(jobs.folder.glob("failure-*.json")):
            if failure := load_record(report):
                raise (InputError if failure["bad_input"] else RunError)(failure["error"])
        if len(missing) == 1 or (site.workers == 1 and not site.driver):
            return super().run(round, missing, deliver)
        tasks = min(site.workers, math.ceil(len(missing) / site.cores), slurm.largest_array())
        if not tasks:
            raise RunError("This site does not allow job arrays. Use --mode dask, or --workers 1.")
        plan = {"round": _identity(round), "missing": list(missing), "tasks": tasks}
        save_record(jobs.folder / "array.json", plan)
        path = str(jobs.run.path)
        array = jobs.submit("task", site.script(["task", path]), f"--array=0-{tasks - 1}")
        jobs.submit("driver", site.script(["driver", path], driver=True), f"--dependency=afterany:{array}")
        jobs.refuse_hopeless(jobs.queued())
        jobs.run.progress.say(
            f"Submitted array {array}: {len(missing):,} units of {round.name} in {tasks} tasks."
        )
        raise Handover


class Share(Threads):
    """A task's executor."""

    def __init__(self, jobs: Jobs, site: Site, number: int) -> None:
        super().__init__(site.cores, site.memory)
        self.jobs, self.number = jobs, number

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        plan = load_record(self.jobs.folder / "array.json")
        # Any other round means that an earlier result was damaged, which the next driver will find too.
        if plan and plan["round"] == _identity(round):
            share = set(plan["missing"][self.number :: plan["tasks"]])
            super().run(round, [index for index in missing if index in share], deliver)
        raise Handover

    def report(self, error: Exception) -> None:
        """Tell `dgm status` now, and the next driver when it starts."""
        message = f"Array task {self.number}: {error}"
        self.jobs.run.progress.fail(message)
        failure = {"error": message, "bad_input": isinstance(error, InputError)}
        save_record(self.jobs.folder / f"failure-{self.number}.json", failure)
