"""The Slurm jobs of one run. They are found by name, so no list of ids can go stale."""

import os
import shlex
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgm.cluster.slurm.commands import (
    OUTAGE_SECONDS,
    SETTLE_SECONDS,
    Controller,
    Unanswered,
    named_clusters,
    patiently,
)
from dgm.cluster.slurm.states import SlurmJob, why_stopped
from dgm.engine.files import is_full, load_record, read_text, save_record
from dgm.engine.run import Run
from dgm.errors import InputError

ROLES = ("driver", "worker", "task")
FOLDER, RECORD = "slurm", "jobs.json"
LOG_LINES = 8


@dataclass(frozen=True)
class Jobs:
    run: Run
    id: str  # of the submission: it is in each job's name and command
    path: Path  # the run as the user named it, since a resolved path can differ between nodes
    controller: Controller

    @classmethod
    def new(cls, run: Run, path: Path, script: str) -> "Jobs":
        """For jobs that go where `script` does."""
        if set(str(path)) & set("\\\n"):
            raise InputError(
                "Slurm cannot write logs to a path with a backslash or a line break. Change --out."
            )
        return cls(run, uuid.uuid4().hex[:10], path, Controller(os.getuid(), named_clusters(script)))

    @classmethod
    def of(cls, run: Run) -> "Jobs | None":
        """Those of the run's last submission. A copy of a run has none."""
        if (record := load_record(run.path / FOLDER / RECORD)) is None:
            return None
        path = Path(record["path"])
        with suppress(OSError):  # this machine has no such path
            if not path.samefile(run.path):
                return None
        return cls(run, record["id"], path, Controller(record["user"], record["clusters"]))

    def save(self) -> None:
        save_record(self.folder / RECORD, {"id": self.id, "path": str(self.path)} | vars(self.controller))

    @property
    def folder(self) -> Path:
        """What the jobs tell each other."""
        return self.run.path / FOLDER

    @property
    def order(self) -> Path:
        """What was submitted. A job that finds no order has been cancelled."""
        return self.folder / "order.json"

    @property
    def keys(self) -> Path:
        return self.folder / "keys"

    def name(self, role: str) -> str:
        return f"dgm-{role}-{self.id}"

    def command(self, role: str, *more: str) -> list[str]:
        """The arguments of `python -m dgm.cluster`."""
        return [role, str(self.path), self.id, *more]

    def _arguments(self, role: str, *more: str) -> list[str]:
        logs = str(self.path / "logs").replace("%", "%%")
        log = f"{logs}/{role}-{'%A_%a' if role == 'task' else '%j'}.log"
        # A driver has a successor, and a worker a replacement, in place of Slurm's own second try.
        requeue = [] if role == "task" else ["--no-requeue"]
        output = [f"--output={log}", f"--error={log}", "--open-mode=append"]
        return [f"--job-name={self.name(role)}", *output, *requeue, *more]

    def show(self, role: str, script: str, *arguments: str) -> str:
        """What `submit` would do, as a shell command."""
        return f"{shlex.join(['sbatch', *self._arguments(role, *arguments)])} <<'SCRIPT'\n{script}SCRIPT\n"

    def submit(self, role: str, script: str, *arguments: str) -> str:
        """One try, for a caller who goes on to watch the queue."""
        (self.run.path / "logs").mkdir(exist_ok=True)
        return self.controller.submit(script, self._arguments(role, *arguments))

    def submit_driver(self, script: str, after: str = "") -> str:
        """Queue one driver, besides the one that it comes `after`, however often the answer is lost."""
        arguments, unsure = [f"--dependency=afterany:{after}"] if after else [], False

        def attempt() -> str:
            nonlocal unsure
            deadline = time.monotonic() + SETTLE_SECONDS
            while unsure:
                unsure = time.monotonic() < deadline  # the last look comes after the deadline
                if found := [job for job in self.queued("driver") if job.id != after and not job.ending]:
                    return found[0].id
                time.sleep(1)
            unsure = True
            return self.submit("driver", script, *arguments)

        return patiently(attempt, waiting=self.run.progress.wait)

    def queued(self, *roles: str, patience: float = OUTAGE_SECONDS) -> list[SlurmJob]:
        names = [self.name(role) for role in roles or ROLES]
        return patiently(lambda: self.controller.queue(names), patience)

    def cancel(self, *roles: str, sparing: str = "", patience: float = OUTAGE_SECONDS) -> None:
        """Only the queue shows whether scancel took effect."""

        def remaining() -> set[str]:
            queue = self.queued(*roles, patience=patience)
            return {job.id.split("_")[0] for job in queue if job.id != sparing and not job.ending}

        def attempt() -> None:
            if ids := remaining():
                self.controller.cancel(ids)
                if ids := remaining():
                    raise Unanswered(f"Slurm has not cancelled job {min(ids)}.")

        patiently(attempt, patience)

    def why_stopped(self, driver: str) -> str | None:
        return why_stopped(read_text(self.run.path / "logs" / f"driver-{driver}.log"))

    def log_tail(self, role: str = "*", id: str = "*") -> str:
        """The end of the newest log, and whether the disk is full, to explain why jobs died."""
        found = []
        if is_full(self.run.path):
            found.append(f"The disk that holds {self.path} is full, or your quota on it is spent.")
        logs = [path for path in (self.run.path / "logs").glob(f"{role}-{id}.log") if path.stat().st_size]
        if logs:
            newest = max(logs, key=lambda path: path.stat().st_mtime)
            lines = read_text(newest).strip().splitlines()[-LOG_LINES:]
            found += [f"{newest} ends:", *(f"  {line}" for line in lines)]
        return "\n".join(found) or f"No job wrote to its log. Check that the nodes can write to {self.path}."
