"""Hand a fit to Slurm."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from dgm.cluster.arrays import Handover
from dgm.cluster.jobs import Jobs
from dgm.cluster.monitor import wait_for
from dgm.cluster.order import Order, refuse_objects
from dgm.cluster.site import Site
from dgm.data.table import Table
from dgm.engine.executors import Deliver, Threads
from dgm.engine.progress import Progress
from dgm.engine.run import Run, remove
from dgm.engine.unit import Round
from dgm.errors import DgmWarning, InputError, RunError
from dgm.pipeline.runs import open_run
from dgm.pipeline.settings import Settings
from dgm.pipeline.stages import solve
from dgm.results.result import Result, load

REHEARSED_CELLS = 20_000_000  # a larger table is more than a login node should work on


class _Rehearsal(Threads):
    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        raise Handover


def _rehearse(settings: Settings, table: Table, site: Site) -> None:
    """Run up to the first round, so that most refusals come now rather than after the queue."""
    if table.values.shape[0] * table.p <= REHEARSED_CELLS:
        with suppress(Handover):
            solve(settings.job(table, _Rehearsal(site.cores, site.memory), None, Progress()), settings)


def _scripts(jobs: Jobs, site: Site, scheduler: str | None) -> str:
    path = str(jobs.run.path)
    parts = ["# Submitted now.\n" + jobs.show("driver", site.script(["driver", path], driver=True))]
    if site.mode == "array":
        array = jobs.show("task", site.script(["task", path]), f"--array=0-{site.workers - 1}")
        parts.append(f"# Submitted by a driver for each round, with a driver to follow it.\n{array}")
    elif not scheduler:
        worker = jobs.show("worker", site.worker_script("tls://DRIVER:PORT", jobs.keys), "--no-requeue")
        parts.append(f"# Submitted by the driver, which keeps {site.workers} of these alive.\n{worker}")
    return "\n".join(parts)


def submit(
    data: Any,
    method: str = "quasi-bayes",
    *,
    out: str | os.PathLike[str],
    cluster: str | os.PathLike[str],
    mode: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    wait: bool = False,
    dry_run: bool = False,
    scheduler: str | None = None,
    dashboard: bool = False,
    **options: Any,
) -> Result | str | None:
    """Run `dgm.fit` as Slurm jobs, which outlive this process. Repeating the call resumes the run.

    `cluster` is a dask-jobqueue YAML file, `mode` is "dask" or "array", and `workers` is how many
    jobs share the work. With `wait` the result is returned. With `dry_run` the job scripts are, and
    nothing is read, written or submitted.
    """
    settings = Settings.parse(data, method, seed, options)
    site, run = Site.read(cluster, mode, workers), Run(out)
    jobs = Jobs(run)
    if site.mode == "array" and (scheduler or dashboard):
        raise InputError(
            "--mode array uses no Dask cluster, so it takes neither --scheduler nor --dashboard."
        )
    if set(str(run.path)) & set("\\\n"):
        raise InputError("Slurm cannot write logs to a path with a backslash or a line break. Change --out.")
    refuse_objects(settings)
    if dry_run:
        return _scripts(jobs, site, scheduler)
    with run.driving():
        _refuse_if_queued(jobs)
        run.abandon()
        table = open_run(run, data, settings, stored=True)
        _rehearse(settings, table, site)
        remove(jobs.folder)
        Order(settings, cast(Path, table.path), site, scheduler).save(jobs)
        job = jobs.submit("driver", site.script(["driver", str(run.path)], driver=True))
        if hopeless := [job for job in jobs.queued() if job.hopeless]:
            jobs.cancel()
            jobs.refuse_hopeless(hopeless)
        run.progress.update(state="queued", job=job)
        run.progress.say(f"Submitted job {job}. Follow it with `dgm status`, or stop it with `dgm cancel`.")
    if not wait:
        return None
    wait_for(jobs)
    result = load(run.path)
    for message in result.estimate.warnings:
        warnings.warn(message, DgmWarning, stacklevel=2)
    return result


def _refuse_if_queued(jobs: Jobs) -> None:
    if ids := [job.id for job in jobs.queued() if job.state != "COMPLETING"]:
        raise RunError(
            f"{jobs.run.path} already has jobs in the queue ({', '.join(ids[:8])}). "
            "Follow them with `dgm status`, or stop them with `dgm cancel`."
        )
