"""Look at a run, wait for it or stop it, from any shell."""

import os
import signal
import socket
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import psutil

from dgm.cluster.jobs import ROLES, Jobs
from dgm.cluster.slurm import OUTAGE_SECONDS, SlurmJob
from dgm.engine.progress import FAILURE, LINE_SECONDS, LOG_FILE, describe
from dgm.engine.run import Run, remove
from dgm.engine.unit import result_name
from dgm.errors import InputError, RunError, log

SHOWN_FAILURES = 5
STOP_SECONDS = 120


def _units(run: Run, state: dict[str, Any], *, active: bool) -> str:
    """Counted from the files, so it is right whichever process or node wrote them."""
    if not (current := state.get("round")):
        return "no units yet"
    saved = {path.name for path in (run.path / current["folder"]).glob("*.npz")}
    done = sum(result_name(index, current["stamp"]) in saved for index in range(current["units"]))
    text = describe(current if active else current | {"resumed": done}, done)
    return text + (f" ({current['earlier']:,} more in earlier rounds)" if current["earlier"] else "")


def _queue(jobs: Jobs, queue: list[SlurmJob]) -> str:
    roles = {jobs.name(role): role for role in ROLES}
    kinds = Counter(
        f"{roles[job.name]} {job.state.lower()}" + (f" ({job.reason})" if job.reason != "None" else "")
        for job in queue
    )
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


def _failures(run: Run) -> list[str]:
    with suppress(FileNotFoundError):
        lines = (run.path / LOG_FILE).read_text(encoding="utf-8", errors="replace").splitlines()
        return [line.replace(f" {FAILURE}", "", 1) for line in lines if line.split(" ")[2:3] == [FAILURE]]
    return []


def _vanished(jobs: Jobs) -> str:
    return f"The jobs ended before the run did.\n{jobs.last_words()}"


def status(run: Run) -> str:
    jobs, queue, lines = Jobs(run), [], []
    if jobs.order.exists() and run.state()["state"] not in ("finished", "failed"):
        try:
            queue = jobs.queued()
        except RunError as error:
            lines.append(f"The queue cannot be seen from here. {error}")
    driven, state = run.has_driver(), run.state()
    active, word = driven or bool(queue), "running" if driven else state["state"]
    if word not in ("finished", "failed") and not (lines and word == "queued"):
        waiting = queue and not driven and all(job.state == "PENDING" for job in queue)
        word = "queued" if waiting else "running" if active else "stopped"
    lines[:0] = [f"State: {word}", f"Progress: {_units(run, state, active=active)}"]
    if queue:
        lines.append(f"Jobs: {_queue(jobs, queue)}")
    if word == "running" and state["state"] == "running" and "dashboard" in state:
        lines.append(state["dashboard"])
    failures = _failures(run)
    lines += [f"Failures: {len(failures) or 'none'}", *(f"  {line}" for line in failures[-SHOWN_FAILURES:])]
    if word == "failed":
        lines.append(f"Error: {state['error']}")
    elif word == "stopped":
        lines += [_vanished(jobs)] if jobs.order.exists() and "job" in state else []
        lines.append("Repeat the command to resume.")
    return "\n".join([*lines, f"Log: {run.path / LOG_FILE}"])


def wait_for(jobs: Jobs) -> None:
    """Report progress until the last job has ended, then raise unless the run finished."""
    run, told, said = jobs.run, set(), 0.0
    old_failures = _failures(run)
    started = answered = time.monotonic()
    while True:
        time.sleep(min(0.5 + (time.monotonic() - started) / 60, 20))  # spares the controller on long runs
        try:
            queue, answered = jobs.queued(), time.monotonic()
        except RunError:
            if time.monotonic() - answered > OUTAGE_SECONDS:
                raise
            continue
        state = run.state()
        if not queue:
            break
        if any(job.hopeless for job in queue):
            cancel(run)
            jobs.refuse_hopeless(queue)
        news = [*_failures(run)[len(old_failures) :], *([state["dashboard"]] if "dashboard" in state else [])]
        for message in news:
            if message not in told and state["state"] != "failed":
                told.add(message)
                log.warning(message)
        if time.monotonic() - said > LINE_SECONDS:
            said = time.monotonic()
            log.info(f"Progress: {_units(run, state, active=True)}. Jobs: {_queue(jobs, queue)}.")
    remove(jobs.keys)  # a driver that was killed could not
    if state["state"] == "failed":
        raise (InputError if state["bad_input"] else RunError)(state["error"])
    if state["state"] != "finished":
        run.abandon()
        raise RunError(_vanished(jobs) if jobs.order.exists() else "The run was cancelled.")


def _interrupt(run: Run) -> None:
    driver = run.driver()
    if driver and driver["host"] != socket.gethostname():
        raise RunError(f"{run.path} is being driven on {driver['host']}. Cancel it there.")
    with suppress(psutil.NoSuchProcess, KeyError):  # it has just ended
        process = psutil.Process(driver["pid"])
        if process.create_time() <= driver["since"] + 1:  # else the number has been reused
            os.kill(process.pid, signal.SIGINT)


def cancel(run: Run) -> bool:
    """Stop the run's jobs, or its driver on this machine. Returns whether anything was running."""
    jobs, stopped, deadline = Jobs(run), False, time.monotonic() + STOP_SECONDS
    if jobs.folder.exists() and ("job" in run.state() or not run.has_driver()):
        jobs.queued()  # without Slurm, fail before the order is withdrawn
        remove(jobs.order)
        while jobs.queued():  # a driver may submit more before it goes
            if time.monotonic() > deadline:
                raise RunError("Slurm has cancelled the jobs, but some have not ended yet.")
            jobs.cancel()
            stopped = True
            time.sleep(1)
        remove(jobs.keys)
    if run.has_driver():
        _interrupt(run)
        stopped = True
    with run.driving(patience=STOP_SECONDS):
        run.abandon()
        if stopped:
            run.progress.write("Cancelled.")
    return stopped
