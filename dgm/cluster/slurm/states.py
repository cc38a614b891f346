"""Why a job waits, and why it ended."""

import os
import re
from enum import Enum, auto
from typing import NamedTuple


class Outlook(Enum):
    WAIT = auto()  # time, or a person, can start the job
    RESUBMIT = auto()  # it will not start, but another like it may
    ENLARGE = auto()  # only a job with more cores can start
    HOPELESS = auto()


_SIZE = "Lower `cores`, `memory` or `walltime` to the limits of the queue."
_RELEASE = "`scontrol release {id}` lets it start."
_RESERVED = "Nodes are down or reserved, as before maintenance. A shorter `walltime` may fit."
ONE_JOB = "With --mode array and --workers 1, one job does all the work."
# The first pattern to match a pending job's reason counts. See "Job Reason Codes" in squeue's manual.
_REASONS = (
    (r"QOSMin(Cpu|Billing)", Outlook.ENLARGE, "It needs more `cores`, or `driver-cores`, for this queue."),
    (r"MaxMemPerLimit", Outlook.ENLARGE, "Memory per core is limited. Lower `memory`, or raise `cores`."),
    (r"QOSMin", Outlook.HOPELESS, "The queue is for larger jobs. Choose another `queue` or QOS."),
    (r"Max\w*Per(Job|Node)(Limit)?\b|Partition(TimeLimit|Config)", Outlook.HOPELESS, _SIZE),
    (r"node configuration is not available", Outlook.HOPELESS, _SIZE),
    (r"BadConstraints|ReservationDeleted|DeadLine", Outlook.HOPELESS, "Check `job-extra-directives`."),
    (r"Invalid(Account|QOS)|(Account|QOS)NotAllowed", Outlook.HOPELESS, "Check `account`, `queue` and QOS."),
    (r"DependencyNeverSatisfied", Outlook.HOPELESS, "Take the dependency out of `job-extra-directives`."),
    (r"JobHoldMaxRequeue|requeued.*held", Outlook.RESUBMIT, f"A node failed to start it. {_RELEASE}"),
    (r"JobHeldUser", Outlook.WAIT, f"It is held. {_RELEASE}"),
    (r"JobHeldAdmin", Outlook.WAIT, "An administrator holds it. Ask them to release it."),
    (r"Partition(Down|Inactive|NodeLimit)", Outlook.WAIT, "That `queue` cannot run it now. Try another."),
    (r"ReqNodeNotAvail|Reservation|NodeDown|Nodes required", Outlook.WAIT, _RESERVED),
    (r"Grp(Wall|(?!\w*Run)\w*Minutes)", Outlook.WAIT, "The allocation is spent. Try another `account`."),
    (r"Grp|Max|Limit", Outlook.WAIT, f"You or your account are at a limit on running jobs. {ONE_JOB}"),
    (r"", Outlook.WAIT, "Fewer `cores`, less `memory` or a shorter `walltime` would start sooner."),
)
# The states of a job that has its node, and yet does no work.
_STALLED = {
    "CONFIGURING": "is waiting for its node to boot.",
    "SUSPENDED": "is suspended, as for a job of higher priority. A `queue` without preemption avoids that.",
    "COMPLETING": "is ending. If that lasts, its node hangs: `dgm cancel` the run, and submit it again.",
    "STOPPED": "was stopped by a signal. `scancel --full --signal=CONT {id}` lets it go on.",
}

# What slurmstepd writes to the log of a job that it stops. Some versions give scancel's signal as the cause.
_STOPPED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT .*?(?: DUE TO ([A-Z ]+).*)? \*\*\*")
CANCELLED = "scancel"


def judge(reason: str) -> tuple[Outlook, str]:
    """The outlook for a job that waits, or was refused, for this reason, and what the user can change."""
    return next((outlook, advice) for pattern, outlook, advice in _REASONS if re.search(pattern, reason))


class SlurmJob(NamedTuple):
    id: str  # 12, or 12_3 for a task of an array
    name: str
    state: str
    partitions: str  # a job that waits may name several, with commas
    reason: str

    @property
    def pending(self) -> bool:
        return self.state in ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD")

    @property
    def running(self) -> bool:
        return self.state == "RUNNING"

    @property
    def ending(self) -> bool:
        return self.state in ("COMPLETING", "STAGE_OUT")

    @property
    def undecided(self) -> bool:
        """Whether the scheduler has yet to look at it."""
        return self.pending and self.reason == "None"

    @property
    def held_up(self) -> bool:
        """Whether there is something to `explain`."""
        return (self.pending and not self.undecided) or self.state in _STALLED

    @property
    def follows_another(self) -> bool:
        return self.pending and self.reason == "Dependency"

    @property
    def outlook(self) -> Outlook:
        outlook = judge(self.reason)[0] if self.pending else Outlook.WAIT
        # The reason is that of whichever partition was tried last, and another may yet take the job.
        return Outlook.WAIT if "," in self.partitions and outlook is not Outlook.RESUBMIT else outlook

    def explain(self) -> str:
        if self.state in _STALLED:
            return f"Job {self.id} {_STALLED[self.state].format(id=self.id)}"
        advice = judge(self.reason)[1].format(id=self.id)
        if self.outlook is Outlook.WAIT:
            return f"Job {self.id} is waiting in the queue ({self.reason}). {advice}"
        return f"Slurm can never start job {self.id} ({self.reason}). {advice}"


def why_stopped(log: str) -> str | None:
    """CANCELLED, or a cause such as "time limit". The log outlasts Slurm's `MinJobAge`."""
    notice = _STOPPED.search(log)
    return notice and (notice[1] or CANCELLED).lower()


def own_id() -> str:
    """Of the job that this process is in, as squeue shows it."""
    if task := os.environ.get("SLURM_ARRAY_TASK_ID"):
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}"
    return os.environ["SLURM_JOB_ID"]


def own_node() -> str:
    return os.environ["SLURMD_NODENAME"]
