"""Slurm's commands. Nothing here passes through a shell."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dgm.cluster.slurm.states import Outlook, SlurmJob, judge
from dgm.errors import RunError, log

T = TypeVar("T")

OUTAGE_SECONDS = 600  # for which a call that must succeed is repeated
SETTLE_SECONDS = 5  # for a submission that got no answer to show in the queue

# These describe the submitting job, or change what a command prints or waits for.
_INHERITED = (
    *("SLURM_MEM_", "SLURM_ARRAY_", "SLURM_CPU", "SLURM_RESTART_", "SLURM_CLUSTERS"),
    *("SQUEUE_", "SCANCEL_", "SINFO_", "SBATCH_WAIT", "SBATCH_ARRAY_INX"),
)
# Slurm lets these variables override the script's own directives.
_OVERRIDES = {
    "SBATCH_PARTITION": "-p ",
    "SBATCH_ACCOUNT": "-A ",
    "SBATCH_TIMELIMIT": "-t ",
    "SBATCH_MEM_PER_": "--mem",
}
_UNANSWERED = re.compile(
    r"timed out|Unable to contact slurm controller|Zero Bytes were transmitted|in standby mode|missing socket"
    r"|Message (send|receive) failure|Communication \w+ failure|Unexpected message|persistent connection"
    r"|Connection (refused|reset)|Transport endpoint|Protocol authentication error|authentication credential"
    r"|zero length message|message length|send entire message|connect to database|talking to the database"
    r"|Resource temporarily unavailable|try again|Rate limit exceeded",
    re.IGNORECASE,
)
_FULL = re.compile(r"Submit\w*Limit|MaxSubmit|job submit limit|Unable to create job record")
_CLUSTERS = re.compile(r"^#SBATCH.*\s(?:-M\s*|--clusters?[=\s]+)['\"]?([\w.,-]+)", re.MULTILINE)


class Unanswered(RunError):
    """The controller is busy or away. The command may have taken effect all the same."""


class QueueFull(RunError):
    """The site (`MaxJobCount`) or the user (`MaxSubmitJobs`) has too many jobs. Each array task is one."""


class TooFewCores(RunError):
    """The queue refuses so small a job."""


def _failure(command: str, complaint: str) -> RunError:
    unanswered = Unanswered(f"Slurm's controller did not answer {command}: {complaint}")
    if command != "sbatch":  # nothing else that dgm asks can be refused for good
        return unanswered
    outlook, advice = judge(complaint)
    if outlook is Outlook.WAIT:
        if _FULL.search(complaint) or "retrying" in complaint:
            return QueueFull(f"Slurm takes no more jobs for now: {complaint}")
        if _UNANSWERED.search(complaint):
            return unanswered
        return RunError(f"Slurm refused {command}: {complaint}")
    kind = TooFewCores if outlook is Outlook.ENLARGE else RunError
    return kind(f"Slurm refused {command}: {complaint}\n{advice}")


def patiently(
    call: Callable[[], T], seconds: float = OUTAGE_SECONDS, waiting: Callable[[str], None] = log.warning
) -> T:
    """Repeat a call that is safe to repeat until the controller answers, and tell `waiting` of a delay."""
    started = time.monotonic()
    while True:
        try:
            return call()
        except Unanswered as error:
            if (waited := time.monotonic() - started) >= seconds:
                raise
            if waited > 2 * SETTLE_SECONDS:
                waiting(f"{error}\nIt will be asked again.")
            time.sleep(min(0.2 + waited / 2, 30))


def named_clusters(script: str) -> str:
    """Where sbatch will send a script at a site with several clusters, or "" for the local one."""
    chosen = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    return chosen or ["", *_CLUSTERS.findall(script)][-1]


@dataclass
class Controller:
    user: int
    clusters: str = ""  # as for --clusters; the first job narrows them to the one that took it

    def _call(self, command: str, *arguments: str, script: str = "") -> str:
        ignored = (*_INHERITED, *(name for name, flag in _OVERRIDES.items() if f"#SBATCH {flag}" in script))
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
        where = [f"--clusters={self.clusters}"] if self.clusters else []
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
            given.write(os.fsencode(script))
            given.seek(0)
            try:
                process = subprocess.Popen(
                    [command, *where, *arguments],
                    stdin=given,
                    stdout=printed,
                    stderr=subprocess.PIPE,
                    env=environment,
                )
            except FileNotFoundError:
                raise RunError(f"Slurm's {command} is not on this machine's PATH.") from None
            with process:
                complaint = ""
                for line in map(os.fsdecode, process.stderr or ()):
                    complaint += line
                    if command == "sbatch" and "retrying" in line:  # it would go on for two minutes
                        process.kill()
                        break
            if process.returncode:
                raise _failure(command, complaint.strip())
            printed.seek(0)
            return os.fsdecode(printed.read())

    def submit(self, script: str, arguments: Sequence[str]) -> str:
        """Returns the job's id. After `Unanswered`, look at the queue before trying again."""
        printed = self._call("sbatch", "--parsable", *arguments, script=script)
        if not (found := re.search(r"^(\d+)(?:;(\S+))?$", printed, re.MULTILINE)):
            raise Unanswered(f"Slurm's sbatch printed no job id: {printed.strip()}")
        self.clusters = found[2] or self.clusters
        return found[1]

    def validate(self, script: str) -> None:
        """Raise if the script would be refused."""
        patiently(lambda: self._call("sbatch", "--test-only", script=script))

    def queue(self, names: Iterable[str]) -> list[SlurmJob]:
        """With --user the controller sends one user's jobs. With --name alone it would send the site's."""
        chosen = [f"--user={self.user}", f"--name={','.join(names)}"]
        printed = self._call("squeue", "--noheader", "--all", "--array", *chosen, "--format=%i|%j|%T|%P|%r")
        return [SlurmJob(*line.split("|", 4)) for line in printed.splitlines() if line.count("|") >= 4]

    def cancel(self, ids: Iterable[str]) -> None:
        if ids := sorted(ids):
            self._call("scancel", "--quiet", *ids)

    def largest_array(self) -> int:
        """How many tasks the site allows in one job array."""
        settings = patiently(lambda: self._call("scontrol", "show", "config"))
        limits = re.findall(r"(?:MaxArraySize\s*|max_array_tasks)=\s*(\d+)", settings)
        return min(map(int, limits), default=1001)

    def node_addresses(self) -> list[str]:
        """The names or addresses by which Slurm reaches the nodes."""
        return patiently(lambda: self._call("sinfo", "--noheader", "--Node", "--format=%o")).split()
