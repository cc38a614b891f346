"""What runs inside the jobs.

A driver first queues a successor that waits for it to end, and cancels that on reaching any verdict
of its own. So a time limit, a preemption or a dead node only delays the run.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from dgm.cluster.arrays import Dispatcher, serve
from dgm.cluster.fleet import Unreachable
from dgm.cluster.jobs import Jobs
from dgm.cluster.order import Order
from dgm.cluster.site import Site
from dgm.cluster.slurm.commands import OUTAGE_SECONDS
from dgm.cluster.slurm.states import CANCELLED, own_id
from dgm.data.table import Table
from dgm.engine.executors import Executor, Threads
from dgm.engine.files import load_record, remove, save_record
from dgm.engine.progress import Progress
from dgm.errors import RunError
from dgm.pipeline.runs import conclude
from dgm.pipeline.solving import solve
from dgm.results.result import Result

FRUITLESS_ATTEMPTS = 3
LOCK_SECONDS = 2 * OUTAGE_SECONDS  # `dgm submit` keeps the lock until it knows that this job exists


@contextmanager
def executor_for(jobs: Jobs, site: Site, scheduler: str | None = None) -> Iterator[Executor]:
    if site.solo:
        yield Threads(site.cores, site.memory)
    elif site.mode == "array":
        yield Dispatcher(jobs, site)
    else:
        from dgm.cluster.workers import worker_jobs
        from dgm.engine.connections import connect

        progress = jobs.run.progress
        with connect(progress, 0, scheduler=scheduler) if scheduler else worker_jobs(jobs, site) as executor:
            yield executor


def _count_attempt(jobs: Jobs) -> None:
    """End a chain of drivers that saves no work."""
    path, footprint = jobs.folder / "attempts.json", jobs.run.footprint()
    before = load_record(path) or {}
    fruitless = before["fruitless"] + 1 if before.get("footprint") == footprint else 0
    if fruitless >= FRUITLESS_ATTEMPTS:
        raise RunError(
            f"{fruitless} attempts in a row saved no work. The jobs may need more memory or a longer "
            "walltime, and a driver's must cover its workers' wait in the queue.\n"
            + jobs.log_tail("driver", before["job"])
        )
    save_record(path, {"footprint": footprint, "fruitless": fruitless, "job": own_id()})


def _take_over(jobs: Jobs, site: Site, predecessor: str | None) -> None:
    own, progress = own_id(), jobs.run.progress
    if predecessor:
        if (cause := jobs.why_stopped(predecessor)) == CANCELLED:
            raise KeyboardInterrupt
        progress.fail(f"Driver job {predecessor} ended early ({cause or 'killed'}). Job {own} takes over.")
    _count_attempt(jobs)
    remove(jobs.keys)
    try:
        jobs.cancel("driver", "worker", sparing=own)  # array tasks need no driver in particular, so they stay
        jobs.submit_driver(site.script(jobs.command("driver", own), driver=True), after=own)
    except RunError as error:
        progress.fail(f"Job {own} has no successor, so repeat the command if it ends early. {error}")
    progress.wait(None)


def _solve(jobs: Jobs, order: Order, table: Table) -> Result:
    run, site = jobs.run, order.site
    try:
        with executor_for(jobs, site, order.scheduler) as executor:
            return solve(order.settings.job(table, executor, run.units, run.progress), order.settings)
    except Unreachable as error:
        if not site.fallback:
            raise
        run.progress.fail(f"The Dask workers are out of reach, so the run goes on as job arrays. {error}")
    run.progress.update(dashboard=None, waiting=None)
    order = replace(order, site=replace(site, mode="array"))
    order.save(jobs)
    return _solve(jobs, order, table)


def _was_cancelled(jobs: Jobs, predecessor: str | None) -> bool:
    time.sleep(0.5)  # Slurm's notice and its signal come at the same moment
    return any(jobs.why_stopped(id) == CANCELLED for id in (own_id(), predecessor) if id)


def drive(jobs: Jobs, order: Order, predecessor: str | None) -> None:
    run, verdict = jobs.run, True
    try:
        with run.driving(patience=LOCK_SECONDS):
            if run.state()["state"] in ("finished", "failed"):  # Slurm did not hear that this was cancelled
                return
            run.progress.claim(job=own_id())
            _take_over(jobs, order.site, predecessor)
            conclude(run, _solve(jobs, order, order.table(jobs)))
    except KeyboardInterrupt:
        # A surplus job, which its rival cancels while it waits for the lock, has no say.
        if verdict := bool(run.progress.record) and _was_cancelled(jobs, predecessor):
            remove(jobs.order)
        raise
    finally:
        if verdict and not run.lock.is_held():  # else the jobs are another driver's
            with suppress(RunError):  # a job that is left finds nothing to do
                jobs.cancel(sparing=own_id())


def work(jobs: Jobs, order: Order) -> None:
    """Be a task of the array."""
    table, settings = order.table(jobs), order.settings
    serve(
        jobs,
        order.site,
        lambda share: solve(settings.job(table, share, jobs.run.units, Progress()), settings),
    )
