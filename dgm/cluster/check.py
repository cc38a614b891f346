"""`dgm submit --check`: try a site with tiny jobs that take the paths of a real run."""

import os
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from dgm.cluster.arrays import serve
from dgm.cluster.driver import executor_for
from dgm.cluster.jobs import Jobs
from dgm.cluster.launch import as_named, launch
from dgm.cluster.site import MODES, Site
from dgm.cluster.slurm.states import Outlook, own_node
from dgm.data.table import Column, Table
from dgm.engine.code import installed_code, require_code
from dgm.engine.executors import Executor
from dgm.engine.files import Arrays, load_record, remove, save_record
from dgm.engine.job import Job
from dgm.engine.lock import InUse
from dgm.engine.run import Run
from dgm.engine.unit import Unit
from dgm.errors import InputError, RunError, log
from dgm.model.dataset import Dataset

ORDER, FINDINGS = "check.json", "findings.json"
QUEUE_SECONDS = 600
SIZE, FOLDER, LOCK, CODE = "Jobs of the configured size", "Shared folder", "Lock", "The same dgm"
BASICS = (SIZE, FOLDER, LOCK, CODE)
TRIALS = {"array": "Array tasks", "dask": "Network, and Dask workers"}

Finding = tuple[bool, str]  # whether it passed, and what was seen


def _try(test: Callable[[], str]) -> Finding:
    try:
        return True, test()
    except (InputError, RunError, OSError) as error:
        return False, str(error)


def _where(unit: Unit, task: int) -> Arrays:
    return {"node": np.frombuffer(own_node().encode(), np.uint8)}


def _round(jobs: Jobs, site: Site, executor: Executor) -> str:
    job = Job(Dataset.of(Table(np.ones((1, 1)), (Column("a"),))), executor=executor, folder=jobs.run.units)
    node = job.map(site.mode, _where, range(2))[0]["node"].tobytes().decode()
    return f"{node} worked for a driver on {own_node()}."


def ordered(jobs: Jobs) -> Site | None:
    """The site to try, if these jobs are a check's."""
    record = load_record(jobs.folder / ORDER)
    return Site(**record["site"]) if record else None


def work(jobs: Jobs, site: Site) -> None:
    serve(jobs, site, lambda share: _round(jobs, replace(site, mode="array"), share))


def _elsewhere(jobs: Jobs, site: Site) -> Site:
    """The site without this node, if it has another."""
    apart = site.with_directive(f"--exclude={own_node()}")
    with suppress(RunError):
        jobs.controller.validate(apart.script([]))
        return apart
    return site


def drive(jobs: Jobs, site: Site) -> None:
    """On a node, while the command holds the lock."""

    def lock() -> str:
        with suppress(InUse), jobs.run.lock.held(0, lost=lambda: None):
            raise RunError("The node took a lock that was held, so it does not see changes to files in time.")
        return "The node was turned away while this machine held it."

    def code() -> str:
        require_code((load_record(jobs.folder / ORDER) or {})["code"])
        return f"Both have {installed_code()}."

    def trial(mode: str) -> str:
        small = replace(site, mode=mode, job=site.job | site.driver)  # as few cores as the queue took
        chosen = _elsewhere(jobs, small)
        try:
            with executor_for(jobs, chosen) as executor:
                return _round(jobs, chosen, executor)
        finally:
            jobs.cancel("task")

    tests: dict[str, Callable[[], str]] = {FOLDER: lambda: f"{own_node()} read and wrote it."}
    tests |= {LOCK: lock, CODE: code} | {name: partial(trial, mode) for mode, name in TRIALS.items()}
    findings: dict[str, Finding] = {}
    for name, test in tests.items():
        findings[name] = _try(test)
        save_record(jobs.folder / FINDINGS, findings)
        if name in BASICS and not findings[name][0]:
            break


def _validate(jobs: Jobs, site: Site) -> str:
    jobs.controller.validate(site.script([]))
    return "Slurm would accept them."


def _follow(jobs: Jobs) -> tuple[dict[str, Finding], str]:
    """Wait for the jobs. Returns the findings, and why any others are missing."""
    deadline, told = time.monotonic() + QUEUE_SECONDS, set()
    while queue := jobs.queued():
        stuck = [job for job in queue if job.pending and not job.undecided]
        cause = stuck[0].explain() if stuck else "A job did not end."
        if time.monotonic() > deadline or any(job.outlook is Outlook.HOPELESS for job in stuck):
            break
        if stuck and stuck[0].id not in told:
            told.add(stuck[0].id)
            log.info(cause)
        time.sleep(1)
    else:
        cause = f"The job ended early. {jobs.log_tail()}"
    return load_record(jobs.folder / FINDINGS) or {}, cause


def _report(findings: dict[str, Finding], cause: str) -> str:
    lines = []
    for name in (*BASICS, *TRIALS.values()):
        passed, seen = findings.get(name, (None, cause))
        word = {True: "ok", False: "FAILED", None: "not known"}[passed]
        lines.append(f"{name}: {word}. {seen}".rstrip().replace("\n", "\n    "))
        cause = cause if name in findings else ""
    passed_names = {name for name, (passed, _) in findings.items() if passed}
    working = [mode for mode in MODES if passed_names >= {*BASICS, TRIALS[mode]}]
    if not working:
        raise RunError("\n".join(["No mode was shown to work at this site.", *lines]))
    verdict = "Both modes work: dask and array." if len(working) > 1 else f"Only --mode {working[0]} works."
    return "\n".join([*lines, verdict])


def check_site(site: Site, out: str | os.PathLike[str]) -> str:
    """The report, or a RunError with it if no mode works. Nothing is left in `out` or in the queue."""
    parent = as_named(out)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        path = parent / Path(tempfile.mkdtemp(prefix="dgm-check-", dir=parent)).name
    except OSError as error:
        raise InputError(f"Cannot write to {parent}: {error.strerror}. Choose another --out.") from None
    run = Run(path)
    jobs, findings = Jobs.new(run, path, site.script([])), {}

    def record(tiny: Site) -> None:
        save_record(jobs.folder / ORDER, {"site": vars(tiny), "code": installed_code()})

    try:
        with run.driving():
            findings[SIZE] = _try(lambda: _validate(jobs, site))
            if not findings[SIZE][0]:
                return _report(findings, "")
            log.info(f"Trying the site from {socket.gethostname()}, with jobs of a few seconds.")
            try:
                launch(jobs, site.tiny(), record)
                found, cause = _follow(jobs)
            finally:
                jobs.cancel()
            return _report(findings | found, cause)
    finally:
        remove(path)
