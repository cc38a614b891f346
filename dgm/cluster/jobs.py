"""The Slurm jobs of one run. They are found by name, so no list of ids can go stale."""

import hashlib
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from dgm.cluster import slurm
from dgm.engine.files import CHECKSUM_BYTES
from dgm.engine.run import Run
from dgm.errors import RunError

ROLES = ("driver", "worker", "task")
LOG_LINES = 8


@dataclass(frozen=True)
class Jobs:
    run: Run

    @property
    def folder(self) -> Path:
        """What the jobs tell each other."""
        return self.run.path / "slurm"

    @property
    def order(self) -> Path:
        """What was submitted. A job that finds no order has been cancelled."""
        return self.folder / "order.json"

    @property
    def keys(self) -> Path:
        return self.folder / "keys"

    def name(self, role: str) -> str:
        return f"dgm-{role}-{hashlib.sha256(bytes(self.run.path)).hexdigest()[:10]}"

    def _arguments(self, role: str, *more: str) -> list[str]:
        logs = str(self.run.path / "logs").replace("%", "%%")
        log = f"{logs}/{role}-{'%A_%a' if role == 'task' else '%j'}.log"
        return [
            f"--job-name={self.name(role)}",
            f"--output={log}",
            f"--error={log}",
            "--open-mode=append",
            *more,
        ]

    def submit(self, role: str, script: str, *arguments: str) -> str:
        (self.run.path / "logs").mkdir(exist_ok=True)
        return slurm.sbatch(self._arguments(role, *arguments), script)

    def show(self, role: str, script: str, *arguments: str) -> str:
        """What `submit` would do, as a shell command."""
        return f"{shlex.join(['sbatch', *self._arguments(role, *arguments)])} <<'SCRIPT'\n{script}SCRIPT\n"

    def queued(self, *roles: str, ended: bool = False) -> list[slurm.SlurmJob]:
        return slurm.squeue(map(self.name, roles or ROLES), ended=ended)

    def cancel(self, *roles: str, sparing: str = "") -> None:
        slurm.scancel(job.id for job in self.queued(*roles) if job.id != sparing)

    def refuse_hopeless(self, queue: list[slurm.SlurmJob]) -> None:
        """Slurm accepts some jobs that it can never start."""
        if job := next((job for job in queue if job.hopeless), None):
            raise RunError(
                f"Slurm can never start job {job.id} ({job.reason}). "
                "Check `cores`, `memory` and `walltime` against the limits of the queue."
            )

    def last_words(self, role: str = "*", id: str = "*") -> str:
        """The end of the newest log, and whether the disk is full, to explain why jobs died."""
        found = []
        if shutil.disk_usage(self.run.path).free < 1_000_000:
            found.append(f"The disk that holds {self.run.path} is full.")
        logs = [path for path in (self.run.path / "logs").glob(f"{role}-{id}.log") if path.stat().st_size]
        if logs:
            newest = max(logs, key=lambda path: path.stat().st_mtime)
            lines = newest.read_text(errors="replace").strip().splitlines()[-LOG_LINES:]
            found += [f"{newest} ends:", *(f"  {line}" for line in lines)]
        return (
            "\n".join(found) or f"No job wrote to its log. Check that the nodes can write to {self.run.path}."
        )

    def footprint(self) -> str:
        """A digest of the work saved in the current round: while it changes, the run is getting somewhere."""
        current = self.run.state().get("round")
        saved = []
        for path in sorted((self.run.path / current["folder"]).glob("*.npz")) if current else []:
            with path.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - CHECKSUM_BYTES))
                saved.append((str(path), file.read()))
        return hashlib.sha256(repr(saved).encode()).hexdigest()
