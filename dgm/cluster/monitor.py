"""Look at a run, wait for it or stop it, from any shell."""

import signal
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import psutil

from dgm.cluster.jobs import ROLES, Jobs
from dgm.cluster.slurm.commands import OUTAGE_SECONDS, Unanswered
from dgm.cluster.slurm.states import Outlook, SlurmJob
from dgm.engine.files import read_text, remove
from dgm.engine.lock import InUse
from dgm.engine.progress import FAILURE, LINE_SECONDS, LOG_FILE, Stretch
from dgm.engine.run import Run
from dgm.errors import InputError, RunError, log

VERDICTS = ("finished", "failed")
SHOWN_FAILURES = 5
STATUS_SECONDS = 5  # for which `dgm status` tries the controller
STOP_SECONDS = 120
LINGER_SECONDS = 45  # to wait for jobs that can no longer matter. A node that hangs keeps them for good


def _progress(run: Run, state: dict[str, Any], *, active: bool) -> str:
    stretch = Stretch.stored(state)
    if state["state"] == "finished":
        units = stretch.earlier + stretch.units if stretch else 0
        return f"100% of the fit ({units:,} of {units:,} units done)"
    return stretch.describe(stretch.saved(run.path), active=active) if stretch else "no units yet"


def _queue(jobs: Jobs, queue: list[SlurmJob]) -> str:
    roles = {jobs.name(role): role for role in ROLES}
    kinds = Counter(
        f"{roles[job.name]} {job.state.lower()}" + (f" ({job.reason})" if job.reason != "None" else "")
        for job in queue
    )
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


def _failures(run: Run) -> list[str]:
    lines = read_text(run.path / LOG_FILE).splitlines()
    return [line.replace(f" {FAILURE}", "", 1) for line in lines if line.split(" ")[2:3] == [FAILURE]]


def _vanished(jobs: Jobs) -> str:
    return f"The jobs ended before the run did.\n{jobs.log_tail()}"


def _waiting_driver(jobs: Jobs, queue: list[SlurmJob]) -> SlurmJob | None:
    """The driver that the run waits for, if none is at work. Other jobs are a running driver's concern."""
    drivers = [job for job in queue if job.name == jobs.name("driver")]
    if any(job.running for job in drivers) or all(job.ending for job in drivers):
        return None
    return next((job for job in drivers if job.held_up and not job.follows_another), None)


def status(run: Run) -> str:
    jobs, queue, lines = Jobs.of(run), [], []
    if jobs and jobs.order.exists() and run.state()["state"] not in VERDICTS:
        try:
            queue = jobs.queued(patience=STATUS_SECONDS)
        except RunError as error:
            lines.append(f"The queue cannot be seen from here. {error}")
    driven, state = run.lock.is_held(), run.state()
    alive = [job for job in queue if not job.ending]
    active, word = driven or bool(alive), "running" if driven else state["state"]
    if word not in VERDICTS and not (lines and word == "queued"):
        waiting = alive and not driven and all(job.pending for job in alive)
        word = "queued" if waiting else "running" if active else "stopped"
    lines[:0] = [f"State: {word}", f"Progress: {_progress(run, state, active=active)}"]
    if jobs and queue:
        lines.append(f"Jobs: {_queue(jobs, queue)}")
        if driver := _waiting_driver(jobs, queue):
            lines.append(f"Waiting: {driver.explain()}")
    if driven and state["state"] == "running":
        lines += [f"Waiting: {state['waiting']}"] if state.get("waiting") else []
        lines += [state["dashboard"]] if state.get("dashboard") else []
    failures = _failures(run)
    lines += [f"Failures: {len(failures) or 'none'}", *(f"  {line}" for line in failures[-SHOWN_FAILURES:])]
    if word == "failed":
        lines.append(f"Error: {state['error']}")
    elif word == "stopped":
        lines += [_vanished(jobs)] if jobs and jobs.order.exists() and "job" in state else []
        lines.append("Repeat the command to resume.")
    return "\n".join([*lines, f"Log: {run.path / LOG_FILE}"])


def wait_for(jobs: Jobs) -> None:
    """Report progress until the last job has ended, then raise unless the run finished."""
    run, said = jobs.run, 0.0
    old_failures, told = len(_failures(run)), set()
    started = answered = needed = time.monotonic()
    while True:
        time.sleep(min(0.5 + (time.monotonic() - started) / 60, 20))  # spares the controller on long runs
        try:
            queue, answered = jobs.queued(patience=0), time.monotonic()
        except Unanswered as error:
            if time.monotonic() - answered > OUTAGE_SECONDS:
                if (state := run.state())["state"] in VERDICTS:
                    break
                log.warning(f"{error}\nThe run may be going on all the same.")
                answered = time.monotonic()
            continue
        state, driver = run.state(), None
        if state["state"] not in VERDICTS and not all(job.ending for job in queue):
            needed, driver = answered, _waiting_driver(jobs, queue)
        if not queue or answered - needed > LINGER_SECONDS:
            break
        if driver and driver.outlook is not Outlook.WAIT:
            cancel(run)
            raise RunError(driver.explain())
        news = [*_failures(run)[old_failures:], state.get("dashboard"), state.get("waiting")]
        for message in [*news, driver.explain() if driver else None]:
            if message and message not in told and state["state"] != "failed":
                told.add(message)
                log.warning(message)
        if time.monotonic() - said > LINE_SECONDS:
            said = time.monotonic()
            log.info(f"Progress: {_progress(run, state, active=True)}. Jobs: {_queue(jobs, queue)}.")
    remove(jobs.keys)  # a driver that was killed could not
    if state["state"] == "failed":
        raise (InputError if state["bad_input"] else RunError)(state["error"])
    if state["state"] != "finished":
        run.abandon()
        raise RunError(_vanished(jobs) if jobs.order.exists() else "The run was cancelled.")


def _cancel_jobs(jobs: Jobs) -> bool:
    stopped = not all(job.ending for job in jobs.queued())  # without Slurm, fail at once
    remove(jobs.order)
    needed = time.monotonic()
    while (queue := jobs.queued()) and time.monotonic() - needed < LINGER_SECONDS:
        if not all(job.ending for job in queue):  # a driver may submit more before it goes
            jobs.cancel()
            needed = time.monotonic()
        time.sleep(1)
    remove(jobs.keys)
    return stopped


def cancel(run: Run) -> bool:
    """Stop the run's jobs, or its driver on this machine. Returns whether anything was running."""
    jobs, stopped = Jobs.of(run), False
    if jobs and ("job" in run.state() or not run.lock.is_held()):
        stopped = _cancel_jobs(jobs)
    if process := run.lock.process():
        with suppress(psutil.NoSuchProcess):  # it has just ended
            process.send_signal(signal.SIGINT)
        stopped = True
    try:
        with run.driving(patience=STOP_SECONDS if stopped else 0):
            run.abandon()
            if stopped:
                run.progress.write("Cancelled.")
    except InUse:
        host, pid = run.lock.owner() or ("another machine", 0)
        raise RunError(f"{run.path} is being driven on {host}, by process {pid}. Cancel it there.") from None
    return stopped
