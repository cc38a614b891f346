"""Slurm's commands. Nothing here passes through a shell."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dgm.errors import RunError

OUTAGE_SECONDS = 600  # for which a controller may fail to answer before a watcher gives up

# These describe the submitting job, and would mislead the one submitted.
_INHERITED = ("SLURM_MEM_", "SLURM_ARRAY_", "SLURM_CPU", "SLURM_RESTART_", "SQUEUE_", "SCANCEL_")
# Reasons for waiting that time does not cure.
_HOPELESS = re.compile(r"Partition(TimeLimit|Config)|BadConstraints|Invalid(Account|QOS)|Max\w+PerJob")


class SlurmJob(NamedTuple):
    id: str
    name: str
    state: str
    reason: str

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and bool(_HOPELESS.search(self.reason))


def _call(*command: str, script: str = "") -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_INHERITED)}
    try:
        done = subprocess.run(command, input=os.fsencode(script), capture_output=True, env=environment)
    except FileNotFoundError:
        raise RunError(f"Slurm's {command[0]} is not on this machine's PATH.") from None
    if done.returncode:
        raise RunError(f"Slurm refused {command[0]}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def sbatch(arguments: Sequence[str], script: str) -> str:
    """Submit a script, and return the job's id."""
    return _call("sbatch", "--parsable", *arguments, script=script).split()[-1].split(";")[0]


def squeue(names: Iterable[str], *, ended: bool = False) -> list[SlurmJob]:
    """The jobs with these names and, if `ended`, those that Slurm still remembers."""
    states = ["--states=all"] if ended else []
    lines = _call(
        "squeue", "--noheader", "--all", *states, f"--name={','.join(names)}", "--format=%i|%j|%T|%r"
    )
    return [SlurmJob(*line.split("|", 3)) for line in lines.splitlines()]


def scancel(ids: Iterable[str]) -> None:
    """Cancel jobs, and the whole array of any that is a task."""
    if whole := sorted({id.split("_")[0] for id in ids}):
        _call("scancel", "--quiet", *whole)


def largest_array() -> int:
    """How many tasks the site allows in one job array."""
    settings = _call("scontrol", "show", "config")
    return min(map(int, re.findall(r"(?:MaxArraySize\s*|max_array_tasks)=\s*(\d+)", settings)), default=1001)
