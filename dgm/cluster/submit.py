"""Hand a fit to Slurm."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from dgm.cluster.check import check_site
from dgm.cluster.jobs import Jobs
from dgm.cluster.launch import as_named, launch, require_workers
from dgm.cluster.monitor import wait_for
from dgm.cluster.order import Order, refuse_objects
from dgm.cluster.site import Site
from dgm.data.options import ReadOptions
from dgm.data.table import Table
from dgm.engine.executors import Deliver, Threads
from dgm.engine.files import remove
from dgm.engine.progress import Progress
from dgm.engine.run import Run
from dgm.engine.unit import Round
from dgm.errors import DgmWarning, InputError, RunError
from dgm.keywords import FitKeywords, spelled_out
from dgm.methods.registry import METHODS
from dgm.pipeline.runs import open_run
from dgm.pipeline.settings import Settings
from dgm.pipeline.solving import check as check_fit
from dgm.pipeline.solving import solve
from dgm.prepare.options import PrepareOptions
from dgm.results.result import Result, load

# A login node is no place for more than this.
REHEARSED_CELLS, REHEARSED_BYTES = 4_000_000, 200_000_000


class _Enough(BaseException):
    """Ends a rehearsal. It passes through a method's own handling of errors."""


class _Rehearsal(Threads):
    def reserve(self, shared: float, per_unit: float) -> tuple[float, float]:
        needed, available = super().reserve(shared, per_unit)
        if shared > REHEARSED_BYTES and needed <= available:
            raise _Enough
        return needed, available

    def run(self, round: Round, missing: Sequence[int], deliver: Deliver) -> None:
        raise _Enough


def _rehearse(settings: Settings, table: Table, site: Site) -> None:
    """Refuse now rather than after the queue. A small table also goes as far as its first round."""
    job = settings.job(table, Threads(site.cores, site.memory), None, Progress())
    check_fit(job, settings)
    if table.values.shape[0] * table.p > REHEARSED_CELLS:
        return
    if not isinstance(settings.preparation.remove_factors, int):  # the search would be that round
        settings = replace(settings, preparation=replace(settings.preparation, remove_factors=0))
    with suppress(_Enough):
        solve(replace(job, executor=_Rehearsal(site.cores, site.memory)), settings)


def _scripts(jobs: Jobs, site: Site, scheduler: str | None) -> str:
    parts = ["# Submitted now.\n" + jobs.show("driver", site.script(jobs.command("driver"), driver=True))]
    if site.mode == "array":
        array = jobs.show("task", site.script(jobs.command("task")), f"--array=0-{site.workers - 1}")
        parts.append(f"# Submitted by the driver, unless it does all the work itself.\n{array}")
    elif not scheduler:
        worker = jobs.show("worker", site.worker_script("tls://DRIVER:PORT", jobs.keys))
        parts.append(f"# Submitted by the driver, which keeps {site.workers} of these alive.\n{worker}")
    return "\n".join(parts)


def _refuse_if_queued(run: Run) -> None:
    if (jobs := Jobs.of(run)) and (ids := [job.id for job in jobs.queued() if not job.ending]):
        raise RunError(
            f"{run.path} already has jobs in the queue ({', '.join(ids[:8])}). "
            "Follow them with `dgm status`, or stop them with `dgm cancel`."
        )


@spelled_out(ReadOptions, PrepareOptions, **{name: method.options for name, method in METHODS.items()})
def submit(
    data: Any = None,
    method: str = "quasi-bayes",
    *,
    out: str | os.PathLike[str],
    cluster: str | os.PathLike[str],
    mode: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    wait: bool = False,
    dry_run: bool = False,
    check: bool = False,
    scheduler: str | None = None,
    dashboard: bool = False,
    **options: Unpack[FitKeywords],
) -> Result | str | None:
    """Run `dgm.fit` as Slurm jobs, which outlive this process. Repeating the call resumes the run.

    Parameters
    ----------
    data, method, seed, scheduler, dashboard
        As for `dgm.fit`.
    out : path
        The run's folder, on a file system that the nodes share.
    cluster : path
        A dask-jobqueue YAML file for Slurm.
    mode : {"dask", "array"}, optional
        How the jobs share the work. By default the configuration's; or else Dask workers, and job
        arrays if those cannot reach the driver.
    workers : int, optional
        How many jobs work at a time. By default the configuration's, or 4.
    wait : bool
        Stay until the run ends.
    dry_run : bool
        Only return the job scripts. Nothing is read, written or submitted.
    check : bool
        Fit nothing, but try the site with tiny jobs in the folder `out`.

    Returns
    -------
    Result, str or None
        The result with `wait`, the scripts with `dry_run`, and the report with `check`.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("site.yaml").write_text("jobqueue: {slurm: {cores: 16, memory: 32GB}}")
    >>> "--cpus-per-task=16" in dgm.submit("data.csv", out="run", cluster="site.yaml", dry_run=True)
    True
    """
    site = Site.read(cluster, mode, workers)
    if check:
        if dry_run:
            raise InputError("--check submits jobs, and --dry-run submits none. Give only one.")
        return check_site(site, out)
    if data is None:
        raise InputError("Name the data to fit, or give --check to try the site.")
    settings, run = Settings.parse(data, method, seed, dict(options)), Run(out)
    if scheduler or dashboard:
        if site.mode == "array":
            raise InputError(
                "--mode array uses no Dask cluster, so it takes neither --scheduler nor --dashboard."
            )
        site = replace(site, fallback=False)
    refuse_objects(settings)
    jobs = Jobs.new(run, as_named(out), site.script([]))
    if dry_run:
        return _scripts(jobs, site, scheduler)
    if not (site.solo or scheduler):
        require_workers(jobs, site)
    with run.driving():
        _refuse_if_queued(run)
        run.abandon()
        table = open_run(run, data, settings, stored=True)
        if isinstance(table, Result):
            return table if wait else None
        _rehearse(settings, table, site)
        remove(jobs.folder)
        store = (
            run.store.name if table.path == run.store else str(as_named(settings.source or table.path or ""))
        )
        order = Order.new(jobs, settings, store, site, scheduler)
        job = launch(jobs, site, lambda chosen: replace(order, site=chosen).save(jobs))
        run.progress.update(state="queued", job=job)
        run.progress.say(f"Submitted job {job}. Follow it with `dgm status`, or stop it with `dgm cancel`.")
    if not wait:
        return None
    wait_for(jobs)
    result = load(run.path)
    for message in result.estimate.warnings:
        warnings.warn(message, DgmWarning, stacklevel=2)
    return result
