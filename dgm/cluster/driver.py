"""What runs inside the jobs.

A driver first queues a successor that waits for it to end, and cancels that on reaching any verdict
of its own. So a time limit, a preemption or a dead node only delays the run.
"""

import os
from contextlib import AbstractContextManager, nullcontext, suppress

from dgm.cluster import slurm
from dgm.cluster.arrays import Dispatcher, Handover, Share
from dgm.cluster.jobs import Jobs
from dgm.cluster.order import Order
from dgm.engine.executors import Executor
from dgm.engine.files import load_record, save_record
from dgm.engine.progress import Progress
from dgm.engine.run import remove
from dgm.errors import RunError
from dgm.pipeline.runs import conclude
from dgm.pipeline.stages import solve

FRUITLESS_ATTEMPTS = 3
LOCK_SECONDS = 120  # a predecessor may still be letting go


def _executor(jobs: Jobs, order: Order) -> AbstractContextManager[Executor]:
    if order.site.mode == "array":
        return nullcontext(Dispatcher(jobs, order.site))
    from dgm.cluster.workers import worker_jobs
    from dgm.engine.connections import connect

    if order.scheduler:
        return connect(jobs.run.progress, 0, scheduler=order.scheduler)
    return worker_jobs(jobs, order.site)


def _count_attempt(jobs: Jobs) -> None:
    """End a chain of drivers that saves no work."""
    path, footprint = jobs.folder / "attempts.json", jobs.footprint()
    before = load_record(path)
    fruitless = before["fruitless"] + 1 if before and before["footprint"] == footprint else 0
    if fruitless >= FRUITLESS_ATTEMPTS:
        role = "task" if (jobs.folder / "array.json").exists() else "driver"
        raise RunError(
            f"{fruitless} attempts in a row saved no work. The jobs may need more memory or a longer "
            f"walltime, and a driver's must cover its workers' wait in the queue.\n{jobs.last_words(role)}"
        )
    save_record(path, {"footprint": footprint, "fruitless": fruitless})


def drive(jobs: Jobs, order: Order, predecessor: str | None) -> None:
    run, own = jobs.run, os.environ["SLURM_JOB_ID"]
    with run.driving(patience=LOCK_SECONDS):
        run.progress.claim(job=own)
        successor = None
        try:
            jobs.cancel(sparing=own)  # whatever a killed predecessor left
            remove(jobs.keys)
            if predecessor:
                fate = {job.id: job.state for job in jobs.queued("driver", ended=True)}.get(
                    predecessor, "gone"
                )
                if fate == "CANCELLED":
                    remove(jobs.order)
                    raise KeyboardInterrupt
                run.progress.fail(f"Driver job {predecessor} ended early ({fate}). Job {own} takes over.")
            _count_attempt(jobs)
            script = order.site.script(["driver", str(run.path), own], driver=True)
            successor = jobs.submit("driver", script, f"--dependency=afterany:{own}")
            table = order.table(jobs)
            with _executor(jobs, order) as executor:
                result = solve(order.settings.job(table, executor, run.units, run.progress), order.settings)
            conclude(run, result)
        except Handover:
            run.progress.update(state="queued")
            slurm.scancel([successor] if successor else [])
        except Exception:
            with suppress(RunError):
                jobs.cancel(sparing=own)
            raise
        else:
            jobs.cancel(sparing=own)


def work(jobs: Jobs, order: Order) -> None:
    """Run this array task's share of a round."""
    share = Share(jobs, order.site, int(os.environ["SLURM_ARRAY_TASK_ID"]))
    try:
        with suppress(Handover):
            solve(order.settings.job(order.table(jobs), share, jobs.run.units, Progress()), order.settings)
    except Exception as error:
        share.report(error)
        raise
